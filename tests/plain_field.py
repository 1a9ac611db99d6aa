"""A toy grid, and the field-star posterior by dense quadrature in plain NumPy, written apart from the engine."""

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from scipy import integrate, stats

from catalogdb.fitter.field import dust_prior
from catalogdb.fitter.reddening import reddened_magnitudes
from catalogdb.models.dust.reddening import bundled_av
from catalogdb.models.field.grid import FieldGridWriter
from catalogdb.storage.assets import stage_asset

PIVOTS_UM = {"PS_g": 0.49, "PS_r": 0.62, "PS_i": 0.75, "PS_z": 0.87, "2MASS_J": 1.24, "2MASS_Ks": 2.16}
BANDS = list(PIVOTS_UM)


def toy_models(curved=False, binaries=False):
    """Blackbodies with metal blanketing, which rise from a main sequence to a giant branch."""
    axes = {
        "mini": np.geomspace(0.3, 2.5, 14),
        "eep": np.array([210.0, 280, 350, 400, 440, 470, 500, 540, 580]),
        "feh": np.array([-2.0, -1.4, -0.9, -0.5, -0.2, 0.0, 0.25]),
        "smf": np.array([0, 0.6, 0.9] if binaries else [0.0]),
    }
    labels = dict(zip(axes, (axis.ravel() for axis in np.meshgrid(*axes.values())), strict=True))
    mini, eep, feh, smf = labels.values()
    dwarf, giant = np.minimum((eep - 200) / 250, 1), np.maximum((eep - 450) / 130, 0)
    lifetime = 9 * mini**-2.5
    labels["loga"] = 9 + np.log10(lifetime * (dwarf + 0.1 * giant))
    labels["agewt"] = lifetime * np.where(giant > 0, 0.1 / 130, 1 / 250)
    labels["logl"] = 3.8 * np.log10(mini) + 0.3 * dwarf + 1.8 * giant - 0.15 * feh - 0.15
    labels["logt"] = (1 - giant) * (3.76 + 0.5 * np.log10(mini)) + giant * 3.64 - 0.025 * feh
    labels["logg"] = 4.44 + np.log10(mini) - labels["logl"] + 4 * (labels["logt"] - 3.76)

    um = np.array(list(PIVOTS_UM.values()))
    planck = 1 / (um**3 * np.expm1(14388 / (um * 10 ** labels["logt"][:, None])))
    magnitude = 14.1 - 2.5 * (labels["logl"] - 4 * (labels["logt"] - 3.76))[:, None] - 2.5 * np.log10(planck * 6)
    magnitude += 0.06 * feh[:, None] * (0.49 / um) ** 4 - 2.5 * np.log10(1 + smf[:, None] ** 4 * um**0.3)
    reddening = (0.55 / um) ** 1.3 * (1 + 0.1 * (labels["logt"][:, None] - 3.76))
    tilt = 0.06 * (1 - 0.55 / um) + 0 * reddening
    terms = [magnitude, reddening - 3.3 * tilt, tilt]
    if curved:
        terms += [-0.5 * tilt, -0.25 * reddening**2, 0.05 * reddening, 0.05 * reddening**2]
    is_real = (labels["loga"] < 10.13) & ((smf == 0) | (giant == 0))
    return {name: label[is_real] for name, label in labels.items()}, np.stack(terms, axis=-1)[is_real]


def add_toy_grid(db, name, default_offsets=(), **options):
    labels, coefficients = toy_models(**options)
    with stage_asset(db.store, "grids", name) as staged:
        writer = FieldGridWriter(staged, BANDS, coefficients.shape[-1])
        writer.append(labels, coefficients.transpose(1, 2, 0))
        writer.publish(["mini", "eep", "feh", "smf"], {"default_offsets": dict(default_offsets)}, {})


