"""Text as the embeddings of a sentence-transformers model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from penchant.errors import InputError

ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def _checkout_last() -> Iterator[None]:
    """transformers imports a package named `kernels`, which the folder of that name in a checkout would hide."""
    original = sys.path[:]
    if (ROOT / "train.py").is_file():
        sys.path.sort(key=lambda folder: Path(folder).resolve() == ROOT)
    try:
        yield
    finally:
        sys.path[:] = original


def embed(texts: pd.Series, encoder: str) -> np.ndarray:
    """A row for each text. `encoder` is the name of a model on the Hugging Face hub, or its folder."""
    with _checkout_last():
        try:
            from sentence_transformers import SentenceTransformer
        except ModuleNotFoundError:
            raise InputError("data.encoder needs sentence-transformers. Run: pip install 'penchant[text]'") from None
        try:
            model = SentenceTransformer(str(Path(encoder).expanduser()))
        except (OSError, ValueError) as error:
            raise InputError(f"data.encoder={encoder} cannot be loaded: {str(error).splitlines()[0]}") from None
    places, distinct = pd.factorize(texts)
    return model.encode(distinct.tolist(), show_progress_bar=False)[places]
