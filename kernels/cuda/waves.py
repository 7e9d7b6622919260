"""SGD when thousands of examples step at once.

A batch runs in waves. Every example of a wave reads the same weights and adds its step to a pending sum, so
the result does not depend on how the GPU schedules its blocks. Summed steps would overshoot on a popular
row, so each example also adds its stiffness: the learning rate times a Gershgorin bound on the curvature. A
row whose total passes 1 has its step divided by it. Any other row steps exactly as in plain SGD.

A wave is two launches: one proposes the steps, and one applies them to all tables.
"""

from collections.abc import Sequence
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
    rows: int  # of `stiffness`: a multiple of 16, as Triton would compile again for a number that is not

    @classmethod
    def on(cls, table: Tensor, repeatable: bool) -> Pending:
        if not len(table):  # a kernel needs an address, even one that it never reads
            table = table.new_zeros(1, *table.shape[1:])
        kind, rows = torch.int64 if repeatable else torch.float32, 16 * triton.cdiv(len(table), 16)
        return cls(table.detach(), torch.zeros_like(table, dtype=kind), table.new_zeros(rows, dtype=kind), rows)

    def add(self, rows: Tensor, steps: Tensor, stiffness: Tensor) -> None:
        scale = 1 if self.steps.is_floating_point() else FIXED_POINT.value
        self.steps.index_add_(0, rows, (steps * scale).to(self.steps.dtype))
        self.stiffness.index_add_(0, rows, ((stiffness + TOUCHED.value) * scale).to(self.steps.dtype))

    def as_float(self, sums: Tensor) -> Tensor:
        return sums if sums.is_floating_point() else sums.float() / FIXED_POINT.value


def apply_steps(tables: Sequence[Pending]) -> None:
    """End a wave. The first table has factors, and each of the others has as many or is a vector of scalars."""
    shape = tile_shape(tables[0].table.shape[1])
    vectors, scalars = (tuple(each for each in tables if each.table.dim() == dim) for dim in (2, 1))
    _apply[(triton.cdiv(max(each.rows for each in tables), shape["ROWS"]),)](vectors, scalars, **shape)


@triton.jit
def accumulate(address: Pointer, amount: Block, mask: Block) -> None:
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
def propose(pending: Pending, rows: Block, live: Block, step: Block, stiffness: Block, FACTORS: tl.constexpr) -> None:
    offsets, mask = cells(rows, live, FACTORS, step.shape[1])
    accumulate(pending.steps + offsets, step, mask)
    accumulate(pending.stiffness + rows, stiffness + TOUCHED, live)


@triton.jit
def propose_scalars(pending: Pending, rows: Block, live: Block, step: Block, stiffness: Block) -> None:
    accumulate(pending.steps + rows, step, live)
    accumulate(pending.stiffness + rows, stiffness + TOUCHED, live)


@triton.jit
def _apply_rows(pending: Pending, rows: Block, FACTORS: tl.constexpr, COLUMNS: tl.constexpr) -> None:
    total = _take(pending.stiffness + rows, rows < pending.rows)
    touched = total != 0
    offsets, mask = cells(rows, touched, FACTORS, COLUMNS)
    step = _take(pending.steps + offsets, mask) / tl.maximum(total, 1)[:, None]
    moved = tl.load(pending.table + offsets, mask) + step
    tl.debug_barrier()  # several threads read each stiffness, and must do so before it is cleared
    tl.store(pending.table + offsets, moved, mask)
    tl.store(pending.steps + offsets, 0, mask)
    tl.store(pending.stiffness + rows, 0, touched)


@triton.jit
def _apply(
    vectors: tl.tuple, scalars: tl.tuple, FACTORS: tl.constexpr, COLUMNS: tl.constexpr, ROWS: tl.constexpr
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    for n in tl.static_range(len(vectors)):
        _apply_rows(vectors[n], rows, FACTORS, COLUMNS)
    for n in tl.static_range(len(scalars)):
        _apply_rows(scalars[n], rows, 1, 1)