def model_weights(labels, settings):
    """(model, component): the thin disk's three rings and young stars, the thick disk, the halo and the bar."""
    ratio = labels["mini"] / settings.imf_break_mass
    weight = np.where(ratio < 1, ratio**settings.imf_low_slope, ratio**settings.imf_high_slope)
    weight = weight * (labels["agewt"] if settings.age_weight else 1)
    for axis in ("mini", "eep", "feh"):
        distinct, index = np.unique(labels[axis], return_inverse=True)
        weight = weight * np.gradient(distinct)[index]
    if labels["smf"].any():
        fraction = settings.binary_fraction  # the toy's ratios stand for 0.3 to 0.75, and 0.75 to 1
        single = np.where(labels["eep"] < 450, 1 - 0.7 * fraction, 1)
        weight *= np.select([labels["smf"] == 0.6, labels["smf"] == 0.9], [0.45 * fraction, 0.25 * fraction], single)
    if not settings.has_components:
        return weight[:, None]

    def population(feh, age=None):
        if age is None:
            age = 13.8 / (1 + np.exp((feh[0] + 0.5) / 0.5))
            age = age, np.clip((13.8 - age) / 2, 1, 4)
        ages = stats.truncnorm(-age[0] / age[1], (13.8 - age[0]) / age[1], *age)
        return (
            weight * stats.norm(*feh).pdf(labels.get("own_feh", labels["feh"])) * ages.pdf(10 ** (labels["loga"] - 9))
        )

    if settings.galactic_prior == "milky_way":
        thin = [population((feh, 0.2), (5, 3)) for feh in (0.26, 0, -0.26)] + [population((0, 0.2), (0, 1))]
        others = [population((-0.6, 0.3), (11, 1.5)), population((-1.2, 0.5), (12.5, 1.5))]
    else:
        thin, others = [population((-0.2, 0.3))] * 4, [population((-0.7, 0.4)), population((-1.6, 0.5))]
    return np.column_stack([*thin, *others, population(settings.bar_feh, settings.bar_age_gyr)])


def galactocentric(l, b, distance):
    l, b = np.radians([l, b])
    return distance * np.cos(b) * np.cos(l) - 8.2, distance * np.cos(b) * np.sin(l), distance * np.sin(b) + 0.025


def bar_density(x, y, z):
    """Sormani et al. (2022), in M☉ / pc³."""
    along = (-x + 1j * y) * np.exp(-1j * np.radians(28))
    x, y, z, radius = abs(along.real), abs(along.imag), abs(z), abs(along)
    boxy = (((x / 0.490) ** 2.232 + (y / 0.392) ** 2.232) ** (1.991 / 2.232) + (z / 0.229) ** 1.991) ** (1 / 1.991)
    arms = sum(np.exp(-(np.hypot((x + side * z) / 0.751, y / 0.469) ** 1.940)) for side in (1.342, -1.342))
    density = 3.163 / np.cosh(boxy**0.873) * (1 + 0.626 * arms) * np.exp(-(radius**2 + z**2) / 4.370**2)
    for peak, x0, y0, z0, across, along, outer, inner, outer_power, inner_power in (
        (0.4954, 5.364, 0.959, 0.611, 0.970, 3.051, 3.190, 0.558, 16.73, 3.196),
        (17430, 0.478, 0.267, 0.252, 1.879, 0.980, 2.204, 7.607, -27.29, 1.630),
    ):
        shape = ((x / x0) ** across + (y / y0) ** across) ** (along / across)
        cut = (radius / outer) ** outer_power + (inner / radius) ** inner_power
        density += peak * np.exp(-shape - cut) / np.cosh(z / z0) ** 2
    return density


def stars_per_modulus(l, b, modulus, settings):
    """(modulus, component)."""
    distance = 10 ** (modulus / 5)
    if settings.known_distance_kpc:
        return stats.norm(5 * np.log10(settings.known_distance_kpc), settings.known_distance_spread_mag).pdf(modulus)[
            :, None
        ]
    if settings.galactic_prior == "flat":
        return distance[:, None]

    def shapes(x, y, z):
        radius = np.hypot(x, y)
        q = 0.8 - 0.6 * np.exp(1 - np.sqrt(radius**2 + z**2 + 36) / 6)
        return (
            np.exp(-np.hypot(radius, 2) / settings.thin_disk_length_kpc - abs(z) / settings.thin_disk_height_kpc),
            np.exp(-np.hypot(radius, 2) / settings.thick_disk_length_kpc - abs(z) / settings.thick_disk_height_kpc),
            (radius**2 + (z / q) ** 2 + 4) ** (-settings.halo_slope / 2),
        )

    position = galactocentric(l, b, distance)
    fractions = np.array([1, settings.thick_disk_fraction, settings.halo_fraction]) / shapes(-8.2, 0, 0.025)
    with np.errstate(over="ignore"):
        bar = bar_density(*position) / 0.04 * (settings.galactic_prior == "milky_way")
    thin, thick, halo = np.array(shapes(*position)) * fractions[:, None]
    young_share, (x, y, z) = 0.3 * (settings.galactic_prior == "milky_way"), position
    young = young_share * np.exp(-(np.hypot(np.hypot(x, y), 2) - np.hypot(8.2, 2)) / 2.6 - (abs(z) - 0.025) / 0.1)
    rings = [(1 - young_share) * thin * np.interp(np.hypot(x, y), [4.2, 8.2, 12.2], ring) for ring in np.eye(3)]
    return np.column_stack([*rings, young, thick, halo, bar]) * distance[:, None] ** 3


