"""What a subclass of a model inherits from it, and what it must not."""

import inspect
from typing import Any

from penchant.conf.defaults import defaults, model_names
from penchant.errors import InputError

# A shortcut, such as `fused_step` or `vectors`, is a faster version of `loss` or `score`. Overriding those outdates it.
SCORE = "score", "logits", "sides"
LOSS = *SCORE, "score_at", "loss", "cost", "penalty"
SHORTCUTS = {
    "score_at": ("score",),
    **dict.fromkeys(["fused_step", "fold_in"], LOSS),
    **dict.fromkeys(["vectors", "user_vectors", "score_all", "top_k", "explain"], (*SCORE, "score_at")),
}


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("penchant.")


def drop_stale_shortcuts(kind: type) -> None:
    """Set to None each inherited kernel or shortcut whose maths the class overrides. Autograd and `score` take over."""
    for shortcut, maths in SHORTCUTS.items():
        overridden = False
        for base in kind.__mro__:
            if shortcut in vars(base):
                if overridden:
                    setattr(kind, shortcut, None)
                break
            overridden |= not is_built_in(base) and any(vars(base).get(name) for name in maths)


def check_constructor(kind: Any) -> None:
    """A model is made again from its settings alone when it is loaded, so it can take no other argument."""
    _, *arguments = inspect.signature(kind.__init__).parameters.values()
    named = [each.name for each in arguments if each.kind != each.VAR_KEYWORD and each.kind != each.VAR_POSITIONAL]
    if strays := [name for name in named if name not in kind.Settings.model_fields]:
        raise InputError(
            f"{kind.__name__}.__init__ takes {', '.join(strays)}, but a model takes only its Settings, as keywords. "
            "Make the parameters in `def build(self)`, from self.data and self.settings, and remove __init__."
        )
    if not isinstance(kind.datamodule, type):
        raise InputError(f"{kind.__name__}.datamodule must be a class, as in `datamodule = PairsDataModule`.")


def default_settings(kind: Any) -> dict[str, Any]:
    """The defaults in conf/model of the nearest built-in class, except those that a subclass declares anew."""
    parent = next(
        (base for base in kind.__mro__ if is_built_in(base) and vars(base).get("name") in model_names()), None
    )
    if parent is None:
        return {}
    ours, theirs = kind.Settings.model_fields, parent.Settings.model_fields
    values = {
        name: value
        for name, value in defaults(f"model/{parent.name}").items()
        if name in theirs and ours[name].default == theirs[name].default
    }
    if values.get("optimizer") == "fused" and kind.fused_step is None:
        values["optimizer"] = "adam"
    return values
