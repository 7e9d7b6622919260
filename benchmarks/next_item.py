"""SASRec's time to a test NDCG@10 of .050 on Beauty: python -m benchmarks.next_item FOLDER SECONDS LIBRARY

FOLDER holds beauty/sequences.txt. LIBRARY is penchant or rectools.
It stops at the target, or after the epoch in which it passes SECONDS.
Seconds are processor time on one thread, and leave out the scoring. Each user's last item is the test. The item before
it is part of their history, and is not trained on. RecTools needs Python 3.13 or older and pandas 2, so run it from an
environment of its own, with `rectools[torch]` installed.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import torch

TARGET = 0.05

type Report = Callable[[Callable[[], pd.DataFrame]], bool]  # given a way to list the top 10, says whether to stop


def with_penchant(train: pd.DataFrame, history: pd.DataFrame, report: Report) -> None:
    import lightning

    from penchant import Recommender
    from penchant.datamodules import SequencesDataModule
    from penchant.models import SASRec

    class Check(lightning.Callback):
        def on_train_epoch_end(self, trainer: lightning.Trainer, model: Any) -> None:
            trainer.should_stop = report(lambda: Recommender.from_model(model).recommend(history=history))

    quiet: Any = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=-1, callbacks=[Check()], **quiet)
    trainer.fit(SASRec(), SequencesDataModule(train, split="none"))


def with_rectools(train: pd.DataFrame, history: pd.DataFrame, report: Report) -> None:
    """With the size of Penchant's model, and a sampled softmax. Its default, the full one, is far slower here."""
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    names = {"user": "user_id", "item": "item_id", "time": "datetime"}
    training, known = (Dataset.construct(rows.rename(columns=names).assign(weight=1)) for rows in (train, history))
    model = SASRecModel(n_factors=64, n_blocks=2, n_heads=2, session_max_len=50, loss="sampled_softmax", n_negatives=32)

    def lists() -> pd.DataFrame:
        found = model.recommend(
            history["user"].unique(), known, k=10, filter_viewed=True, on_unsupported_targets="ignore"
        )
        return found.rename(columns={theirs: ours for ours, theirs in names.items()})

    while True:
        model.fit_partial(training, min_epochs=1, max_epochs=1)
        if report(lists):
            return


def race(library: str, rows: pd.DataFrame, limit: float) -> None:
    from_end, spent, epochs, start = rows.groupby("user").cumcount(ascending=False), 0.0, 0, process_time()
    test = rows[from_end == 0]

    def report(lists: Callable[[], pd.DataFrame]) -> bool:
        nonlocal spent, epochs, start
        spent, epochs = spent + process_time() - start, epochs + 1
        ndcg = (1 / np.log2(1 + lists().merge(test, on=["user", "item"])["rank"])).sum() / len(test)
        print(f"{library}: epoch {epochs}, {spent:.0f} s, NDCG@10 {ndcg:.4f}", flush=True)
        start = process_time()
        return ndcg >= TARGET or spent > limit

    torch.manual_seed(0)
    {"penchant": with_penchant, "rectools": with_rectools}[library](rows[from_end > 1], rows[from_end > 0], report)


if __name__ == "__main__":
    torch.set_num_threads(1)
    lines = (map(int, line.split()) for line in Path(sys.argv[1], "beauty/sequences.txt").read_text().splitlines())
    events = [(user, item, day) for user, *items in lines for day, item in enumerate(items)]
    table = pd.DataFrame(events, columns=["user", "item", "time"])
    table["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["time"], unit="D")
    race(sys.argv[3], table, float(sys.argv[2]))
