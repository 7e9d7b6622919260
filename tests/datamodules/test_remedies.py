"""Each error's advice works: the settings are taken from the message itself."""

import re

import pytest
from omegaconf import OmegaConf

from penchant import InputError
from tests.datamodules.test_reading import rows_of
from tests.support import dataset

EVENTS_FIRST = "".join(f"{['read', 'star'][n % 2]},{n // 4},{n % 7},{1710000000 + n}\n" for n in range(24))
LISTENS = "ann\t2009-05-04T23:08:57Z\tLow\tSunflower\nbo\t2009-05-05T10:00:00Z\tWire\tMannequin\n"


def ratings(*values):
    return "user,item,rating\n" + "".join(f"ann,i{n},{value}\n" for n, value in enumerate(values))


def advice(source, model):
    """The first value that the message offers for each setting."""
    with pytest.raises(InputError) as error:
        dataset(source, model)
    offers = re.findall(r"data\.([\w.]+=(?:\[.*?\]|[\w-]+))", str(error.value))
    chosen = {offer.partition("=")[0]: offer for offer in reversed(offers)}
    return OmegaConf.to_container(OmegaConf.from_dotlist(list(chosen.values())))


@pytest.mark.parametrize(
    ("text", "model", "count", "first"),
    [
        ("user,joke 1,joke 2,The Game\nann,,9.5,5\nbo,2,,6\n", "mf", 4, ("ann", "The Game", 5)),
        ("user,101,102,103\nann,,9.5,5\nbo,2,,6\n", "mf", 4, ("ann", "102", 9.5)),
        (",a,b\n7,1,\n8,2,3\n", "mf", 3, ("7", "a", 1)),
        (LISTENS, "ials", 2, ("ann", "Low", 1241478537)),
        ("ann,1710000000,Low,Sunflower\nbo,1710000001,Wire,Map\n", "ials", 2, ("ann", "Low", 1710000000)),
        (EVENTS_FIRST, "ials", 24, ("0", "0", 1710000000)),
        ("1,a,buy,2.0,0\n1,b,play,9.5,0\n", "ials", 2, ("1", "a", 2)),
        ("1,a,5,great,1710000000\n2,a,3,fair,1710000000\n", "mf", 2, ("1", "a", 5, 1710000000)),
        ("0 1 2 3\n1 4 5\n", "ials", 5, ("0", "1")),
        ("user,track,artist\nann,a,b\n", "ials", 1, ("ann", "a")),
        ("user,item,time\nann,a,01/02/1970\n", "ials", 1, ("ann", "a", 31 * 86400)),
        ("user;item;plays\nann;a;1,234\n", "ials", 1, ("ann", "a", pytest.approx(1.234))),
        ("user,item,time\nann,a,soon\n", "ials", 1, ("ann", "a")),
        (ratings(-1, 4, 7, 10), "mf", 3, ("ann", "i1", 4)),
        (ratings(-1, 4, 7, 10), "ials", 4, ("ann", "i0", 0)),
        (ratings(99, -9.5, 10, 2), "mf", 3, ("ann", "i1", -9.5)),
        (ratings(0, 0, 0, 0, 5, 8, 10), "mf", 3, ("ann", "i4", 5)),
        (ratings("", "", 5), "mf", 1, ("ann", "i2", 5)),
    ],
)
def test_following_the_advice_reads_the_file(write, text, model, count, first):
    path = write(text)
    settings = advice(path, model)
    if "format" in settings:  # the other settings are for a table that is not wide
        settings = {"format": settings["format"]}
    rows = rows_of(path, model=model, **settings)
    assert (len(rows), rows[0]) == (count, first)


def test_a_code_can_be_declared_a_rating_or_a_word_missing(write):
    assert len(rows_of(write(ratings(-1, 4, 7, 10)), model="mf", missing=[])) == 4
    assert len(rows_of(write(ratings("Skipped", 4, 7)), model="mf", missing=["skipped"])) == 2
