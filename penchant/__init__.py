"""Fast matrix-factorisation recommenders. Start with `penchant.fit` or `penchant.load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from penchant.errors import InputError

if TYPE_CHECKING:
    from penchant.api import fit, load
    from penchant.models import Model
    from penchant.recommender import Recommender

__all__ = ["InputError", "Model", "Recommender", "fit", "load"]

# Torch and Lightning take seconds to import, so they wait until they are needed.
_HOMES = {"fit": "api", "load": "api", "Model": "models", "Recommender": "recommender"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'penchant' has no attribute {name!r}")
    return getattr(import_module(f"penchant.{_HOMES[name]}"), name)
