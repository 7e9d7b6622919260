"""The LightningModules. Importing a model registers its name."""

from penchant.models.als import ALS
from penchant.models.base.abilities import Vectors
from penchant.models.base.factors import FactorModel
from penchant.models.base.model import Model
from penchant.models.bayes.model import Bayes
from penchant.models.bpr import BPR
from penchant.models.cf import CollaborativeFiltering
from penchant.models.content import Content
from penchant.models.ease import EASE
from penchant.models.ensemble.model import Ensemble
from penchant.models.ials import ImplicitALS
from penchant.models.itemknn import ItemKNN
from penchant.models.lightgcn import LightGCN
from penchant.models.logistic import Logistic
from penchant.models.popular import Popular
from penchant.models.repeat import Repeat
from penchant.models.sasrec import SASRec
from penchant.models.softmax import Softmax
from penchant.models.svdfeature import SVDFeature
from penchant.models.trending import Trending

__all__ = [
    "ALS",
    "BPR",
    "EASE",
    "Bayes",
    "CollaborativeFiltering",
    "Content",
    "Ensemble",
    "FactorModel",
    "ImplicitALS",
    "ItemKNN",
    "LightGCN",
    "Logistic",
    "Model",
    "Popular",
    "Repeat",
    "SASRec",
    "SVDFeature",
    "Softmax",
    "Trending",
    "Vectors",
]
