"""Finds the fields in a block of delimited text, and numbers the distinct ones."""

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.random import GOLDEN
from penchant.kernels.cpu.simd import prefetch

QUOTE, LINE_FEED, RETURN = b'"\n\r'
WORD = 8  # bytes that are hashed or compared at once, so a block needs as many spare ones at its end
AHEAD = 8
ONE, HALF = np.uint64(1), np.uint64(32)


def field_bounds(block: ndarray, separator: str, quoted: bool, is_wanted: ndarray) -> ndarray | None:
    """Where the wanted fields start and stop, inside any quotes: (wanted columns, rows, 2).

    The block is whole lines, and then `WORD` spare bytes. Empty lines are skipped. Gives None if a line has another
    number of fields than `is_wanted`, a quote does not close a field on its line, or a wanted field has a doubled one.
    """
    bounds = np.empty((is_wanted.sum(), np.count_nonzero(block == LINE_FEED), 2), np.uint32)
    rows = _split(block[:-WORD], ord(separator), quoted, is_wanted, bounds)
    return None if rows < 0 else bounds[:, :rows]


@inline
def _closing_quote(text: ndarray, at: np.uint64, may_double: bool) -> np.uint64:
    """The place of the next quote that is not doubled, or of the line's end if that comes first."""
    while text[at] != LINE_FEED and text[at] != RETURN:
        if text[at] == QUOTE:
            if text[at + ONE] != QUOTE or not may_double:
                break
            at += ONE
        at += ONE
    return at


@kernel
def _split(text: ndarray, separator: int, quoted: bool, is_wanted: ndarray, bounds: ndarray) -> int:
    at, row = np.uint64(0), 0
    while at < len(text):
        if text[at] == LINE_FEED or text[at] == RETURN:
            at += ONE
            continue
        column = 0
        for field in range(len(is_wanted)):
            if quoted and text[at] == QUOTE:
                start, stop = at + ONE, _closing_quote(text, at + ONE, not is_wanted[field])
                if text[stop] != QUOTE:
                    return -1
                at = stop + ONE
            else:
                start = at
                while text[at] != separator and text[at] != LINE_FEED and text[at] != RETURN:
                    at += ONE
                stop = at
            is_last = field + 1 == len(is_wanted)
            if is_last and text[at] == RETURN:
                at += ONE
            if text[at] != (LINE_FEED if is_last else separator):
                return -1
            at += ONE
            if is_wanted[field]:
                bounds[column, row, 0], bounds[column, row, 1] = start, stop
                column += 1
        row += 1
    return row


class Vocabulary:
    """Numbers distinct fields in order of appearance, through a hash table that lasts from block to block."""

    def __init__(self) -> None:
        self.count = 0
        self.text, self.offsets = np.zeros(WORD, np.uint8), np.zeros(1, np.int64)
        self.slots = np.zeros(1, np.uint64)  # a hash in the high half, and its field's number plus 1 in the low

    def numbers(self, block: ndarray, bounds: ndarray) -> ndarray:
        """The number of each field of a block, given one column of its `field_bounds`."""
        most = self.count + len(bounds)
        self.text = _with_room(self.text, int(self.offsets[self.count]) + len(block) + WORD)
        self.offsets = _with_room(self.offsets, most + 1)
        if len(self.slots) < 2 * most:
            old, self.slots = self.slots, np.zeros(2 << most.bit_length(), np.uint64)
            _rehash(old, self.slots)
        numbers, hashes = np.empty(len(bounds), np.int32), np.empty(len(bounds), np.uint64)
        known = _words(self.text), self.offsets, self.slots, self.count
        self.count = _number(_words(block), bounds, hashes, *known, numbers)
        return numbers

    def fields(self) -> pa.Array:
        """The distinct fields, as bytes."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.text)]
        return pa.Array.from_buffers(pa.large_binary(), self.count, buffers)


def _with_room(array: ndarray, size: int) -> ndarray:
    return array if len(array) >= size else np.pad(array, (0, 2 * size - len(array)))


def _words(text: ndarray) -> ndarray:
    """A view whose element n is the word that starts at byte n."""
    return np.ndarray(len(text) - WORD + 1, np.uint64, text, strides=(1,))


@inline
def _word(words: ndarray, start: np.uint64, size: np.uint64, at: np.uint64) -> np.uint64:
    """The word at a place in a field, without any bytes past the field's end."""
    return words[start + at] << np.uint64(8) * (np.uint64(WORD) - min(size - at, np.uint64(WORD)))


@inline
def _places(size: np.uint64) -> range:
    return range(np.uint64(0), size, np.uint64(WORD))


@inline
def _first_slot(slots: ndarray, hashed: np.uint64) -> np.uint64:
    return hashed >> HALF & np.uint64(len(slots) - 1)


@inline
def _next_slot(slots: ndarray, slot: np.uint64) -> np.uint64:
    return slot + ONE & np.uint64(len(slots) - 1)


@kernel
def _rehash(old: ndarray, slots: ndarray) -> None:
    for entry in old:
        if entry:
            slot = _first_slot(slots, entry)
            while slots[slot]:
                slot = _next_slot(slots, slot)
            slots[slot] = entry


@inline
def _is_same(words: ndarray, start: np.uint64, size: np.uint64, known: ndarray, offsets: ndarray, number: int) -> bool:
    first = np.uint64(offsets[number])
    is_same = np.uint64(offsets[number + 1]) - first == size
    for at in _places(size):
        is_same = is_same and _word(words, start, size, at) == _word(known, first, size, at)
    return is_same


@kernel
def _number(
    words: ndarray,
    bounds: ndarray,
    hashes: ndarray,
    known: ndarray,
    offsets: ndarray,
    slots: ndarray,
    count: int,
    numbers: ndarray,
) -> int:
    """Returns the new count. All hashes come first, so that their slots can be prefetched."""
    for row in range(len(bounds)):
        start = np.uint64(bounds[row, 0])
        hashed = size = np.uint64(bounds[row, 1]) - start
        for at in _places(size):
            hashed = (hashed ^ _word(words, start, size, at)) * GOLDEN
            hashed ^= hashed >> HALF
        hashes[row] = hashed * GOLDEN >> HALF << HALF
    for row in range(len(bounds)):
        prefetch(slots, _first_slot(slots, hashes[min(row + 2 * AHEAD, len(bounds) - 1)]))
        prefetch(offsets, np.int64(np.uint32(slots[_first_slot(slots, hashes[min(row + AHEAD, len(bounds) - 1)])])))
        start, slot = np.uint64(bounds[row, 0]), _first_slot(slots, hashes[row])
        size, number = np.uint64(bounds[row, 1]) - start, count
        while slots[slot]:
            held = int(np.int64(np.uint32(slots[slot]))) - 1
            if slots[slot] >> HALF << HALF == hashes[row] and _is_same(words, start, size, known, offsets, held):
                number = held
                break
            slot = _next_slot(slots, slot)
        if number == count:
            for at in _places(size):
                known[np.uint64(offsets[count]) + at] = words[start + at]
            count += 1
            offsets[count], slots[slot] = offsets[number] + np.int64(size), hashes[row] | np.uint64(count)
        numbers[row] = number
    return count
