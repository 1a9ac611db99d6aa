"""The density of field stars' magnitudes and parallaxes, fitted to the selection itself.

It must be broad in brightness and colour, or it would mimic the isochrone. But it must follow the thin locus that all
stars share in their other colours, or any star on that locus would seem a member, however far from the isochrone.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammaln, logsumexp, stdtr

FREEDOM = 8  # of each t distribution, whose tails take in stars with a faulty band
BAND_BLUR_MAG, GREY_BLUR_MAG, DUST_BLUR_AV = 0.01, 0.7, 0.4  # added to the parts that follow the locus
WHOLE_BLUR_MAG, WHOLE_SHARE = 0.1, 0.2  # of the one distribution that is fitted to all the stars
STARS_PER_PART, MOST_PARTS = 30, 6
MOST_FITTED = 500  # stars that shape a distribution
PARALLAX_BLUR = 0.25  # as a share of the parallax: about the grey blur
N_PARALLAX_NODES = 24
MODULUS_BLUR_MAG = 0.05
PARALLAX_FREEDOM = 4  # a Plummer sphere's depths follow this t distribution, and faulty parallaxes need its tails too
PARALLAX_HEIGHT = 3 / 8  # of that distribution
LEAST_PARALLAX_SNR = 3  # for a star's distance modulus to be used
_VAST = 1e6  # the variance that stands for a gap


def log_magnitude_density(
    magnitude: np.ndarray, error: np.ndarray, reddening: np.ndarray, parallax: np.ndarray, parallax_error: np.ndarray
) -> np.ndarray:
    """For each star of (star, band), given its parallax, since a field star at the cluster's distance is as bright.

    It is a mixture of t distributions in the magnitudes and the distance modulus: one for all stars, and one for each
    run of colour.
    """
    bands = np.isfinite(magnitude).any(axis=0)
    magnitude, error, reddening = magnitude[:, bands], error[:, bands], reddening[bands]
    runs = np.array_split(_by_colour(magnitude, reddening), np.clip(len(magnitude) // STARS_PER_PART, 1, MOST_PARTS))
    each, colours = np.eye(len(reddening)), reddening - reddening.mean()
    blur = BAND_BLUR_MAG**2 * each + GREY_BLUR_MAG**2 + DUST_BLUR_AV**2 * np.outer(colours, colours)
    parts = [(np.arange(len(magnitude)), WHOLE_SHARE, WHOLE_BLUR_MAG**2 * each)]
    parts += [(run, (1 - WHOLE_SHARE) / len(runs), blur) for run in runs]

    parallax = np.where(parallax > LEAST_PARALLAX_SNR * parallax_error, parallax, np.nan)
    values = np.column_stack([magnitude, -5 * np.log10(parallax)])
    errors, missing = np.column_stack([error, 5 / np.log(10) * parallax_error / parallax]), np.isnan(values)
    noise = np.where(missing, _VAST, errors**2)[:, :, None] * np.eye(values.shape[1])
    values = np.where(missing, np.nansum(values, axis=0) / (~missing).sum(axis=0).clip(1), values)
    joint, of_modulus = [], []
    for run, share, added in parts:
        fitted = run[:: len(run) // MOST_FITTED + 1]
        centre, covariance = _deconvolve(values[fitted], noise[fitted])
        residual, covariance = values - centre, covariance + block_diag(added, MODULUS_BLUR_MAG**2) + noise
        joint.append(np.log(share) + _log_student(residual, covariance, missing.sum(axis=1)))
        of_modulus.append(np.log(share) + _log_student(residual[:, -1:], covariance[:, -1:, -1:], missing[:, -1]))
    return logsumexp(joint, axis=0) - logsumexp(of_modulus, axis=0)


def log_parallax_density(parallax: np.ndarray, error: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each star: the weighted stars' parallaxes, blurred. It is 0 for a star with none.

    Selections are often cut in parallax, so it is held to their span, as far as that cuts more of it than of a cluster.
    """
    result, known = np.zeros(len(parallax)), np.isfinite(parallax)
    if known.any():
        parallax, error = parallax[known, None], error[known, None]
        levels = (np.arange(N_PARALLAX_NODES) + 0.5) / N_PARALLAX_NODES
        nodes = np.quantile(parallax[:, 0], levels, weights=weights[known] + 1e-9, method="inverted_cdf")
        span = np.array([parallax.min(), parallax.max()]) + np.median(error) * np.array([-0.1, 0.1])

        def share_in_span(centre: np.ndarray, width: np.ndarray) -> np.ndarray:
            least, greatest = (stdtr(PARALLAX_FREEDOM, (limit - centre) / width) for limit in span)
            return np.mean(greatest - least, axis=1)

        width = np.hypot(PARALLAX_BLUR * nodes, error)
        chi2 = ((parallax - nodes) / width) ** 2
        density = np.mean(PARALLAX_HEIGHT / width * (1 + chi2 / PARALLAX_FREEDOM) ** -((PARALLAX_FREEDOM + 1) / 2), 1)
        result[known] = np.log(density * share_in_span(np.median(nodes), error) / share_in_span(nodes, width))
    return result


def _by_colour(magnitude: np.ndarray, reddening: np.ndarray) -> np.ndarray:
    """The stars in order along the reddening."""
    slope = np.where(np.isnan(magnitude), np.nan, reddening)
    slope -= np.nanmean(slope, axis=1, keepdims=True)
    excess = np.nansum(slope * (magnitude - np.nanmean(magnitude, axis=0)), axis=1)
    return np.argsort(excess / (np.nansum(slope**2, axis=1) + 1e-9))


def _deconvolve(values: np.ndarray, noise: np.ndarray, n_rounds: int = 12) -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian that best fits noisy rows: extreme deconvolution (Bovy, Hogg & Roweis 2011) with one component."""
    mean, covariance = values.mean(axis=0), np.cov(values.T, bias=True) + 1e-4 * np.eye(values.shape[1])
    for _ in range(n_rounds):
        gain = covariance @ np.linalg.inv(covariance + noise)
        expected = mean + np.einsum("sab,sb->sa", gain, values - mean)
        mean = expected.mean(axis=0)
        covariance = np.cov(expected.T, bias=True) + covariance - gain.mean(axis=0) @ covariance
    return mean, covariance


def _log_student(residual: np.ndarray, covariance: np.ndarray, n_gaps: np.ndarray) -> np.ndarray:
    chi2 = np.sum(residual * np.linalg.solve(covariance, residual[..., None])[..., 0], axis=1)
    scale = np.pi * FREEDOM
    log_volume = np.linalg.slogdet(scale * covariance)[1] - n_gaps * np.log(scale * _VAST)
    power = (FREEDOM + residual.shape[1] - n_gaps) / 2
    return gammaln(power) - gammaln(FREEDOM / 2) - log_volume / 2 - power * np.log1p(chi2 / FREEDOM)
