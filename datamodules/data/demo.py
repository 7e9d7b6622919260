"""The demo data for ranking models: a year of plays on the service of `synthetic`, with drift, trends and repeats."""

import numpy as np
import pandas as pd

from penchant.datamodules.data.durations import DAY
from penchant.datamodules.data.synthetic import (
    ARTISTS_PER_SCENE,
    ITEMS_PER_ARTIST,
    OPENING_DAY,
    item_titles,
    listener_names,
)

WEEKS, WEEK = 52, 7 * DAY
BROWSING, REPLAYED = 0.1, 0.3  # the shares of plays that are outside a listener's scenes, and that are played again


def play_log(users: int = 2000, items: int = 1950, plays: int = 80_000, seed: int = 0) -> pd.DataFrame:
    """A row for each play, with user, item and time. `plays` counts them before the repeats are added."""
    random = np.random.default_rng(seed)
    artist = np.arange(items) // ITEMS_PER_ARTIST
    scene = artist // ARTISTS_PER_SCENE
    scenes = scene[-1] + 1

    # Trends: each artist has a week in the news, and interest halves every three weeks after it.
    lasting = random.lognormal(0, 0.6, artist[-1] + 1)[artist] * random.lognormal(0, 0.8, items)
    since_news = np.arange(WEEKS)[:, None] - random.integers(WEEKS, size=artist[-1] + 1)[artist]
    appeal = lasting * (1 + 12 * 0.5 ** (np.abs(since_news) / 3) * (since_news >= 0))
    reach = np.concatenate([[0], appeal.cumsum()])  # week after week, so that one search serves them all

    # Drift: each listener follows four scenes at a time, and moves along a list of six over the year.
    activity = random.lognormal(0, 0.7, users)
    user = random.choice(users, plays, p=activity / activity.sum())
    joined = random.uniform(-4, 1, users).clip(min=0)[user]
    age = random.uniform(joined, 1)
    followed = (random.integers(scenes, size=(users, 1)) + random.integers(-3, 4, (users, 6))) % scenes
    chosen = followed[user, (2 * age + 4 * random.random(plays)).astype(int)]

    bounds, start = np.searchsorted(scene, np.arange(scenes + 1)), (age * WEEKS).astype(int) * items
    browsing = random.random(plays) < BROWSING
    low, high = start + np.where(browsing, 0, bounds[chosen]), start + np.where(browsing, items, bounds[chosen + 1])
    item = (np.searchsorted(reach, random.uniform(reach[low], reach[high]), side="right") - 1) % items
    rounds = [
        pd.DataFrame(
            {"user": listener_names(users)[user], "item": item_titles(items)[item], "time": age * WEEKS * WEEK}
        )
    ]

    # Repeats: some plays come again about two weeks later, and most of those come yet again.
    for share in (REPLAYED, 0.6, 0.6, 0.6):
        again = rounds[-1][random.random(len(rounds[-1])) < share]
        rounds.append(again.assign(time=again.time + random.exponential(2 * WEEK, len(again))))
    log = pd.concat(rounds, ignore_index=True)
    log = log[log.time < WEEKS * WEEK].reset_index(drop=True)
    return log.assign(time=OPENING_DAY + log.time.astype(np.int64))
