"""The commands that estimate from a sample given as files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eo_stats.cli.display import showing_progress
from eo_stats.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
estimate = typer.Typer(no_args_is_help=True, help="Estimate from a sample and its strata, given as CSV or Excel files.")
app.add_typer(estimate, name="estimate")

Out = Annotated[str, typer.Option(help="A .csv or .parquet file, or - for CSV on standard output.")]
ClassColumn = Annotated[str | None, typer.Option(help="The column of observed classes, if it is not ref_class.")]
StratumColumn = Annotated[str | None, typer.Option(help="The column of strata, if it is not stratum.")]


def write_table(table: pd.DataFrame, out: str, inputs: list[Path | None]) -> None:
    """Write a result as CSV or Parquet, but never over one of its inputs."""
    from eo_stats.core.csv_output import to_csv
    from eo_stats.core.local_files import replacing

    if out == "-":
        sys.stdout.buffer.write(to_csv(table))
        return
    path = Path(out)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out} must end in .csv or .parquet. Use - for standard output.")
    if path.resolve() in [source.resolve() for source in inputs if source]:
        raise InputError(f"{out} is one of the inputs. Choose another name for the result.")
    with replacing(path) as draft:
        draft.write_bytes(to_csv(table) if path.suffix.lower() == ".csv" else table.to_parquet(index=False))


@estimate.command()
def areas(
    sample: Annotated[
        list[Path],
        typer.Option(help="A row a point: stratum, ref_class, and map_class if any. Repeat it for a second reading."),
    ],
    strata: Annotated[Path | None, typer.Option(help="A row a stratum: stratum, and area_ha or n_units.")] = None,
    out: Out = "-",
    method: Annotated[
        str, typer.Option(help="stratified, or with probabilities: regression, difference, greg.")
    ] = "stratified",
    by: Annotated[str | None, typer.Option(help="A column of the sample that gives domains.")] = None,
    class_column: ClassColumn = None,
    stratum_column: StratumColumn = None,
) -> None:
    """Estimate areas by class, the map's accuracy, and change if the points have two dates."""
    from eo_stats.earth.surveys.from_files import areas_from_files
    from eo_stats.publication.quoting import with_quote

    with showing_progress():
        columns = {"ref_class": class_column, "stratum": stratum_column}
        table = areas_from_files(sample[0], strata, method, by, columns=columns, other_readings=sample[1:])
    write_table(with_quote(table), out, [*sample, strata])


@estimate.command()
def trees(
    sample: Annotated[Path, typer.Option(help="A row a plot: stratum, detected, counted.")],
    strata: Annotated[Path, typer.Option(help="A row a stratum: stratum, n_units, detected_total.")],
    out: Out = "-",
    method: Annotated[
        str, typer.Option(help="combined-ratio, separate-ratio, difference or expansion.")
    ] = "combined-ratio",
) -> None:
    """Estimate the number of trees from detections and counted plots."""
    from eo_stats.earth.surveys.from_files import trees_from_files
    from eo_stats.publication.quoting import with_quote

    with showing_progress():
        table = trees_from_files(sample, strata, method)
    write_table(with_quote(table), out, [sample, strata])
