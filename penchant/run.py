"""One trial of `penchant train`, from a composed config to a finished run folder."""

from typing import Any

from penchant.account import describe_data
from penchant.datamodules import holdout
from penchant.recipe import Recipe
from penchant.report import show_results
from penchant.run_folder import RunFolder
from penchant.scoped import thread_limit
from penchant.training import train


def run(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """Returns the metrics."""
    recipe = Recipe.from_config(name, config)
    folder = RunFolder(recipe, config)
    with thread_limit(recipe.run.threads):
        dataset = recipe.dataset()
        split = holdout.split(dataset, recipe.run.seed)
        describe_data(dataset, split)
        folder.begin(dataset.fingerprint())
        recommender = train(recipe, dataset, split, folder.watch)
        folder.finish(recommender)
        show_results(recommender, folder.path)
    return recommender.metrics
