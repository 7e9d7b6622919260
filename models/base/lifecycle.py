"""Models made from another model's weights: loaded, for other users, or grown."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import moved
from penchant.models.base.model import Model


def take_weights(model: Model, weights: dict[str, Tensor]) -> None:
    """Tensors that `initialize` would have sized take the given sizes. Each leaves `weights` once it is copied."""
    ours = model.state_dict(keep_vars=True)
    if ours.keys() != weights.keys():
        raise ValueError(f"the weights differ in {min(ours.keys() ^ weights.keys())}")
    for name, tensor in ours.items():
        if tensor.numel() and tensor.shape != weights[name].shape:
            raise ValueError(f"{name} has the wrong shape")
        tensor.data = (
            tensor.data.copy_(weights.pop(name)) if tensor.numel() else weights.pop(name).to(tensor, copy=True)
        )


def restored[Kind: Model](kind: type[Kind], data: Interactions, settings: Any, weights: dict[str, Tensor]) -> Kind:
    with torch.random.fork_rng(devices=[]):
        model = kind(data, settings).eval()
    take_weights(model, weights)
    return model


def for_users[Kind: Model](model: Kind, data: Interactions, kept: Tensor | None) -> Kind:
    """The same item weights, shared, for the users of `data`: the `kept` ones, or given None new ones at zero."""
    with torch.random.fork_rng(devices=[]):
        other = model.blank(data).eval()
    weights = model.weights_for(kept, data.user_count)
    for name, tensor in other.state_dict(keep_vars=True).items():
        if kept is not None and tensor.dim() and tensor.numel() and len(tensor) != len(weights[name]):  # a user table
            weights[name] = weights[name][kept]
        tensor.data = weights[name]
    return other.place(model.device)


def folded_in[Kind: Model](model: Kind, data: Interactions) -> Kind:
    """A model of just the users of `data`, fitted to it with the items held still."""
    fresh = for_users(model, replace(moved(data, model.device), metadata=model.data.metadata), None)
    with torch.no_grad():
        if len(data):
            model.fold_in(fresh)
    return fresh
