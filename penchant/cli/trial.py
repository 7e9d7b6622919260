"""One trial of `penchant train`, from a composed config to a finished run folder."""

from pathlib import Path
from typing import Any

from penchant.cli.report import show_results
from penchant.storage.run_folder import RunFolder
from penchant.training import composed
from penchant.training.pipeline import read, train
from penchant.training.preparation import prepared


def run(config: dict[str, Any], out: Path) -> float | None:
    """Train, save and print the results.

    Args:
        config: The resolved Hydra config.
        out: The folder that the user named. In a sweep, this run has a folder inside it.

    Returns:
        The monitored validation metric, if there was validation.
    """
    run_config = composed.run_config(config)
    folder = RunFolder(run_config, config)
    with prepared(run_config, out):
        dataset, split = read(run_config)
        with folder.claimed():
            recommender = train(run_config, dataset, split, folder)
        show_results(recommender, folder.path)
    return recommender.metrics.get("val", {}).get(recommender.metrics["eval"]["monitor"])
