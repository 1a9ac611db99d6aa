"""Builds a field grid from a recipe, a metallicity at a time."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from catalogdb.base.threads import map_in_threads
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import MOST_FIELD_MODELS
from catalogdb.fitter.physics.cells import Layer
from catalogdb.fitter.physics.evolution import SAME, Tracks
from catalogdb.fitter.physics.field_sampling import Cells, Lattice, sample
from catalogdb.fitter.physics.forward import Accuracy, ForwardModel
from catalogdb.fitter.physics.stars import Resolution, Stars
from catalogdb.fitter.reddening import CURVED_COEFFICIENTS, PART_COEFFICIENTS, summed_light
from catalogdb.models.field.grid import FieldGrid, FieldGridWriter
from catalogdb.models.field.recipe import DEFAULT_FEH, DEFAULT_MINI, FieldRecipe
from catalogdb.models.field.white_dwarfs import white_dwarfs
from catalogdb.models.stellar.bundled import TRACKS, load_calibration, load_tracks
from catalogdb.models.stellar.calibrated import calibrated
from catalogdb.storage.assets import stage_asset
from catalogdb.storage.store import Store

MOST_THREADS = 8
MODELS_AT_ONCE = 4096  # their fluxes stay in the processor's cache
# Off the main sequence, the tracks of neighbouring masses overlap and fill each other's gaps.
EVOLVED_STRETCH = 2.5
# The error floors of calibrated bands. docs/calibration.md has the scatter that they allow for.
CALIBRATED_FLOOR_MAG = 0.015
LOOSER_FLOORS_MAG = {"WISE_W1": 0.02, "WISE_W2": 0.02, "WISE_W3": 0.03, "WISE_W4": 0.03, "SDSS_u": 0.04}


@dataclass(frozen=True)
class Piece:
    labels: dict[str, np.ndarray]
    coefficients: np.ndarray
    accuracy: Accuracy
    n_outside: int
    n_held: int


class FieldModels:
    """A recipe's models, computed on demand."""

    def __init__(self, recipe: FieldRecipe) -> None:
        self.recipe, self.physics = recipe, recipe.load()
        self.calibration = load_calibration() if recipe.is_calibrated else None
        if self.calibration:
            self.physics = calibrated(self.physics, self.calibration, recipe.tracks)
        self.atmospheres = self.physics.atmospheres
        self.feh, mini = self._axes()
        resolution = Resolution(recipe.step_mag, recipe.step_gyr, EVOLVED_STRETCH)
        self.lattice = Lattice(mini, np.setdiff1d(recipe.smf, 0), recipe.eep, recipe.loga, resolution)
        self.forward = ForwardModel(self.atmospheres, self.physics.passbands, recipe.dust_curve)

    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        recipe, evolution = self.recipe, self.physics.evolution
        if isinstance(evolution, Tracks):
            feh = _axis("feh", recipe.feh, DEFAULT_FEH, evolution.feh)
            return feh, _axis("mini", recipe.mini, DEFAULT_MINI, evolution.mini)
        for feh_value in recipe.feh or ():
            if np.abs(evolution.feh - feh_value).min() > SAME:
                raise CatalogError(
                    f"No isochrone has feh = {feh_value:g}. They have {evolution.feh.round(2).tolist()}."
                )
        return np.array(recipe.feh or evolution.feh), np.array(recipe.mini or (0, np.inf))

    def cells(self, feh: float) -> Iterator[Cells]:
        return (cells for cells in sample(self.physics.evolution, feh, self.lattice) if len(cells.agewt))

    def pieces(self, feh: float) -> list[Piece]:
        return [
            self._piece(cells, slice(start, start + MODELS_AT_ONCE))
            for cells in self.cells(feh)
            for start in range(0, len(cells.agewt), MODELS_AT_ONCE)
        ]

    @property
    def progenitors(self) -> Tracks:
        """The built-in tracks, which are sure to span those of white dwarfs."""
        tracks = load_tracks(*TRACKS)
        return self.calibration.alpha.tracks(tracks) if self.calibration else tracks

    def corrected(self, stars: Stars) -> Stars:
        return self.calibration.temperature(stars) if self.calibration else stars

    def _piece(self, cells: Cells, rows: slice) -> Piece:
        members = [self.corrected(stars.take(rows)) for stars in (cells.primaries, cells.companions) if stars]
        mixes = [self.atmospheres.mix(stars) for stars in members]
        covered = np.all([mix.covered for mix in mixes], axis=0)
        mixes = [mix.take(covered) for mix in mixes]
        stars = members[0].take(covered)
        labels = {name: stars[name].copy() for name in ("mini", "feh")}
        if len(self.lattice.smf):
            labels["smf"] = np.full(len(stars), cells.smf)
        names = ("loga", "logt", "logg", "logl") + (("eep",) if np.isfinite(members[0]["eep"]).all() else ())
        labels |= {name: stars[name].astype(np.float32) for name in names}
        labels |= {"agewt": cells.agewt[rows][covered].astype(np.float32), "phase": stars["phase"].astype(np.int8)}
        n_held = int(np.any([mix.held for mix in mixes], axis=0).sum())
        return Piece(labels, *self.forward.coefficients(*mixes), int((~covered).sum()), n_held)


