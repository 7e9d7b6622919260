"""`ensemble`: the model, its blender and its meta-features."""

from penchant.models.ensemble.model import Ensemble

__all__ = ["Ensemble"]
