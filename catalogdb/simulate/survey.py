"""How simulated stars are observed."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat

NoiseKind = Literal["tests", "mixture", "gaussian"]


class Survey(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, description="The same seed gives the same stars.")
    bands: tuple[str, ...] = Field((), description="By default the grid's; Pan-STARRS and 2MASS for the built-in one.")
    l: float = Field(90.0, description="The Galactic longitude of the field's centre, in degrees.")
    b: float = Field(20.0, ge=-90, le=90, description="Its latitude.")
    radius_deg: float = Field(0.25, ge=0, le=180, description="Stars lie evenly within this radius.")
    depth_mag: float = Field(
        21.0, ge=5, le=60, description="The AB magnitude of a 5σ source. A star needs four bands at 5σ to be listed."
    )
    brighter_than: dict[str, float] = Field({}, description="List only the stars observed above a magnitude, by band.")
    noise: NoiseKind | None = Field(
        None,
        description="Resolved stars' errors: those of real artificial stars, the default if each band recovered 500; "
        "else their mixture's; or the one Gaussian that a star's fit assumes, with no star lost.",
    )
    error_mag: float = Field(0.005, ge=0, le=1, description="The error of bright stars, before the config's floors.")
    parallaxes: bool = Field(True, description="Measure parallaxes.")
    parallax_error_mas: PositiveFloat = Field(0.1, description="Their error.")
    spectroscopy: bool = Field(False, description="Measure Teff to 100 K, log g to 0.1 and [Fe/H] to 0.1.")
    clouds: tuple[tuple[PositiveFloat, NonNegativeFloat], ...] = Field(
        (), description="(distance in kpc, A_V) of each cloud, in place of the config's dust prior."
    )
    offsets: dict[str, PositiveFloat] = Field(
        {}, description="Miscalibrate bands, so that these factors would restore their fluxes."
    )
