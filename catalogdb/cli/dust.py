"""`catalogdb dust`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.analysis.dust import MOST_STARS, SELECTION_SLOPE
from catalogdb.base.text import user_path
from catalogdb.cli.core import DatabasePath, Scheduler, report_stored, show_rows
from catalogdb.cli.selection import (
    Config,
    Region,
    Release,
    Threads,
    Where,
    with_region,
)
from catalogdb.errors import CatalogError
from catalogdb.storage.asset_kinds import ASSET_KINDS

app = typer.Typer()
group = typer.Typer(help="Import, export, query, fit and build dust maps.", no_args_is_help=True)
app.add_typer(group, name="dust")

MapName = Annotated[str, Option(help="What a config's `dust_map` will call the map.")]
Clouds = Annotated[
    int | None, Option(metavar="N", help="How many clouds. By default, as many as the evidence asks for.")
]
Slope = Annotated[float, Option(help="The fall in ln(stars in the catalog) per mag of A_V. Use 0.05 if selected in K.")]
MaxStars = Annotated[int, Option(metavar="N", help="A sightline with more stars is thinned at random.")]


@group.command("import")
def import_map(
    db: DatabasePath,
    file: Annotated[
        Path,
        Argument(
            help="3D: Bayestar (the official file or brutus's) or DECaPS, in HDF5. "
            "2D: a HEALPix map in FITS, such as Planck's, or either of SFD's two images, or their folder."
        ),
    ],
    name: Annotated[str, Option(help="What a config's `dust_map` (3D) or `reddening_map` (2D) will call the map.")],
    av_per_unit: Annotated[
        float | None, Option(metavar="X", help="Mag of A_V per unit of the file. By default, the map's usual factor.")
    ] = None,
    column: Annotated[str | None, Option(help="2D: the column to read. By default AV, EBV or TAU353.")] = None,
    frame: Annotated[str | None, Option(help="2D: galactic or equatorial, in place of the header's.")] = None,
    ordering: Annotated[str | None, Option(help="2D: ring or nested, in place of the header's.")] = None,
    keep_galaxies: Annotated[
        bool, Option("--keep-galaxies", help="2D: keep the map's values toward the LMC, the SMC and M31.")
    ] = False,
) -> None:
    """Store a published dust map, with distances (3D) or without (2D)."""
    from catalogdb.models.dust.readers import is_reddening_map

    dust, file = catalogdb.open(db).dust, user_path(file)
    if is_reddening_map(file):
        asset = dust.import_reddening(
            file,
            name,
            av_per_unit=av_per_unit,
            column=column,
            frame=frame,
            ordering=ordering,
            keep_galaxies=keep_galaxies,
        )
        found = asset.provenance
        typer.echo(
            f"Imported {found['av_per_unit']:g} × {found['quantity']} as the reddening map {name!r}, "
            f"at nside {asset.metadata['nside']}.\n"
            f"It covers {100 * found['sky_fraction']:.3g}% of the sky, "
            f"with a median of {found['ratio_to_bundled']:.3g} times the bundled map's A_V.\n"
            f"Use it with --set reddening_map={name}."
        )
        return
    if file.exists() and (column or frame or ordering or keep_galaxies):
        raise CatalogError(f"{file} is not a 2D map, so leave out --column, --frame, --ordering and --keep-galaxies.")
    asset = dust.import_file(file, name, av_per_unit=av_per_unit, progress=sys.stderr.isatty()).asset
    typer.echo(
        f"Imported {asset.metadata['n_pixels']:,} pixels at {len(asset.metadata['distance_moduli'])} distances "
        f"as {name!r}, with {asset.provenance['av_per_unit']:g} mag of A_V per unit."
    )


@group.command()
def import_query(
    db: DatabasePath,
    query: Annotated[str, Argument(metavar="MAP", help="Such as edenhofer2023, leike2020, marshall, iphas or csfd.")],
    name: Annotated[str, Option(help="What a config's `dust_map` (3D) or `reddening_map` (2D) will call the map.")],
    file: Annotated[Path | None, Option(help="The map's file. By default, the one that dustmaps downloaded.")] = None,
    av_per_unit: Annotated[
        float | None, Option(metavar="X", help="Mag of A_V per unit of the map. By default, its usual factor.")
    ] = None,
    order: Annotated[
        int | None, Option(metavar="N", help="log2 of the pixels' nside. By default, about as fine as the map's own.")
    ] = None,
) -> None:
    """Store a map of the package dustmaps, by sampling it."""
    asset = catalogdb.open(db).dust.import_query(
        query, name, file=file, av_per_unit=av_per_unit, order=order, progress=sys.stderr.isatty()
    )
    report_stored(
        f"Imported {query} as {name!r}, with {asset.provenance['av_per_unit']:.4g} mag of A_V per unit.\n"
        f"Use it with --set {ASSET_KINDS[asset.kind].setting}={name}."
    )


@group.command()
def export(
    db: DatabasePath,
    name: Annotated[str, Argument(metavar="MAP", help="A stored 3D map.")],
    file: Annotated[Path, Argument(metavar="FILE.h5", help="The file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a 3D map in the layout and unit of Bayestar19, which dustmaps opens."""
    catalogdb.open(db).dust.export(name, file, overwrite=overwrite)
    typer.echo(f"Wrote {file}. Open it with dustmaps.bayestar.BayestarQuery, whose values times 3.14 are A_V.")


