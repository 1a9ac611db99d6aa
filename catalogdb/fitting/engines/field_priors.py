"""The settings of a field-star fit, as the numerics take them."""

import math
from typing import Any

from catalogdb.fitter.field.galaxy import COMPONENTS, Galaxy, Population, thin_disk_parts
from catalogdb.fitter.field.model_prior import ModelPrior
from catalogdb.fitter.field.problem import FLAT, GALACTIC, KNOWN, Priors
from catalogdb.fitter.field.sightline import COARSE_STEP, FINE_STEP
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.models.field.grid import FieldGrid
from catalogdb.settings.field import FieldSettings

MODEL_ERRORS = (0.02, 0.003, 0.07)  # of built grids, in dex; scripts/measure_model_errors.py measures them


def star_priors(settings: FieldSettings, grid: FieldGrid) -> Priors:
    """The priors on distance, A_V, R_V and the departures from a model."""
    nearest, farthest = settings.distance_range_kpc
    return Priors(
        distance_prior=GALACTIC if settings.has_components else KNOWN if settings.known_distance_kpc else FLAT,
        galaxy=Galaxy(
            thin_length_kpc=settings.thin_disk_length_kpc,
            thin_height_kpc=settings.thin_disk_height_kpc,
            young_fraction=settings.of_galaxy("young_disk_fraction"),
            thick_length_kpc=settings.thick_disk_length_kpc,
            thick_height_kpc=settings.thick_disk_height_kpc,
            thick_fraction=settings.thick_disk_fraction,
            halo_slope=settings.halo_slope,
            halo_fraction=settings.halo_fraction,
            has_bar=settings.galactic_prior == "milky_way",
        ),
        populations=model_prior(settings).normals(),
        known_modulus=(5 * math.log10(settings.known_distance_kpc or 1), settings.known_distance_spread_mag),
        modulus_range=(5 * math.log10(nearest), 5 * math.log10(farthest)),
        modulus_step=FINE_STEP if settings.dust_map or settings.use_proper_motions else COARSE_STEP,
        av_range=settings.av_range,
        rv_range=settings.rv_range,
        rv=(settings.rv_mean, settings.rv_spread),
        has_galactic_dust=settings.has_galactic_dust,
        dust_scatter_mag=settings.dust_scatter_mag,
        motion_outlier_fraction=settings.proper_motion_outlier_fraction,
        model_errors=settings.model_errors or (MODEL_ERRORS if grid.is_built else (0.0, 0.0, 0.0)),
    )


def model_prior(settings: FieldSettings) -> ModelPrior:
    """The prior on mass, age, metallicity and companions."""
    populations: list[Any] = []
    if settings.has_components:
        for component in ("thin_disk", "thick_disk", "halo"):
            feh, age_gyr = settings.of_galaxy(f"{component}_feh"), settings.of_galaxy(f"{component}_age_gyr")
            populations.append(Population(feh, age_gyr) if age_gyr else Population.from_metallicity(feh))
        if settings.galactic_prior == "milky_way":
            populations.append(Population(settings.bar_feh, settings.bar_age_gyr))
    imf = InitialMassFunction(settings.imf_low_slope, settings.imf_high_slope, settings.imf_break_mass)
    is_divided = bool(settings.of_galaxy("feh_gradient") or settings.of_galaxy("young_disk_fraction"))
    if populations and is_divided:
        populations += [None] * (len(COMPONENTS) - len(populations))
        populations += thin_disk_parts(populations[0], settings.of_galaxy("feh_gradient"))
    return ModelPrior(tuple(populations), imf, settings.age_weight, settings.binary_fraction)
