"""The labelling page, and the units that it asks for and saves."""

import time
from typing import Annotated

import shapely
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.views.reference_imagery import ReferenceImagery
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.samples.labelling import Labelling
from eo_stats.pipeline.samples.readings import decided
from eo_stats.pipeline.samples.versions import Samples, sample_of
from eo_stats.publication.vintages import Vintages
from eo_stats.workbench.permissions import SignedIn
from eo_stats.workbench.rendering import inline, page

router = APIRouter(prefix="/labelling")
# Metres shown around a point, and around a plot.
_AROUND_POINT = 50
_AROUND_PLOT = 8
# Months published meanwhile show after this many seconds.
_FRESH = 120


class Label(BaseModel, extra="allow"):
    """A unit's name, and what an observer says of it in the product's own fields."""

    unit: str


def _desk(current_user: SignedIn, product: str, period: str, sample: int) -> Labelling:
    current_user.require(product, writing=True)
    sampling = product_named(product).sampled()
    found = sample_of(current_user.workspace, product, sample)
    return Labelling(current_user.workspace, sampling, found, Month.parse(period), current_user.name)


def _is_on_screen(product: str) -> bool:
    sampling = product_named(product).sampling
    return sampling is not None and sampling.label_model is not None


OpenLabelling = Annotated[Labelling, Depends(_desk)]


@router.get("")
def labelling(current_user: SignedIn, product: str | None = None, period: str | None = None) -> Response:
    """Show the newest sample of a product, for a published month."""
    store = current_user.workspace.store
    samples = {
        name: Samples(store, name).latest()
        for name in current_user.products
        if _is_on_screen(name) and current_user.may_run(name)
    }
    drawn = {name: sample for name, sample in samples.items() if sample}
    if not drawn:
        return page(current_user, "labelling", desk=None, allowed=bool(samples))
    product = product if product in drawn else next(iter(drawn))
    sample = drawn[product]
    periods = [str(month) for month in sorted({*Vintages(store, product).periods(), *sample.periods()}, reverse=True)]
    desk = _desk(current_user, product, period if period in periods else periods[0], sample.number)
    return page(current_user, "labelling", desk=desk, products=list(drawn), periods=periods)


_shown: dict[tuple[int, str, Month], tuple[ReferenceImagery, float]] = {}


def _evidence(workspace: Workspace, product: str, period: Month) -> ReferenceImagery:
    now = time.monotonic()
    key = (id(workspace), product, period)
    for stale in [old for old, (_, until) in list(_shown.items()) if until < now]:
        _shown.pop(stale, None)
    return _shown.setdefault(key, (ReferenceImagery(workspace, product, period), now + _FRESH))[0]


def _unit(desk: Labelling, name: str) -> Metadata:
    """Return all that is shown of a unit. Its stratum is left out, since it tells what the map says."""
    if name not in desk.sample.units.index:
        raise InputError(f"Sample {desk.sample.number} has no unit '{name}'. Reload the page.")
    unit = desk.sample.units.loc[name]
    place = shapely.Point(unit["x"], unit["y"])
    shape = shapely.from_wkb(unit["outline"]) if "outline" in unit else place
    view = shape.buffer(_AROUND_POINT if shape is place else _AROUND_PLOT).bounds
    dates = []
    for month in filter(None, (desk.earlier, desk.period)):
        evidence = _evidence(desk.workspace, desk.product, month)
        box, photo, flown = evidence.photo(view, desk.sample.crs)
        given = desk.sample.annotations_by_unit(month).get(name, {})
        # A second reading must not see the first; the earlier date is shown so that only true change is recorded.
        known = given.get(desk.author) or (decided(given) if month != desk.period else {})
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
def upcoming(desk: OpenLabelling, shown: Annotated[list[str] | None, Query(max_length=20)] = None) -> Metadata | None:
    """Return this person's next unit, other than those that their page already holds."""
    return next((_unit(desk, name) for name in desk.upcoming(1, shown or [])), None)


@router.post("/label")
def save(desk: OpenLabelling, label: Label) -> None:
    """Save one label."""
    if desk.sampling.label_model is None:
        raise HTTPException(404)
    given = label.model_dump(exclude={"unit"}, exclude_none=True)
    try:
        checked = desk.sampling.label_model.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    # What the product does not know is kept, so that it is refused rather than saved as "cannot tell".
    desk.save(label.unit, given | checked)


@router.post("/undo")
def undo(desk: OpenLabelling) -> Metadata | None:
    """Withdraw this person's last label, and return its unit."""
    name = desk.undo()
    return None if name is None else _unit(desk, name)


@router.get("/progress")
def progress(current_user: SignedIn, desk: OpenLabelling) -> Response:
    """Return the panel of how far the labelling is."""
    return page(current_user, "progress", desk=desk, state=desk.progress())
