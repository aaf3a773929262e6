"""Five simulated years of the Lot, labelled once a year: the nowcasts, and change under label errors."""

import os
from dataclasses import replace

from benchmarks.intervals import corine
from benchmarks.scenarios import row
from tests.earth.land_use.monthly_scenarios import Years, monthly_summary

REDRAWS = int(os.environ.get("REDRAWS", 40))
# CORINE's discontinuous urban fabric.
_BUILT = "112"


def main() -> None:
    lot = replace(corine(1.1), levels=())
    for swing, cloud in ((0.02, 0), (0.02, 0.1), (0.2, 0.1)):
        years = Years(lot, _BUILT, swing=swing, cloud=cloud)
        title = f"A map that swings by {swing:.0%}, and misses up to {cloud:.0%} in winter, {REDRAWS} redraws"
        row(title, monthly_summary(years.areas(REDRAWS)))
    readings = {"read once": False, "confirmed": True}
    row("Change over the truth", {name: years.changed(REDRAWS, confirm=own) for name, own in readings.items()})
