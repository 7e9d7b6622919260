"""The columns of an item or user table, side by side as one sparse matrix."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.sparse import csr_array, hstack

from penchant.datamodules.features.columns import Categories, Numbers, Text, Vector
from penchant.datamodules.reading.item_cells import ItemCells
from penchant.datamodules.reading.item_table import ItemReading
from penchant.errors import InputError

INTERCEPT = 0.3  # the value of feature 0, which every listed row has

log = logging.getLogger(__name__)


class Encoder(BaseModel):
    """All that is needed to give a later row its features. Every column weighs the same."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    columns: list[Annotated[Numbers | Categories | Text | Vector, Field(discriminator="kind")]]

    @classmethod
    def fit(cls, table: ItemReading, text_encoder: str | None = None) -> tuple[Encoder, csr_array] | None:
        """Learn from a table.

        Args:
            table: Its features, parents, text and vectors are used.
            text_encoder: A sentence-transformers model for the text. None is tf-idf.

        Returns:
            The encoder and the table's features, or None if no column has any.
        """
        fits: dict[ItemCells, Callable] = {
            cells: Categories.fit for cells in table.cells if cells.name in table.parents
        }
        fits |= {cells: Numbers.fit if cells.is_measure else Categories.fit for cells in table.features}
        fits |= dict.fromkeys(table.text, partial(Vector.fit, encoder=text_encoder) if text_encoder else Text.fit)
        fits |= dict.fromkeys(table.vector, Vector.fit)
        columns, blocks = [], []
        for cells, fit in fits.items():
            try:
                table.refuse_conflict(cells.name)
                column, block = fit(cells)
            except InputError as error:
                if cells.name in table.stated or (text_encoder and cells in table.text):
                    raise
                log.warning(f"{error} Until then, {cells.name} is not a feature.")
                continue
            if block.shape[1]:
                columns.append(column)
                blocks.append(block)
        if not columns:
            return None
        encoder = cls(columns=columns)
        return encoder, encoder._joined(blocks)

    @cached_property
    def feature_names(self) -> list[str]:
        return ["average", *(name for column in self.columns for name in column.feature_names)]

    def encode(self, table: ItemReading) -> tuple[csr_array, np.ndarray]:
        """The features of a later table's rows, and a mask of the features whose columns that table has."""
        blocks, given = [], [True]
        for column in self.columns:
            cells, width = table.column(column.name), len(column.feature_names)
            if cells is not None:
                table.refuse_conflict(cells.name)
            blocks.append(csr_array((len(table.ids), width)) if cells is None else column.encode(cells))
            given += [cells is not None] * width
        return self._joined(blocks), np.array(given)

    def _joined(self, blocks: list[csr_array]) -> csr_array:
        intercept = csr_array(np.full((blocks[0].shape[0], 1), INTERCEPT))
        return hstack([intercept, *(block / len(blocks) ** 0.5 for block in blocks)], "csr", np.float32)
