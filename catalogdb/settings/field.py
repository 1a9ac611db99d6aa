"""The settings of a field-star fit."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from catalogdb.settings.base import Settings


def _ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[1] < max(1.001 * limits[0], limits[0] + 0.001) - 1e-9:
        raise ValueError("the upper limit must exceed the lower by 0.001, and by 0.1%")
    return limits


Ascending = AfterValidator(_ascending)
Distance = Annotated[float, Field(ge=1e-3, le=1e4)]
Av = Annotated[float, Field(ge=0, le=50)]
Rv = Annotated[float, Field(ge=1, le=8)]
Length = Annotated[float, Field(ge=0.01, le=100)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Slope = Annotated[float, Field(ge=-10, le=10)]
Spread = Annotated[float, Field(ge=0.01, le=100)]
FehNormal = tuple[Annotated[float, Field(ge=-4, le=1)], Spread]
AgeNormal = tuple[Annotated[float, Field(ge=0, le=13.8)], Spread]

Gradient = Annotated[float, Field(ge=-0.2, le=0.2)]
ModelError = Annotated[float, Field(ge=0, le=0.3)]

# The defaults that depend on the Galactic prior. docs/method.md has the sources of the first.
_MILKY_WAY = {
    "thin_disk_feh": (0.0, 0.2),
    "thick_disk_feh": (-0.6, 0.3),
    "halo_feh": (-1.2, 0.5),
    "feh_gradient": -0.065,
    "young_disk_fraction": 0.3,
    "thin_disk_age_gyr": (5.0, 3.0),
    "thick_disk_age_gyr": (11.0, 1.5),
    "halo_age_gyr": (12.5, 1.5),
}
_BRUTUS = {
    "thin_disk_feh": (-0.2, 0.3),
    "thick_disk_feh": (-0.7, 0.4),
    "halo_feh": (-1.6, 0.5),
    "feh_gradient": 0.0,
    "young_disk_fraction": 0.0,
}
_NARROWEST_AV_RANGE = 0.1  # within less, a dust prior says nothing


def _by_galaxy(name: str, meaning: str) -> Any:
    brutus = json.dumps(_BRUTUS[name]) if name in _BRUTUS else "what its [Fe/H] implies"
    return Field(None, description=f"{meaning} By default {json.dumps(_MILKY_WAY[name])}; with `disks_halo`, {brutus}.")


class FieldSettings(Settings):
    # The data
    error_floor_mag: Fraction | dict[str, Fraction] | None = Field(
        None,
        description="Added to each band's error in quadrature: one number, or a table by band. "
        "By default 0.015 mag in most calibrated bands, and else 0.02 below 1 µm and 0.03 above.",
    )
    offsets: str | None = Field(None, description="A stored set of photometric offsets, in place of the grid's own.")
    grid_offsets: bool = Field(True, description="Apply the offsets that come with the grid, unless `offsets` is set.")
    use_parallax: bool = Field(True, description="Use `parallax` where a star has it and its error.")
    gaia_systematics: bool = Field(
        True,
        description="For stars with Gaia DR3 photometry, allow for the known shortfall of the parallax errors, "
        "and for the neighbours' light that BP and RP reveal.",
    )
    use_xp: bool = Field(True, description="Use a star's Gaia XP spectrum where it has one, in place of G, BP and RP.")
    use_spectroscopy: bool = Field(True, description="Use `teff`, `logg` and `feh` where a star has them and errors.")
    use_seismology: bool = Field(True, description="Use `numax` and `dnu` where a star has them and errors.")
    use_density: bool = Field(True, description="Use `density` where a star has it and its error.")
    use_angular_diameter: bool = Field(True, description="Use `angular_diameter` where a star has it and its error.")
    use_av: bool = Field(True, description="Use `av` where a star has it and its error.")
    use_proper_motions: bool = Field(
        False, description="Use `pmra` and `pmdec`. Off by default, since the distances then assume a kinematic model."
    )
    proper_motion_outlier_fraction: float = Field(
        0.01, ge=1e-6, le=1, description="The share of stars that move as no Galactic component does."
    )

    # Distance
    galactic_prior: Literal["milky_way", "disks_halo", "flat"] = Field(
        "milky_way",
        description="Two disks, a halo, a bar and bulge, and dust; brutus's two disks and halo; "
        "or uniform in distance, with no preferred [Fe/H] or age.",
    )
    known_distance_kpc: Distance | None = Field(
        None, description="The distance of a cluster or satellite. It replaces the Galaxy's stars, but not its dust."
    )
    known_distance_spread_mag: float = Field(
        0.05, ge=1e-3, le=2, description="The spread in distance modulus about `known_distance_kpc`."
    )
    distance_range_kpc: Annotated[tuple[Distance, Distance], Ascending] = Field(
        (0.001, 400.0), description="The limits of distance."
    )
    thin_disk_length_kpc: Length = Field(2.6, description="The thin disk's scale length.")
    thin_disk_height_kpc: Length = Field(0.3, description="The thin disk's scale height.")
    thick_disk_length_kpc: Length = Field(2.0, description="The thick disk's scale length.")
    thick_disk_height_kpc: Length = Field(0.9, description="The thick disk's scale height.")
    thick_disk_fraction: Fraction = Field(0.04, description="Its density at the Sun, over the thin disk's.")
    halo_slope: float = Field(4.2, ge=2, le=8, description="The halo's density falls as radius to this power.")
    halo_fraction: Fraction = Field(0.005, description="Its density at the Sun, over the thin disk's.")
    thin_disk_feh: FehNormal | None = _by_galaxy("thin_disk_feh", "Mean and spread of [Fe/H] near the Sun.")
    thick_disk_feh: FehNormal | None = _by_galaxy("thick_disk_feh", "Mean and spread of [Fe/H].")
    halo_feh: FehNormal | None = _by_galaxy("halo_feh", "Mean and spread of [Fe/H].")
    feh_gradient: Gradient | None = _by_galaxy("feh_gradient", "Of the thin disk's [Fe/H], in dex/kpc.")
    young_disk_fraction: Fraction | None = _by_galaxy(
        "young_disk_fraction", "The share of the thin disk's stars at the Sun that are young, and close to the plane."
    )
    thin_disk_age_gyr: AgeNormal | None = _by_galaxy("thin_disk_age_gyr", "Mean and spread of age.")
    thick_disk_age_gyr: AgeNormal | None = _by_galaxy("thick_disk_age_gyr", "Mean and spread of age.")
    halo_age_gyr: AgeNormal | None = _by_galaxy("halo_age_gyr", "Mean and spread of age.")
    bar_feh: FehNormal = Field((0.0, 0.4), description="Mean and spread of [Fe/H] in the bar and bulge.")
    bar_age_gyr: AgeNormal = Field((10.0, 2.5), description="Mean and spread of age in the bar and bulge.")

    # Stars
    imf_low_slope: Slope = Field(-1.3, description="The slope of dN/dM below the break.")
    imf_high_slope: Slope = Field(-2.3, description="The slope of dN/dM above the break.")
    imf_break_mass: float = Field(0.5, ge=0.01, le=100, description="In solar masses.")
    age_weight: bool = Field(
        True, description="Weight models by the time spent at them. An imported grid can instead be even in EEP."
    )
    binary_fraction: Fraction = Field(
        0.4, description="The share of stars with a companion, uniform in mass ratio, if the grid has binaries."
    )
    model_errors: tuple[ModelError, ModelError, ModelError] | None = Field(
        None,
        description="The models' own errors in log L, log Teff and [Fe/H], in dex, which all of a star's bands share. "
        "By default those measured for built grids, and none for imported ones.",
    )

    # Dust
    dust_prior: Literal["milky_way", "uniform"] | None = Field(
        None,
        description="The prior on A_V wherever no `dust_map` is reliable: the Galaxy's, which grows with distance, "
        "or uniform. By default the first with the Galactic prior `milky_way`, and the second with the others.",
    )
    reddening_map: str | None = Field(
        None, description="A stored 2D map that scales the Galaxy's dust prior. By default, SFD's at 55′."
    )
    dust_map: str | None = Field(None, description="A stored 3D dust map.")
    dust_scatter_mag: Spread = Field(0.2, description="Added to the dust map's spread in quadrature.")
    av_range: Annotated[tuple[Av, Av], Ascending] = Field((0.0, 20.0), description="The limits of A_V, in mag.")
    rv_range: Annotated[tuple[Rv, Rv], Ascending] = Field((1.0, 8.0), description="The limits of R_V.")
    rv_mean: Rv = Field(3.32, description="The mean of the normal prior on R_V (Schlafly et al. 2016).")
    rv_spread: float = Field(0.18, ge=1e-3, le=10, description="The spread of the normal prior on R_V.")

    # The computation
    interpolate: bool = Field(True, description="On a built grid, let stars lie between its models.")
    dim_prior: bool = Field(True, description="Add (N − 3)/2 · ln N to the evidence of a star with N bands.")
    min_ess: int = Field(250, ge=50, le=100_000, description="Add points until the effective sample size reaches this.")
    max_points: int = Field(8192, ge=64, le=1_000_000, description="The most points for one star, whatever its `ess`.")
    precise_factor: int = Field(
        4,
        ge=1,
        le=16,
        description="Multiplies both for a star with spectroscopy, seismology, a density or a diameter.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.rv_range[0] <= self.rv_mean <= self.rv_range[1]:
            raise ValueError(f"rv_mean = {self.rv_mean} lies outside rv_range; change one of them")
        known, (nearest, farthest) = self.known_distance_kpc, self.distance_range_kpc
        if known is not None and not nearest < known < farthest:
            raise ValueError(f"known_distance_kpc = {known} lies outside distance_range_kpc; widen that range")
        if self.use_proper_motions and not self.has_components:
            raise ValueError("use_proper_motions needs a Galactic prior, so neither 'flat' nor a known distance")
        if self.dust_map and not self._has_room_for_dust:
            raise ValueError("a dust map says nothing within so narrow an av_range; widen it, or leave the map out")
        if self.max_points < self.min_ess:
            raise ValueError(f"min_ess = {self.min_ess} cannot be reached; raise max_points")
        return self

    @property
    def has_components(self) -> bool:
        """Whether stars are taken to belong to the Galaxy's components."""
        return self.galactic_prior != "flat" and self.known_distance_kpc is None

    @property
    def _has_room_for_dust(self) -> bool:
        return round(self.av_range[1] - self.av_range[0], 9) >= _NARROWEST_AV_RANGE

    @property
    def has_galactic_dust(self) -> bool:
        return self._has_room_for_dust and (self.dust_prior or self.galactic_prior) == "milky_way"

    def of_galaxy(self, name: str) -> Any:
        """A setting whose default depends on the Galactic prior, or None if that has none."""
        defaults = _MILKY_WAY if self.galactic_prior == "milky_way" else _BRUTUS
        return defaults.get(name) if getattr(self, name) is None else getattr(self, name)

    def idle(self) -> set[str]:
        disks_and_halo = [name for name in type(self).model_fields if name.startswith(("thin_", "thick_", "halo_"))]
        needs = [
            (self.dust_map, ["dust_scatter_mag"]),
            (not self.offsets, ["grid_offsets"]),
            (self.use_proper_motions, ["proper_motion_outlier_fraction"]),
            (self.known_distance_kpc, ["known_distance_spread_mag"]),
            (not (self.known_distance_kpc and self.dust_prior), ["galactic_prior"]),
            (self.has_components, [*disks_and_halo, *_MILKY_WAY]),
            (self.has_galactic_dust, ["reddening_map"]),
            (self.has_components and self.galactic_prior == "milky_way", ["bar_feh", "bar_age_gyr"]),
        ]
        # A value that only spells out what None stands for.
        implied = self.model_copy(update=dict.fromkeys([*_MILKY_WAY, "dust_prior"]))
        needs += [(self.of_galaxy(name) != implied.of_galaxy(name), [name]) for name in _MILKY_WAY]
        needs += [(self.known_distance_kpc or self.has_galactic_dust != implied.has_galactic_dust, ["dust_prior"])]
        return super().idle().union(*(names for is_met, names in needs if not is_met))
