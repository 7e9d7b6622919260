"""From a table to batches. The datamodules differ only in what a training batch holds."""

# Lazy, so that reading a table to answer a question imports no torch.
lazy from penchant.datamodules.base import DataModule
lazy from penchant.datamodules.pairs import PairsDataModule
lazy from penchant.datamodules.ratings import RatingsDataModule
lazy from penchant.datamodules.sequences import SequencesDataModule
lazy from penchant.datamodules.triples import TriplesDataModule

__all__ = ["DataModule", "PairsDataModule", "RatingsDataModule", "SequencesDataModule", "TriplesDataModule"]
