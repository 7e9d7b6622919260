"""A few recommendations to show at the end of a run."""

import numpy as np

from penchant.errors import printable
from penchant.serving.recommender import Recommender


def samples(recommender: Recommender, users: int, k: int) -> dict[str, list[str]]:
    """A few users' lists, by title where there is one."""
    spread = np.unique(np.linspace(0, len(recommender.users) - 1, users).astype(int))
    lists = recommender.recommend(recommender.users[spread], k).astype({"user": str, "item": str})
    names = lists.get("title", lists["item"]).fillna(lists["item"])
    return {printable(user): list(map(printable, items)) for user, items in names.groupby(lists.user, sort=False)}
