"""The terms of `SVDFeature`. Each describes sparse features, and knows nothing of kernels or of the others."""

from penchant.models.terms.attributes import ItemAttributes, UserAttributes
from penchant.models.terms.base import Feature, Query, SetTerm, Term
from penchant.models.terms.context import Context
from penchant.models.terms.implicit import Implicit, LocalImplicit
from penchant.models.terms.neighbors import Neighbors
from penchant.models.terms.session import Session
from penchant.models.terms.taxonomy import Taxonomy
from penchant.models.terms.time import Date, TimeFactors, TimeOfDay

__all__ = [
    "Context",
    "Date",
    "Feature",
    "Implicit",
    "ItemAttributes",
    "LocalImplicit",
    "Neighbors",
    "Query",
    "Session",
    "SetTerm",
    "Taxonomy",
    "Term",
    "TimeFactors",
    "TimeOfDay",
    "UserAttributes",
]
