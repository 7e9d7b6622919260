"""Free text as terms: its words, and each pair of neighbouring words."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# These scripts put no spaces between words, or join endings to them, so each character counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


def terms_of(texts: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Each term's row, and the term. "Red mug" gives "red", "mug" and "red mug"."""
    folded = pc.utf8_lower(pc.utf8_normalize(pa.array(texts.to_numpy(), pa.large_string()), "NFKC"))
    spaced = pc.replace_substring_regex(folded, rf"([{UNSPACED}]\pM*)", r" \1 ")
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(spaced, r"[^\pL\pN\pM]+", " "))
    words, rows = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    filled = np.asarray(pc.not_equal(words, ""))
    words, rows = words.filter(filled), rows[filled]
    firsts = np.flatnonzero(rows[:-1] == rows[1:])
    pairs = pc.binary_join_element_wise(words.take(firsts), words.take(firsts + 1), pa.scalar(" ", words.type))
    return np.concatenate([rows, rows[firsts]]), pa.concat_arrays([words, pairs])
