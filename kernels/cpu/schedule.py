"""Race-free SGD on several threads, so that a seed gives one result.

A batch is cut between users into one lane a thread, and items are dealt into two blocks a thread. Blocks
meet in pairs, as in a round-robin tournament. Within a stage each lane works on a meeting of its own, so
no two threads share a row.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy import ndarray

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.threads import MIN_WORK, in_parallel
from penchant.kernels.memory import scratch

MAX_LANES = 16  # stages grow with the square of the lanes
PAGES = 2048
PAGE = 4  # 2⁴ neighbouring items share a block, or hardware prefetching would steal another core's rows


def in_stages(
    work: Callable[[ndarray], float], users: ndarray, items: ndarray, third: ndarray, third_is_item: bool, seed: int
) -> float:
    """Sum `work(rows of (user, item, third))` over parts of a batch in which each user's rows are adjacent.

    Parts that run at the same time share no user and no item.
    """
    lanes = max(2, min(torch.get_num_threads(), MAX_LANES))
    while lanes > 2 and 2 * lanes**3 * MIN_WORK > len(users):
        lanes -= 1
    spans, blocks = user_spans(users, lanes), _blocks(items, 2 * lanes, seed)
    spread = in_parallel if len(users) >= 4 * MIN_WORK else map

    def plan(lane: int) -> list[ndarray]:
        stage_of, rows = _tournament(lanes)[lane], slice(*spans[lane])
        ends = np.zeros(2 * lanes**2 + 32, np.int64)[: lanes * (2 * lanes - 1) + 1]  # off other threads' cache lines
        places, planned = scratch(len(users[rows]), np.uint32), scratch((len(users[rows]), 3), np.int32)
        _plan(users[rows], items[rows], third[rows], third_is_item, stage_of, blocks, places, ends, planned)
        return np.split(planned, ends[:-2])

    stages = zip(*spread(plan, range(lanes)), strict=True)
    return sum(sum(spread(work, stage)) for stage in stages if any(map(len, stage)))


def user_spans(users: ndarray, count: int) -> list[tuple[int, int]]:
    """Nearly equal spans that are cut only where the user changes."""
    return list(pairwise(_next_user(users, len(users) * part // count) for part in range(count + 1)))


@kernel
def _next_user(users: ndarray, position: int) -> int:
    while 0 < position < len(users) and users[position] == users[position - 1]:
        position += 1
    return position


@cache
def _tournament(lanes: int) -> ndarray:
    """`[lane, block, block] → stage`"""
    rounds = 2 * lanes - 1
    stage_of = np.empty((lanes, rounds + 1, rounds + 1), np.uint16)
    for turn, seat, lane in np.ndindex(rounds, lanes, lanes):
        home, away = (turn + seat) % rounds, (turn - seat) % rounds if seat else rounds
        stage = turn * lanes + (seat - lane) % lanes
        stage_of[lane, home, away] = stage_of[lane, away, home] = stage
        if turn == 0:
            stage_of[lane, home, home] = stage_of[lane, away, away] = stage
    return stage_of


def _blocks(items: ndarray, count: int, seed: int) -> ndarray:
    """Assign each page of items, modulo `PAGES`, to a block at random, so that blocks get equal shares of the batch."""
    sizes = np.bincount(items[:: len(items) // (8 * PAGES) + 1] >> PAGE & PAGES - 1, minlength=PAGES) + 1e-3
    order, blocks = np.random.default_rng(seed).permutation(PAGES), np.empty(PAGES, np.uint8)
    blocks[order] = (sizes[order].cumsum() - sizes[order] / 2) * count / sizes.sum()
    return blocks


@kernel
def _plan(
    users: ndarray,
    items: ndarray,
    third: ndarray,
    third_is_item: bool,
    stage_of: ndarray,
    blocks: ndarray,
    places: ndarray,
    cursors: ndarray,
    planned: ndarray,
) -> None:
    """A stable counting sort by stage. Each cursor finishes at the end of its stage.

    The loops are separate because, in one, each store would wait for the last one's address and take twice as long.
    """
    examples = range(np.uint64(len(users)))
    for n in examples:
        home = blocks[items[n] >> PAGE & PAGES - 1]
        places[n] = stage_of[home, blocks[third[n] >> PAGE & PAGES - 1] if third_is_item else home]
    for n in examples:
        cursors[places[n] + np.uint64(1)] += 1
    for stage in range(1, len(cursors)):
        cursors[stage] += cursors[stage - 1]
    for n in examples:
        stage = places[n]
        places[n], cursors[stage] = cursors[stage], cursors[stage] + 1
    for n in examples:
        place, user, item, last = places[n], users[n], items[n], third[n]
        planned[place, 0], planned[place, 1], planned[place, 2] = user, item, last


@inline
def interleaved(step: int, count: int) -> np.uint64:
    """Walks both halves of `range(count)` in turns, so that no step waits for the one before it."""
    step = min(step, count - 1)
    return np.uint64((step >> 1) + (step & 1) * ((count + 1) >> 1))


@inline
def row_at(plan: ndarray, step: int) -> tuple[np.uint32, np.uint32, np.uint32]:
    n = interleaved(step, len(plan))
    return np.uint32(plan[n, 0]), np.uint32(plan[n, 1]), np.uint32(plan[n, 2])
