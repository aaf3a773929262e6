"""The rows of the `intervals` benchmark that redraw a sample under a known fault."""

from dataclasses import replace

from tests.earth.land_use.scenarios import Population, class_unreadable, small_zones, unseen_flow, zone_silent
from tests.earth.orchards.scenarios import Orchards, commune_trees, simulated_plots, territory_figure

# CORINE's codes.
_PASTURE = "231"
_ARABLE = "211"
_BUILT = "112"
_WATER = ["511", "512"]


def row(name: str, figures: dict[str, float]) -> None:
    print(f"{name}: " + "; ".join(f"{key} {value:,.4g}" for key, value in figures.items()), flush=True)


def land_use(lot: Population, draws: int) -> None:
    print(f"Faults in the Lot, with a simulated map, {draws} redraws")
    whole = replace(lot, levels=())
    row("Cannot tell on 35 % of pasture", class_unreadable(whole, _PASTURE, draws))
    by_canton = replace(lot, levels=("canton",), stratify_by="canton")
    row("One zone that stratifies answers at 35 %", zone_silent(by_canton, "3", draws))
    row("Land use by commune", small_zones(lot.areas(draws), "commune", _WATER))
    row("A flow of 0.02 % of the territory", unseen_flow(whole, _ARABLE, _BUILT, 0.0002, draws))


def orchards(draws: int) -> None:
    print(f"A simulated département of orchards, {draws} redraws")
    for missed in (0, 0.1, 0.2):
        table = Orchards(simulated_plots(missed=missed)).redrawn(draws, ["territory", "commune"])
        row(f"{missed:.0%} missed, trees by commune", commune_trees(table))
        for indicator in ("trees", "area", "density"):
            row(f"{missed:.0%} missed, {indicator}", territory_figure(table, indicator))
    table = Orchards(simulated_plots(missed=0.1), size=2000).redrawn(draws, ["territory"])
    for indicator in ("trees", "area"):
        row(f"10% missed, 2,000 plots, {indicator}", territory_figure(table, indicator))
