"""One star, with warm caches. Each figure is a median.

The baselines need interpreters of their own: $OLD_PYTHON has catalogdb 0.1.0, and $LACHESIS_PYTHON has astrolachesis.
"""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import catalogdb

from .harness import Cost, Size, Timing, median_cost, time_call, time_command, time_process

# The Sun as it would be at 50 pc.
STAR = {
    **{"G": (8.165, 0.003), "BP": (8.485, 0.003), "RP": (7.665, 0.004)},
    **{"J": (7.165, 0.02), "H": (6.815, 0.02), "Ks": (6.765, 0.02), "parallax": (20.0, 0.02)},
}
POSITION = {"ra": 330.8, "dec": 18.9}
N_OLD_STARS = 200


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    n_runs = 3 if size == "small" else 9
    words = [f"{name}={value}+-{error}" for name, (value, error) in STAR.items()]
    words += [f"{name}={degrees}" for name, degrees in POSITION.items()]
    rivals = {"ours": lambda: time_command("star", *words)}
    if python := os.environ.get("OLD_PYTHON"):
        rivals["old"] = _old_fit(Path(python).with_name("catalogdb"), scratch)
    rounds = [{name: time() for name, time in rivals.items()} for _ in range(n_runs + 1)][1:]  # the first warms caches
    cost = median_cost([each["ours"] for each in rounds])
    old = (f"0.1.0's fit of {N_OLD_STARS} stars", median(each["old"].seconds for each in rounds)) if python else ()
    yield Timing("star", "command", 1, cost, *old)

    if python := os.environ.get("LACHESIS_PYTHON"):
        (scratch / "star.json").write_text(json.dumps(STAR | POSITION))
        peer = (python, Path(__file__).with_name("lachesis_peer.py"), scratch / "star.json")
        seconds = [time_process(*peer).seconds for _ in range(2 if size == "small" else 4)][1:]
        yield Timing("star", "command", 1, cost, "LACHESIS on MIST alone", median(seconds))

    catalogdb.fit_star(STAR | POSITION)
    others = (STAR | POSITION | {"ra": ra} for ra in range(10 * n_runs))
    seconds = [time_call(lambda star=star: str(catalogdb.fit_star(star))).seconds for star in others]
    yield Timing("a further star, and its report", "python", 1, Cost(median(seconds)))


def _old_fit(command: Path, scratch: Path) -> Callable[[], Cost]:
    """A fit on the built-in grid at default settings, whose results are dropped after each run."""
    db = scratch / "old"
    time_process(command, "init", db)
    time_process(command, "simulate", db, "--release", "stars", "--stars", N_OLD_STARS)

    def time() -> Cost:
        cost = time_process(command, "fit", db)
        time_process(command, "drop", db, "config", "default", "--yes")
        return cost

    return time
