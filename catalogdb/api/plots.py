"""`db.plot`: functions that return matplotlib figures, and the quality report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from catalogdb.api.clusters import Clusters
from catalogdb.api.dust import DustMaps
from catalogdb.api.populations import Populations
from catalogdb.api.resolved import Resolved
from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError
from catalogdb.plots import diagrams
from catalogdb.plots.cmd import LEAST_SNR, color_magnitude
from catalogdb.plots.extinction import extinction, newest_profile
from catalogdb.plots.hr import Curves, hr_diagram
from catalogdb.plots.residuals import residuals
from catalogdb.plots.sample import open_sample
from catalogdb.plots.sed import sed
from catalogdb.plots.star import Star
from catalogdb.regions import Region
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.wording import argument

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from catalogdb.analysis.dust.profiles import Profile
    from catalogdb.fitting.plan import ConfigSource


class Plots:
    """Figures of stars and their fits. Any SQL may use the columns of `stars` and `fits`, and `<band>_mag`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def extinction(
        self,
        release: str | None = None,
        config: str | None = None,
        *,
        profile: str | Profile | bool = True,
        region: Region | None = None,
        where: str | None = None,
        poor_fits: bool = False,
    ) -> Figure:
        """Distance against extinction, with a dust profile over the stars of its own selection.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param profile: A stored profile or its name, or False for none. By default it is the release's newest on this
            grid, unless `region` or `where` selects other stars.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param poor_fits: Also show stars whose status is `poor_fit`.
        """
        chosen = DustMaps(self._store).open_profile(profile) if isinstance(profile, str) else profile
        if not isinstance(chosen, bool):
            release = release or chosen.asset.provenance["release"]
        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            default = newest_profile(sample) if chosen is True and not sample.selection.conditions else None
            return extinction(sample.well_fitted(poor_fits), default if isinstance(chosen, bool) else chosen)

    def dust_sky(self, name: str, distance: float, *, beyond: float | None = None) -> Figure:
        """The sky in a 3D dust map's A_V, out to a distance.

        :param name: The map's name.
        :param distance: In kpc.
        :param beyond: Show only the dust beyond this distance.
        """
        from catalogdb.models.dust.tiles import DustMap
        from catalogdb.plots.dust_maps import sky_at

        return sky_at(DustMap.open(self._store, name), distance, beyond)

    def dust_slice(
        self, name: str, *, l: float | None = None, b: float | None = None, distance: float | None = None
    ) -> Figure:
        """A 3D dust map's density in a slice through the Sun: by default the Galactic plane, or a field's middle.

        :param name: The map's name.
        :param l: Slice upright through the plane, at this longitude in degrees.
        :param b: Or slice at this latitude.
        :param distance: How far to show, in kpc. By default, past nine tenths of the dust.
        """
        from catalogdb.models.dust.tiles import DustMap
        from catalogdb.plots.dust_maps import slice_of

        return slice_of(DustMap.open(self._store, name), l, b, distance)

    def hr(
        self,
        release: str | None = None,
        config: str | None = None,
        *,
        color: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        poor_fits: bool = False,
        tracks: Curves = False,
        isochrones: Curves = False,
        feh: float | None = None,
    ) -> Figure:
        """The HR diagram of posterior medians.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param color: Colour the stars by SQL, or by "uncertainty" or "luminosity_uncertainty".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param poor_fits: Also show stars whose status is `poor_fit`.
        :param tracks: The initial masses of tracks to draw, in solar masses. True picks some to suit the stars.
        :param isochrones: The ages of isochrones to draw, in Gyr, or True likewise.
        :param feh: The [Fe/H] of both. By default, the stars' median.
        """
        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            return hr_diagram(sample.well_fitted(poor_fits), color, tracks, isochrones, feh)

    def cmd(
        self,
        blue: str,
        red: str,
        release: str | None = None,
        config: str | None = None,
        *,
        color: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        absolute: bool = False,
        cluster: str | None = None,
        label: str | None = None,
        magnitude: str | None = None,
        min_snr: float = LEAST_SNR,
    ) -> Figure:
        """A colour-magnitude diagram.

        :param blue: A band, or SQL for a magnitude. The colour is `blue` − `red`.
        :param red: Another.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param color: Colour the stars by SQL, or by "uncertainty" or "luminosity_uncertainty".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param absolute: Take off each star's fitted distance modulus.
        :param cluster: The name of a cluster fit, to show its members and its isochrone.
        :param label: Which cluster, if that fit is by group.
        :param magnitude: The band or SQL of the vertical axis. By default, `red`.
        :param min_snr: A star needs a signal-to-noise ratio over this in each band.
        """
        if absolute and cluster:
            raise CatalogError(f"A cluster's isochrone is in observed magnitudes, so leave out {argument('absolute')}.")
        if label is not None and not cluster:
            raise CatalogError(f"{argument('label')} picks one group of a cluster fit, so give {argument('cluster')}.")
        fitted = Clusters(self._store).open(cluster, label) if cluster else None
        release = release or (fitted.asset.provenance["release"] if fitted else None)
        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            stars = sample.well_fitted() if absolute else sample
            return color_magnitude(stars, blue, red, color, absolute, magnitude, min_snr, fitted)

    def scatter(
        self,
        x: str,
        y: str,
        release: str | None = None,
        config: str | None = None,
        *,
        color: str | None = None,
        region: Region | None = None,
        where: str | None = None,
    ) -> Figure:
        """One SQL expression against another.

        :param x: SQL for the horizontal axis.
        :param y: SQL for the vertical axis.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param color: Colour the stars by SQL, or by "uncertainty" or "luminosity_uncertainty".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        """
        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            return diagrams.scatter(sample, x, y, color)

    def sky(
        self,
        value: str = "count(*)",
        release: str | None = None,
        config: str | None = None,
        *,
        region: Region | None = None,
        where: str | None = None,
        galactic: bool = False,
        order: int | None = None,
    ) -> Figure:
        """A map of the sky in HEALPix cells.

        :param value: A SQL aggregate, or any other expression, which is then averaged.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param galactic: Use Galactic coordinates.
        :param order: The cells' HEALPix order. By default, one that suits the stars.
        """
        from catalogdb.plots.sky import sky_map

        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            return sky_map(sample, value, galactic, order)

    def av_map(
        self,
        cell_arcsec: float | None = None,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        disk: bool = False,
        poor_fits: bool = False,
        population: str | None = None,
        cell_pixels: float | None = None,
        region: Region | None = None,
        where: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Figure:
        """The mean A_V of a resolved population in square cells, beside its errors.

        :param cell_arcsec: The side of a cell. By default, 5.
        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param disk: Double A_V, for the whole column of a disk galaxy.
        :param poor_fits: This has no effect, since every star counts.
        :param population: A stored population fit, which gives the stars, the settings and the history. If it was
            fitted in cells, the map is of those fits.
        :param cell_pixels: Use square cells of the catalog's `x` and `y`, with this side.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param threads: How many threads to use. By default, one for each core.
        :param progress: Show a progress bar.
        """
        from catalogdb.plots.av_map import av_map

        image = Resolved(self._store).av_map(
            cell_arcsec,
            release=release,
            config=config,
            disk=disk,
            poor_fits=poor_fits,
            population=population,
            cell_pixels=cell_pixels,
            region=region,
            where=where,
            threads=threads,
            progress=progress,
        )
        return av_map(image)

    def history(self, name: str, *, label: str | None = None, linear: bool = False) -> Figure:
        """A population's rate of star formation, the cumulative form of that, and its metallicity, against age.

        :param name: A stored population fit.
        :param label: One of its regions. By default, they are added up.
        :param linear: Show age on a linear axis, which suits an old population.
        """
        from catalogdb.plots.history import history

        return history(Populations(self._store).open(name), label, linear)

    def hess(
        self,
        name: str,
        blue: str | None = None,
        red: str | None = None,
        *,
        magnitude: str | None = None,
        label: str | None = None,
    ) -> Figure:
        """The observed, model and residual Hess diagrams of a population fit.

        :param name: A stored population fit.
        :param blue: The bluer band of the colour. By default, the colour is of the two bands that most stars have.
        :param red: The redder one.
        :param magnitude: The band of the vertical axis. By default, `red`.
        :param label: One of the fit's regions. By default, they are added up.
        """
        from catalogdb.plots.hess import hess

        return hess(Populations(self._store).open(name), label, blue, red, magnitude)

    def residuals(
        self,
        release: str | None = None,
        config: str | None = None,
        *,
        region: Region | None = None,
        where: str | None = None,
        sigmas: bool = False,
    ) -> Figure:
        """Each band's residuals against magnitude. Poor fits are included.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param sigmas: Show them in standard deviations of flux, rather than in mag.
        """
        with open_sample(Selection.of(self._store, release, config, region, where)) as sample:
            return residuals(sample, sigmas)

    def noise(self, name: str, *, color: Sequence[str] = (), density_bin: int = 0) -> Figure:
        """The artificial stars' bias, scatter and completeness in each band, and their joint completeness.

        :param name: The noise model.
        :param color: The blue and the red band of the colour-magnitude plane. By default, the middle two.
        :param density_bin: The bin of source density, from 0 for the sparsest.
        """
        from catalogdb.models.noise.model import NoiseModel
        from catalogdb.plots.noise import noise_figure

        return noise_figure(NoiseModel.open(self._store, name), color, density_bin)

    def recovery(self, release: str | None = None, config: str | None = None) -> Figure:
        """Fitted against true values, for a simulated release of resolved stars.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        """
        from catalogdb.analysis.resolved.fitted import Fitted
        from catalogdb.plots.recovery import recovery_figure

        return recovery_figure(Fitted(Selection.of(self._store, release, config)))

    def sed(self, source_id: int | str, release: str | None = None, config: str | None = None) -> Figure:
        """A star's fluxes against its best model, that model's spectrum and the posterior's range, with residuals.

        :param source_id: The star's id.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        """
        with open_sample(Selection.of(self._store, release, config)) as sample:
            return sed(Star.find(sample, source_id))

    def corner(
        self,
        source_id: int | str,
        release: str | None = None,
        config: str | None = None,
        *,
        quantities: Sequence[str] = (),
    ) -> Figure:
        """A star's posterior over each pair of quantities.

        :param source_id: The star's id.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param quantities: Which to show. By default, a field star's Teff, radius, mass, age, [Fe/H], distance and A_V,
            or a resolved grid's axes.
        """
        from catalogdb.plots.posteriors import corner

        with open_sample(Selection.of(self._store, release, config)) as sample:
            return corner(Star.find(sample, source_id), quantities)

    def posteriors(
        self,
        source_id: int | str,
        release: str | None = None,
        config: str | None = None,
        *,
        quantities: Sequence[str] = (),
    ) -> Figure:
        """A star's posterior over each quantity alone.

        :param source_id: The star's id.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param quantities: Which to show. By default, a field star's Teff, radius, mass, age, [Fe/H], distance and A_V,
            or a resolved grid's axes.
        """
        from catalogdb.plots.posteriors import one_dimensional

        with open_sample(Selection.of(self._store, release, config)) as sample:
            return one_dimensional(Star.find(sample, source_id), quantities)

    def report(
        self, path: str | Path, release: str | None = None, config: str | None = None, *, overwrite: bool = False
    ) -> None:
        """Write one self-contained HTML page on the quality of a release's fits.

        :param path: The file to write.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param overwrite: Replace the file if it exists.
        """
        from catalogdb.plots.report import write_report

        with open_sample(Selection.of(self._store, release, config)) as sample:
            write_report(sample, user_path(path), overwrite)
