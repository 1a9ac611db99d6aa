"""Builds a grid for resolved populations from a recipe: isochrones, spectra, the dust mixture, then the passbands."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.extinction import mixture_curve
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.resolved import priors
from catalogdb.models.resolved.grid import MAX_BANDS, MAX_MODELS, MODELS, ResolvedGrid, model_piece, publish_grid
from catalogdb.models.resolved.parquet import Columns, write_pieces
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.resolved.star_axis import StarAxis, star_layers
from catalogdb.models.stellar.ingredients import Physics
from catalogdb.models.stellar.whole import whole
from catalogdb.storage.assets import stage_asset
from catalogdb.storage.store import Store

_MODELS_AT_ONCE = 2_000_000
_MOST_AVS_AT_ONCE = 128


def _check_size(n_models: int, n_bands: int) -> None:
    """The first fit holds about two numbers for each band of each model, and eight more, while it makes the tree."""
    needed, memory = 4 * (2 * n_bands + 8) * n_models, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory or n_models > MAX_MODELS:
        raise CatalogError(
            f"This recipe makes at least {n_models:,} models, and fitting them would need over {needed / 1e9:,.0f} GB "
            f"of memory. This machine has {memory / 1e9:.0f} GB, and no grid may exceed {MAX_MODELS:,} models. "
            "Use longer steps or fewer distances, or leave out faint stars with `faintest_mag`."
        )


def _screens(recipe: ResolvedRecipe, n_bands: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The dust screens, by mixture, then A_V, then distance, and the prior weight of each."""
    rv, f_a, area = priors.dust_mixtures(np.array(recipe.rv), np.array(recipe.f_a))
    if not len(rv):
        raise CatalogError(
            "No pair of the recipe's rv and f_a is allowed. With 1/R_V = f_A/R_A + (1 - f_A)/2.74, "
            "R_A must lie between 2 and 6. For SMC dust alone, use rv = 2.74 and f_a = 0."
        )
    _check_size(len(rv) * len(recipe.av) * len(recipe.distance), n_bands)
    mixture, av, distance = (a.ravel() for a in np.meshgrid(range(len(rv)), recipe.av, recipe.distance, indexing="ij"))
    weight = area[mixture] * priors.flat_weight(av) * priors.flat_weight(distance)
    return {"distance": distance * 1.0, "av": av * 1.0, "rv": rv[mixture], "f_a": f_a[mixture]}, weight / weight.sum()


def _stars(recipe: ResolvedRecipe, physics: Physics, n_screens: int) -> StarAxis:
    layers, n_stars = [], 0
    for layer in star_layers(recipe, physics):
        layers.append(layer)
        _check_size((n_stars := n_stars + len(layer.weight)) * n_screens, len(physics.passbands))
    if not n_stars:
        raise CatalogError("The recipe leaves no star. Check `mini`, `faintest_mag`, and that `distance` is in kpc.")
    return StarAxis.concatenate(layers)


def _models(recipe: ResolvedRecipe, physics: Physics, stars: StarAxis, screen_weight: np.ndarray) -> Iterator[Columns]:
    """Every star behind the first screen, then every star behind the second, and so on."""
    mix, bands = stars.mix, [passband.name for passband in physics.passbands]
    star_weight, n_stars = stars.weight / stars.weight.sum(), len(stars.weight)
    dimming = np.array(recipe.distance, np.float32)[:, None] ** -2
    n_avs = np.clip(_MODELS_AT_ONCE // (n_stars * len(dimming)), 1, _MOST_AVS_AT_ONCE)
    rv, f_a, _ = priors.dust_mixtures(np.array(recipe.rv), np.array(recipe.f_a))
    first_screen = 0
    for curve in map(mixture_curve, priors.milky_way_rv(rv, f_a).clip(*priors.RV_A_RANGE), f_a):
        for start in range(0, len(recipe.av), n_avs):
            dust = (curve, np.array(recipe.av[start : start + n_avs]))
            at_kpc = mix(library_fluxes(physics.atmospheres, physics.passbands, [dust]).astype(np.float32))
            flux = (at_kpc.T[:, :, None, :] * dimming).reshape(len(bands), -1)
            screen, star = np.divmod(np.arange(flux.shape[1]), n_stars)
            screen += first_screen
            weight = star_weight[star] * screen_weight[screen]
            yield model_piece(first_screen * n_stars, (star, screen), weight, dict(zip(bands, flux, strict=True)))
            first_screen = screen[-1] + 1


def build_resolved_grid(store: Store, recipe_path: Path, name: str) -> ResolvedGrid:
    recipe = load_model(ResolvedRecipe, recipe_path)
    with stage_asset(store, "grids", name) as staged:
        physics = whole(recipe.load(recipe_path.parent))
        if len(physics.passbands) > MAX_BANDS:
            raise CatalogError(f"{recipe_path} has {len(physics.passbands)} bands, and the limit is {MAX_BANDS}.")
        screens, screen_weight = _screens(recipe, len(physics.passbands))
        stars = _stars(recipe, physics, len(screen_weight))
        write_pieces(staged.folder / MODELS, _models(recipe, physics, stars, screen_weight))
        metadata = {
            "bands": [passband.name for passband in physics.passbands],
            "zero_points_flam": {passband.name: passband.zero_point_flam for passband in physics.passbands},
            "wavelengths_aa": {passband.name: passband.pivot_aa for passband in physics.passbands},
            "custom_bands": [asdict(band) for band in physics.custom_bands],
            "notes": [f"They are {len(stars.weight):,} stars behind each of {len(screen_weight):,} screens of dust."],
            **{name: count * len(screen_weight) for name, count in stars.counts.items()},
        }
        provenance = {"recipe": recipe.model_dump(mode="json"), "recipe_folder": str(recipe_path.parent.resolve())}
        return publish_grid(staged, stars.labels, screens | {"screen_weight": screen_weight}, metadata, provenance)
