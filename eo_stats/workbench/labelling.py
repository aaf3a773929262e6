"""The labelling page, and the units that it asks for and saves."""

import time
from typing import Annotated

import shapely
from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from eo_stats.core.errors import InputError
from eo_stats.core.grid import outline_of
from eo_stats.core.periods import Month
from eo_stats.core.store import Facts
from eo_stats.core.workspace import Workspace
from eo_stats.products.evidence import Evidence
from eo_stats.products.fieldwork import SAMPLED, sample_of, sampled_product
from eo_stats.products.labelling import Labelling
from eo_stats.products.samples import Samples
from eo_stats.publication.vintages import Vintages
from eo_stats.workbench.access import Signed
from eo_stats.workbench.rendering import inline, page

router = APIRouter(prefix="/labelling")
# Metres shown around a point, and around a plot.
_AROUND_POINT, _AROUND_PLOT = 50, 8
# Months published meanwhile show after this many seconds.
_FRESH = 120


class Label(BaseModel):
    """What an observer saves. With no class and no count, it cannot be told."""

    unit: str
    ref_class: str | None = None
    counted: int | None = Field(default=None, ge=0, le=1_000_000)
    orchard_percent: float | None = Field(default=None, ge=0, le=100)


def _desk(visitor: Signed, product: str, period: str, sample: int) -> Labelling:
    visitor.require(product, writing=True)
    found = sample_of(visitor.workspace, sampled_product(product), sample)
    return Labelling(visitor.workspace, product, found, Month.parse(period), visitor.name)


Desk = Annotated[Labelling, Depends(_desk)]


@router.get("")
def labelling(visitor: Signed, product: str | None = None, period: str | None = None) -> Response:
    """Show the newest sample of a product, for a published month."""
    store = visitor.workspace.store
    samples = {
        name: Samples(store, name).latest() for name in visitor.products if name in SAMPLED and visitor.may_run(name)
    }
    drawn = {name: sample for name, sample in samples.items() if sample}
    if not drawn:
        return page(visitor, "labelling", desk=None, allowed=bool(samples))
    product = product if product in drawn else next(iter(drawn))
    sample = drawn[product]
    periods = [str(month) for month in sorted({*Vintages(store, product).periods(), *sample.periods()}, reverse=True)]
    desk = _desk(visitor, product, period if period in periods else periods[0], sample.number)
    return page(visitor, "labelling", desk=desk, products=list(drawn), periods=periods)


_shown: dict[tuple[int, str, Month], tuple[Evidence, float]] = {}


def _evidence(workspace: Workspace, product: str, period: Month) -> Evidence:
    now, key = time.monotonic(), (id(workspace), product, period)
    for stale in [old for old, (_, until) in list(_shown.items()) if until < now]:
        _shown.pop(stale, None)
    return _shown.setdefault(key, (Evidence(workspace, product, period), now + _FRESH))[0]


def _unit(desk: Labelling, name: str) -> Facts:
    """Return all that is shown of a unit. Its stratum is left out, since it tells what the map says."""
    if name not in desk.sample.units.index:
        raise InputError(f"Sample {desk.sample.number} has no unit '{name}'. Reload the page.")
    unit = desk.sample.units.loc[name]
    place = shapely.Point(unit["x"], unit["y"])
    shape = shapely.from_wkb(unit["outline"]) if "outline" in unit else place
    view, dates = shape.buffer(_AROUND_POINT if shape is place else _AROUND_PLOT).bounds, []
    for month in filter(None, (desk.earlier, desk.period)):
        evidence = _evidence(desk.workspace, desk.product, month)
        box, photo, flown = evidence.photo(view, desk.sample.crs)
        given = desk.sample.opinions(month).get(name, {})
        # A second opinion must not see the first; the earlier date is shown so that only true change is recorded.
        known = given.get(desk.author) or (next(filter(None, given.values()), {}) if month != desk.period else {})
        dates.append(
            {
                "period": str(month),
                "photo": None if photo is None else inline(photo),
                "flown": flown,
                "bounds": outline_of(box).bounds,
                "chips": [
                    {"month": str(chip.month), "image": inline(chip.colours), "ndvi": chip.ndvi}
                    for chip in evidence.chips(place)
                ],
                "label": known.get(desk.column),
            }
        )
    rings = [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(shapely.get_parts(shape))]
    return {"name": name, "place": [place.x, place.y], "rings": rings, "dates": dates}


@router.get("/next")
def upcoming(desk: Desk, shown: Annotated[list[str] | None, Query(max_length=20)] = None) -> Facts | None:
    """Return this person's next unit, other than those that their page already holds."""
    return next((_unit(desk, name) for name in desk.upcoming(1, shown or [])), None)


@router.post("/label")
def save(desk: Desk, label: Label) -> None:
    """Save one label."""
    desk.save(label.unit, label.model_dump(exclude={"unit"}, exclude_none=True))


@router.post("/undo")
def undo(desk: Desk) -> Facts | None:
    """Withdraw this person's last label, and return its unit."""
    name = desk.undo()
    return None if name is None else _unit(desk, name)


@router.get("/progress")
def progress(visitor: Signed, desk: Desk) -> Response:
    """Return the panel of how far the labelling is."""
    return page(visitor, "progress", desk=desk, state=desk.progress())
