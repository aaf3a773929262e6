"""What alerts, a register, three-year averages and field visits gain, on CORINE in the Lot with a simulated map."""

import os
from dataclasses import replace

from benchmarks.intervals import corine
from benchmarks.scenarios import row
from tests.earth.land_use.change_scenarios import artificialisation, field_visits, register, rotation, small_flow

REDRAWS = int(os.environ.get("REDRAWS", 300))
# CORINE's codes.
_BUILT = "112"
_ARABLE = "211"
_PASTURE = "231"
_FARMLAND = [_ARABLE, _PASTURE, "242"]
_FOREST = "311"


def main() -> None:
    lot = replace(corine(1.1), levels=())
    for recall in (0, 0.5, 0.8, 0.95):
        row(f"Artificialisation, alerts' recall {recall}", artificialisation(lot, _PASTURE, _BUILT, recall, REDRAWS))
    row("A flow of 0.3 %", small_flow(lot, _PASTURE, _ARABLE, REDRAWS))
    for wrong in (0, 0.02):
        row(f"A register, {wrong:.0%} of it wrong", register(lot, _FARMLAND, REDRAWS, wrong))
    row("Rotation", rotation(lot, _FOREST, REDRAWS))
    row("Field visits", field_visits(lot, _PASTURE, _ARABLE, REDRAWS))
