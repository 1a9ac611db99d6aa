"""Writes each config's branch of the views behind `residuals` and `edges`. Every connection runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from catalogdb import sql
from catalogdb.sql import identifier, literal
from catalogdb.storage.assets import Asset, open_asset
from catalogdb.storage.coefficient_columns import CELLS, coefficient_columns, slope_columns
from catalogdb.storage.configs import Config
from catalogdb.storage.floors import BLENDED_BANDS, error_floors_mag
from catalogdb.storage.manifests import damaged
from catalogdb.storage.releases import Release
from catalogdb.storage.store import Store


class Fluxes(NamedTuple):
    """SQL for one band as it was fitted, over the star `s`, its result `r` and its best model `m`."""

    flux: str
    flux_err: str
    model_flux: str


def diagnostic_views(store: Store, results: Sequence[tuple[Config, Sequence[Release], str]]) -> str:
    """`results` has each config, with its releases and the SQL that selects its results."""
    best_fits, limits = [], {}
    for config, releases, select in results:
        if releases:
            columns = {column for release in releases for column in release.columns}
            try:
                branch = _Branch(config, open_asset(store, "grids", config.settings["grid"]), columns)
                best_fits.append(branch.best_fits(select))
                limits[config.key] = branch.limits()
            except (LookupError, ValueError) as error:
                raise damaged(store.paths.configs, f"{config.name!r} does not suit its assets: {error}") from None
    return sql.load("diagnostics/views", best_fits=sql.more_rows(best_fits), limits=sql.more_rows(limits.values()))


@dataclass(frozen=True)
class _Branch:
    config: Config
    grid: Asset
    star_columns: set[str]

    def best_fits(self, results: str) -> str:
        bands = [band for band in self.config.band_set.split(",") if band not in self.config.settings["ignore_bands"]]
        is_field = self.config.engine == "field"
        fluxes, joins = self._field(bands) if is_field else self._resolved(bands)
        return sql.load(
            "diagnostics/best_fits",
            results=results,
            models=_numbered(self.grid, "coefficients.parquet" if is_field else "models.parquet"),
            joins=joins,
            bands=literal(bands),
            **{name: ", ".join(getattr(band, name) for band in fluxes) for name in Fluxes._fields},
        )

    def limits(self) -> str:
        settings, key = self.config.settings, literal(self.config.key)
        if self.config.engine == "field":
            ranges = {"av": literal(settings["av_range"]), "distance": literal(settings["distance_range_kpc"])}
            return sql.load(
                "diagnostics/field_limits", key=key, models=_numbered(self.grid, "models.parquet"), **ranges
            )
        axes = {part: _numbered(self.grid, f"{part}.parquet") for part in ("stars", "dust")}
        return sql.load("diagnostics/resolved_limits", key=key, **axes)

    def _field(self, bands: Sequence[str]) -> tuple[list[Fluxes], str]:
        """Also the join that brings in the cells."""
        has_cells = CELLS in self.grid.checksums
        floors = error_floors_mag(self.grid, self.config.settings["error_floor_mag"], bands)
        fluxes = []
        for band in bands:
            flux, error = (f"{self._star(band + end)} * {self._offset(band)}" for end in ("_flux", "_flux_err"))
            if band in BLENDED_BANDS:
                share, doubt = (f"{factor} * coalesce(r.gaia_blending, 0)" for factor in BLENDED_BANDS[band])
                flux = f"{flux} * (1 - {share})"
                error = f"sqrt(({error}) ^ 2 + ({flux} * {doubt}) ^ 2)"
            parts = coefficient_columns(self.grid.metadata, band)
            terms = (", ".join(f"m.{identifier(column)}" for column in part) for part in parts)
            model = " + ".join(f"_field_flux(r.best_distance, r.best_av, r.best_rv, {part})" for part in terms)
            model = f"({model}) * (1 + ln(10) * coalesce(r.best_dlogl, 0))"
            if has_cells:
                model += f" * 10 ^ (-0.4 * _shift(r.best_place, {', '.join(map(identifier, slope_columns(band)))}))"
            fluxes.append(Fluxes(flux, f"_with_floor({flux}, {error}, {literal(floors[band])})", model))
        return fluxes, f"\nJOIN {_numbered(self.grid, CELLS)} AS c ON c.file_row_number = r.best_model_id" * has_cells

    def _offset(self, band: str) -> str:
        if band in (by_band := self.config.settings.get("band_offsets", {})):
            return literal(by_band[band])
        if name := self.config.settings.get("offsets"):
            offsets = _numbered(open_asset(self.grid.store, "offsets", name), "offsets.parquet")
            return f"coalesce((SELECT factor FROM {offsets} WHERE band = {literal(band)}), 1)"
        defaults = self.grid.metadata.get("default_offsets", {}) if self.config.settings.get("grid_offsets") else {}
        return literal(defaults.get(band, 1))

    def _resolved(self, bands: Sequence[str]) -> tuple[list[Fluxes], str]:
        """Also the joins that bring in the noise model."""
        name = self.config.settings["noise_model"]
        noise = open_asset(self.grid.store, "noise", name) if name else None
        fluxes, joins = [], {}
        for index, band in enumerate(bands):
            flux, flux_err = (f"{self._star(band + end)} * {self._offset(band)}" for end in ("_flux", "_flux_err"))
            model = f"m.{identifier(f'{band}_flux')}"
            if noise is None:
                floor = self.config.settings["error_floor_mag"]
                bias, error = "0", f"_with_floor({flux}, {flux_err}, {literal(floor)})"
            elif "models.parquet" in noise.checksums:
                row = f"{self._density_bin(noise)} * {noise.metadata['n_models']} + r.best_model_id"
                joins["n"] = f"{_numbered(noise, 'models.parquet')} AS n ON n.file_row_number = {row}"
                bias, error = (f"n.{identifier(band + end)}" for end in ("_bias", "_scatter"))
            else:
                n, place = f"n{index}", noise.metadata["bands"].index(band)
                curve = sql.load("diagnostics/curve", curves=_numbered(noise, "curves.parquet"), band=literal(band))
                joins[n] = f"({curve}) AS {n} ON {n}.density_bin = {self._density_bin(noise)}"
                bias, scatter = (f"_along_curve({model}, {n}.flux, {n}.{column})" for column in ("bias", "scatter"))
                calibration = literal(noise.metadata["fractional_covariance"][place][place])
                error = f"sqrt({scatter} ^ 2 + {calibration} * {model}::DOUBLE ^ 2)"
            fluxes.append(Fluxes(flux, error, f"{model} + {bias}"))
        return fluxes, "".join(f"\nJOIN {join}" for join in joins.values())

    def _density_bin(self, noise: Asset) -> str:
        density = self._star("source_density")
        passed = (f"coalesce({density} >= {literal(edge)}, true)::BIGINT" for edge in noise.metadata["density_edges"])
        return f"({' + '.join(passed) or 0})"

    def _star(self, column: str) -> str:
        return f"s.{identifier(column)}" if column in self.star_columns else "NULL::DOUBLE"


def _numbered(asset: Asset, file: str) -> str:
    return f"_numbered_rows({literal(asset.store.paths.relative(asset.folder / file))})"
