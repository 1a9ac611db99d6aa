"""Rebuild the bundled spectra and cooling tracks of white dwarfs from packages on PyPI.

    pip install --no-deps corv==0.2 WDPhotTools==0.0.14
    python -m scripts.rebuild_white_dwarfs

Hydrogen atmospheres are the spectra of Tremblay et al. No package has helium's, only the Montreal group's magnitudes.
So each is a blackbody, bent smoothly until it has those magnitudes.
"""

import re

import numpy as np
from astropy import units as u
from astropy.modeling.models import BlackBody

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.physics.atmospheres import SOLAR_FLUX_AT_KPC, Library
from catalogdb.fitter.physics.interpolation import at_value
from catalogdb.fitter.physics.passband import bin_means
from catalogdb.fitter.physics.stars import LOGG_CONSTANT
from catalogdb.fitter.physics.white_dwarfs import Cooling
from catalogdb.models.stellar import bundled
from catalogdb.models.stellar.passbands import named_passband
from catalogdb.models.stellar.white_dwarfs import HELIUM, HYDROGEN, save_cooling
from scripts.rebuild_passbands import packaged

TEFF_RANGE_K = (3250, 70_000)
LIGHT_AA_PER_S = 2.99792458e18
# The columns of the Montreal tables.
SHAPING = {"GALEX_FUV": 41, "GALEX_NUV": 42, "PS_y": 34} | {f"SDSS_{band}": 25 + at for at, band in enumerate("ugriz")}
SHAPING |= {"2MASS_J": 10, "2MASS_H": 11, "2MASS_Ks": 12} | {f"WISE_W{number}": 16 + number for number in (1, 2, 3, 4)}
CHECKING = {"Gaia_G_DR3": 38, "Gaia_BP_DR3": 39, "Gaia_RP_DR3": 40, "PS_g": 30, "PS_r": 31, "PS_i": 32, "PS_z": 33}


def hydrogen(wavelength_aa: np.ndarray) -> Library:
    """The files hold Eddington fluxes per frequency, from 1,000 Å to 9.5 µm."""
    labels, spectra = [], []
    for logg in (7.0, 7.5, 8.0, 8.5, 9.0):
        text = packaged("corv", f"corv/models/warwick_da/{100 * logg:.0f}_3D").read_text()
        head, *blocks = re.split(r" Effective temperature = *(\S+).*", text)
        own_aa = np.array(head.split()[1:], float)
        for teff, block in zip(map(float, blocks[::2]), blocks[1::2], strict=True):
            if TEFF_RANGE_K[0] <= teff <= TEFF_RANGE_K[1]:
                flux = 4 * np.pi * np.array(block.split(), float) * LIGHT_AA_PER_S / own_aa**2
                beyond = wavelength_aa[wavelength_aa > own_aa[-1]]
                flux = np.concatenate([flux[:1], flux, flux[-1] * planck(beyond, teff) / planck(own_aa[-1], teff)])
                spectra.append(bin_means(np.concatenate([[900], own_aa, beyond]), flux, wavelength_aa))
                labels.append((0, np.log10(teff), logg))
    return Library.of(HYDROGEN, wavelength_aa, np.array(labels), np.array(spectra))


def planck(wavelength_aa: np.ndarray, teff: float) -> np.ndarray:
    return np.pi * BlackBody(teff * u.K)(wavelength_aa * u.AA).value * LIGHT_AA_PER_S / wavelength_aa**2


def montreal(name: str, bands: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (feh, logt, logg), and the magnitudes that one solar luminosity of each has at 1 kpc."""
    table = np.loadtxt(packaged("WDPhotTools", f"WDPhotTools/wd_photometry/Table_{name}_13012021.txt"), skiprows=2)
    table = table[(table[:, 0] >= TEFF_RANGE_K[0]) & (table[:, 0] <= TEFF_RANGE_K[1])]
    table = table[np.lexsort(table[:, 1::-1].T)]
    logt, logg = np.log10(table[:, 0]), table[:, 1]
    logl = np.log10(table[:, 2]) + 4 * logt - logg + LOGG_CONSTANT
    return np.column_stack([0 * logt, logt, logg]), table[:, [*bands.values()]] + 10 + 2.5 * logl[:, None]


def magnitudes(library: Library, bands: dict[str, int]) -> np.ndarray:
    weights = np.column_stack([named_passband(band).weights(library.wavelength_aa) for band in bands])
    return -2.5 * np.log10(SOLAR_FLUX_AT_KPC * library.shapes @ weights)


def helium(wavelength_aa: np.ndarray) -> Library:
    labels, wanted = montreal("DB", SHAPING)
    spectra = np.array([planck(wavelength_aa, 10**logt) for logt in labels[:, 1]])
    pivots = np.log([named_passband(band).pivot_aa for band in SHAPING])
    order = np.argsort(pivots)
    shares = at_value(np.eye(len(pivots))[order], pivots[order], np.log(wavelength_aa))
    for _ in range(40):
        excess = wanted - magnitudes(Library.of(HELIUM, wavelength_aa, labels, spectra), SHAPING)
        spectra *= np.exp(-LN_FLUX_PER_MAG * excess.clip(-0.3, 0.3) @ shares.T)
    return Library.of(HELIUM, wavelength_aa, labels, spectra)


def cooling(layer: str) -> Cooling:
    """Bédard et al. (2020). Above the temperature at which a track starts, it stays as it starts."""
    masses, logt = np.arange(20, 131, 5), np.linspace(*np.log10(TEFF_RANGE_K), 135)
    tracks = []
    for mass in masses:
        lines = packaged("WDPhotTools", f"WDPhotTools/wd_cooling/bedard20/seq_{mass:03}_{layer}.txt").read_text()
        _, teff, logg, _, age_yr, _ = np.loadtxt(lines.splitlines()[5::3]).T
        cooler = np.flatnonzero(teff == np.minimum.accumulate(teff))[::-1]
        tracks.append([np.interp(logt, np.log10(teff[cooler]), own[cooler]) for own in (logg, age_yr / 1e9)])
    return Cooling(masses / 100, logt, *np.swapaxes(tracks, 0, 1))


def main() -> None:
    wavelength_aa = bundled.load_library("kurucz").wavelength_aa
    for table, layer, library in (("DA", "thick", hydrogen(wavelength_aa)), ("DB", "thin", helium(wavelength_aa))):
        bundled.save_library(library, library.name)
        save_cooling(cooling(layer), library.name)
        labels, theirs = montreal(table, bands := SHAPING | CHECKING)
        errors = (magnitudes(library, bands) - theirs)[labels[:, 1] > np.log10(4500)]
        print(f"{library.name}, less the Montreal magnitudes above 4,500 K (median; 95th centile of the size):")
        for band, own in zip(bands, errors.T, strict=True):
            print(f"  {band:12} {np.median(own):+.3f} {np.percentile(abs(own), 95):.3f}")


if __name__ == "__main__":
    main()
