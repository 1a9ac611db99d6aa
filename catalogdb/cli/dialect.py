"""The flags and commands that stand for Python's arguments and methods in messages."""

import shlex
from collections.abc import Mapping
from typing import Any

# Every other flag or command is Python's name, with hyphens.
FLAGS = {
    "anchors": "--anchor",
    "bands": "--band",
    "cell_arcsec": "--cell",
    "density_edges": "--density-edge",
    "error_floor_mag": "--error-floor",
    "overrides": "--set",
    "radius_arcsec": "--radius",
}
COMMANDS = {
    "clusters.fit": "cluster fit",
    "dust.import_file": "dust import",
    "dust.import_reddening": "dust import",
    "grids.build": "grid build",
    "grids.import_file": "grid import",
    "noise.import_file": "noise import",
    "offsets.import_file": "offsets import",
    "populations.fit": "population fit",
}


def flag_of(name: str) -> str:
    return FLAGS.get(name, f"--{name.replace('_', '-')}")


def command_of(method: str) -> str:
    return COMMANDS.get(method, method.replace(".", " ").replace("_", "-"))


class CommandLine:
    def argument(self, name: str, value: Any) -> str:
        flag = flag_of(name)
        if value is ... or value is True:
            return flag
        if value is False:
            return f"--no-{flag.removeprefix('--')}"
        values = [f"{key}={each}" for key, each in value.items()] if isinstance(value, Mapping) else [value]
        return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values)

    def call(self, method: str, values: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
        words = ["catalogdb", command_of(method), *(["DB"] if values and method != "init" else [])]
        words += [shlex.quote(str(value)) for value in values]
        return f"`{' '.join([*words, *(self.argument(name, value) for name, value in keywords.items())])}`"
