"""One trial of `penchant train`, from a composed config to a finished run folder."""

from pathlib import Path
from typing import Any

from penchant.cli.report import show_results
from penchant.storage.run_folder import RunFolder
from penchant.training.config import RunConfig
from penchant.training.pipeline import train
from penchant.training.preparation import prepared


def run(name: str, config: dict[str, Any], out: Path) -> dict[str, Any]:
    """Returns the metrics. `out` is the user's, which in a sweep holds this run's folder."""
    run_config = RunConfig.from_config(name, config)
    folder = RunFolder(run_config, config)
    with prepared(run_config, out) as (dataset, split):
        folder.begin(dataset.fingerprint())
        recommender = train(run_config, dataset, split, folder.watch)
        folder.finish(recommender)
        show_results(recommender, folder.path)
    return recommender.metrics
