"""A run's test results by group of users, which `penchant compare` pairs with another run's. They hold no ids."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from penchant.errors import InputError
from penchant.storage.atomic import replacing

FILE_NAME = "test_groups.json"


class GroupResults(NamedTuple):
    counts: np.ndarray  # of each group's users, or for ratings its rows
    totals: dict[str, np.ndarray]  # each group's sum of a metric; for rmse, of the squared errors


def write_group_results(folder: Path, columns: dict[str, list[float]] | None) -> None:
    """`columns` holds "counts" and each metric's totals. None removes those of an earlier run."""
    if columns is None:
        (folder / FILE_NAME).unlink(missing_ok=True)
        return
    with replacing(folder / FILE_NAME) as draft:
        draft.write_text(json.dumps(columns) + "\n")


def read_group_results(folder: Path) -> GroupResults | None:
    """None if the run was not tested."""
    try:
        saved = json.loads((folder / FILE_NAME).read_text())
        return GroupResults(np.array(saved.pop("counts")), {name: np.array(totals) for name, totals in saved.items()})
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder / FILE_NAME} cannot be read: {error}.") from None
