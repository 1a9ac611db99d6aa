"""Figures, diagnostics and the report, on simulated field stars."""

import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import catalogdb
from catalogdb.plots.files import DPI
from scripts.benchmarks.harness import Size, Timing, time_call, time_command, time_process
from scripts.benchmarks.large_fits import repeat_results, write_repeats

N_STARS = {"small": 500, "large": 200_000}
N_REPEATED = {"small": 5_000, "large": 1_000_000}
N_ORIGINALS = {"small": 500, "large": 8_000}
BASELINE = "matplotlib's scatter of the same stars, from Parquet"
SCATTER = """
import sys
import pyarrow.parquet as pq
from matplotlib.figure import Figure
stars, figure = pq.read_table(sys.argv[1]), Figure((5.6, 5.0), layout="constrained")
figure.colorbar(figure.add_subplot().scatter(*(column.to_numpy() for column in stars.columns[:2]), 3, stars[2]))
figure.savefig(sys.argv[2], dpi=int(sys.argv[3]))
"""
DIAGNOSTICS = {
    "residuals": "SELECT band, median(residual_sigma) FROM residuals GROUP BY band",
    "phases": "SELECT avg(p_red_giant) FROM phases",
    "edges": "SELECT count(*) FROM edges WHERE at_edge",
}
QUANTILES = """WITH ids AS (SELECT range AS source_id FROM range(0, {n_stars}, 20))
SELECT source_id, quantile_cont(distance, [0.16, 0.5, 0.84]) FROM {draws} WHERE release = 'survey' GROUP BY ALL"""
SCATTERED = {"draws": "draws JOIN ids USING (source_id)", "draws_of": "draws_of('ids')"}


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    folder, n_stars = scratch / "plots", N_STARS[size]
    folder.mkdir(parents=True)
    db = catalogdb.init(folder / "db")
    db.simulate("stars", n_stars, radius_deg=1, clouds=[(0.8, 1.0)])
    db.fit()
    root, plot, points = db.store.root, db.plot, folder / "points.parquet"

    time_command("sql", root, "SELECT logt_p50, logl_p50, av_p50 FROM fits", "--output", points)
    baseline = time_process(sys.executable, "-c", SCATTER, points, folder / "baseline.png", DPI).seconds
    figures = [  # the command's name and arguments, the same call, and the stars shown
        ("hr", ["--color", "av_p50"], partial(plot.hr, color="av_p50"), n_stars),
        ("extinction", [], plot.extinction, n_stars),
        ("sky", ["--value", "av_p50"], partial(plot.sky, "av_p50"), n_stars),
        ("residuals", [], plot.residuals, n_stars),
        ("sed", [1], partial(plot.sed, 1), 1),
        ("corner", [1], partial(plot.corner, 1), 1),
    ]
    for name, arguments, draw, count in figures:
        cost = time_command("plot", name, root, *arguments, folder / f"{name}.png")
        yield Timing(f"plot {name}", "command", count, cost, *((BASELINE, baseline) if name == "hr" else ()))
        _render(draw)  # loads the libraries
        yield Timing(f"plot {name}", "python", count, time_call(partial(_render, draw)))

    for view, query in DIAGNOSTICS.items():
        yield Timing(f"the view {view}", "command", n_stars, time_command("sql", root, query))
        yield Timing(f"the view {view}", "python", n_stars, time_call(partial(db.sql, query)))
    yield Timing("report", "command", n_stars, time_command("report", root, folder / "command.html"))
    yield Timing("report", "python", n_stars, time_call(partial(plot.report, folder / "python.html")))
    yield from _survey(folder, size)


def _survey(folder: Path, size: Size) -> Iterator[Timing]:
    """The report on stars all over the sky, and quantiles of the draws of every twentieth."""
    db, n_stars = catalogdb.init(folder / "survey"), N_REPEATED[size]
    db.simulate("seed", N_ORIGINALS[size], radius_deg=1, clouds=[(0.8, 1.0)])
    db.fit()
    write_repeats(db, "seed", n_stars, folder / "survey.parquet")
    db.ingest(folder / "survey.parquet", "survey")
    repeat_results(db, "seed", "survey", "default")
    yield Timing("report", "command", n_stars, time_command("report", db.store.root, folder / "survey.html"))
    for name, draws in SCATTERED.items():
        cost = time_command("sql", db.store.root, QUANTILES.format(n_stars=n_stars, draws=draws))
        yield Timing(f"quantiles of scattered stars, from {name}", "command", n_stars // 20, cost)


def _render(draw: Callable[[], Figure]) -> None:
    draw().savefig(io.BytesIO(), format="png", dpi=DPI)
