"""What every recipe names: bands, tracks and atmospheres."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from catalogdb.base.bands import Band
from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.atmospheres import Atmospheres, Library
from catalogdb.fitter.physics.evolution import Evolution
from catalogdb.fitter.physics.passband import Passband
from catalogdb.fitter.physics.photometry import unreached_share
from catalogdb.models.stellar import bundled
from catalogdb.models.stellar.passbands import CurveFile, named_passband, read_passband
from catalogdb.models.stellar.tracks import read_evolution
from catalogdb.wording import either

Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
MOST_UNREACHED = 0.005
CK04, CK04_FOLDER = "ck04", "ck04models"


@dataclass(frozen=True)
class Physics:
    evolution: Evolution
    atmospheres: Atmospheres
    passbands: list[Passband]
    custom_bands: list[Band]


class Ingredients(BaseModel):
    """The keys that recipes of every kind share. Paths are relative to the recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    bands: Names = Field(default=(), description="Bands by name, as `catalogdb bands` lists them.")
    curves: dict[str, CurveFile] = Field(default={}, description="Further bands, each with its own curve file.")
    tracks: Names = Field(
        default=("mist",),
        min_length=1,
        description='"mist" or "parsec" (built in), or files or folders of MIST tracks, MIST isochrones or PARSEC '
        "isochrones.",
    )
    atmospheres: Names = Field(
        default=bundled.LIBRARIES,
        min_length=1,
        description='By priority: "phoenix" or "kurucz" (built in), a CK04 folder, or a BEAST library. '
        '"ck04" is the folder that `catalogdb fetch ck04` saves, beside the recipe.',
    )

    @field_validator("curves")
    @classmethod
    def _plain_names(cls, curves: dict[str, CurveFile]) -> dict[str, CurveFile]:
        if not all(re.fullmatch(r"[A-Za-z0-9_]+", name) for name in curves):
            raise ValueError("a band's name may have only letters, digits and underscores")
        return curves

    @field_validator("atmospheres")
    @classmethod
    def _fetched_folder(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(CK04_FOLDER if name == CK04 else name for name in names)

    @classmethod
    def of_stored(cls, recipe: Mapping[str, Any]) -> Self:
        """From a grid's provenance.

        Only 0.1.0 stored "ck04", for a table that it bundled. The built-in spectra stand in for that.
        """
        keys = {key: value for key, value in recipe.items() if key in cls.model_fields}
        names = (bundled.LIBRARIES if name == CK04 else (name,) for name in keys.get("atmospheres", bundled.LIBRARIES))
        return cls.model_validate(keys | {"atmospheres": tuple(dict.fromkeys(chain.from_iterable(names)))})

    def anchored(self, folder: Path) -> Self:
        """The same recipe with absolute paths, given the folder that it was read from."""

        def absolute(name: str, built_in: tuple[str, ...] = ()) -> str:
            return name if name in built_in else str((folder / Path(name).expanduser()).absolute())

        curves = {name: curve.model_copy(update={"file": absolute(curve.file)}) for name, curve in self.curves.items()}
        tracks = tuple(absolute(name, bundled.EVOLUTION) for name in self.tracks)
        atmospheres = tuple(absolute(name, bundled.LIBRARIES) for name in self.atmospheres)
        return self.model_copy(update={"curves": curves, "tracks": tracks, "atmospheres": atmospheres})

    def load(self, folder: Path = Path()) -> Physics:
        """Read and check everything."""
        recipe = self.anchored(folder)
        custom = [read_passband(name, curve) for name, curve in recipe.curves.items()]
        passbands = [named_passband(name) for name in dict.fromkeys(self.bands) if name not in self.curves]
        passbands += [passband for passband, _ in custom]
        if not passbands:
            raise CatalogError("The recipe has no `bands`. `catalogdb bands` lists the names.")
        atmospheres = Atmospheres([_library(name) for name in recipe.atmospheres])
        for passband in passbands:
            if (share := unreached_share(atmospheres, passband)) > MOST_UNREACHED:
                raise CatalogError(f"{share:.1%} of {passband.name} lies beyond the wavelengths of the atmospheres.")
        return Physics(_evolution(recipe.tracks), atmospheres, passbands, [band for _, band in custom])


def _evolution(names: tuple[str, ...]) -> Evolution:
    if not set(names) & set(bundled.EVOLUTION):
        return read_evolution([_existing(name, bundled.EVOLUTION) for name in names])
    if len(names) > 1:
        raise CatalogError("The built-in tracks cannot be mixed with others. Name only one kind in `tracks`.")
    return bundled.load_evolution(names[0])


def _library(name: str) -> Library:
    if name in bundled.LIBRARIES:
        return bundled.load_library(name)
    from catalogdb.models.stellar.spectra import read_library

    if (path := Path(name)).name == CK04_FOLDER and not path.exists():
        fetch = either(
            f"`catalogdb.fetch.fetch('ck04', {str(path.parent)!r})`",
            f"`catalogdb fetch ck04 --to {shlex.quote(str(path.parent))}`",
        )
        raise CatalogError(
            f"Castelli & Kurucz's spectra are not in {path}. Download them with {fetch}, "
            'or name "kurucz", the built-in spectra of hot stars.'
        )
    return read_library(_existing(name, bundled.LIBRARIES))


def _existing(name: str, built_in: tuple[str, ...]) -> Path:
    if not (path := Path(name)).exists():
        raise CatalogError(f"{path} does not exist. Name a file or folder, or what is built in: {', '.join(built_in)}.")
    return path
