"""One column of an item table, as numbers, booleans, text, lists of text or vectors."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.reading.header import CATEGORIES, plain, stem
from penchant.datamodules.reading.numbers import Parsed, is_blank, parse_numbers
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError

PARENTS = {"parent", "parents", "album", "artist"} | CATEGORIES
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
NO_CATEGORY = ["", "None", "NaN", "nan", "NULL", "null", "N/A", "n/a", "\\N", "(no genres listed)"]
LIST_MARK = "\x1f"  # joins the members of a cell that came as a list
CODE = r"0\d+|\d{16,}"  # such as a post code or a barcode, which would lose digits as a number
ID_ENDINGS = "id", "isbn", "index", "sku", "barcode", "gtin", "upc", "ean13", "zip", "zipcode", "postcode", "postalcode"
URL = r"(?i)(?:[a-z]+:)?//\S+|www\.\S+"
VECTOR_MARKS = rf"[\s,;|\[\](){{}}{LIST_MARK}]+"


class ItemCells:
    """The cells at `position` of `table`, for just the given `rows`. Each reading is made when first asked for."""

    def __init__(self, table: Table, position: int, column: pa.ChunkedArray, rows: np.ndarray, decimal: str | None):
        self.table, self.name, self.rows, self.decimal = table, table.name(position), rows, decimal
        self.type, self.text = column.type, as_text(column.take(rows))

    @cached_property
    def _parsed(self) -> Parsed[str]:
        places, cells = pd.factorize(self.text)
        has_type = pa.types.is_floating(self.type) or pa.types.is_decimal(self.type)
        decimal = "point" if has_type else self.decimal
        parsed = parse_numbers(pd.Series(cells), decimal, self.table.may_group_by_points)
        values = np.where(np.isfinite(parsed.values), parsed.values, np.nan)[places]
        return Parsed(values, parsed.convention, None if parsed.doubtful is None else parsed.doubtful[places])

    @cached_property
    def words(self) -> pd.Series:
        """The cells that are neither numbers nor blank."""
        return self.text[np.isnan(self._parsed.values) & ~is_blank(self.text)]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most filled cells are numbers, and not the numbers of albums or genres."""
        if stem(self.name) in PARENTS or ":token" in self.name:
            return False
        return bool(np.isfinite(self._parsed.values).sum() > len(self.words))

    @property
    def is_named_as_id(self) -> bool:
        return plain(self.name) in ("", "ean") or plain(self.name).endswith(ID_ENDINGS)

    @property
    def is_measure(self) -> bool:
        """Whether the cells are amounts, and not the numbers of shops or makers."""
        return self.is_numeric and not self.is_named_as_id

    @cached_property
    def _sample(self) -> pd.Series:
        return self.text[self.text != ""].head(100)

    @property
    def holds_urls(self) -> bool:
        return bool(self._sample.str.fullmatch(URL).mean() > 0.5)

    @property
    def holds_vectors(self) -> bool:
        return bool(self._sample.str.contains(rf"\d\.?{VECTOR_MARKS}[-+.\d]").any())

    def vectors(self, size: int | None = None) -> pd.DataFrame:
        """The numbers of each filled cell, such as "[0.1, 0.2]", indexed by the cell's number. All have one `size`."""
        filled = self.text[~is_blank(self.text)].str.replace(VECTOR_MARKS, " ", regex=True).str.strip()
        filled = filled[filled != ""]
        lists = pc.split_pattern(pa.array(filled.to_numpy(), pa.large_string()), " ")
        sizes, cells = pc.list_value_length(lists).to_numpy(), pc.list_flatten(lists)
        size = size or int(np.bincount(sizes, minlength=1).argmax())
        is_number = pc.match_substring_regex(cells, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        numbers = pc.if_else(is_number, cells, None).cast(pa.float32()).to_numpy(zero_copy_only=False)
        wrong = sizes != size
        wrong[pc.list_parent_indices(lists).to_numpy()[~np.isfinite(numbers)]] = True
        if wrong.any():
            where = self.table.locate(int(self.rows[filled.index[wrong.argmax()]]))
            raise InputError(f"{where}: the {self.name} should be a list of {size} numbers. Correct it or empty it.")
        return pd.DataFrame(numbers.reshape(len(filled), size), filled.index)

    def numbers(self) -> np.ndarray:
        """NaN where a cell is no number."""
        if (doubtful := self._parsed.doubtful) is not None:
            row = int(doubtful.argmax())
            raise InputError(
                f"{self.table.locate(int(self.rows[row]))}: the {self.name} {self.text[row]!r} could have a decimal "
                "or a thousands mark. Set data.decimal=comma or data.decimal=point."
            )
        return self._parsed.values

    @cached_property
    def _list_mark(self) -> str | None:
        """What separates the members of a cell, or None if the column holds no lists."""
        if _is_list(self.type):
            return LIST_MARK
        if self.name.endswith(":token_seq"):
            return " "
        # Commas also occur in names, so they count only in a column that is named for categories.
        marks = "|;," if stem(self.name) in CATEGORIES else "|"
        return next((mark for mark in marks if self.text.str.contains(mark, regex=False).any()), None)

    def categories(self) -> pd.Series:
        """A row for each member of each cell, indexed by the cell's number."""
        text, mark = self.text, self._list_mark
        filled = text[text != ""]
        if len(filled) and filled.str.fullmatch(r"""\[\s*(['"].*['"])?\s*\]""").all():  # as Python or JSON prints lists
            text = text.str.replace(r"""^\[\s*['"]?|['"]?\s*\]$""", "", regex=True)
            text, mark = text.str.replace(r"""['"]\s*,?\s*['"]""", LIST_MARK, regex=True), LIST_MARK
        members = text if mark is None else text.str.split(mark, regex=False).explode().astype("str").str.strip()
        return members[~members.isin(NO_CATEGORY)]

    def as_text(self) -> pa.Array:
        return pa.array(self.text.to_numpy(), pa.string(), mask=(self.text == "").to_numpy())

    def typed(self) -> pa.Array:
        """The column as booleans, numbers, lists of text or else text. An empty cell is null."""
        flags = self.text.str.lower().map(BOOLEANS)
        if flags.notna().any() and (flags.notna() | is_blank(self.text)).all():
            return pa.array(flags, pa.bool_(), from_pandas=True)
        # One word among numbers, such as "tba", stands for a missing number. Several, such as "M" and "XL", are data.
        are_numbers = self.is_numeric and self.words.nunique() <= 1 and not self.text.str.fullmatch(CODE).any()
        if are_numbers and self._parsed.doubtful is None and not _is_list(self.type):
            return pa.array(self.numbers(), from_pandas=True)
        if self._list_mark or plain(self.name) in ("genres", "tags", "categories"):
            members = self.categories()
            counts = np.bincount(members.index, minlength=len(self.text))
            offsets = pa.array(np.concatenate([[0], counts.cumsum()]), pa.int32())
            values = pa.array(members.to_numpy(), pa.string())
            return pa.ListArray.from_arrays(offsets, values, mask=pa.array(counts == 0))
        return self.as_text()


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_text(column: pa.ChunkedArray) -> pd.Series:
    """Cells of any type as text, with "" for a missing one."""
    try:
        if _is_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), LIST_MARK)
        column = column.cast(pa.string())
    except pa.ArrowException:  # Arrow has no text for records or for bytes that are not UTF-8
        column = pa.chunked_array([[None if cell is None else str(cell) for cell in column.to_pylist()]], pa.string())
    return pc.utf8_trim_whitespace(column.fill_null("")).to_pandas()
