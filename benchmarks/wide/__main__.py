import logging
import re
import statistics
import sys
import warnings
from itertools import chain

from benchmarks.common import side_by_side
from benchmarks.wide import fits, verbs

REPEAT_BELOW = 1.0  # seconds


def main(pattern: str) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    lines = []
    for title, case in chain(fits.rows(), verbs.rows()):
        if re.search(pattern, title):
            calls = case()
            calls["penchant"]()  # compiles
            times = {name: each for name, (each, _) in side_by_side(calls, 1).items()}
            if max(map(max, times.values())) < REPEAT_BELOW:
                times = {name: times[name] + each for name, (each, _) in side_by_side(calls, 2).items()}
            medians = {name: statistics.median(each) for name, each in times.items()}
            ours, peer = medians.pop("penchant"), min(medians, key=medians.__getitem__)
            ratio = medians[peer] / ours
            lines.append((ratio, f"{ratio:7.2f}x  {title:<56} {ours:7.3f} s  {peer} {medians[peer]:.3f} s"))
            print(lines[-1][1], file=sys.stderr, flush=True)
    print(*(line for _, line in sorted(lines)), sep="\n")


main(sys.argv[1] if len(sys.argv) > 1 else "")
