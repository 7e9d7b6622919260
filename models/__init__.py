"""One LightningModule a file. Importing a model registers its name."""

from penchant.models.base import Model
from penchant.models.bpr import BPR
from penchant.models.ials import ImplicitALS
from penchant.models.popular import Popular

__all__ = ["BPR", "ImplicitALS", "Model", "Popular"]
