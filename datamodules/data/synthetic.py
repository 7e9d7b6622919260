"""A generated music service: the demo's ratings and items, the effects that tests plant, and the benchmarks' shapes.

Genres hold artists, artists hold albums and albums hold tracks. Each listener follows a few scenes
(runs of similar artists), listens in bursts, and rates by taste plus the chosen `Effects`.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy import ndarray

from penchant.datamodules.data.durations import DAY

GENRES = "Ambient Blues Country Disco Folk Funk Jazz Metal Punk Reggae Soul Techno".split()
FIRST_NAMES = "ada ann bo cai dev eli fay gus hal ida jo kit lou max nia oz pia raj sam tia uma vic wen zoe".split()
ADJECTIVES = """Amber Bitter Broken Copper Crimson Distant Electric Faded Frozen Gentle Golden Hidden Hollow Idle
    Jade Lonely Lucky Midnight Neon Northern Paper Quiet Restless Rusty Scarlet Silver Slow Tidal Velvet Wild""".split()
NOUNS = """Anchor Arrow Bridge Canyon Cinder Comet Echo Ember Feather Garden Harbor Heron Island Lantern Meadow Mirror
    Monsoon Orchard Parade Pilot Raven River Satellite Signal Station Summer Thunder Tower Valley Window""".split()
TRACKS_PER_ALBUM, ALBUMS_PER_ARTIST, ARTISTS_PER_SCENE = 5, 2, 4
ITEMS_PER_ARTIST = 1 + ALBUMS_PER_ARTIST * (1 + TRACKS_PER_ALBUM)
FACTORS, DAYS, BURST = 6, 720, 5
OPENING_DAY = 1_672_531_200  # 2023-01-01 UTC


@dataclass(frozen=True)
class Effects:
    """How far each effect moves a rating, in stars."""

    taste: float = 0.55  # listener × item factors
    family: float = 0.4  # an artist's quality, shared with their albums and tracks
    affinity: float = 0.3  # a listener's feeling for one artist, beyond taste
    choice: float = 0.3  # what a listener chooses to rate reveals their taste
    drift: float = 0.35  # listeners grow kinder or harsher, and items age
    time_of_day: float = 0.25
    mood: float = 0.35  # shared by one burst
    occasion: float = 0.2  # the scene that a burst is spent in colours all of its ratings
    noise: float = 0.4


@dataclass(frozen=True)
class MusicService:
    """Events by dense id, in no order. A pair occurs once."""

    users: ndarray
    items: ndarray
    plays: ndarray
    ratings: ndarray
    times: ndarray
    traits: ndarray  # (items, FACTORS)

    def events(self) -> pd.DataFrame:
        listeners, titles = listener_names(self.users.max() + 1), item_titles(len(self.traits))
        columns = {"plays": self.plays, "rating": self.ratings, "time": self.times}
        return pd.DataFrame({"user": listeners[self.users], "item": titles[self.items], **columns})

    def item_table(self) -> pd.DataFrame:
        ids = np.arange(len(self.traits))
        titles, place = item_titles(len(ids)), ids % ITEMS_PER_ARTIST
        on_album = (place - 1) % (1 + TRACKS_PER_ALBUM)
        return pd.DataFrame(
            {
                "item": titles,
                "album": np.where((place > 0) & (on_album > 0), titles[ids - on_album], None),
                "artist": np.where(place > 0, titles[ids - place], None),
                "genre": np.array(GENRES)[_genre(ids, len(ids))],
                **dict(zip(["energy", "warmth", "tempo", "polish"], self.traits.T.round(2), strict=False)),
            }
        )


def generate(
    users: int = 2000, items: int = 1950, events: int = 90_000, effects: Effects | None = None, seed: int = 0
) -> MusicService:
    """`events` counts listens before repeats of a pair are dropped."""
    random = np.random.default_rng(seed)
    artist = np.arange(items) // ITEMS_PER_ARTIST
    scene = artist // ARTISTS_PER_SCENE
    popularity = random.lognormal(0, 1.7, artist[-1] + 1)[artist] * random.lognormal(0, 1, items)
    reach = np.concatenate([[0], np.cumsum(popularity / popularity.sum())])
    scene_edges = reach[np.searchsorted(scene, np.arange(scene[-1] + 2))]

    def popular(low: ndarray | float, high: ndarray | float, size: int) -> ndarray:
        return np.searchsorted(reach, random.uniform(low, high, size), side="right").clip(1, items) - 1

    # A listener's scenes lie around a home scene. Early bursts favour the first and late ones the last.
    home = scene[popular(0, 1, users)]
    spread = random.standard_cauchy((users, 6)) * (1 + scene[-1] / 200)
    followed = (home[:, None] + spread.round().astype(np.int64)) % (scene[-1] + 1)
    activity = random.lognormal(0, 1, users)
    bursts = 1 + random.poisson(activity * max(events / BURST - users, 0) / activity.sum())
    burst_user = np.repeat(np.arange(users, dtype=np.int32), bursts)
    age, hour = random.random(len(burst_user)), random.uniform(0, 23, len(burst_user))
    burst_scene = followed[burst_user, (2 * age + 4 * random.random(len(age))).astype(int)]
    burst_start = OPENING_DAY + DAY * (DAYS * age).astype(np.int64) + (3600 * hour).astype(np.int64)

    lengths = random.geometric(1 / BURST, len(burst_user))
    burst = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    browsing = random.random(len(burst)) < 0.25
    low = np.where(browsing, 0, scene_edges[burst_scene][burst])
    item = popular(low, np.where(browsing, 1, scene_edges[burst_scene + 1][burst]), len(burst))
    _, first = np.unique(burst_user[burst].astype(np.int64) * items + item, return_index=True)
    burst, item = burst[first], item[first].astype(np.int32)
    user, times = burst_user[burst], burst_start[burst] + 12 * (first - (lengths.cumsum() - lengths)[burst])

    def normal(*shape: int) -> ndarray:
        return random.standard_normal(shape, np.float32)

    def match(user_factors: ndarray, owner: ndarray = user) -> ndarray:
        return sum(user_factors[:, n][owner] * traits[:, n][item] for n in range(FACTORS)) / np.sqrt(FACTORS)

    size = effects or Effects()
    genre_traits = normal(len(GENRES), FACTORS)[_genre(np.arange(items), items)]
    traits = 0.5 * genre_traits + 0.75 * normal(artist[-1] + 1, FACTORS)[artist] + 0.4 * normal(items, FACTORS)
    _, fan = np.unique(user.astype(np.int64) * items + artist[item], return_inverse=True)
    stars = 3.2 + 0.35 * normal(users)[user] + 0.2 * normal(items)[item] + size.noise * normal(len(user))
    stars += size.taste * match(normal(users, FACTORS))
    stars += size.choice * match(normal(scene[-1] + 1, FACTORS)[home])
    stars += size.family * normal(artist[-1] + 1)[artist[item]]
    stars += size.affinity * normal(int(fan.max()) + 1)[fan]
    stars += size.drift * (normal(users)[user] + normal(items)[item]) * (2.4 * age - 1.2)[burst]
    stars += size.time_of_day * (1 + normal(users)[user]) * np.cos(hour * np.pi / 12)[burst]
    stars += size.mood * normal(len(lengths))[burst]
    stars += size.occasion * match(normal(scene[-1] + 1, FACTORS)[burst_scene], burst)
    ratings = (np.round(2 * stars) / 2).clip(0.5, 5).astype(np.float32)
    plays = 1 + random.poisson(np.exp(0.7 * (ratings - 3) + 0.6 * normal(len(user))))
    return MusicService(user, item, plays.astype(np.float32), ratings, times, traits)


def _genre(ids: ndarray, items: int) -> ndarray:
    return ids // ITEMS_PER_ARTIST * len(GENRES) // -(-items // ITEMS_PER_ARTIST)


def listener_names(count: int) -> ndarray:
    return np.array([f"{FIRST_NAMES[n % len(FIRST_NAMES)]}{n // len(FIRST_NAMES) or ''}" for n in range(count)])


def item_titles(count: int) -> ndarray:
    phrases = np.random.default_rng(0).permutation([" ".join(words) for words in product(ADJECTIVES, NOUNS)])
    titles = []
    for item in range(count):
        artist, place = divmod(item, ITEMS_PER_ARTIST)
        band = f"The {phrases[artist % len(phrases)]}s {artist // len(phrases) or ''}".strip()
        kind = " (album)" if (place - 1) % (1 + TRACKS_PER_ALBUM) == 0 else ""
        titles.append(f"{band}: {phrases[(item + 450) % len(phrases)]}{kind}" if place else band)
    return np.array(titles, dtype=object)
