"""Text as the embeddings of a sentence-transformers model."""

from pathlib import Path

import numpy as np
import pandas as pd

from penchant.errors import InputError


def embed(texts: pd.Series, encoder: str) -> np.ndarray:
    """A row for each text. `encoder` is the name of a model on the Hugging Face hub, or its folder."""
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
