"""`bayes`: the model, and the Markov chain that samples it."""

from penchant.models.bayes.model import Bayes

__all__ = ["Bayes"]
