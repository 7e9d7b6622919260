"""Compiles every Triton kernel for a card that need not be present, and prints each one's name.

The wrappers run on CPU tensors, and each launch is compiled instead of run.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from penchant import kernels
from penchant.datamodules.data.synthetic import generate
from tests.support import untrained

compiled = set()


def compile_instead(kernel, *arguments, grid, warmup, **keywords):
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
    constants = {
        each.name: values[each.name] for each in kernel.params if each.is_constexpr or values[each.name] is None
    }
    signature = {name: "constexpr" if name in constants else mangle_type(values[name]) for name in kernel.arg_names}
    key = kernel.fn.__module__, kernel.__name__, str(signature), str(constants)
    if key not in compiled:
        compiled.add(key)
        for capability in sys.argv[1:]:
            binary = triton.compile(
                ASTSource(kernel, signature, constants), target=GPUTarget("cuda", int(capability), 32)
            )
            print(f"{key[0].rpartition('.')[2]}.{key[1]}", f"sm_{capability}", len(binary.asm["cubin"]))


@torch.no_grad()
def main():
    service = generate(users=12, items=39, events=900)
    events, numba = service.events().drop(columns="plays"), kernels.choose
    cases = [("bpr", {}), ("bpr", {"sampler": "popularity"}), ("ials", {}), ("mf", {}), ("svdfeature", {}), ("cf", {})]
    for repeatable, (name, settings) in enumerate([*cases, ("logistic", {"min_value": 3})]):
        kernels.choose = numba
        model = untrained(name, events, items=service.item_table(), **settings)
        model.setup("fit")
        [batch, *_] = model.datamodule().batches(0)
        kernels.choose = lambda primitive, _: kernels.cuda_twin(primitive)
        torch.use_deterministic_algorithms(repeatable % 2 == 1)
        model.datamodule().slice(torch.arange(3).int(), 0)
        model.fused_step(batch)
    seen, users = model.data.seen, torch.arange(3)
    kernels.find(seen, users, users.int())
    for k, allowed in ((10, None), (64, torch.ones(39, dtype=torch.bool))):
        kernels.top_k(torch.ones(3, 64), kernels.catalogue(torch.ones(39, 64)), k, seen, users, allowed)


if __name__ == "__main__":
    JITFunction.run = compile_instead
    main()