def galactic_dust(l, b, modulus, av, av_range):
    """The density (modulus, av) of the Galaxy's dust prior."""
    path = np.geomspace(1e-3, 60, 4000)
    x, y, z = galactocentric(l, b, path)
    bubble = 0.02 + 0.98 / (1 + np.exp(-(path - 0.11) / 0.015))
    sin_b, cos_b = np.sin(np.radians(b)), np.cos(np.radians(b))
    waves = [cos_b**order * wave(order * np.radians(l)) for order in (1, 2) for wave in (np.cos, np.sin)]
    terms = np.append(waves, np.append(1, waves) * sin_b / np.hypot(sin_b, 0.05)) * np.exp(-((sin_b / 0.35) ** 2))
    layer = dust_prior.MEAN_LAYER
    height = layer.height_kpc * np.exp(terms @ dust_prior.HEIGHT_PATTERN)
    density = layer.av_per_kpc * np.exp(terms[:4] @ dust_prior.DENSITY_PATTERN) * bubble
    density *= np.exp(-abs(z - 0.025) / height - (np.maximum(np.hypot(x, y), 4) - 8.2) / 3)
    column = integrate.cumulative_trapezoid(density, path, initial=0)
    disk, bubble = (np.interp(10 ** (modulus / 5), path, values)[:, None] for values in (column, bubble))
    fraction, in_plane = disk / column[-1], np.exp(-((sin_b / layer.plane_sin_b) ** 2))
    total = 1.03 * bundled_av()(np.array([l]), np.array([b]))[0]
    mean = total * fraction * min((column[-1] / total) ** in_plane, np.e) ** (1 - fraction)
    least, behind = 0.02 / np.hypot(1, 0.06 / 10 ** (modulus[:, None] / 5)), total * (1 - fraction)
    spread = np.sqrt(least**2 + (layer.map_error * mean) ** 2 + layer.cloud_av * bubble * mean * behind / (1 + behind))
    core, tail = stats.truncnorm(-mean / spread, np.inf, mean, spread), stats.lomax(1, scale=mean + 0.5)
    tail_share = 0.05 * bubble * (modulus[:, None] > 5 * np.log10(0.06))
    mass = np.diff((1 - tail_share) * core.cdf(av_range) + tail_share * tail.cdf(av_range))
    return ((1 - tail_share) * core.pdf(av) + tail_share * tail.pdf(av)) / mass


