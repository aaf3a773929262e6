"""The command that withdraws what an earlier release published and may not be public."""

from typing import Annotated

import typer

from eo_stats.cli.display import showing_progress

app = typer.Typer()


@app.command()
def withdraw(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
) -> None:
    """Move to confidential/ what releases up to 0.3.0 put in published/ and may not be public."""
    with showing_progress():
        from eo_stats.core import progress
        from eo_stats.core.workspace import Workspace
        from eo_stats.pipeline import withdrawal
        from eo_stats.pipeline.product import all_products

        done = []
        for step in withdrawal.withdraw(Workspace.open(), all_products(), dry_run=dry_run):
            progress.doing(f"Done with {step.what}")
            done.append(f"{step.what}: {step.outcome}")
    if done:
        done.append("Nothing was changed." if dry_run else "Replace any copy of published/ that you have shared.")
    typer.echo("\n".join(done) or "There is nothing to withdraw.")
