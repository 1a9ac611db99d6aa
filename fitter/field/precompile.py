"""Compiles the field-star kernel in another process, so that a first run can build its grid meanwhile.

The machine code reaches this process through the cache on disk. If it does not, the first fit compiles as usual.
"""

import atexit
import gc
import subprocess
import sys

import numpy as np

from catalogdb.fitter.field.fit import fit_stars
from catalogdb.fitter.field.galaxy import Galaxy
from catalogdb.fitter.field.models import Geometry, Models, band_layout
from catalogdb.fitter.field.problem import MEASURED, Dust, Effort, Priors, Spectra, Stars

_compilers: list[subprocess.Popen] = []


def start_compiling() -> None:
    if not _compilers:
        quiet = subprocess.DEVNULL
        _compilers.append(subprocess.Popen([sys.executable, "-Pm", __name__], stdin=quiet, stdout=quiet, stderr=quiet))
        atexit.register(_compilers[0].terminate)


def finish_compiling() -> None:
    for compiler in _compilers:
        compiler.wait()


def fit_no_stars() -> None:
    """With arguments of the types that every real fit has."""
    table, rows, limits = np.zeros((0, 4), np.float32), np.zeros((0, len(MEASURED))), (0.0, 1.0)
    stars = Stars(np.zeros(0, np.uint64), rows, np.zeros(0), rows, rows, rows, rows, rows, Spectra.none(0))
    models = Models(Geometry(table, table, table, table), table, table, band_layout(0, [1]), table)
    priors = Priors(
        distance_prior=0,
        galaxy=Galaxy(1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, has_bar=True),
        populations=table,
        known_modulus=limits,
        modulus_range=limits,
        modulus_step=1.0,
        av_range=limits,
        rv_range=limits,
        rv=limits,
        has_galactic_dust=True,
        dust_scatter_mag=0.0,
        motion_outlier_fraction=0.0,
        model_errors=(0.0, 0.0, 0.0),
    )
    fit_stars(stars, models, priors, Dust.unmapped(0), Effort(1, 1, 1, 1, exhaustive=False))


if __name__ == "__main__":
    gc.disable()  # it would take a twelfth of the time, and the process ends soon
    fit_no_stars()
