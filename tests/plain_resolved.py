"""The resolved posterior as a plain sum over every model, in double precision."""

import numpy as np


def log_posterior(observed, mean, covariance, prior):
    """ln(prior × likelihood) and χ² of each model. `covariance` is (model, band) variances or whole matrices."""
    seen = ~np.isnan(observed)
    residual = observed[seen] - mean[:, seen]
    if covariance.ndim == 2:
        chi2, log_det = np.sum(residual**2 / covariance[:, seen], axis=1), np.log(covariance[:, seen]).sum(axis=1)
    else:
        marginal = covariance[:, seen][:, :, seen]
        chi2 = np.sum(residual * np.linalg.solve(marginal, residual[..., None])[..., 0], axis=1)
        log_det = np.linalg.slogdet(marginal)[1]
    with np.errstate(divide="ignore"):
        return np.log(prior / prior.sum()) - (chi2 + log_det + seen.sum() * np.log(2 * np.pi)) / 2, chi2


def normalize(log_posterior):
    """The probabilities, and the log evidence."""
    weight = np.exp(log_posterior - log_posterior.max())
    return weight / weight.sum(), log_posterior.max() + np.log(weight.sum())


def mean_and_spread(values, probability):
    mean = probability @ values
    return mean, np.sqrt(probability @ (values - mean) ** 2)


def is_percentile(value, level, values, probability, slack=1e-3):
    """Whether the cumulative probability passes `level` at `value`."""
    values, value = values.astype(np.float32), np.float32(value)
    return probability[values < value].sum() - slack <= level <= probability[values <= value].sum() + slack


def _cumulative_in_cells(values, probability):
    """With half of each distinct value's probability spread evenly to the midpoint on each side, if it has one."""
    axis, place = np.unique(values, return_inverse=True)
    points = np.interp(np.arange(-1, 2 * len(axis)) / 2, np.arange(len(axis)), axis)
    return points, np.append(0, np.cumsum(np.repeat(np.bincount(place, probability) / 2, 2)))


def percentiles_in_cells(levels, values, probability):
    points, cumulative = _cumulative_in_cells(values, probability)
    return np.interp(levels, cumulative, points)


def percentile_error(percentiles, levels, values, probability, in_cells=False):
    """The largest gap between a level and the cumulative probability at the percentile that is claimed for it."""
    if in_cells:
        below, through = (np.interp(percentiles + d, *_cumulative_in_cells(values, probability)) for d in (-1e-9, 1e-9))
    else:
        below, through = (values < percentiles[:, None]) @ probability, (values <= percentiles[:, None]) @ probability
    return np.max([below - levels, levels - through], initial=0)


def plain_posteriors(field):
    """Each star's posterior, as the models within e⁻⁴⁰ of the best and their probabilities."""
    constant = np.log(field.labels["weight"]) - np.log(field.variance).sum(axis=1) / 2
    mean, weight, posteriors = field.mean.T.copy(), 0.5 / field.variance.T.copy(), []
    for observed in field.observed:
        log_weight = constant - sum((flux - m) ** 2 * w for flux, m, w in zip(observed, mean, weight, strict=True))
        models = np.flatnonzero(log_weight > log_weight.max() - 40)
        posteriors.append((models, normalize(log_weight[models])[0]))
    return posteriors
