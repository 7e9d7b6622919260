"""Row-wise least squares. Rows are cut into equal segments, so that a very long one spreads over the GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.tiles import OPTIONS, Block, Pointer
from penchant.kernels.cuda.workspace import SEGMENT

TILE_FLOATS = 2048
CONVERGED = 1e-12
NORMAL_FLOATS = 2**26  # of the normal matrices that are held at once


class Problem:
    def __init__(self, fixed: Tensor, pattern: Sparse, weights: Tensor, targets: Tensor) -> None:
        self.fixed, self.indices, self.weights, self.targets = fixed.detach(), pattern.indices, weights, targets
        self.segments = torch.nn.functional.pad(((pattern.counts + SEGMENT - 1) // SEGMENT).cumsum(0), (1, 0))
        rows = len(pattern.indptr) - 1
        numbers = torch.arange(rows + len(weights) // SEGMENT, device=fixed.device)  # a bound, with no wait for the sum
        self.rows = (torch.searchsorted(self.segments, numbers, right=True) - 1).clamp_(max=rows - 1)
        self.starts = pattern.indptr[self.rows] + (numbers - self.segments[self.rows]) * SEGMENT
        self.stops = torch.minimum(self.starts + SEGMENT, pattern.indptr[self.rows + 1])

    def pull(self, x: Tensor, with_targets: bool) -> tuple[Tensor, Tensor]:
        """For each row Σ (target − weight x·y) y, and over all rows Σ target x·y."""
        count, factors = len(self.rows), x.shape[1]
        parts, explained = x.new_empty(count, factors), x.new_empty(count)
        columns = 1 << factors.bit_length() - 1  # tiles are powers of two wide, so 65 columns are read as 64 and 1
        entries = self.indices, self.weights, self.targets if with_targets else None
        _pull[(count,)](
            x.contiguous(),
            self.fixed,
            *entries,
            self.rows,
            self.starts,
            self.stops,
            parts,
            explained,
            FACTORS=factors,
            COLUMNS=columns,
            EXTRA=triton.next_power_of_2(factors - columns) if factors > columns else 0,
            ROWS=min(max(TILE_FLOATS // columns, 1), 64),
            **OPTIONS,
        )
        return torch.segment_reduce(parts, "sum", offsets=self.segments, unsafe=True), explained.sum()


def least_squares(
    solved: Tensor,
    fixed: Tensor,
    pattern: Sparse,
    weights: Tensor,
    targets: Tensor,
    diagonal: Tensor,
    ridge: Tensor,
    steps: int | None,
) -> Tensor:
    if steps is not None:
        solved.mul_((pattern.counts > 0)[:, None])
        return _conjugate_gradients(Problem(fixed, pattern, weights, targets), solved, diagonal + ridge[:, None], steps)
    objective, at_once = solved.new_zeros(()), max(NORMAL_FLOATS // len(diagonal) ** 2, 1)
    for start in range(0, len(solved), at_once):
        rows, some = slice(start, start + at_once), Sparse(pattern.indptr[start : start + at_once + 1], pattern.indices)
        objective += _solve_exactly(Problem(fixed, some, weights, targets), solved[rows], diagonal + ridge[rows, None])
    return objective


def _conjugate_gradients(problem: Problem, x: Tensor, prior: Tensor, steps: int) -> Tensor:
    residual, explained = problem.pull(x, with_targets=True)
    residual -= prior * x
    objective = -explained - (residual * x).sum()
    direction = residual / prior
    size = (residual * direction).sum(1, keepdim=True)
    small = CONVERGED * size
    for _ in range(steps):
        active = size > small
        bent = prior * direction - problem.pull(direction, with_targets=False)[0]
        stride = (size / (direction * bent).sum(1, keepdim=True)).where(active, 0)
        objective -= (stride * size).sum()
        x.addcmul_(stride, direction)
        residual.addcmul_(stride, bent, value=-1)
        scaled = residual / prior
        previous, size = size, (residual * scaled).sum(1, keepdim=True)
        direction = scaled.addcmul_((size / previous).where(active, 0), direction)
    return objective


def _solve_exactly(problem: Problem, x: Tensor, prior: Tensor) -> Tensor:
    """The normal matrices are built a column at a time, as the pull on each unit vector."""
    wanted, _ = problem.pull(torch.zeros_like(x), with_targets=True)
    units = torch.eye(x.shape[1], device=x.device)
    columns = [problem.pull(unit.expand_as(x), with_targets=False)[0] for unit in units]
    x.copy_(torch.linalg.solve_ex(torch.diag_embed(prior) - torch.stack(columns, 1), wanted[..., None]).result[..., 0])
    return -(wanted * x).sum()


@triton.jit
def _rows(starts: Pointer, live: Block, columns: Block, FACTORS: tl.constexpr) -> Block:
    return tl.load(starts[:, None] + columns[None, :], live[:, None] & (columns < FACTORS)[None, :], 0)


@triton.jit
def _pull(
    vectors: Pointer,
    fixed: Pointer,
    indices: Pointer,
    weights: Pointer,
    targets: Pointer,
    rows: Pointer,
    starts: Pointer,
    stops: Pointer,
    parts: Pointer,
    explained: Pointer,
    FACTORS: tl.constexpr,
    COLUMNS: tl.constexpr,
    EXTRA: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """A row is read as a tile of `COLUMNS` columns and, for what is left over, another of `EXTRA`."""
    segment, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    vector = vectors + tl.load(rows + segment) * FACTORS
    x, total, fit = tl.load(vector + columns), tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS,), tl.float32)
    if EXTRA > 0:
        extra = COLUMNS + tl.arange(0, EXTRA)
        extra_x, extra_total = tl.load(vector + extra, extra < FACTORS, 0), tl.zeros((ROWS, EXTRA), tl.float32)
    start, stop = tl.load(starts + segment), tl.load(stops + segment)
    while start < stop:
        entries = start + tl.arange(0, ROWS)
        live = entries < stop
        partners = fixed + tl.load(indices + entries, live, 0).to(tl.int64) * FACTORS
        y = _rows(partners, live, columns, FACTORS)
        score = tl.sum(y * x[None, :], 1)
        if EXTRA > 0:
            extra_y = _rows(partners, live, extra, FACTORS)
            score += tl.sum(extra_y * extra_x[None, :], 1)
        strength = -tl.load(weights + entries, live, 0) * score
        if targets is not None:
            target = tl.load(targets + entries, live, 0)
            strength += target
            fit += target * score
        total += strength[:, None] * y
        if EXTRA > 0:
            extra_total += strength[:, None] * extra_y
        start += ROWS
    tl.store(parts + segment * FACTORS + columns, tl.sum(total, 0))
    if EXTRA > 0:
        tl.store(parts + segment * FACTORS + extra, tl.sum(extra_total, 0), extra < FACTORS)
    tl.store(explained + segment, tl.sum(fit))
