"""The credits for what a database holds: a config's fits, a cluster's or a population's."""

import pyarrow.parquet as pq

from catalogdb.citations.credits import Citations, credit
from catalogdb.citations.fits import Fitted, citations
from catalogdb.storage.assets import open_asset
from catalogdb.storage.configs import open_config
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store

# Settings that 0.1.0 did not store, with the values that match what it did.
_BEFORE_THEY_EXISTED = {"dust_prior": "uniform", "gaia_systematics": False, "use_xp": False, "use_seismology": False}
_UNUSED_BY_CLUSTERS = {"use_xp": False, "use_seismology": False, "use_proper_motions": False}


def of_config(store: Store, release: str | None, name: str | None) -> Citations:
    stars = open_release(store, release)
    config = open_config(store, stars, name)
    subject = f"release {stars.name} with config {config.name}"
    return citations(subject, store, _BEFORE_THEY_EXISTED | config.settings, _fitted(stars))


def of_cluster(store: Store, name: str) -> Citations:
    facts = open_asset(store, "clusters", name).provenance
    settings = _BEFORE_THEY_EXISTED | facts["settings"] | _UNUSED_BY_CLUSTERS
    return citations(f"the cluster fit {name}", store, settings, _fitted(open_release(store, facts["release"])))


def of_population(store: Store, name: str) -> Citations:
    asset = open_asset(store, "populations", name)
    shares = pq.ParquetFile(asset.intact_file("populations.parquet")).read(["layer_share_p50"])[0].to_pylist()
    is_used = {"dust_layer": any(shares), "continuity": not asset.metadata["single"]}
    methods = (credit("Method", name) for name, used in is_used.items() if used)
    stars = _fitted(open_release(store, asset.provenance["release"]))
    return citations(f"the population fit {name}", store, asset.provenance["settings"], stars, *methods)


def _fitted(release: Release) -> Fitted:
    return Fitted(release.bands, release.has_values, release.provenance.get("parallax_zero_point"))
