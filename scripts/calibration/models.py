"""The models that a calibrator may be, and their derivatives by the corrections."""

import numpy as np

from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.physics.corrections import (
    Calibration,
    shifted,
)
from catalogdb.fitter.physics.extinction import milky_way_curve
from catalogdb.fitter.physics.field_sampling import Lattice, sample
from catalogdb.fitter.physics.photometry import NO_DUST, library_fluxes
from catalogdb.fitter.physics.stars import Resolution, Stars
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.stellar.calibrated import calibrated
from catalogdb.models.stellar.ultracool import with_ultracool
from scripts.calibration.sample import BANDS, MEASURED, N_BANDS

FEH = np.concatenate([np.arange(-2.5, -0.75, 0.1), np.arange(-0.7, 0.51, 0.05)])
MASSES = np.unique([*np.geomspace(0.07, 0.1, 60), *np.geomspace(0.1, 0.7, 140), *np.geomspace(0.7, 3.5, 160)])
MASS_RATIO_SHARES = {0.5: 0.25, 0.7: 0.15, 0.85: 0.12, 0.96: 0.1}  # of binaries; the other companions are too faint
LATTICE = Lattice(MASSES, np.array([*MASS_RATIO_SHARES]), (1, 808), (7.7, 10.14), Resolution(0.1, 1.5, 1.5))
RV, TYPICAL_AV = 3.32, 0.3


class Models:
    """Uncorrected stars with their prior weights, and what they would measure under a calibration."""

    def __init__(self, start: Calibration) -> None:
        self.recipe = FieldRecipe(bands=BANDS, atmospheres=("phoenix",))
        self.physics = with_ultracool(self.recipe.load())
        tracks = calibrated(self.physics, start, self.recipe.tracks).evolution
        cells = [cells for feh in FEH for cells in sample(tracks, feh, LATTICE)]
        self.primaries = Stars.concatenate([one.primaries for one in cells])
        self.companions = Stars.concatenate([one.companions for one in cells if one.companions])
        self.binary_share = np.concatenate([np.full(len(c.agewt), MASS_RATIO_SHARES.get(c.smf, 0)) for c in cells])
        mini, feh = self.primaries["mini"], self.primaries["feh"]
        self._weight = np.concatenate([one.agewt for one in cells]) * InitialMassFunction().density(mini)
        self._weight *= np.interp(mini, MASSES, np.gradient(MASSES)) * np.interp(feh, FEH, np.gradient(FEH))
        self.recalibrate(start)

    def prior(self, binary_fraction: float) -> np.ndarray:
        single = 1 - binary_fraction * sum(MASS_RATIO_SHARES.values())
        return self._weight * np.where(self.binary_share > 0, binary_fraction * self.binary_share, single)

    def recalibrate(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self.atmospheres: Atmospheres = calibrated(self.physics, calibration, self.recipe.tracks).atmospheres
        dust = milky_way_curve(self.recipe.dust_curve, RV), np.array([TYPICAL_AV])
        fluxes = library_fluxes(self.atmospheres, self.physics.passbands, [NO_DUST, dust])
        self._clear, self._dusty = np.ascontiguousarray(fluxes.swapaxes(0, 1))
        companion_flux = np.zeros((len(self.primaries), N_BANDS))
        companion_flux[self.binary_share > 0] = self.atmospheres.mix(calibration.temperature(self.companions))(
            self._clear
        )
        self.predicted = self.measure(calibration.temperature(self.primaries), companion_flux)

    def measure(self, stars: Stars, companion_flux: np.ndarray | float = 0.0) -> np.ndarray:
        """(star, MEASURED) at 1 kpc, without dust or offsets."""
        flux = self.atmospheres.mix(stars)(self._clear) + companion_flux
        log_radius = stars["logl"] / 2 - 2 * (stars["logt"] - np.log10(5772))
        labels = stars["logt"], stars["logg"], stars["feh"], log_radius, 10 ** (stars["loga"] - 9)
        return np.column_stack([-2.5 * np.log10(flux.clip(1e-30)), *labels])

    def slopes(self, uncorrected: Stars) -> tuple[np.ndarray, np.ndarray]:
        """(star, MEASURED): the changes for one dex of Teff at the same luminosity, and for one mag of A_V."""
        stars = self.calibration.temperature(uncorrected)
        heating = (self.measure(shifted(stars, 0.004)) - self.measure(shifted(stars, -0.004))) / 0.008
        mix, reddening = self.atmospheres.mix(stars), np.zeros_like(heating)
        reddening[:, :N_BANDS] = 2.5 * np.log10(mix(self._clear).clip(1e-30) / mix(self._dusty).clip(1e-30))
        return heating, reddening / TYPICAL_AV

    def design(self, uncorrected: Stars) -> np.ndarray:
        """(star, MEASURED, parameter): the derivatives by the terms of the temperature and of the spectrum."""
        temperature, spectrum = self.calibration.temperature, self.calibration.spectrum
        stars, libraries = temperature(uncorrected), self.atmospheres.libraries
        wavelength = libraries[0].wavelength_aa  # they all have the same
        shapes = self.atmospheres.mix(stars)(np.vstack([library.shapes for library in libraries])).clip(1e-30)
        spread = spectrum.spread(wavelength)
        weights = [*(band.weights(wavelength) for band in self.physics.passbands), np.gradient(wavelength)]
        shares = np.stack([shapes @ (spread * weight).T / (shapes @ weight)[:, None] for weight in weights], axis=1)
        dimming = np.zeros((len(stars), len(MEASURED), len(spread)))
        dimming[:, :N_BANDS] = shares[:, :-1] - shares[:, -1:]  # the total flux is kept
        by_temperature = np.hstack([term.basis(uncorrected) for term in temperature.terms])
        by_spectrum = np.einsum("st,smw->smtw", np.hstack([term.basis(stars) for term in spectrum.terms]), dimming)
        heating = self.slopes(uncorrected)[0][:, :, None] * by_temperature[:, None, :]
        return np.concatenate([heating, by_spectrum.reshape(*dimming.shape[:2], -1)], axis=2)
