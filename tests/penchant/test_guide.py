import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from penchant.cli import commands

GUIDE = Path(__file__).parents[2] / "docs/guide.md"


def test_the_guides_examples_run(service, tmp_path, monkeypatch):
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

    names = {}
    for language, file, code in re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', GUIDE.read_text(), re.DOTALL):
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
    assert len(pd.read_parquet("top10.parquet")) == 10 * events.user.nunique()
    assert len(pd.read_csv("scores.csv")) == 5
