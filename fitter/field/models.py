"""A grid's models, arranged as a tree.

Nodes and models are rows of the same tables, nodes first, so one piece of code fits both: a model is a node whose
spread is that of its cell, if it has one. Columns come in fours, because the kernels gather four at a time.

Each model's magnitudes are split into a `gray` level, a `tint` along the mean reddening vector, and the rest. A fit
trades the first two against distance and A_V, so only the spread of the rest blurs a node's χ². Each part of a
split band has its own mean and spread, since the dust decides which of them matters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import CELL_AXES, CELL_LABELS, FIELD_LABELS, OLDEST_GYR
from catalogdb.fitter.field.model_prior import Labels
from catalogdb.fitter.jit import inline
from catalogdb.fitter.lanes import Lanes, gather, larger, splat
from catalogdb.fitter.measurements import PREDICTED
from catalogdb.fitter.reddening import CURVED_COEFFICIENTS, LINEAR_COEFFICIENTS, PIVOT_RV, parts_of, reddened_magnitudes
from catalogdb.fitter.tree import Tree, build_tree

MODEL_ID = len(FIELD_LABELS)  # its column in `Geometry.labels`
IS_WHITE_DWARF = MODEL_ID + 1
FANOUT = 8
REACH = 2.0  # a node's models lie within this many spreads of its mean
TOTAL_WEIGHT = 1e20  # keeps the product of a weight and a density within single precision
COLUMNS_PER_PART = 12
_LEAST_WEIGHT = 1e-11
_TYPICAL_AV = 1.0

# The differences in each feature that change a typical star's posterior about equally.
_SCALES = {"rest": 0.02, "gray": 0.15, "tint": 0.1, "feh": 0.4, "logg": 0.6}


class Geometry(NamedTuple):
    """What depends only on the grid and the bands. Every table is float32."""

    links: np.ndarray  # (node, 4): the first child's row and the number of children
    photometry: np.ndarray  # (row, column): gray, tint and their spreads; per part m₀, a, b, spread, further terms
    slopes: np.ndarray  # (row, column): CELL_AXES for each of CELL_LABELS and each band; no rows without cells
    labels: np.ndarray  # (model in tree order, 8): FIELD_LABELS, the model's id, and 1 for a white dwarf


class Layout(NamedTuple):
    """Where the bands lie in `Geometry.photometry`."""

    columns: np.ndarray  # each band's first, and then the table's width
    n_parts: np.ndarray
    is_curved: bool
    has_parts: bool


class Models(NamedTuple):
    geometry: Geometry
    weights: np.ndarray  # (row, the columns of `ModelPrior.weights`), summing to TOTAL_WEIGHT at the root
    forks: np.ndarray  # (node, FANOUT for each column of the weights): see `build_forks`
    layout: Layout
    predictions: np.ndarray  # (row, column): for each of PREDICTED, its log and that log's spread; then padding


class Spot(NamedTuple):
    """Sixteen rows of the tables: whole nodes or cells, or else stars at places within the cells of models."""

    rows: Lanes
    place: tuple[Lanes, Lanes, Lanes, Lanes]  # from -½ to ½ along each of CELL_AXES
    is_inside: bool


@inline
def whole(rows: Lanes) -> Spot:
    return Spot(rows, (splat(0), splat(0), splat(0), splat(0)), False)


@inline
def shift(slopes: np.ndarray, spot: Spot, index: int) -> Lanes:
    """How far one of CELL_LABELS, or one of the bands after them, lies from its model's value."""
    if not spot.is_inside:
        return splat(0)
    a, b, c, d = gather(slopes, spot.rows, CELL_AXES * index)
    return a * spot.place[0] + b * spot.place[1] + c * spot.place[2] + d * spot.place[3]


@inline
def aged(age_gyr: Lanes, shift_gyr: Lanes) -> Lanes:
    """As in `derived.within_cells`."""
    oldest = larger(age_gyr, OLDEST_GYR)
    return larger(oldest - abs(oldest - abs(age_gyr + shift_gyr)), age_gyr / 100)


def band_layout(n_terms: int, n_parts: Sequence[int]) -> Layout:
    """`n_terms` is that of a whole band."""
    is_curved = n_terms > LINEAR_COEFFICIENTS
    widths = [COLUMNS_PER_PART * count if count > 1 else 8 if is_curved else 4 for count in n_parts]
    return Layout(np.cumsum([4, *widths]), np.array(n_parts), is_curved, max(n_parts) > 1)


