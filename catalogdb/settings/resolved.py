"""The settings of a fit of resolved populations."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from catalogdb.settings.base import Settings
from catalogdb.settings.population import PopulationSettings

MIN_BANDS = 4
_AV_PRIOR_SIGMA = 0.5


class ResolvedSettings(Settings):
    noise_model: str | None = Field(
        None, description="The noise model, from `noise build` or `noise import`. Without one, the catalog's errors."
    )
    error_floor_mag: float = Field(
        0.02, ge=0, le=1, description="Added in quadrature to the catalog's errors. A noise model is used as it is."
    )
    min_bands: int = Field(
        MIN_BANDS,
        ge=1,
        description="A star with fewer bands gets the status `too_few_bands`. If the catalog has fewer, it needs all.",
    )
    offsets: str | None = Field(None, description="A stored set of photometric offsets.")
    band_offsets: dict[str, float] = Field(
        {}, description="A factor for the catalog's fluxes in each of some bands, in place of the stored set's."
    )
    percentile_error: float = Field(
        0.025,
        ge=0,
        le=0.1,
        description="Broad posteriors are sampled, so that 95% keep every percentile within this much probability "
        "of the whole sum. 0 never samples.",
    )

    saturation_mag: dict[str, float] = Field(
        {}, description="A magnitude for each band that saturates. Models brighter than any of them are trimmed."
    )
    min_complete_bands: int = Field(
        1, ge=0, description="Models whose completeness is above zero in fewer bands than this are trimmed."
    )

    imf_slope: float = Field(
        -2.3, ge=-5, le=0, description="The slope of dN/dM above 0.5 solar masses. The default is Kroupa's."
    )
    sfh_loga_edges: tuple[float, ...] = Field(
        (), description="Ascending edges, in log10 years, of a binned star-formation history. None forms outside them."
    )
    sfh_rates: tuple[NonNegativeFloat, ...] = Field(
        (), description="The relative rate of star formation, per year, in each of those bins. By default, constant."
    )
    metallicity_prior: Literal["flat_z", "flat_feh", "normal"] = Field(
        "flat_z", description="Flat in Z, flat in [M/H], or normal in [M/H]."
    )
    feh_prior_mean: float | None = Field(None, ge=-5, le=1, description="The mean of that normal prior, in dex.")
    feh_prior_sigma: float | None = Field(None, gt=0, description="That prior's standard deviation.")
    av_prior_median: float | None = Field(
        None, gt=0, description="The median of a log-normal prior on A_V, in mag. By default the prior is flat."
    )
    av_prior_sigma: float = Field(_AV_PRIOR_SIGMA, gt=0, description="That prior's standard deviation in ln A_V.")
    distance_prior_kpc: float | None = Field(
        None, gt=0, description="The mean of a Gaussian prior on the grid's distances. By default the prior is flat."
    )
    distance_prior_sigma_kpc: float | None = Field(None, gt=0, description="That prior's standard deviation.")
    population_prior: str | None = Field(
        None,
        description="A stored population fit, to take the place of those priors. They keep its contaminants' share.",
    )
    population_prior_label: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="Which of that fit's regions. By default, if they are cells of the sky, each star's own.",
    )

    population: PopulationSettings | None = Field(
        None, description="A table of the settings of population fits. It has no effect on the stars' own fits."
    )

    @model_validator(mode="after")
    def _check_priors(self) -> Self:
        edges, rates = self.sfh_loga_edges, self.sfh_rates
        if (edges or rates) and (len(edges) != len(rates) + 1 or not any(rates)):
            raise ValueError("sfh_loga_edges needs one value more than sfh_rates, of which one must be above zero")
        if any(low >= high for low, high in pairwise(edges)) or max(edges, default=0) > 11:
            raise ValueError("sfh_loga_edges must ascend, and be in log10 years")
        if {self.feh_prior_mean is None, self.feh_prior_sigma is None} != {self.metallicity_prior != "normal"}:
            raise ValueError('metallicity_prior = "normal", feh_prior_mean and feh_prior_sigma go together')
        if self.av_prior_median is None and self.av_prior_sigma != _AV_PRIOR_SIGMA:
            raise ValueError("av_prior_sigma needs an av_prior_median")
        if (self.distance_prior_kpc is None) != (self.distance_prior_sigma_kpc is None):
            raise ValueError("distance_prior_kpc and distance_prior_sigma_kpc go together")
        if self.population_prior is None and self.population_prior_label is not None:
            raise ValueError("population_prior_label needs a population_prior")
        return self

    def idle(self) -> set[str]:
        overruled = {"error_floor_mag": self.noise_model, "percentile_error": self.exhaustive}
        return super().idle() | {"population"} | {name for name, reason in overruled.items() if reason}
