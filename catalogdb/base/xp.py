"""The native columns of a Gaia XP spectrum."""

XP_COLUMNS = XP_FLUX, XP_ERROR = "xp_flux", "xp_flux_err"
ARCHIVE_COLUMNS = ("wavelength", "flux", "flux_error")  # of the archive's table for one star
XP_UNIT = "W m-2 nm-1"
# Gaia's broad bands hold the light that a star's spectrum does, so a fit takes one or the other.
SAME_PHOTONS = ("Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3", "Gaia_G_MAW", "Gaia_BP_MAWb", "Gaia_BP_MAWf", "Gaia_RP_MAW")
