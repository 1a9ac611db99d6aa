"""Offsets from stars that were chosen by unknown rules, so that no prior describes them.

Along a change of Teff, gravity, [Fe/H] or luminosity, a star's score is only the slope of the prior. It averages to
zero over a census, and over any other sample it passes for an offset. So colours are compared only across those
changes, where no model could take up the residual, and the patterns of offsets that this leaves unmeasured are held.

The factor common to all bands needs stars whose luminosity is nearly the same at any age. Those are cool dwarfs with a
measured Teff and [Fe/H]: hotter stars evolve, a giant's luminosity follows its mass, and an M dwarf's is too steep in
Teff.
"""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.science.offsets import LABELS, Equations, Scores, Step, ramp, solve, sum_up, times

DWARF_TEFF, DWARF_LEAST_LOGG = (4000.0, 5500.0), 4.3
N_DWARF_GROUPS = 4
AGE_ERROR_MAG = 0.02  # what the dwarfs' unknown ages leave in the common offset, on simulated young and old samples
# A residual is weighed as if the prior's variance were this many times larger, since all the stars share its error.
# Broad bands measure [Fe/H] only weakly, so it takes this much to keep metal-poor stars' blue light out of the offsets.
PRIOR_INFLATION = 100.0
# The share of the bands' precision that a pattern keeps, at which the stars' say rises from none to all. Under 1%, an
# error of the models' colours is magnified over tenfold.
MEASURED_SHARE = (0.01, 0.03)
_LEAST_GREY_SHARE = 0.1  # of what a dwarf would tell if its age and companion were known; real ones keep about 0.3
_LOGT, _LOGG, _FEH = (LABELS.index(name) for name in ("logt", "logg", "feh"))


class Spectra(NamedTuple):
    """(star, the first three LABELS). A precision is 0 for no measurement."""

    value: np.ndarray
    precision: np.ndarray


class _Residuals(NamedTuple):
    """A star's bands and spectroscopy against its drawn models, as independent residuals in units of their errors."""

    mean: np.ndarray  # (star, residual)
    covariance: np.ndarray  # (star, residual, residual): among the models; 1 where they take up any residual
    with_labels: np.ndarray  # (star, residual, LABELS): the covariance with those
    per_mag: np.ndarray  # (star, residual, band): how fast each falls as a band is made brighter


def _residuals(scores: Scores, spectra: Spectra, any_luminosity: bool) -> _Residuals:
    (n_stars, n_bands), n_measured = scores.score.shape, spectra.value.shape[1]
    information, keep = scores.with_model_known, np.eye(n_bands)
    if any_luminosity:
        grey = information.sum(axis=2, keepdims=True)
        keep = keep - grey / grey.sum(axis=1, keepdims=True)
        information = keep @ information
    strengths, directions = np.linalg.eigh(information)
    roots = np.sqrt(np.where(strengths > 1e-6 * strengths[:, -1:], strengths, np.inf))
    whiten = np.zeros((n_stars, n_bands + n_measured, n_bands + len(LABELS)))
    whiten[:, :n_bands, :n_bands] = (directions / roots[:, None]).mT @ keep
    own = np.arange(n_bands, n_bands + n_measured)
    whiten[:, own, own] = np.sqrt(spectra.precision)

    mean = np.hstack([scores.score, scores.label_means])
    mean[:, own] -= spectra.value
    half = whiten @ scores.covariance
    per_mag = whiten[..., :n_bands] @ scores.with_model_known
    return _Residuals(times(whiten, mean), half @ whiten.mT, half[..., n_bands:], per_mag)


def colour_step(
    scores: Scores, spectra: Spectra, weights: np.ndarray, offset_mag: np.ndarray, free: np.ndarray
) -> tuple[Step, int]:
    """Improve the `free` bands' offsets. Also counts the patterns that are held, of which a common factor is one."""
    residuals = _residuals(scores, spectra, any_luminosity=True)
    taken_up, directions = np.linalg.eigh(residuals.covariance)
    left = np.clip(1 - taken_up, 0, 1)
    trust = left / (left + PRIOR_INFLATION * (1 - left))
    per_mag = residuals.per_mag.mT @ directions
    score = times(per_mag, trust * times(directions.mT, residuals.mean))
    by_star, information = sum_up(score, per_mag * (trust * left)[:, None] @ per_mag.mT, weights, free)

    scale = np.sqrt(weights @ scores.precision)[free]
    shares, patterns = np.linalg.eigh(information / np.outer(scale, scale))
    say = ramp(shares, *MEASURED_SHARE)[0] ** 2
    keep = (scale[:, None] * patterns * say) @ (patterns.T / scale)
    return solve(Equations(by_star @ keep.T, keep @ information), offset_mag, free), int(np.sum(say < 0.1))


def cool_dwarfs(scores: Scores, spectra: Spectra) -> np.ndarray:
    """Which stars can measure the common factor. They are cut on the fitted Teff, so as not to select its errors."""
    labels = scores.label_means
    coolest, hottest = np.log10(DWARF_TEFF)
    is_dwarf = (coolest < labels[:, _LOGT]) & (labels[:, _LOGT] < hottest) & (labels[:, _LOGG] > DWARF_LEAST_LOGG)
    return is_dwarf & (spectra.precision[:, [_LOGT, _FEH]] > 0).all(axis=1)


def common_offset(scores: Scores, spectra: Spectra, weights: np.ndarray, change_mag: np.ndarray) -> tuple[float, float]:
    """What the cool dwarfs would add to every band, after `change_mag` is added to each, and its error.

    An error of the photometry is the same at every Teff, whereas one of the models or of the spectroscopy seldom is,
    and no number of stars averages it out. So the error is that of one range of Teff, with the scatter among them.
    It is infinite if the dwarfs lie so far off the main sequence that they pass for young stars or binaries.
    """
    dwarfs = np.flatnonzero(cool_dwarfs(scores, spectra))
    residuals = _Residuals(*(values[dwarfs] for values in _residuals(scores, spectra, any_luminosity=False)))
    # Across what a change of Teff or [Fe/H] would do, so that the priors on those have no pull.
    mimics, grey = residuals.with_labels[..., [_LOGT, _FEH]], residuals.per_mag.sum(axis=2)
    grey = weights[dwarfs, None] * (grey - times(mimics @ np.linalg.pinv(mimics, 1e-4), grey))
    slopes = times(residuals.per_mag.mT, grey - times(residuals.covariance, grey))
    score = np.vecdot(grey, residuals.mean) - slopes @ change_mag
    least_slope = _LEAST_GREY_SHARE * np.vecdot(grey, residuals.per_mag.sum(axis=2))

    def estimate(stars: np.ndarray) -> tuple[float, float]:
        slope = max(slopes[stars].sum(), least_slope[stars].sum())
        return score[stars].sum() / slope, np.sqrt(len(stars)) * score[stars].std(ddof=1) / slope

    by_teff = np.argsort(scores.label_means[dwarfs, _LOGT])
    offsets, errors = np.transpose([estimate(group) for group in np.array_split(by_teff, N_DWARF_GROUPS)])
    error = np.sqrt(offsets.var(ddof=1) + np.mean(errors**2) + AGE_ERROR_MAG**2)
    return float(estimate(by_teff)[0]), float(error if slopes.sum() > least_slope.sum() else np.inf)
