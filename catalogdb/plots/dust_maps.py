"""Pictures of a 3D dust map: the sky at a distance, and slices that pass through the Sun."""

import healpy
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from catalogdb.base.healpix import FINEST_ORDER
from catalogdb.base.sky import distance_kpc_of, modulus_of, unit_vectors
from catalogdb.errors import CatalogError
from catalogdb.models.dust.tiles import DustMap
from catalogdb.plots.cloud import clipped_ends, robust_norm
from catalogdb.plots.sky import BASE_CELL_DEG, Field, show_image
from catalogdb.plots.style import VALUES, add_colorbar, label_of, new_axes, new_figure, set_caption
from catalogdb.wording import argument

POINTS_AT_ONCE = 32_768  # each may read a whole profile
MOST_OUTLINE_PIXELS = 300_000
N_RAYS = 1440
NARROWEST_FAN_DEG = 40  # a narrower slice is drawn against angle, since to scale it would be a sliver


def sky_at(dust_map: DustMap, distance_kpc: float, beyond_kpc: float | None) -> Figure:
    if not 0 < (beyond_kpc or distance_kpc / 2) < distance_kpc < np.inf:
        raise CatalogError(f"{argument('distance')} must be positive, in kpc, and farther than {argument('beyond')}.")
    field, cell_deg = _field_of(dust_map)
    wcs, shape = field.projection(cell_deg)
    l, b = wcs.array_index_to_world_values(*np.indices(shape))
    on_sky, image = np.isfinite(l + b), np.full(shape, np.nan)
    places = _places(l[on_sky], b[on_sky])
    image[on_sky] = _av(dust_map, places, distance_kpc) - (_av(dust_map, places, beyond_kpc) if beyond_kpc else 0)
    if np.isnan(image).all():
        raise CatalogError(f"The map {dust_map.asset.name!r} is nowhere reliable at that distance. Choose another.")
    span = f"from {beyond_kpc:g} to" if beyond_kpc else "out to"
    label, norm = f"$A_V$ {span} {distance_kpc:g} kpc (mag)", robust_norm(image[np.isfinite(image)])
    figure = show_image(image, wcs, norm, label, field.is_whole_sky)
    set_caption(figure, f"Dust map {dust_map.asset.name}, where it is reliable")
    return figure


def slice_of(dust_map: DustMap, l: float | None, b: float | None, farthest_kpc: float | None) -> Figure:
    """At one longitude, which stands upright on the plane, or else at one latitude."""
    if l is not None and b is not None:
        raise CatalogError(f"A slice is at one longitude or one latitude. Give {argument('l')} or {argument('b')}.")
    if not (abs(b or 0) < 90 and np.isfinite(l or 0) and (farthest_kpc is None or 0 < farthest_kpc < np.inf)):
        raise CatalogError("A slice needs a latitude between -90 and 90 degrees, and a positive distance.")
    field, cell_deg = _field_of(dust_map)
    reach = field.radius + cell_deg
    if l is None:
        b = b if b is not None else 0.0 if field.is_whole_sky else round(field.latitude, 2)
        is_around = field.is_whole_sky or abs(field.latitude) + reach >= 90
        half = 180 if is_around else min(reach / np.cos(np.radians(abs(field.latitude) + reach)), 180)
        angles = field.longitude + np.linspace(-half, half, N_RAYS + 1)
    else:
        ends = (-90, 90) if field.is_whole_sky else np.clip([field.latitude - reach, field.latitude + reach], -90, 90)
        angles = np.linspace(ends[0], ends[1], N_RAYS + 1)
    rays = (angles[1:] + angles[:-1]) / 2
    density, edges = _densities(dust_map, _places(*np.broadcast_arrays(*((rays, b) if l is None else (l, rays)))))
    where = f"b = {b:g}°" if l is None else f"l = {l:g}°"
    if np.isnan(density).all():
        raise CatalogError(
            f"The map {dust_map.asset.name!r} has nothing at {where}. "
            f"Its middle is at l = {field.longitude:.2f}°, b = {field.latitude:.2f}°."
        )
    column = np.nansum(density.clip(0) * np.diff(edges), axis=0).cumsum()
    farthest_kpc = farthest_kpc or edges[1 + np.searchsorted(column, 0.9 * column[-1])]  # where the dust gives out
    shown = max(int(np.searchsorted(edges, farthest_kpc)), 1)
    figure = _show_slice(angles, np.minimum(edges[: shown + 1], farthest_kpc), density[:, :shown], b)
    set_caption(figure, f"Dust map {dust_map.asset.name} at {where}, where it is reliable")
    return figure


