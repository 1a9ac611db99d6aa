"""Gaia's XP spectra: their bands, the models' corrections, and each star's correlated errors."""
