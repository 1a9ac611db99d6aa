"""What to tell a user about a grid."""

from collections.abc import Collection, Iterator

from catalogdb.storage.assets import Asset

FULL_DEPTH_AV = 10


def describe(grid: Asset) -> Iterator[str]:
    facts = grid.metadata
    yield f"Grid {grid.name!r}: {facts['n_models']:,} {facts['kind']} models in {', '.join(facts['bands'])}."
    if count := facts.get("n_non_finite"):
        yield f"Left out {count:,} models whose values are not finite."
    if bands := facts.get("empty_bands"):
        yield f"Left out {', '.join(bands)}, for which the file has no values."
    if count := facts.get("n_outside_atmospheres"):
        yield f"Left out {count:,} models beyond the atmospheres' range."
    if count := facts.get("n_held_at_edge"):
        yield f"{count:,} models lie beyond the atmospheres' range in log g or [Fe/H], and took its edge."
    for band in facts.get("custom_bands", ()):
        yield f"{band['name']} is centred on {band['pivot_um']:.3g} µm, in {band['system']} magnitudes."
    if facts.get("calibrated") is False:
        yield "Cool dwarfs are not calibrated, so expect them to get too much dust. See `calibrated` in the recipe."
    if n_parts := facts.get("n_parts"):
        counts = ", ".join(f"{band} ({count})" for band, count in n_parts.items())
        yield f"To follow red leaks and wide curves through dust, these bands are sums of several parts: {counts}."
    depths = facts.get("forward_depth_av", {})
    if good := [facts["forward_error_mag"][band] for band, depth in depths.items() if depth >= FULL_DEPTH_AV]:
        shallow = [band for band, depth in depths.items() if depth < FULL_DEPTH_AV]
        but = f", except in {', '.join(shallow)}" if shallow else ""
        yield f"Up to A_V = {FULL_DEPTH_AV}, every model is within {max(good):.3f} mag of full integration{but}."
    yield from shortfalls(grid, facts["bands"])
    yield from facts.get("notes", ())


def shortfalls(grid: Asset, bands: Collection[str]) -> Iterator[str]:
    """For each of these bands that the grid cannot follow through deep dust: how far it errs, and the remedy."""
    facts = grid.metadata
    remedy = (
        "The forward model cannot follow this curve further, so fits behind deeper dust are biased."
        if "n_parts" in facts
        else "The grid is from a version that did not model red leaks. Build it again."
    )
    for band, depth in facts.get("forward_depth_av", {}).items():
        if depth < FULL_DEPTH_AV and band in bands:
            yield (
                f"In {band}, every model of {grid.name!r} is within 0.02 mag up to A_V = {depth:g}, and the worst is "
                f"{facts['forward_error_mag'][band]:.2f} off by {FULL_DEPTH_AV}. {remedy}"
            )
