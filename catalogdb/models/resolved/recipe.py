"""The recipe of a grid for resolved populations."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from catalogdb.fitter.physics.systems import Binaries
from catalogdb.models.stellar.axes import Axis
from catalogdb.models.stellar.ingredients import Ingredients

PHAT_RECIPE = Path(__file__).with_name("phat.toml")


def write_phat_recipe(path: Path, overwrite: bool = False) -> None:
    from catalogdb.export.outputs import appearing_whole

    with appearing_whole(path, overwrite) as draft:
        draft.write_bytes(PHAT_RECIPE.read_bytes())


class ResolvedRecipe(Ingredients):
    """An axis is a number, a range such as `{ start = 0, stop = 4, step = 0.2 }`, or a list of either."""

    kind: Literal["resolved"] = Field(description='"resolved".')
    distance: Axis = Field(description="One distance or more, in kpc.")
    loga: Axis = Field(description="Ages, as log10 years.")
    z: Axis = Field(description="Metallicities, as mass fractions. The Sun's is 0.0153.")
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

    @model_validator(mode="after")
    def _physical(self) -> Self:
        ranges = {
            "distance": (1e-3, 1e5),
            "loga": (4, 10.5),
            "z": (1e-6, 0.1),
            "av": (0, 100),
            "rv": (2, 6),
            "f_a": (0, 1),
            "q": (0, 1),
        }
        for name, (low, high) in ranges.items():
            if not low <= getattr(self, name)[0] <= getattr(self, name)[-1] <= high:
                raise ValueError(
                    f"{name} must lie between {low:g} and {high:g}. {type(self).model_fields[name].description}"
                )
        if self.mini[0] >= self.mini[1]:
            raise ValueError("mini is [least, greatest], and the first must be the smaller")
        if unknown := self.faintest_mag.keys() - {*self.bands, *self.curves}:
            raise ValueError(f"faintest_mag names {', '.join(sorted(unknown))}, which the recipe's bands lack")
        return self
