"""The recipe of a grid for resolved populations."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from catalogdb.fitter.physics.evolution import Evolution
from catalogdb.fitter.physics.extinction import CURVES, MAGELLANIC_CURVES, rv_range
from catalogdb.fitter.physics.systems import Binaries
from catalogdb.models.resolved.dust_law import DustLaw
from catalogdb.models.stellar.axes import Axis
from catalogdb.models.stellar.ingredients import Ingredients

PHAT_RECIPE = Path(__file__).with_name("phat.toml")


def write_phat_recipe(path: Path, overwrite: bool = False) -> None:
    from catalogdb.export.outputs import appearing_whole

    with appearing_whole(path, overwrite) as draft:
        draft.write_bytes(PHAT_RECIPE.read_bytes())


class ResolvedRecipe(DustLaw, Ingredients):
    """An axis is a number, a range such as `{ start = 0, stop = 4, step = 0.2 }`, or a list of either."""

    kind: Literal["resolved"] = Field(description='"resolved".')
    distance: Axis = Field(description="One distance or more, in kpc.")
    loga: Axis = Field(description="Ages, as log10 years.")
    z: Axis | None = Field(None, description="Metallicities, as mass fractions. The Sun's is 0.0153.")
    feh: Axis | None = Field(None, description="Metallicities as [Fe/H], in place of `z`.")
    av: Axis = Field(description="Extinctions A_V, in mag.")
    rv: Axis = Field((3.1,), description="R_V of the dust mixture. Only pairs with f_A that give 2 ≤ R_A ≤ 6 are kept.")
    f_a: Axis = Field((1.0,), description="The share of Milky Way dust in the mixture; the rest is like the SMC's.")
    mini: tuple[float, float] = Field((0.1, 150.0), description="The least and greatest initial mass, in solar masses.")
    binary_fraction: float = Field(
        0.4, ge=0, le=1, description="The share of stars with an unresolved companion, uniform in mass ratio."
    )
    q: Axis = Field(
        (0.5, 0.7, 0.85, 0.96),
        max_length=50,
        description="The binaries' mass ratios. A companion that adds no visible light counts with the single star.",
    )
    step_mag: float = Field(0.1, ge=0.005, le=2, description="The change in colour or brightness along an isochrone.")
    faintest_mag: dict[str, float] = Field(
        {}, description="A limit for some bands. A star that is fainter in all of them, even without dust, is left out."
    )

    @property
    def binaries(self) -> Binaries:
        return Binaries(self.binary_fraction, tuple(ratio for ratio in self.q if ratio and self.binary_fraction))

    def metallicities(self, evolution: Evolution) -> list[tuple[float, float]]:
        """Z and [Fe/H] of each of the recipe's metallicities."""
        from_z = [(z, evolution.feh_of_z(z)) for z in self.z or ()]
        return from_z or [(evolution.z_of_feh(feh), feh) for feh in self.feh or ()]

    @model_validator(mode="after")
    def _suits_the_curve(self) -> Self:
        unused = {"rv", "f_a"} if self.dust_curve in MAGELLANIC_CURVES else {"f_a"} if self.dust_curve in CURVES else ()
        if given := [name for name in sorted(unused) if getattr(self, name) != type(self).model_fields[name].default]:
            raise ValueError(f"dust_curve = {self.dust_curve!r} has no {' or '.join(given)} to vary. Leave that out")
        if self.dust_curve in CURVES:
            low, high = rv_range(self.dust_curve)
            if not low <= self.rv[0] <= self.rv[-1] <= high:
                raise ValueError(f"with dust_curve = {self.dust_curve!r}, rv must lie between {low:g} and {high:g}")
        return self

    @model_validator(mode="after")
    def _physical(self) -> Self:
        if (self.z is None) == (self.feh is None):
            raise ValueError("give the metallicities either as `z` or as `feh`")
        ranges = {
            "distance": (1e-3, 1e5),
            "loga": (4, 10.5),
            "z": (1e-6, 0.1),
            "feh": (-5, 1),
            "av": (0, 100),
            "rv": (2, 6),
            "f_a": (0, 1),
            "q": (0, 1),
        }
        for name, (low, high) in ranges.items():
            if (axis := getattr(self, name)) and not low <= axis[0] <= axis[-1] <= high:
                raise ValueError(
                    f"{name} must lie between {low:g} and {high:g}. {type(self).model_fields[name].description}"
                )
        if self.mini[0] >= self.mini[1]:
            raise ValueError("mini is [least, greatest], and the first must be the smaller")
        if unknown := self.faintest_mag.keys() - {*self.bands, *self.curves}:
            raise ValueError(f"faintest_mag names {', '.join(sorted(unknown))}, which the recipe's bands lack")
        return self
