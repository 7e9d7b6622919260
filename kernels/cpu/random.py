"""Counter-based random numbers: a draw depends on its key alone, never on which thread makes it."""

import numpy as np
import torch

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.threads import even_spans, in_parallel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def random_bits(seed: int, counter: int) -> np.uint64:
    """Output number `counter` of the SplitMix64 stream (Steele, Lea, Flood 2014)."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_word(key: np.uint64, counter: int) -> np.uint32:
    """32 random bits, from a key that is itself random. Unlike 64-bit products, these vectorise well.

    The mix is Wellons's "lowbias32", with a half of the key put in before each round.
    """
    word = np.uint32(np.uint32(counter) + np.uint32(key))
    word = np.uint32((word ^ word >> np.uint32(16)) * np.uint32(0x7FEB352D))
    word = np.uint32(word ^ np.uint32(key >> np.uint64(32)))
    word = np.uint32((word ^ word >> np.uint32(15)) * np.uint32(0x846CA68B))
    return np.uint32(word ^ word >> np.uint32(16))


@inline
def below(bits: np.uint64, limit: int) -> np.uint64:
    """A number in `range(limit)`, from the high half of the bits."""
    return ((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)


@inline
def fraction(bits: np.uint64) -> np.float32:
    """A number in [0, 1), from the low 24 bits."""
    return np.float32(np.int32(bits & np.uint64(0xFFFFFF))) * np.float32(2.0**-24)


def fill_uniform(tensor: torch.Tensor, reach: float) -> None:
    """Fill a tensor with uniform draws from ±reach, seeded by torch's generator. `uniform_` would use one thread."""
    seed, flat = int(torch.randint(2**62, ())), tensor.detach().view(-1).numpy()
    in_parallel(lambda span: _fill(flat, np.float32(reach), seed, *span), even_spans(len(flat), 0.02))


@kernel
def _fill(flat: np.ndarray, reach: np.float32, seed: int, start: int, stop: int) -> None:
    for n in range(start, stop):
        flat[np.uint64(n)] = reach * (np.float32(2) * fraction(random_bits(seed, n)) - np.float32(1))