@group.command(context_settings={"ignore_unknown_options": True})  # lets a latitude be negative
def total(
    db: DatabasePath,
    l: Annotated[float, Argument(help="Galactic longitude, in degrees.")],
    b: Annotated[float, Argument(help="Galactic latitude, in degrees.")],
    name: Annotated[
        str | None, Option("--map", metavar="NAME", help="A stored reddening map. By default, the bundled one.")
    ] = None,
) -> None:
    """Show A_V through the whole Galaxy at a position."""
    typer.echo(f"{catalogdb.open(db).dust.total_av(l, b, name):.3f}")


@group.command(context_settings={"ignore_unknown_options": True})  # lets a latitude be negative
def query(
    db: DatabasePath,
    name: Annotated[str, Argument(metavar="MAP", help="A stored map.")],
    l: Annotated[float, Argument(help="Galactic longitude, in degrees.")],
    b: Annotated[float, Argument(help="Galactic latitude, in degrees.")],
    distances: Annotated[
        list[float] | None, Argument(metavar="[KPC]...", help="Distances. By default, each of the map's own.")
    ] = None,
) -> None:
    """Show a map's A_V and its spread at a position, and whether it is reliable there. Off the map they are NULL."""
    import duckdb

    rows = catalogdb.open(db).dust.query(name, l, b, distances or None)
    rounded = "l, b, round(distance, 4) AS distance, round(av, 3) AS av, round(av_std, 3) AS av_std, reliable"
    show_rows(duckdb.from_arrow(rows).project(rounded), len(rows))


@group.command()
@with_region
def profile(
    db: DatabasePath,
    release: Release = None,
    config: Config = None,
    name: Annotated[str | None, Option(help="The result's name. By default the release's, numbered if taken.")] = None,
    clouds: Clouds = None,
    region: Region = None,
    where: Where = None,
    max_stars: MaxStars = MOST_STARS,
    selection_slope: Slope = SELECTION_SLOPE,
    threads: Threads = None,
) -> None:
    """Fit a foreground and clouds to the selected stars, into the views dust_profiles and dust_clouds."""
    typer.echo(
        catalogdb.open(db).dust.profile(
            release,
            config,
            name=name,
            region=region,
            where=where,
            n_clouds=clouds,
            max_stars=max_stars,
            selection_slope=selection_slope,
            threads=threads,
        )
    )


def _independent(text: str) -> Any:
    return Option(
        metavar="N", help=text, rich_help_panel="Independent pixels of thin clouds, in place of the usual map"
    )


@group.command()
@with_region
def build(
    db: DatabasePath,
    name: MapName,
    release: Release = None,
    config: Config = None,
    refit: Annotated[
        bool, Option("--refit", help="Then fit the stars with the map as their prior, under the map's name.")
    ] = False,
    region: Region = None,
    where: Where = None,
    selection_slope: Slope = SELECTION_SLOPE,
    threads: Threads = None,
    scheduler: Scheduler = None,
    order: Annotated[int | None, _independent("Fit independent pixels, with this log2 of nside.")] = None,
    clouds: Annotated[int | None, _independent("Fit independent pixels, with this many clouds.")] = None,
    min_stars: Annotated[int | None, _independent("Fit independent pixels of at least N good stars (20).")] = None,
    max_stars: Annotated[int | None, _independent("Fit independent pixels, thinned to N stars (5,000).")] = None,
) -> None:
    """Map the dust in front of the stars, as a prior for fits. Run it again to resume."""
    if refit and any(value is not None for value in (order, clouds, min_stars, max_stars)):
        raise CatalogError(
            "With independent pixels each star would count twice. Leave out --refit, or else --order, --clouds, "
            "--min-stars and --max-stars."
        )
    dust = catalogdb.open(db).dust
    shared: dict[str, Any] = {"region": region, "where": where, "threads": threads, "scheduler": scheduler}
    shared["progress"] = sys.stderr.isatty()
    try:
        dust_map = dust.build(
            release,
            config,
            name=name,
            selection_slope=selection_slope,
            order=order,
            n_clouds=clouds,
            min_stars=min_stars,
            max_stars=max_stars,
            **shared,
        )
        report_stored(_built(name, dust_map.asset.metadata, dust_map.asset.provenance))
        if refit:
            report_stored(dust.refit(name, release, config, **shared))
        else:
            advice = f'put dust_map = "{name}" in a config'
            report_stored(f"To use it, {'repeat this with --refit, or ' * dust_map.has_held_out}{advice}.")
    except KeyboardInterrupt:
        typer.echo("Interrupted. Run the same command to resume.", err=True)
        raise typer.Exit(130) from None


def _built(name: str, facts: dict[str, Any], provenance: dict[str, Any]) -> str:
    start = f"Built the map {name!r}: {facts['n_pixels']:,} pixels"
    if "healpix_order" in facts:
        n_short = facts["n_pixels_with_stars"] - facts["n_pixels"]
        return f"{start} of order {facts['healpix_order']}; {n_short:,} more had too few well-fitted stars."
    n_tiles, n_copied = len(facts["tile_spans"]), provenance["n_tiles_copied"]
    copied = f" Of its {n_tiles:,} tiles, {n_copied:,} had not changed, and were copied." if n_copied else ""
    return f"{start}, from {facts['n_stars']:,} well-fitted stars.{copied}"