def _axis(name: str, asked: tuple[float, ...] | None, default: list[float], nodes: np.ndarray) -> np.ndarray:
    """The values asked for, which the tracks must span; or the default ones that they do."""
    low, high = nodes[[0, -1]].round(6)
    if asked is None:
        return np.unique(np.clip(default, low, high))
    if asked[0] < low or asked[-1] > high:
        raise CatalogError(
            f"The recipe asks for {name} from {asked[0]:g} to {asked[-1]:g}, but the tracks span {low:g} to {high:g}."
        )
    return np.array(asked)


def build_field_grid(store: Store, recipe: FieldRecipe, name: str) -> FieldGrid:
    with stage_asset(store, "grids", name) as staged:
        models = FieldModels(recipe)
        _check_size(models)
        bands = [passband.name for passband in models.physics.passbands]
        writer = FieldGridWriter(staged, bands, CURVED_COEFFICIENTS, models.forward.n_parts)
        accuracies, n_outside, n_held = [], 0, 0
        is_on_tracks = isinstance(models.physics.evolution, Tracks)
        poorer = layer = None  # a layer's slopes wait for the next one
        for pieces in filter(None, map_in_threads(models.pieces, models.feh, MOST_THREADS)):
            labels = {name: np.concatenate([piece.labels[name] for piece in pieces]) for name in pieces[0].labels}
            coefficients = np.concatenate([piece.coefficients for piece in pieces], axis=-1)
            writer.append(labels, coefficients)
            accuracies += [piece.accuracy for piece in pieces]
            n_outside += sum(piece.n_outside for piece in pieces)
            n_held += sum(piece.n_held for piece in pieces)
            if not coefficients.size:
                continue
            magnitudes = summed_light(list(coefficients[:, ::PART_COEFFICIENTS].swapaxes(0, 1))).T
            richer = Layer(labels, magnitudes, across="mini" if is_on_tracks else "loga")
            if layer:
                writer.append_cells(layer.slopes(poorer, richer))
            poorer, layer = layer, richer
        if not layer:
            raise CatalogError(
                f"All {n_outside:,} models lie beyond the atmospheres' range. Add a library that covers them."
                if n_outside
                else "No star has the recipe's mini, feh, eep and loga together. Widen them."
            )
        writer.append_cells(layer.slopes(poorer, None))
        offsets = models.calibration.offsets if models.calibration else {}
        if recipe.has_white_dwarfs:
            for family in white_dwarfs(models.progenitors, models.forward, models.physics.passbands, offsets):
                writer.append(family.labels, family.coefficients)
                writer.append_cells(family.slopes)
                accuracies.append(family.accuracy)
        accuracy = Accuracy.worst(accuracies)
        report = {
            "n_outside_atmospheres": n_outside,
            "n_held_at_edge": n_held,
            "forward_error_mag": dict(zip(bands, accuracy.error_mag.round(4).tolist(), strict=True)),
            "forward_depth_av": dict(zip(bands, accuracy.depth_av.tolist(), strict=True)),
            "calibrated": recipe.is_calibrated,
            "default_offsets": {band: offsets[band] for band in bands if band in offsets},
            "default_floors": {
                band: LOOSER_FLOORS_MAG.get(band, CALIBRATED_FLOOR_MAG) for band in bands if band in offsets
            },
            "custom_bands": [asdict(band) for band in models.physics.custom_bands],
        }
        lattice = ("mini", "feh", "smf") if is_on_tracks else ("feh", "smf")
        return writer.publish(lattice, report, {"recipe": recipe.model_dump(mode="json")})


def _check_size(models: FieldModels) -> None:
    count = 0
    for cells in models.cells(models.feh[len(models.feh) // 2]):
        if (count := count + len(cells.agewt) * len(models.feh)) > MOST_FIELD_MODELS:
            raise CatalogError(
                f"The recipe would make over {MOST_FIELD_MODELS:,} models, the most for a fit. Use larger steps."
            )