def motion_likelihood(star, modulus, outlier_fraction):
    """(modulus, component). astropy gives the directions of celestial east and north."""
    here = SkyCoord(l=star["l"] * u.deg, b=star["b"] * u.deg, frame="galactic").icrs
    steps = [here.directional_offset_by(angle * u.deg, 1e-6 * u.rad) for angle in (90, 0)]
    sky = np.array([(step.galactic.cartesian - here.galactic.cartesian).xyz.value * 1e6 for step in steps])
    errors = np.array([star["pmra_error"], star["pmdec_error"]])
    noise = np.outer(errors, errors) * [[1, star["pmra_pmdec_corr"]], [star["pmra_pmdec_corr"], 1]]

    distance = 10 ** (modulus / 5)
    x, y, _ = galactocentric(star["l"], star["b"], distance)
    radius = np.hypot(x, y)
    frame = np.array([[x, y, 0 * x], [y, -x, 0 * x], [0 * x, 0 * x, radius]]).transpose(2, 1, 0) / radius[:, None, None]
    to_sky = sky / (4.74047 * distance[:, None, None])

    def density(rotation, dispersions):
        mean = to_sky @ (frame[..., 1] * np.reshape(rotation, (-1, 1)) - [11.1, 245.24, 7.25])[..., None]
        root = to_sky @ frame * dispersions
        covariance, miss = root @ root.mT + noise, np.array([[star["pmra"]], [star["pmdec"]]]) - mean
        chi2 = (miss.mT @ np.linalg.solve(covariance, miss)).ravel()
        return np.exp(-chi2 / 2) / (2 * np.pi * np.sqrt(np.linalg.det(covariance)))

    members = (
        *[density(218, [35, 20, 16])] * 4,
        density(187, [67, 38, 35]),
        density(13, [160, 90, 90]),
        density(np.minimum(39 * radius, 233), [135, 105, 96]),
    )
    return (1 - outlier_fraction) * np.column_stack(members) + outlier_fraction * density(0, [300] * 3)[:, None]


def midpoints(limits, step):
    edges = np.linspace(*limits, round(np.ptp(limits) / step) + 1)
    return (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]


def cells(shape, signal, moduli, logl_error, is_faint):
    """The (model, A_V, R_V, modulus) that matter. χ² is quadratic in the flux scale, which gives each a window."""
    cross, norm, signal2 = shape @ signal, np.sum(shape**2, axis=-1), signal @ signal
    if is_faint:
        return np.indices((*cross.shape, len(moduli)), np.int16).reshape(4, -1)
    lowest = signal2 - cross**2 / norm
    cell = np.nonzero(lowest < lowest.min() + 22)
    centre = np.searchsorted(moduli, -2.5 * np.log10(cross[cell] / norm[cell]))
    reach = int((5.5 / np.sqrt(signal2) + 10 * logl_error) / (moduli[1] - moduli[0])) + 2
    place = centre[:, None] + np.arange(-reach, reach + 1)
    inside = (place >= 0) & (place < len(moduli))
    return *(np.broadcast_to(index[:, None], inside.shape)[inside] for index in cell), place[inside]


