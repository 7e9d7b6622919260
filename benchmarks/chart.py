"""Draws docs/speed.png from the summary table in docs/benchmarks.md: python -m benchmarks.chart"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"

summary = (DOCS / "benchmarks.md").read_text().split("## Summary")[1].split("\n## ")[0]
rows = re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+)× \|$", summary.replace("`", ""), re.MULTILINE)[::-1]
figure = Figure(figsize=(7.5, 0.36 * len(rows) + 1), dpi=110, layout="constrained")
axes = figure.add_subplot(xscale="log", xlim=(1, 14), xlabel="times faster than the peer, on two CPU cores")
bars = axes.barh(
    [f"{work}, against {peer}" for work, peer, _ in rows], [float(ratio) for *_, ratio in rows], color="#3b6ea5"
)
axes.bar_label(bars, [f"{ratio}×" for *_, ratio in rows], padding=4)
axes.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
axes.set_xticks([], minor=True)
axes.spines[["top", "right"]].set_visible(False)
axes.tick_params(which="both", length=0)
figure.savefig(DOCS / "speed.png")
