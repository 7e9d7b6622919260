"""What the ranks of a distributed job exchange, over torch.distributed: gloo from the host, and NCCL from a GPU."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

PIECE = 2**22  # elements that `streamed` sends at a time

groups: dict[str, Any] = {}  # by the type of device; empty outside a distributed job
exchanged_bytes = 0  # the size of every tensor that has been summed or shared


def count() -> int:
    return dist.get_world_size() if groups else 1


def rank() -> int:
    return dist.get_rank() if groups else 0


def _group_for(tensor: Tensor) -> Any:
    global exchanged_bytes
    exchanged_bytes += tensor.nbytes
    return groups[tensor.device.type]


def add_up(tensor: Tensor) -> Tensor:
    """Replace a tensor, in place, by its sum over the ranks."""
    dist.all_reduce(tensor, group=_group_for(tensor))
    return tensor


def total(value: float) -> float:
    return float(add_up(torch.tensor(value, dtype=torch.float64, device="cpu")))


def from_first(tensor: Tensor) -> Tensor:
    """The first rank's tensor, on every rank."""
    dist.broadcast(tensor := tensor.contiguous(), 0, _group_for(tensor))
    return tensor


def exchange(bounds: list[int], *tables: Tensor) -> None:
    """Copy each rank's own rows of the tables, `bounds[rank]` up to `bounds[rank + 1]`, to all the others, in place."""
    for owner, (start, stop) in enumerate(pairwise(bounds)):
        for table in tables if stop > start else ():
            dist.broadcast(rows := table.detach()[start:stop], owner, _group_for(rows))


def swapped(tensor: Tensor, bounds: list[int]) -> Tensor:
    """Send each rank the elements from `bounds[rank]` up to `bounds[rank + 1]`. Returns what they sent, in order."""
    sent = [stop - start for start, stop in pairwise(bounds)]
    received = [theirs[rank()] for theirs in pooled(sent)]
    dist.all_to_all_single(result := tensor.new_empty(sum(received)), tensor, received, sent, _group_for(tensor))
    return result


def streamed(tensor: Tensor) -> Iterator[Tensor]:
    """On the first rank, every rank's elements in order, a piece at a time. The others must run it, and get none."""
    for sender, length in enumerate(pooled(len(tensor))):
        for start in range(0, length, PIECE):
            if rank() == sender == 0:
                yield tensor[start : start + PIECE]
            elif rank() == sender:
                dist.send(tensor[start : start + PIECE], 0, _group_for(tensor[start : start + PIECE]))
            elif rank() == 0:
                dist.recv(piece := tensor.new_empty(min(PIECE, length - start)), sender, _group_for(piece))
                yield piece


def gathered[Value](value: Value) -> list[Value]:
    """Every rank's value on the first rank, and nothing on the others."""
    values: list[Any] = [None] * count() if rank() == 0 else []
    dist.gather_object(value, values or None, group=groups["cpu"])
    return values


def pooled[Value](value: Value) -> list[Value]:
    """Every rank's value, on every rank."""
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value, groups["cpu"])
    return values


def send(value: Any, receiver: int) -> None:
    dist.send_object_list([value], receiver, groups["cpu"])


def receive(sender: int = 0) -> Any:
    """The next value that a rank sends to this one."""
    dist.recv_object_list(box := [None], sender, groups["cpu"])
    return box[0]
