"""Step 4, report: from a star's weighted points to its percentiles and its best χ²."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import (
    CELL_AXES,
    DEPARTURE_EFFECTS,
    DEPARTURES,
    DERIVED,
    FIELD_LABELS,
    PLACE_STEPS,
)
from catalogdb.fitter.field.approximation import widened, with_measurement, with_parallax
from catalogdb.fitter.field.departures import LOGL
from catalogdb.fitter.field.dust_prior import most_av
from catalogdb.fitter.field.gaussian import AV, MODULUS, Point, choose, pinned
from catalogdb.fitter.field.integrate import Points
from catalogdb.fitter.field.models import IS_WHITE_DWARF, MODEL_ID, Models, Spot, aged, shift
from catalogdb.fitter.field.photometry import fit_photometry, sharp
from catalogdb.fitter.field.posterior import compare
from catalogdb.fitter.field.problem import Priors
from catalogdb.fitter.field.sightline import LN_DISTANCE_PER_MAG, distance_at
from catalogdb.fitter.field.star import Star
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import LN_10, exp, log
from catalogdb.fitter.lanes import (
    WIDTH,
    Lanes,
    Mask,
    clamp,
    count_from,
    floor,
    gather,
    greatest,
    load,
    splat,
    store,
    total,
    where,
)
from catalogdb.fitter.summaries import Histograms, summarize, weigh

_N_LABELS, _LOGA = len(FIELD_LABELS), FIELD_LABELS.index("loga")
PLACE = MODEL_ID + 1
_EFFECTS = np.array([[DEPARTURE_EFFECTS[name].get(label, 0) for name in DEPARTURES] for label in FIELD_LABELS], "f4")
_EXPONENTS = np.array([[law.exponents.get(label, 0) for label in FIELD_LABELS] for law in DERIVED.values()], "f4")
_CONSTANTS = np.array([law.constant for law in DERIVED.values()], "f4")
# A derived quantity that is a power of ten of one label has that label's percentiles. The others have -1.
_ONLY_LABEL = np.array([row.argmax() if abs(row).sum() == row.max() == 1 else -1 for row in _EXPONENTS])


class ReportSpace(NamedTuple):
    labels: np.ndarray  # (8, point): FIELD_LABELS, the model's id and the packed place
    logs: np.ndarray  # (point,): of one derived quantity
    histograms: Histograms
    starts: np.ndarray  # (point + 1,): among the draws
    chosen: np.ndarray  # (draw,)

    @classmethod
    def for_points(cls, most_points: int, n_draws: int) -> "ReportSpace":
        columns = np.zeros((9, most_points), np.float32)
        histograms, starts = Histograms.for_points(most_points), np.zeros(most_points + 1)
        return cls(columns[:8], columns[8], histograms, starts, np.zeros(n_draws, np.uint32))


@inline
def _spot_of(models: Models, points: Points, first: int) -> Spot:
    a, b, c, d = points.place
    place = load(a, first), load(b, first), load(c, first), load(d, first)
    return Spot(load(points.row, first), place, len(models.geometry.slopes) > 0)


@inline
def _older(loga: Lanes, shift_gyr: Lanes) -> Lanes:
    return 9 + log(aged(exp(LN_10 * (loga - 9)), shift_gyr)) * (1 / LN_10)


@inline
def _step_of(place: Lanes) -> Lanes:
    return clamp(floor((place + 0.5) * PLACE_STEPS), 0, PLACE_STEPS - 1)


@inline
def _packed(spot: Spot) -> Lanes:
    packed = splat(0)
    for axis in range(CELL_AXES):
        packed += _step_of(spot.place[axis]) * PLACE_STEPS**axis
    return packed


@inline
def _as_stored(spot: Spot) -> Spot:
    def rounded(axis: int) -> Lanes:
        return (_step_of(spot.place[axis]) + 0.5) * (1 / PLACE_STEPS) - 0.5

    return Spot(spot.rows, (rounded(0), rounded(1), rounded(2), rounded(3)), spot.is_inside)


@inline
def _either(mask: Mask, a: Spot, b: Spot) -> Spot:
    def along(axis: int) -> Lanes:
        return where(mask, a.place[axis], b.place[axis])

    return Spot(where(mask, a.rows, b.rows), (along(0), along(1), along(2), along(3)), a.is_inside)


@step
def summarize_points(models: Models, points: Points, count: int, space: ReportSpace, statistics: np.ndarray) -> float:
    """Fill `statistics` (FIELD_QUANTITIES, STATISTICS), and leave each point's labels in `space`.

    Returns the white dwarfs' share of the weight.
    """
    of_all = of_white_dwarfs = splat(0)
    for first in range(0, count, WIDTH):
        spot = _spot_of(models, points, first)
        model = spot.rows - len(models.geometry.links)
        labels = gather(models.geometry.labels, model, 0) + gather(models.geometry.labels, model, 4)
        of_all += load(points.weight, first)
        of_white_dwarfs += load(points.weight, first) * labels[IS_WHITE_DWARF]
        store(space.labels[MODEL_ID], first, labels[MODEL_ID])
        store(space.labels[PLACE], first, _packed(spot))
        for column in range(_N_LABELS):
            moved = shift(models.geometry.slopes, spot, column)
            value = _older(labels[column], moved) if column == _LOGA and spot.is_inside else labels[column] + moved
            for axis in range(3):
                value += _EFFECTS[column, axis] * load(points.departures[axis], first)
            store(space.labels[column], first, value)

    weights = points.weight[:count]
    weigh(weights, space.histograms)
    for quantity in range(3 + _N_LABELS):
        values = points.position[quantity] if quantity < 3 else space.labels[quantity - 3]
        summarize(values[:count], weights, space.histograms, statistics[quantity])
    _exponentiate(points.position[MODULUS][:count], weights, LN_DISTANCE_PER_MAG, statistics[0])
    for derived in range(len(_CONSTANTS)):
        _summarize_derived(derived, weights, space, statistics)
    return min(total(of_white_dwarfs) / total(of_all), 1.0)


@inline
def _summarize_derived(derived: int, weights: np.ndarray, space: ReportSpace, statistics: np.ndarray) -> None:
    logs, own = space.logs[: len(weights)], statistics[3 + _N_LABELS + derived]
    for first in range(0, len(weights), WIDTH):
        value = splat(_CONSTANTS[derived])
        for column in range(_N_LABELS):
            value += _EXPONENTS[derived, column] * load(space.labels[column], first)
        store(logs, first, value)
    if _ONLY_LABEL[derived] < 0:
        summarize(logs, weights, space.histograms, own)
    else:
        for statistic in range(len(own)):
            own[statistic] = statistics[3 + _ONLY_LABEL[derived], statistic] + _CONSTANTS[derived]
    _exponentiate(logs, weights, LN_10, own)


@step
def _exponentiate(values: np.ndarray, weights: np.ndarray, rate: float, statistics: np.ndarray) -> None:
    """Turn the statistics of some values into those of exp(rate * value)."""
    sums, moments = splat(0), splat(0)
    for first in range(0, len(values), WIDTH):
        sums += load(weights, first)
        moments += load(weights, first) * exp(rate * load(values, first))
    statistics[0] = total(moments) / total(sums)
    for percentile in range(1, len(statistics)):
        statistics[percentile] = math.exp(rate * statistics[percentile])


@step
def polish_best(star: Star, models: Models, priors: Priors, points: Points, count: int, best: np.ndarray) -> float:
    """The smallest χ²: each lane's best point, moved to its model's optimum. Fills `best` with where it lies."""
    modulus, av, rv = points.position
    chi2, spot, point = splat(math.inf), _spot_of(models, points, 0), Point(load(modulus, 0), load(av, 0), load(rv, 0))
    for first in range(0, count, WIDTH):
        is_better = load(points.chi2, first) < chi2
        chi2, spot = (
            where(is_better, load(points.chi2, first), chi2),
            _either(is_better, _spot_of(models, points, first), spot),
        )
        point = choose(is_better, Point(load(modulus, first), load(av, first), load(rv, first)), point)

    spot = _as_stored(spot)
    fit = fit_photometry(star.photometry, spot, priors, point)
    gaussian = widened(sharp(fit), star, priors, splat(0), splat(0))[0]
    gaussian = with_parallax(gaussian, star.parallax, splat(0))[0]
    gaussian = with_measurement(gaussian, MODULUS, star.modulus, splat(0))[0]
    gaussian = with_measurement(gaussian, AV, star.av, splat(0))[0]
    av_limit = most_av(priors, point, gaussian.mean.modulus)
    optimum = pinned(gaussian, AV, clamp(gaussian.mean.av, priors.av_range[0], av_limit)).mean
    optimum = Point(
        clamp(optimum.modulus, priors.modulus_range[0], priors.modulus_range[1]),
        clamp(optimum.av, priors.av_range[0], priors.av_range[1]),
        clamp(optimum.rv, priors.rv_range[0], priors.rv_range[1]),
    )
    point = choose(compare(star, models, priors, spot, optimum).chi2 < chi2, optimum, point)
    departures, chi2, _ = compare(star, models, priors, spot, point)

    smallest = -greatest(-chi2)
    lane = greatest(where(chi2 <= smallest, count_from(0), 0))

    def of_winner(values: Lanes) -> float:
        return total(where(abs(count_from(0) - lane) < 0.5, values, 0))

    best[0] = models.geometry.labels[int(of_winner(spot.rows)) - len(models.geometry.links), MODEL_ID]
    best[1], best[2], best[3] = of_winner(distance_at(point.modulus)), of_winner(point.av), of_winner(point.rv)
    best[4], best[5] = of_winner(_packed(spot)), of_winner(departures.mean[LOGL])
    return smallest