def _show_slice(angles: np.ndarray, edges: np.ndarray, density: np.ndarray, b: float | None) -> Figure:
    radians, is_fan = np.radians(angles)[:, None], np.ptp(angles) >= NARROWEST_FAN_DEG
    if not is_fan:
        x, y = np.broadcast_arrays(edges, angles[:, None])
        labels = "Distance (kpc)", label_of("b" if b is None else "l")
    elif b is None:
        x, y = edges * np.cos(radians), edges * np.sin(radians)
        labels = "Distance along the plane (kpc)", "Height (kpc)"
    else:
        x, y = (edges * np.cos(np.radians(b)) * part(radians) for part in (np.cos, np.sin))
        labels = "X, toward the Galactic centre (kpc)", "Y, toward l = 90° (kpc)"
    figure = new_figure(6.4, 5.0, "compressed" if is_fan else "constrained")
    axes = new_axes(figure, xlabel=labels[0], ylabel=labels[1], aspect="equal" if is_fan else "auto")
    norm = PowerNorm(0.5, 0, max(np.quantile(np.append(density[density > 0], 0), 0.995), 0.01))
    colors = axes.pcolormesh(x, y, density.clip(0), cmap=VALUES, norm=norm, rasterized=True)
    add_colorbar(axes, colors, "Dust (mag of $A_V$ / kpc)", extend=clipped_ends(colors))
    return figure


def _field_of(dust_map: DustMap) -> tuple[Field, float]:
    """The circle that holds the map, and the side of its usual pixel in degrees."""
    step = dust_map.asset.metadata["n_pixels"] // MOST_OUTLINE_PIXELS + 1
    order, index = np.hstack([cells[:, ::step].copy() for cells in dust_map.cells()])
    vectors = np.array(healpy.pix2vec(1 << order, index, nest=True))
    middle = vectors.min(axis=1) + vectors.max(axis=1) + 1e-9
    l, b = (float(angle[0]) for angle in healpy.vec2ang(middle, lonlat=True))
    cosine = np.einsum("i,ij", np.array(unit_vectors(np.array(l), np.array(b))), vectors).min()
    radius = np.degrees(np.arccos(min(cosine, 1)))
    return Field(l, b, radius, len(index), galactic=True), BASE_CELL_DEG / 2 ** np.median(order)


def _places(l: np.ndarray, b: np.ndarray) -> np.ndarray:
    return healpy.ang2pix(1 << FINEST_ORDER, l, b, nest=True, lonlat=True)


def _av(dust_map: DustMap, places: np.ndarray, distance_kpc: float) -> np.ndarray:
    av = np.empty(len(places))
    for rows in np.array_split(np.argsort(places), len(places) // POINTS_AT_ONCE + 1):
        found = dust_map.extinction(places[rows], modulus_of(np.full(len(rows), distance_kpc)))
        av[rows] = np.where(found.reliable, found.av, np.nan)
    return av


def _densities(dust_map: DustMap, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(ray, step) in mag/kpc, and the steps' edges. What lies before a map's first reliable distance is not placed."""
    found, moduli = dust_map.sightlines(places, as_prior=False), dust_map.distance_moduli
    edges = np.append(0, distance_kpc_of(moduli))
    is_reliable = (found.reliable_moduli[:, :1] <= moduli) & (moduli <= found.reliable_moduli[:, 1:])
    density = np.where(is_reliable, np.diff(found.av_mean, prepend=0) / np.diff(edges), np.nan)
    return np.vstack([density, np.full(len(moduli), np.nan)])[found.row], edges
