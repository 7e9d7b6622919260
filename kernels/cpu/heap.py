"""The best k of a stream of scored items, the lower id first in a tie."""

from numpy import ndarray

from penchant.kernels.cpu.threads import inline


@inline
def is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return score < other_score or (score == other_score and item > other_item)


@inline
def replace_worst(items: ndarray, scores: ndarray, size: int, item: int, score: float) -> None:
    """Put an entry in place of the root of a heap that keeps its worst entry on top."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size and is_worse(scores[child + 1], items[child + 1], scores[child], items[child]):
            child += 1
        if not is_worse(scores[child], items[child], score, item):
            break
        items[slot], scores[slot], slot = items[child], scores[child], child
    items[slot], scores[slot] = item, score


@inline
def sort_heap(items: ndarray, scores: ndarray) -> None:
    for size in range(len(items) - 1, 0, -1):
        item, score = items[size], scores[size]
        items[size], scores[size] = items[0], scores[0]
        replace_worst(items, scores, size, item, score)
