"""Fast matrix-factorisation recommenders. Start with `penchant.fit` or `penchant.load`."""

# Torch and Lightning take seconds to import, so they wait until they are needed.
from penchant.errors import InputError
lazy from penchant.api import fit, load
lazy from penchant.models import Model
lazy from penchant.serving.recommender import Recommender

__all__ = ["InputError", "Model", "Recommender", "fit", "load"]
