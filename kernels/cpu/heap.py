"""The best k of a stream of scored items. An entry is one integer, higher for a better score or else a lower id."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline

MAGNITUDE = np.int32(0x7FFFFFFF)  # flipping these bits of a negative float makes floats sort as integers
EMPTY = (int(np.float32(-np.inf).view(np.int32)) ^ int(MAGNITUDE)) << 32  # item −1, at −∞


def empty_heaps(count: int, k: int) -> ndarray:
    return np.full((count, k), EMPTY)


@inline
def _entry_of(score: np.float32, item: int) -> np.int64:
    bits = np.float32(score + np.float32(0)).view(np.int32)  # −0 ties with 0
    return np.int64(bits ^ (bits >> 31 & MAGNITUDE)) << 32 | np.int64(np.uint32(~item))


@inline
def score_of(entry: np.int64) -> np.float32:
    return np.int32(entry >> 32 ^ (entry >> 63 & MAGNITUDE)).view(np.float32)


@inline
def offer(heap: ndarray, score: np.float32, item: int) -> bool:
    """Put the item in place of the worst entry, which is on top, if it is better. Returns whether it was."""
    entry = _entry_of(score, item)
    if entry <= heap[0]:
        return False
    slot, child, last = np.uint64(0), np.uint64(1), np.uint64(len(heap) - 1)
    while child <= last:
        child += np.uint64(heap[min(child + np.uint64(1), last)] < heap[child])
        if heap[child] >= entry:
            break
        heap[slot], slot, child = heap[child], child, child + child + np.uint64(1)
    heap[slot] = entry
    return True


def best_first(heaps: ndarray) -> tuple[Tensor, Tensor]:
    """Sort each heap, and decode it into items and scores."""
    heaps.sort()
    bits = (heaps[:, ::-1] >> 32).astype(np.int32)
    bits ^= bits >> 31 & MAGNITUDE
    return torch.from_numpy(~heaps[:, ::-1].astype(np.int32)), torch.from_numpy(bits.view(np.float32))
