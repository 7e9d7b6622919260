"""What TensorBoard shows of a finished run, besides its curves."""

import html
import re
from typing import Any

import numpy as np
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch.utils.tensorboard.summary import hparams

from penchant.models.base.abilities import embeddings_of
from penchant.serving.recommender import Recommender
from penchant.serving.samples import samples

PROJECTED_ITEMS = 2000  # the most popular ones
HISTOGRAM_VALUES = 100_000


def show(logger: TensorBoardLogger, recommender: Recommender, settings: dict[str, Any]) -> None:
    """Write a finished run's weight histograms, sample lists, settings, test curves and item embeddings."""
    metrics, model, writer = recommender.metrics, recommender.model, logger.experiment
    for name, weights in model.named_parameters():
        if weights.numel():
            writer.add_histogram(
                f"weights/{name}",
                weights.detach().view(-1)[:: weights.numel() // HISTOGRAM_VALUES | 1],
                metrics["epochs"],
                bins=60,
            )
    # Samples are numbered, so that no user's id remains here after `forget`.
    rows = [
        f"| {number} | {' · '.join(map(_escaped, items))} |"
        for number, items in enumerate(samples(recommender, users=8, k=5).values(), 1)
    ]
    writer.add_text("sample recommendations", "\n".join(["| sample | items |", "|---|---|", *rows]))
    _log_settings(writer, settings)  # after the text, which reopens the writer that the fit closed
    for name, curve in metrics.get("breakdown", {}).items():
        writer.add_image(f"test/{name}", _picture(name, curve), dataformats="HWC")
    with torch.no_grad():
        factors = embeddings_of(model, "item")
    if factors is not None and factors.shape[1] > 1:
        numbers = model.data.item_counts.argsort(descending=True, stable=True)[:PROJECTED_ITEMS]
        ids, titles = recommender.items.text.take(numbers.cpu().numpy()).to_pylist(), model.data.metadata.titles
        named = ids if titles is None else titles.take(numbers.cpu().numpy()).to_pylist()
        labels = [" ".join((title or item).split()) for title, item in zip(named, ids, strict=True)]
        writer.add_embedding(factors[numbers].detach().cpu(), labels, tag="items")


def _log_settings(writer: Any, settings: dict[str, Any]) -> None:
    """Log hyperparameters without Lightning's list of columns, which would make TensorBoard show one run's only."""
    plain = {name: value if isinstance(value, int | float) else str(value) for name, value in settings.items()}
    for summary in hparams(plain, {})[1:]:
        writer.file_writer.add_summary(summary)


def _escaped(text: str) -> str:
    """Escape an id or a title, so that TensorBoard does not read it as Markdown or HTML."""
    return re.sub(r"[|*_`\[\]\\!\n]", lambda found: f"&#{ord(found[0])};", html.escape(text))


def _picture(name: str, curve: dict[str, Any]) -> np.ndarray:
    figure = Figure(figsize=(5, 3.4), dpi=100)
    figure.subplots_adjust(left=0.15, bottom=0.16, right=0.96, top=0.9)
    axes = figure.add_subplot(title=name, xlabel=curve["x_label"], ylabel=curve["y_label"])
    if name == "calibration":
        axes.plot(curve["x"], curve["x"], color="silver")
        axes.plot(curve["x"], curve["y"], marker="o")
    else:
        bars = axes.bar(
            [f"{count:.0f}" if count < 1000 else f"{count // 1000:.0f}k" for count in curve["x"]], curve["y"]
        )
        axes.bar_label(bars, [f"{rows:,}" for rows in curve["rows"]], fontsize=6)
        axes.set_title(f"{name}, with the test rows in each bar")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
