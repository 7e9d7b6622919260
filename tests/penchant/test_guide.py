import re
import shlex
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from penchant.cli import commands
from penchant.datamodules.data.demo import play_log
from penchant.evaluation.ranking_metrics import RANKING_METRICS
from penchant.models.terms import Term

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def inputs(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    events = service.events()
    today = events.index % 20 == 0
    events[~today][["user", "item", "plays"]].to_csv("plays.csv", index=False)
    events[today][["user", "item", "plays"]].to_csv("today.csv", index=False)
    events.drop(columns="plays").to_csv("ratings.csv", index=False)
    events[:5][["user", "item"]].to_csv("pairs.csv", index=False)
    service.item_table()[["item"]].assign(title=lambda table: table["item"].str.upper()).to_csv(
        "tracks.csv", index=False
    )

    orders = play_log(users=300, items=130, plays=12_000)
    orders = pd.DataFrame(
        {
            "InvoiceNo": orders.index,
            "StockCode": orders["item"],
            "Quantity": 1 - 2 * (orders.index % 50 == 0),
            "InvoiceDate": pd.to_datetime(orders.time, unit="s"),
            "CustomerID": orders.user.where(orders.index % 9 > 0),
        }
    ).sort_values("InvoiceDate")
    orders[:-50].to_csv("orders.csv", index=False)
    orders[-50:].to_csv("new_orders.csv", index=False)


def run_examples(page, monkeypatch):
    names = {"__name__": page}
    for language, file, code in re.findall(
        r'```(\w+)(?: title="(.*?)")?\n(.*?)```', (DOCS / page).read_text(), re.DOTALL
    ):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                monkeypatch.setattr(sys, "argv", shlex.split(line))
                with pytest.raises(SystemExit) as stop:
                    commands.main()
                assert not stop.value.code, line


def test_the_guides_examples_run(service, monkeypatch):
    run_examples("guide.md", monkeypatch)
    assert len(pd.read_parquet("top10.parquet")) == 10 * service.events().user.nunique()
    assert len(pd.read_csv("scores.csv")) == 5
    assert len(pd.read_parquet("next_week.parquet")) > 2500


def test_the_extensions_run(monkeypatch, capsys):
    with patch.dict(Term.registry), patch.dict(RANKING_METRICS):  # which the examples add to
        run_examples("extending.md", monkeypatch)
    assert 0 < float(capsys.readouterr().out.split()[-1]) < 1
