"""Large tensors, allocated, filled and moved without waste."""

import ctypes
import platform
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

CACHED_ELEMENTS = 2**18


def new_table(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Zeros that start on a cache line. NumPy asks for huge pages, which speed up gathers; torch does not."""
    if device is not None and device.type != "cpu":
        return torch.zeros(rows, columns, device=device)
    memory = np.zeros(rows * columns + 32, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return torch.from_numpy(memory[start : start + rows * columns].reshape(rows, columns))


def scratch(shape: Any, kind: type) -> np.ndarray:
    """As `np.empty`. Arrow's pool keeps freed pages for the next batch, where malloc would fault them in again."""
    buffer = pa.allocate_buffer(int(np.prod(shape)) * np.dtype(kind).itemsize)
    return np.ndarray(shape, kind, buffer)


def return_freed_memory() -> None:
    """Give the system the freed pages that Arrow's pool and malloc would keep."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def in_pieces(function: Callable[[Tensor], Tensor], source: Tensor, out: Tensor | None = None) -> Tensor:
    """Apply a row-wise function that keeps shapes to a few rows at a time, so that its temporaries stay in cache."""
    if out is None:
        out = new_table(len(source), source[:1].numel(), source.device).view_as(source)
    rows = max((CACHED_ELEMENTS if source.is_cpu else 256 * CACHED_ELEMENTS) // max(source[:1].numel(), 1), 1)
    for piece, result in zip(source.split(rows), out.split(rows), strict=True):
        result.copy_(function(piece))
    return out


def moved[Movable](value: Movable, device: torch.device | str) -> Movable:
    """A tensor, or the tuples and dataclasses that hold tensors, on another device."""
    parts: Any = value
    if isinstance(value, Tensor):
        parts = value.to(device)
    elif isinstance(value, tuple | list):
        parts = getattr(value, "_make", type(value))([moved(part, device) for part in value])
    elif is_dataclass(value) and not isinstance(value, type):
        parts = replace(value, **{field.name: moved(getattr(value, field.name), device) for field in fields(value)})
    return parts


def seeded_generator(seed: int, device: torch.device) -> torch.Generator:
    """A random generator for tensors on that device."""
    return torch.Generator(device).manual_seed(seed)