def spectrum_likelihood(star, labels, dlogl, errors):
    """Each model's likelihood for one departure in log L, summed over those in log Teff and [Fe/H]."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)

    def likelihood(name, predicted):
        return stats.norm.pdf(star[name], predicted, star[f"{name}_error"]) if name in star else 1 + 0 * predicted

    dlogt, dfeh = errors[1] * nodes[:, None], errors[2] * nodes[:, None]
    thermal = likelihood("teff", 10 ** labels["logt"] * (1 + np.log(10) * dlogt))
    thermal = thermal * likelihood("logg", labels["logg"] + 4 * dlogt - dlogl)
    metals = likelihood("feh", labels["feh"] + dfeh)
    mean_dlogt, mean_dfeh = (weights @ (p * x) / (weights @ p + 1e-300) for p, x in ((thermal, dlogt), (metals, dfeh)))
    return (weights @ thermal) * (weights @ metals) / weights.sum() ** 2, mean_dlogt, mean_dfeh


def posterior(star, labels, coefficients, settings, dust=None, steps=(0.03, 13, 0.0125), is_faint=False):
    """ln of the evidence, the cumulative curves of distance, A_V and R_V, the models' weights, and the labels' means.

    `dust(modulus)` gives a map's mean, spread and reliability. `steps` are that of A_V, the number in R_V and that of
    the modulus. Errors must be several times as large.
    """
    used = [index for index, band in enumerate(BANDS) if star.get(f"{band}_flux") is not None]
    flux, error = (np.array([star[f"{BANDS[index]}_{end}"] for index in used]) for end in ("flux", "flux_err"))
    avs, av_step = midpoints(settings.av_range, steps[0])
    rv_limits = np.clip(settings.rv_mean + np.array([-4, 4]) * settings.rv_spread, *settings.rv_range)
    rvs, rv_step = midpoints(rv_limits, np.ptp(rv_limits) / steps[1])
    moduli, modulus_step = midpoints(5 * np.log10(settings.distance_range_kpc), steps[2])
    shape = 10 ** (-0.4 * reddened_magnitudes(coefficients[:, None, None, used], avs[:, None], rvs)) / error
    signal, errors = flux / error, settings.model_errors or (0, 0, 0)
    model, av, rv, place = cells(shape, signal, moduli, errors[0], is_faint)

    av_prior = np.full((len(moduli), len(avs)), 1 / np.ptp(settings.av_range))
    if settings.has_galactic_dust:  # averaged over each cell, since near the Sun it is narrower than one
        finer = avs[:, None] + av_step * (np.arange(8) - 3.5) / 8
        av_prior = galactic_dust(star["l"], star["b"], moduli, finer.ravel(), settings.av_range)
        av_prior = av_prior.reshape(len(moduli), *finer.shape).mean(axis=-1)
    if dust:
        mean, spread, reliable = dust(moduli)
        normal = stats.norm(mean[:, None], np.hypot(spread, settings.dust_scatter_mag)[:, None])
        av_prior[reliable] = (normal.pdf(avs) / np.diff(normal.cdf(settings.av_range)))[reliable]
    if star.get("av") is not None:
        av_prior *= stats.norm.pdf(star["av"], avs, star["av_error"])
    rv_prior = stats.norm(settings.rv_mean, settings.rv_spread)
    weights, stars = model_weights(labels, settings), stars_per_modulus(star["l"], star["b"], moduli, settings)
    stars = stars / np.sum(stars @ weights.sum(axis=0))
    if settings.use_proper_motions:
        stars = stars * motion_likelihood(star, moduli, settings.proper_motion_outlier_fraction)
    if star.get("parallax") is not None:
        stars = stars * stats.norm.pdf(star["parallax"], 10 ** (-moduli / 5), star["parallax_error"])[:, None]
    prior = (weights @ stars.T)[model, place] * av_prior[place, av]
    rv_density = rv_prior.pdf(rvs) / np.diff(rv_prior.cdf(settings.rv_range)) if len(rvs) > 1 else np.ones(1) / rv_step
    prior *= rv_density[rv]

    sigmas = np.linspace(-4, 4, 17) if errors[0] else np.zeros(1)
    scale = 10 ** (-0.4 * moduli)[place]
    cross, norm = scale * (shape @ signal)[model, av, rv], scale**2 * np.sum(shape**2, axis=-1)[model, av, rv]
    weight, moments = 0, dict.fromkeys(("dlogl", "dlogt", "dfeh"), 0)
    for dlogl, share in zip(errors[0] * sigmas, stats.norm.pdf(sigmas) / stats.norm.pdf(sigmas).sum(), strict=True):
        factor, (spectrum, dlogt, dfeh) = 1 + np.log(10) * dlogl, spectrum_likelihood(star, labels, dlogl, errors)
        own = share * prior * spectrum[model] * np.exp(-0.5 * (signal @ signal - 2 * factor * cross + factor**2 * norm))
        weight, by_model = weight + own, np.bincount(model, own, len(coefficients))
        for name, values in {"dlogl": dlogl, "dlogt": dlogt, "dfeh": dfeh}.items():
            moments[name] += np.sum(by_model * values)
    log_evidence = np.log(weight.sum() * av_step * rv_step) - np.sum(np.log(error * np.sqrt(2 * np.pi)))

    def smooth(values, step, index):
        cumulative = np.cumsum(np.bincount(index + 1, weight, len(values) + 1)) / weight.sum()
        return np.append(values - step / 2, values[-1] + step / 2), cumulative

    edges, distance_cdf = smooth(moduli, modulus_step, place)
    curves = {
        "distance": (10 ** (edges / 5), distance_cdf),
        "av": smooth(avs, av_step, av),
        "rv": smooth(rvs, rv_step, rv),
    }
    by_model = np.bincount(model, weight, len(coefficients)) / weight.sum()
    dlogl, dlogt, dfeh = (moment / weight.sum() for moment in moments.values())
    shifts = {"mini": 0, "loga": 0, "logl": dlogl, "logt": dlogt, "logg": 4 * dlogt - dlogl, "feh": dfeh}
    return log_evidence, curves, by_model, {name: by_model @ labels[name] + shift for name, shift in shifts.items()}
