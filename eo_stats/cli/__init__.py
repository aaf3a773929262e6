"""The `eo-stats` command. Each subcommand imports its work when it runs, so that help is instant."""

import sys
from typing import Annotated

import typer

from eo_stats import __version__
from eo_stats.cli import (
    comparisons,
    disclosure,
    estimates,
    exports,
    imagery,
    models,
    operations,
    production,
    regions,
    samples,
)
from eo_stats.core.errors import EoStatsError
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.parallel import bound_library_threads

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _group in (production, regions, operations, imagery, models, samples, estimates, comparisons, exports, disclosure):
    app.add_typer(_group.app)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Official land-use and orchard statistics from Earth Observation, with standard errors."""
    if "--help" not in sys.argv:
        bound_library_threads()


def main() -> None:
    """Run the command, and end a fault that the user can correct with one message."""
    reuse_freed_memory()
    try:
        app(prog_name="eo-stats")
    except (EoStatsError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