class Arrangement(NamedTuple):
    tree: Tree
    gray_tint: np.ndarray  # (model, 2)
    gray_tint_slopes: np.ndarray  # (model, 2, CELL_AXES), which has no axes without cells


def arrange(reference: np.ndarray, slopes: np.ndarray, labels: Labels) -> Arrangement:
    """From the coefficients (model, band, term) and the slopes (model, band, axis) of some reference bands.

    These must not depend on the catalog, or a star's result would depend on the bands of other stars.
    """
    magnitudes = _magnitudes(reference)
    reddening = _mean_reddening(reference)
    to_gray_tint = np.linalg.pinv(np.stack([np.ones_like(reddening), reddening]))
    gray_tint = magnitudes @ to_gray_tint
    rest = _rest(magnitudes, reddening, gray_tint)
    principal_axes = np.linalg.eigh(np.atleast_2d(np.cov(rest[:: len(rest) // 10_000 + 1].T, ddof=0)))[1][:, -3:]

    features = {"rest": rest @ principal_axes.astype(np.float32), "gray": gray_tint[:, 0], "tint": gray_tint[:, 1]}
    features |= {name: labels[name] for name in ("feh", "logg") if name in labels}
    scaled = np.column_stack([values / _SCALES[name] for name, values in features.items()])
    tree = build_tree(scaled, FANOUT, leaf_size=FANOUT)
    return Arrangement(tree, gray_tint.astype(np.float32), np.einsum("mba,bg->mga", slopes, to_gray_tint))


def build_geometry(
    arrangement: Arrangement, coefficients: np.ndarray, slopes: np.ndarray, labels: Labels, layout: Layout
) -> Geometry:
    """Fill the tables for the bands of `coefficients` (model, band, term). `slopes` has CELL_LABELS before them."""
    tree, slopes = arrangement.tree, slopes[arrangement.tree.order]
    n_nodes, n_models = len(tree.start), len(coefficients)
    is_leaf = tree.n_children == 0
    links = np.zeros((n_nodes, 4), np.float32)
    links[:, 0] = np.where(is_leaf, n_nodes + tree.start, tree.first_child)
    links[:, 1] = np.where(is_leaf, tree.stop - tree.start, tree.n_children)

    gray_tint, gray_tint_slopes = arrangement.gray_tint[tree.order], arrangement.gray_tint_slopes[tree.order]
    photometry = np.zeros((n_nodes + n_models, layout.columns[-1]), np.float32)
    _put_means(tree, gray_tint, photometry[:, :2])
    photometry[:, 2:4] = _spreads(tree, gray_tint, gray_tint_slopes)
    for band, n_parts in enumerate(layout.n_parts):
        parts = parts_of(coefficients[:, band]) if n_parts > 1 else [coefficients[:, band, :CURVED_COEFFICIENTS]]
        blocks = np.split(photometry[:, layout.columns[band] : layout.columns[band + 1]], n_parts, axis=1)
        for part, columns in zip(parts[:n_parts], blocks, strict=True):
            terms = part[tree.order, None]
            _put_means(tree, terms[:, 0, :3], columns[:, :3])
            _put_means(tree, terms[:, 0, 3:], columns[:, 4 : 1 + part.shape[1]])
            reddening = _mean_reddening(terms)
            rest_slopes = _rest(slopes[:, len(CELL_LABELS) + band, None], reddening, gray_tint_slopes)
            columns[:, 3:4] = _spreads(tree, _rest(_magnitudes(terms), reddening, gray_tint), rest_slopes)

    table = np.zeros((n_models, 8), np.float32)
    for column, name in enumerate(FIELD_LABELS):
        table[:, column] = labels[name][tree.order] if name in labels else 0
    table[:, MODEL_ID] = tree.order
    table[:, IS_WHITE_DWARF] = labels["family"][tree.order] > 0 if "family" in labels else 0
    by_row = (
        np.pad(slopes.reshape(n_models, -1), ((n_nodes, 0), (0, 0))) if slopes.size else np.zeros((0, 4), np.float32)
    )
    return Geometry(links, photometry, by_row, table)


def build_predictions(tree: Tree, labels: Labels, slopes: np.ndarray) -> np.ndarray:
    """`Models.predictions`, from the slopes of CELL_LABELS. A kind that needs a label which the grid lacks gets 0."""
    table = np.zeros((len(tree.start) + len(tree.order), 2 * len(PREDICTED) + 2), np.float32)
    for index, kind in enumerate(PREDICTED.values()):
        assert kind.law is not None
        constant, exponents = kind.law
        if labels.keys() >= exponents.keys():
            logs = constant + np.sum([power * labels[name] for name, power in exponents.items()], axis=0)
            logs += np.log10(kind.correction(labels)) if kind.correction else 0
            own = np.sum([power * slopes[:, CELL_LABELS.index(name)] for name, power in exponents.items()], axis=0)
            _put_means(tree, logs[tree.order, None], table[:, 2 * index, None])
            table[:, 2 * index + 1, None] = _spreads(tree, logs[tree.order, None], own[tree.order, None])
    return table


def build_spectra(
    arrangement: Arrangement, components: np.ndarray, slopes: np.ndarray, whiten: np.ndarray
) -> np.ndarray:
    """`Spectra.table`, from the components (model, component) and their slopes (model, component, axis).

    `whiten` takes components to a typical star's independent errors. The first two move as `gray` and `tint` do.
    """
    tree, size = arrangement.tree, components.shape[1]
    table = np.zeros((len(tree.start) + len(components), size + 4 + slopes[0].size), np.float32)
    rest, rest_slopes = components[tree.order], slopes[tree.order]
    _put_means(tree, rest, table[:, :size])
    table[len(tree.start) :, size + 4 :] = rest_slopes.reshape(len(rest), -1)
    rest[:, :2] -= arrangement.gray_tint[tree.order]
    rest_slopes[:, :2] -= arrangement.gray_tint_slopes[tree.order]
    whiten = whiten.astype(np.float32)
    table[:, size] = np.sum(_spreads(tree, rest @ whiten.T, whiten @ rest_slopes) ** 2, axis=1)
    return table


def sum_weights(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """The table of weights for every row, from the models' own (model, component)."""
    weights = weights[tree.order] * (TOTAL_WEIGHT / weights.sum())
    weights[weights < _LEAST_WEIGHT] = 0
    return np.concatenate([tree.reduce(np.add, weights), weights], dtype=np.float32)


def build_forks(links: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each node and population: the share of its weight before each child but the first, then the first's row."""
    first_child, n_children, places = links[:, :1].astype(int), links[:, 1:2], np.arange(FANOUT)
    children = weights[np.where(places < n_children, first_child + places, 0)] * (places < n_children)[..., None]
    passed = children.cumsum(axis=1)
    forks = np.divide(passed, passed[:, -1:], out=np.ones_like(passed), where=passed[:, -1:] > 0)
    forks[:, -1] = first_child
    return forks.swapaxes(1, 2).reshape(len(links), -1)


def _magnitudes(coefficients: np.ndarray) -> np.ndarray:
    return reddened_magnitudes(coefficients, np.float32(_TYPICAL_AV), PIVOT_RV).astype(np.float32)


def _mean_reddening(coefficients: np.ndarray) -> np.ndarray:
    mean = coefficients.mean(axis=0, dtype=np.float64)
    return ((_magnitudes(mean) - reddened_magnitudes(mean, 0.0, PIVOT_RV)) / _TYPICAL_AV).astype(np.float32)


def _rest(magnitudes: np.ndarray, reddening: np.ndarray, gray_tint: np.ndarray) -> np.ndarray:
    """For values (model, band), and for the slopes (model, 1, axis) of one band."""
    return magnitudes - gray_tint[:, :1] - gray_tint[:, 1:] * reddening


def _means(tree: Tree, values: np.ndarray) -> np.ndarray:
    return tree.reduce(np.add, values.astype(np.float64)) / (tree.stop - tree.start)[:, None]


def _put_means(tree: Tree, values: np.ndarray, columns: np.ndarray) -> None:
    columns[: len(tree.start)], columns[len(tree.start) :] = _means(tree, values), values


def _spreads(tree: Tree, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(row, value): the spread among each node's models, with that within their cells."""
    means, in_cell = _means(tree, values), np.sum(slopes**2, axis=-1) / 12
    among = np.maximum(tree.reduce(np.maximum, values) - means, means - tree.reduce(np.minimum, values)) / REACH
    return np.sqrt(np.concatenate([among**2 + _means(tree, in_cell), in_cell]))
