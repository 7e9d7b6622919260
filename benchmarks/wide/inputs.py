"""Generated tables of user, item, plays, rating and time, from a seed that nothing was tuned on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from penchant.datamodules.data.synthetic import generate

SEED = 2027


def service(users: int, items: int, events: int) -> pd.DataFrame:
    made = generate(users, items, events, seed=SEED)
    columns = {"user": made.users, "item": made.items, "plays": made.plays, "rating": made.ratings, "time": made.times}
    return pd.DataFrame(columns)


def drawn(users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
    random = np.random.default_rng(SEED)
    values = {"plays": 1.0 + random.poisson(1, len(users)), "rating": random.integers(1, 6, len(users)).astype(float)}
    frame = pd.DataFrame(
        {"user": users, "item": items, **values, "time": random.integers(10**9, 2 * 10**9, len(users))}
    )
    return frame.drop_duplicates(["user", "item"])


def with_a_glutton() -> pd.DataFrame:
    frame = service(20_000, 100_000, 800_000)
    return pd.concat([frame, drawn(np.full(50_000, 20_000), np.arange(0, 100_000, 2))], ignore_index=True)


def three_each() -> pd.DataFrame:
    return drawn(np.arange(200_000).repeat(3), (20_000 * np.random.default_rng(SEED).random(600_000) ** 3).astype(int))


MAKERS: dict[str, Callable[[], pd.DataFrame]] = {
    "small": lambda: service(700, 900, 40_000),
    "medium": lambda: service(15_000, 8_000, 1_000_000),
    "large": lambda: service(90_000, 45_000, 7_000_000),
    "one user with half the catalogue": with_a_glutton,
    "100 items, dense": lambda: drawn(*np.nonzero(np.random.default_rng(SEED).random((8000, 100)) < 0.7)),
    "3 rows a user": three_each,
}


@dataclass
class Input:
    frame: pd.DataFrame

    @cached_property
    def matrix(self) -> csr_matrix:
        return csr_matrix((self.frame.plays.astype(np.float32), (self.frame.user, self.frame["item"])))

    @cached_property
    def ratings(self) -> pd.DataFrame:
        return self.frame[["user", "item", "rating"]]

    @cached_property
    def with_text_ids(self) -> pd.DataFrame:
        frame = self.frame[["user", "item", "plays"]]
        return frame.assign(user="user " + frame.user.astype(str), item="item " + frame["item"].astype(str))


@cache
def given(name: str) -> Input:
    return Input(MAKERS[name]())
