"""The ranges that a fit still considers. The priors are uniform, so leaving out their far ends changes nothing."""

import numpy as np

from catalogdb.fitter.population.forms import Single
from catalogdb.fitter.population.lattice import Lattice
from catalogdb.fitter.population.model import Model
from catalogdb.fitter.population.parameters import Ranges, Values

# A posterior's least width, in steps of the lattice, whose blur may have moved it, and in steps of the grid, along
# which a cluster's age and metallicity can trade off farther than the peak's curvature shows.
_LEAST_LATTICE_STEPS, _LEAST_GRID_STEPS = 0.15, 0.4


def reach(priors: Ranges, model: Model, likely: Values, n_sigmas: float) -> Ranges:
    """The ranges around some likely values, in the parameters on which the lattice and the classes depend."""
    ranges, least = dict(priors), {name: _LEAST_LATTICE_STEPS * t.step for name, t in model.lattice.ticks.items()}
    if isinstance(model.form, Single):
        least |= {
            name: _LEAST_GRID_STEPS * np.diff(getattr(model.form, name)).max(initial=0) for name in ("loga", "feh")
        }
    for name in least.keys() & model.parameters.free:
        (low, high), (lowest, highest) = model.parameters.ranges[name], priors[name]
        centre, margin = np.median(likely[name]), 0.1 * (high - low)
        # Against an end that the prior does not have, the spread is no guide, so the range moves without shrinking.
        is_held = (low > lowest and centre - margin < low) or (high < highest and centre + margin > high)
        half = max(
            n_sigmas * max(np.ptp(np.quantile(likely[name], [0.07, 0.93])) / 3, least[name]), (high - low) / 2 * is_held
        )
        ranges[name] = max(centre - half, lowest), min(centre + half, highest)
    return ranges


def holds(model: Model, needed: Ranges) -> bool:
    have = model.parameters.ranges
    return all(have[name][0] <= low and high <= have[name][1] for name, (low, high) in needed.items())


def is_fine(model: Model, wanted: Ranges) -> bool:
    """Whether a model's lattice is as fine as these ranges would have."""
    return all(model.lattice.ticks[name].step <= ticks.step for name, ticks in Lattice.covering(wanted).ticks.items())


def widened(ranges: Ranges, priors: Ranges) -> Ranges:
    """As far as their lattice serves, at no cost."""
    ticks = Lattice.covering(ranges).ticks
    inset = {name: (axis.low + 1e-6 * axis.step, axis.high - 1e-6 * axis.step) for name, axis in ticks.items()}
    wider = {name: (max(low, priors[name][0]), min(high, priors[name][1])) for name, (low, high) in inset.items()}
    return {**ranges, **wider} if Lattice.covering({**ranges, **wider}).ticks == ticks else ranges


def hull(ranges: Ranges, others: Ranges) -> Ranges:
    return {name: (min(low, others[name][0]), max(high, others[name][1])) for name, (low, high) in ranges.items()}
