"""What a user may ask of a cluster fit, and the prior that follows from it and from the stars."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_column
from catalogdb.errors import CatalogError
from catalogdb.fitter.dust.regional import AV_PER_KPC, BUBBLE_KPC
from catalogdb.fitter.field.galaxy import SUN_RADIUS_KPC
from catalogdb.fitter.science.cluster_prior import ClusterPrior, Range
from catalogdb.fitter.science.cluster_stars import Candidates
from catalogdb.fitter.science.isochrones import IsochroneLattice
from catalogdb.settings.field import FieldSettings

FEWEST_OWN_FITS = 10
WIDEST_DISTANCE_KPC, WIDEST_AV = (0.02, 200.0), (0.0, 10.0)  # for stars that cannot be fitted alone
DISK_HEIGHT_KPC = 1.0  # above which a cluster's [Fe/H] has nothing to do with the disk's
DISK_RADII_KPC = (4.0, 16.0)  # beyond which the disk's gradient is not followed


@dataclass(frozen=True)
class ClusterOptions:
    age_gyr: Range | None
    feh: Range | None
    distance_kpc: Range | None
    av: Range | None
    parallax_offset_error_mas: float
    proper_motions: bool

    def __post_init__(self) -> None:
        for name, least in (("age_gyr", 1e-4), ("feh", -10), ("distance_kpc", 1e-3), ("av", 0)):
            if (limits := getattr(self, name)) and not least <= limits[0] <= limits[1] < np.inf:
                raise CatalogError(f"{name} takes a least and a greatest value from {least:g} up, not {limits}.")
        if not 0 <= self.parallax_offset_error_mas < np.inf:
            raise CatalogError("The error of the parallaxes' zero point must be 0 mas or more.")

    def model_ranges(self, lattice: IsochroneLattice) -> tuple[Range, Range]:
        """Of log age and [Fe/H]."""
        youngest, oldest = np.log10(_within("age_gyr", self.age_gyr, 10 ** (lattice.loga - 9))) + 9
        return (youngest, oldest), _within("feh", self.feh, lattice.feh)

    def prior(
        self, lattice: IsochroneLattice, settings: FieldSettings, own_fits: pa.Table, stars: Candidates
    ) -> ClusterPrior:
        """`own_fits` are of some likely members, each alone."""
        distance, av = WIDEST_DISTANCE_KPC, WIDEST_AV
        nominal_kpc = np.sqrt(np.prod(self.distance_kpc)) if self.distance_kpc else 0  # if unknown, near the Sun
        if len(own_fits) - own_fits["distance_p50"].null_count >= FEWEST_OWN_FITS:

            def quantile(column: str, level: float) -> float:
                return float(np.nanquantile(float_column(own_fits, column), level))

            distance = (quantile("distance_p025", 0.1) / 1.3, quantile("distance_p975", 0.9) * 1.3)
            av = (max(quantile("av_p025", 0.1) - 0.5, 0), quantile("av_p84", 0.9) + 0.5)
            nominal_kpc = np.clip(quantile("distance_p50", 0.5), *(self.distance_kpc or distance))
        if settings.galactic_prior == "milky_way" and stars.farthest_kpc < BUBBLE_KPC:
            av = (0.0, AV_PER_KPC * stars.farthest_kpc)  # the Local Bubble is no dustier than the disk
        return ClusterPrior(
            *self.model_ranges(lattice),
            distance=self.distance_kpc or distance,
            av=self.av or av,
            rv=settings.rv_mean,
            parallax_offset_error=self.parallax_offset_error_mas,
            rv_spread=settings.rv_spread,
            disk_feh=None if self.feh else _disk_feh(settings, stars.centre * nominal_kpc),
        )


def _disk_feh(settings: FieldSettings, place_kpc: np.ndarray) -> float | None:
    """The thin disk's mean at a place, seen from the Sun."""
    x, y, z = place_kpc
    radius = np.hypot(x - SUN_RADIUS_KPC, y)
    if settings.galactic_prior != "milky_way" or abs(z) > DISK_HEIGHT_KPC:
        return None
    outward = radius.clip(*DISK_RADII_KPC) - SUN_RADIUS_KPC
    return float(settings.of_galaxy("thin_disk_feh")[0] + settings.of_galaxy("feh_gradient") * outward)


def _within(name: str, asked: Range | None, nodes: np.ndarray) -> Range:
    least, greatest = float(nodes[0]), float(nodes[-1])
    if asked and (asked[0] > greatest or asked[1] < least):
        raise CatalogError(f"The models have {name} from {least:.3g} to {greatest:.3g}, which leaves out {asked}.")
    return (max(asked[0], least), min(asked[1], greatest)) if asked else (least, greatest)
