"""Compiles recorded launches for GPUs that need not be present: python -m tests.cuda.compile_launches FILE 80 90

Prints a line of JSON for each distinct binary, with what it needs of the GPU. Triton must not be interpreting.
"""

import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget


class AbsentGPU:
    """A Triton driver that only names the target, so that `warmup` specialises arguments as a launch does."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return None

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def needs(binary, cubin):
    cubin.write_bytes(binary.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    registers, spilled = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {"registers": registers, "spilled": spilled, "shared": binary.metadata.shared}


def main(path, capabilities):
    launches, seen = torch.load(path, weights_only=False), set()
    for capability in capabilities:
        triton.runtime.driver.set_active(AbsentGPU(capability))
        for name, grid, arguments, keywords in launches:
            module, _, kernel = f"penchant.kernels.cuda.{name}".rpartition(".")
            binary = getattr(import_module(module), kernel).warmup(*arguments, grid=grid, **keywords)
            if binary.hash not in seen:
                seen.add(binary.hash)
                print(json.dumps({"kernel": name, "sm": capability, **needs(binary, path.with_name("cubin"))}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), map(int, sys.argv[2:]))
