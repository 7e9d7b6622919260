"""Models made from another model's weights: loaded, for other users, or with a longer history."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from penchant.datamodules.data import spill
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.kernels import moved
from penchant.models.base.abilities import FoldIn, cannot
from penchant.models.base.subclassing import is_built_in

if TYPE_CHECKING:
    from penchant.models.base.model import Model

USERS_AT_ONCE = 2**15


def take_weights(model: Model, weights: dict[str, Tensor]) -> None:
    """Give a model weights without copying them. A tensor that `build` left empty takes the given size."""
    ours = model.state_dict(keep_vars=True)
    ours = {name: each for name, each in ours.items() if each.numel() or name in weights}  # an older file lacks some
    if ours.keys() != weights.keys():
        raise ValueError(f"the weights differ in {min(ours.keys() ^ weights.keys())}")
    for name, tensor in ours.items():
        if tensor.numel() and tensor.shape != weights[name].shape:
            raise ValueError(f"{name} has the wrong shape")
        given = weights[name]
        tensor.data = given.view(tensor.dtype) if given.dtype == torch.int16 else given.to(tensor)  # bfloat16's bits


def restored[Kind: Model](
    kind: type[Kind], data: Interactions, settings: Mapping[str, Any], weights: dict[str, Tensor]
) -> Kind:
    """Rebuild a trained model from what a model file holds.

    Args:
        kind: The model's class.
        data: Its training rows.
        settings: Its `model.*` settings.
        weights: Its state dict, whose memory the model shares.

    Returns:
        The model, in eval mode.
    """
    with torch.random.fork_rng(devices=[]):
        model = kind(**settings).attach(data).eval()
    take_weights(model, weights)
    return model


def for_users[Kind: Model](model: Kind, data: Interactions, kept: Tensor | None) -> Kind:
    """Make a model for other users that shares this one's item weights.

    Args:
        model: The trained model.
        data: The rows of the other users.
        kept: Their numbers in `model`, whose weights they keep. With None they are new, and start at zero.

    Returns:
        The new model, on the same device.
    """
    with torch.random.fork_rng(devices=[]):
        other = model.for_other_users(data).eval()
    weights, sizes = model.weights_for(kept, data.user_count), (data.user_count, model.data.user_count)
    for name, tensor in other.state_dict(keep_vars=True).items():
        if tensor.dim() and tensor.numel() and len(tensor) != len(weights[name]):  # a user table
            if kept is not None:
                weights[name] = weights[name][kept]
            elif not is_built_in(type(model)) and (len(tensor), len(weights[name])) == sizes:
                # Shared, the new users' weights would overwrite those of the first trained users.
                raise InputError(f'{name} has a row for each user. Add "{name}" to {type(model).__name__}.user_tables.')
        tensor.data = weights[name]
    return other.place(model.device)


def folded_in[Kind: Model](model: Kind, data: Interactions) -> Kind:
    """Fit new users to their rows, with the item weights fixed.

    Args:
        model: A trained model that has `fold_in`.
        data: The new users' rows.

    Returns:
        A model of just those users.
    """
    if not isinstance(model, FoldIn):
        raise cannot(model.feedback, "serve new users from their history")
    known, contexts = model.data.user_features, model.data.contexts
    if contexts is not None and data.contexts is None:
        data = replace(data, contexts=contexts.new_full((len(data), contexts.shape[1]), -1))
    features = moved(data.user_features, model.device) or (known and known.blank(data.user_count))
    rows = moved(data, model.device).with_context_of(model.data)
    fresh = for_users(model, replace(rows, unlabeled=data.unlabeled, user_features=features), None)
    with torch.no_grad():
        if len(data):
            model.fold_in(fresh)
    return fresh


def with_history[Kind: Model](model: Kind, data: Interactions) -> Kind:
    """Add later rows to the users' histories, without training on them.

    Users who had no rows before are folded in. If fold-in is exact, so is every user who has new rows.

    Args:
        model: The trained model.
        data: Its rows and the later ones, of the same users and items.

    Returns:
        A copy of the model, or the model itself if no row is new.
    """
    if _row_counts(data) == _row_counts(model.data):
        return model
    data, before = moved(data, model.device), model.data.seen.counts
    has_user_weights = any(len(weights) == len(before) for weights in model.parameters() if weights.dim())
    if has_user_weights and not isinstance(model, FoldIn):
        data = data.where((before > 0)[data.seen.rows])  # the others have no trained weights, and stay unknown
    later = for_users(model, data, torch.arange(data.user_count, device=model.device))
    later.source, changed = model.source, data.seen.counts > before
    for ours, theirs in zip(model.modules(), later.modules(), strict=True):  # an ensemble's members too
        if getattr(ours, "user_tables", ()) and isinstance(ours, FoldIn):
            _fold_in_again(ours, theirs, changed)
    return later


def _row_counts(data: Interactions) -> tuple[int, int]:
    return len(data), len(data.events.times) if data.events else 0


def _fold_in_again(model: Any, later: Any, changed: Tensor) -> None:
    users = (changed & (model.has_exact_fold_in | (model.data.seen.counts == 0))).nonzero().squeeze(1)
    for some in spill.pieces(users, USERS_AT_ONCE) if len(users) else ():
        fresh = folded_in(model, later.data.of_users(some))
        for name in model.user_tables:
            later.get_parameter(name).data[some] = fresh.get_parameter(name).data
