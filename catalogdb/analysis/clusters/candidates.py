"""From a table of stars to the arrays that a cluster fit takes."""

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_column, float_columns
from catalogdb.base.sky import unit_vectors
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.science.cluster_motions import Motions, comoving_probabilities
from catalogdb.fitter.science.cluster_stars import Candidates
from catalogdb.fitter.science.isochrones import IsochroneLattice, typical_reddening
from catalogdb.fitting.engines import gaia_systematics
from catalogdb.fitting.engines.field import FieldEngine

FEWEST_MEMBERS = 10
LEAST_FLUX_SNR = 5.0
FEWEST_BANDS = 2


class TooFewStars(CatalogError):
    """Too few stars have a colour."""


def candidates_among(
    stars: pa.Table, engine: FieldEngine, lattice: IsochroneLattice, proper_motions: bool
) -> tuple[pa.Table, Candidates]:
    """The stars that have a colour."""
    flux, error = engine.fluxes(stars)
    flux = np.where(flux > LEAST_FLUX_SNR * error, flux, np.nan)
    used = np.isfinite(flux).sum(axis=1) >= FEWEST_BANDS
    if used.sum() < FEWEST_MEMBERS:
        raise TooFewStars(
            f"A cluster fit needs {FEWEST_MEMBERS} stars detected in {FEWEST_BANDS} bands or more, and the selection "
            f"has {used.sum()}. Widen it."
        )
    stars, flux, error = stars.filter(used), flux[used], error[used]
    return stars, Candidates(
        -2.5 * np.log10(flux),
        error / flux / LN_FLUX_PER_MAG,
        *_parallaxes(stars, engine),
        direction=np.column_stack(unit_vectors(float_column(stars, "l"), float_column(stars, "b"))),
        p_comoving=comoving_probabilities(motions_of(stars)) if proper_motions else np.ones(len(stars)),
        reddening=typical_reddening(lattice, np.ones(1), np.full(1, engine.settings.rv_mean))[0],
    )


def _parallaxes(stars: pa.Table, engine: FieldEngine) -> tuple[np.ndarray, np.ndarray]:
    parallax, error = float_column(stars, "parallax"), float_column(stars, "parallax_error")
    parallax[~(error > 0) | (not engine.settings.use_parallax)] = np.nan
    if engine.settings.gaia_systematics:
        wider = gaia_systematics.parallax_errors(error, gaia_systematics.blending(stars))
        error = np.where(gaia_systematics.has_gaia(stars), wider, error)
    return parallax, error


def motions_of(stars: pa.Table) -> Motions:
    columns = float_columns(stars, ["pmra", "pmdec", "pmra_error", "pmdec_error", "pmra_pmdec_corr"])
    return Motions.of(float_column(stars, "ra"), float_column(stars, "dec"), columns)
