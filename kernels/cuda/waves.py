"""SGD when thousands of examples step at once.

A batch runs in waves. Every example of a wave reads the same weights and adds its step to a pending sum, so
the result does not depend on how the GPU schedules its blocks. Summed steps would overshoot on a popular
row, so each example also adds its stiffness: the learning rate times a Gershgorin bound on the curvature. A
row whose total passes 1 has its step divided by it. Any other row steps exactly as in plain SGD.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels.cuda.tiles import Block, Pointer, cells, tile_shape

FIXED_POINT = tl.constexpr(2.0**32)
TOUCHED = tl.constexpr(1e-8)  # the least stiffness, which marks a row as having a step


class Pending(NamedTuple):
    """A table and the steps that wait for the end of the wave. Repeatable sums are integers, which commute."""

    table: Tensor
    steps: Tensor
    stiffness: Tensor

    @classmethod
    def on(cls, table: Tensor, repeatable: bool) -> Pending:
        table = table.detach() if table.dim() == 2 else table.detach()[:, None]
        if not len(table):  # a kernel needs an address, even one that it never reads
            table = table.new_zeros(1, table.shape[1])
        kind = torch.int64 if repeatable else torch.float32
        return cls(table, torch.zeros_like(table, dtype=kind), table.new_zeros(len(table), dtype=kind))

    def add(self, rows: Tensor, steps: Tensor, stiffness: Tensor) -> None:
        scale = 1 if self.steps.is_floating_point() else FIXED_POINT.value
        self.steps.index_add_(0, rows, (steps * scale).to(self.steps.dtype))
        self.stiffness.index_add_(0, rows, ((stiffness + TOUCHED.value) * scale).to(self.steps.dtype))

    def as_float(self, sums: Tensor) -> Tensor:
        return sums if sums.is_floating_point() else sums.float() / FIXED_POINT.value

    def apply(self) -> None:
        count, factors = self.table.shape
        shape = tile_shape(factors, count)
        _apply[(triton.cdiv(count, shape["ROWS"]),)](*self, count, **shape)


@triton.jit
def _add(address: Pointer, amount: Block, mask: Block) -> None:
    if address.dtype.element_ty == tl.int64:
        tl.atomic_add(address, (amount * FIXED_POINT).to(tl.int64), mask, sem="relaxed")
    else:
        tl.atomic_add(address, amount, mask, sem="relaxed")


@triton.jit
def _take(address: Pointer, mask: Block) -> Block:
    total = tl.load(address, mask, other=0).to(tl.float32)
    if address.dtype.element_ty == tl.int64:
        total = total / FIXED_POINT
    return total


@triton.jit
def propose(
    steps: Pointer,
    stiffness: Pointer,
    rows: Block,
    live: Block,
    step: Block,
    amount: Block,
    FACTORS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    offsets, mask = cells(rows, live, FACTORS, COLUMNS)
    _add(steps + offsets, step, mask)
    _add(stiffness + rows, amount + TOUCHED, live)


@triton.jit
def propose_scalars(steps: Pointer, stiffness: Pointer, rows: Block, live: Block, step: Block, amount: Block) -> None:
    _add(steps + rows, step, live)
    _add(stiffness + rows, amount + TOUCHED, live)


@triton.jit
def _apply(
    table: Pointer,
    steps: Pointer,
    stiffness: Pointer,
    count: int,
    FACTORS: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = _take(stiffness + rows, rows < count)
    touched = total != 0
    offsets, mask = cells(rows, touched, FACTORS, COLUMNS)
    moved = tl.load(table + offsets, mask) + _take(steps + offsets, mask) / tl.maximum(total, 1)[:, None]
    tl.debug_barrier()  # several threads read each stiffness, and must do so before it is cleared
    tl.store(table + offsets, moved, mask)
    tl.store(steps + offsets, 0, mask)
    tl.store(stiffness + rows, 0, touched)
