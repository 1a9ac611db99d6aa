"""Builds a grid for resolved populations from a recipe: isochrones, spectra, the dust mixture, then the passbands."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.resolved import priors
from catalogdb.models.resolved.grid import MAX_BANDS, MODELS, ResolvedGrid, model_piece, publish_grid
from catalogdb.models.resolved.parquet import Columns, write_pieces
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.resolved.size import check_size
from catalogdb.models.resolved.star_axis import StarAxis, star_layers
from catalogdb.models.stellar.ingredients import Physics
from catalogdb.models.stellar.whole import whole
from catalogdb.storage.assets import stage_asset
from catalogdb.storage.store import Store

_MODELS_AT_ONCE = 2_000_000
_MOST_AVS_AT_ONCE = 128


def load_physics(recipe: ResolvedRecipe, recipe_path: Path) -> Physics:
    physics = whole(recipe.load(recipe_path.parent))
    if len(physics.passbands) > MAX_BANDS:
        raise CatalogError(f"{recipe_path} has {len(physics.passbands)} bands, and the limit is {MAX_BANDS}.")
    return physics


def _mixtures(recipe: ResolvedRecipe) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rv, f_a, area = recipe.mixtures(np.array(recipe.rv), np.array(recipe.f_a))
    if not len(rv):
        raise CatalogError(
            "No pair of the recipe's rv and f_a is allowed. With 1/R_V = f_A/R_A + (1 - f_A)/2.74, "
            'R_A must lie between 2 and 6. For SMC dust alone, use dust_curve = "SMC".'
        )
    return rv, f_a, area


def count_screens(recipe: ResolvedRecipe) -> int:
    return len(_mixtures(recipe)[0]) * len(recipe.av) * len(recipe.distance)


def _screens(recipe: ResolvedRecipe) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The dust screens, by mixture, then A_V, then distance, and the prior weight of each."""
    rv, f_a, area = _mixtures(recipe)
    mixture, av, distance = (a.ravel() for a in np.meshgrid(range(len(rv)), recipe.av, recipe.distance, indexing="ij"))
    weight = area[mixture] * priors.flat_weight(av) * priors.flat_weight(distance)
    return {"distance": distance * 1.0, "av": av * 1.0, "rv": rv[mixture], "f_a": f_a[mixture]}, weight / weight.sum()


def _stars(recipe: ResolvedRecipe, physics: Physics, n_screens: int) -> StarAxis:
    layers, n_stars = [], 0
    for layer in star_layers(recipe, physics):
        layers.append(layer)
        check_size((n_stars := n_stars + len(layer.weight)) * n_screens, len(physics.passbands))
    if not n_stars:
        raise CatalogError("The recipe leaves no star. Check `mini`, `faintest_mag`, and that `distance` is in kpc.")
    return StarAxis.concatenate(layers)


def _models(recipe: ResolvedRecipe, physics: Physics, stars: StarAxis, screen_weight: np.ndarray) -> Iterator[Columns]:
    """Every star behind the first screen, then every star behind the second, and so on."""
    mix, bands = stars.mix, [passband.name for passband in physics.passbands]
    star_weight, n_stars = stars.weight / stars.weight.sum(), len(stars.weight)
    dimming = np.array(recipe.distance, np.float32)[:, None] ** -2
    n_avs = np.clip(_MODELS_AT_ONCE // (n_stars * len(dimming)), 1, _MOST_AVS_AT_ONCE)
    atmospheres = recipe.behind_foreground(physics.atmospheres)
    first_screen = 0
    for curve in map(recipe.curve, *_mixtures(recipe)[:2]):
        for start in range(0, len(recipe.av), n_avs):
            dust = (curve, np.array(recipe.av[start : start + n_avs]))
            at_kpc = mix(library_fluxes(atmospheres, physics.passbands, [dust]).astype(np.float32))
            flux = (at_kpc.T[:, :, None, :] * dimming).reshape(len(bands), -1)
            screen, star = np.divmod(np.arange(flux.shape[1]), n_stars)
            screen += first_screen
            weight = star_weight[star] * screen_weight[screen]
            yield model_piece(first_screen * n_stars, (star, screen), weight, dict(zip(bands, flux, strict=True)))
            first_screen = screen[-1] + 1


def _notes(recipe: ResolvedRecipe, stars: StarAxis, n_screens: int) -> Iterator[str]:
    yield f"They are {len(stars.weight):,} stars behind each of {n_screens:,} screens of dust."
    if n_binaries := np.count_nonzero(stars.labels["q"]):
        yield f"{n_binaries:,} of those stars are binaries, for a `binary_fraction` of {recipe.binary_fraction:g}."
    if recipe.foreground_av:
        yield f"All lie behind a foreground of A_V = {recipe.foreground_av:g}, which their `av` does not include."


def build_resolved_grid(
    store: Store, recipe_path: Path, name: str, recipe: ResolvedRecipe | None = None
) -> ResolvedGrid:
    """Build the recipe at `recipe_path`. If `recipe` is given, that path only anchors its relative paths."""
    recipe = recipe or load_model(ResolvedRecipe, recipe_path)
    with stage_asset(store, "grids", name) as staged:
        physics = load_physics(recipe, recipe_path)
        check_size(count_screens(recipe), len(physics.passbands))
        screens, screen_weight = _screens(recipe)
        stars = _stars(recipe, physics, len(screen_weight))
        write_pieces(staged.folder / MODELS, _models(recipe, physics, stars, screen_weight))
        metadata = {
            "bands": [passband.name for passband in physics.passbands],
            "zero_points_flam": {passband.name: passband.zero_point_flam for passband in physics.passbands},
            "wavelengths_aa": {passband.name: passband.pivot_aa for passband in physics.passbands},
            "custom_bands": [asdict(band) for band in physics.custom_bands],
            "notes": list(_notes(recipe, stars, len(screen_weight))),
            **{name: count * len(screen_weight) for name, count in stars.counts.items()},
        }
        provenance = {"recipe": recipe.model_dump(mode="json"), "recipe_folder": str(recipe_path.parent.resolve())}
        return publish_grid(staged, stars.labels, screens | {"screen_weight": screen_weight}, metadata, provenance)
