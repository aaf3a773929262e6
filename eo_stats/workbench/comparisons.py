"""The comparisons' page, their reports, and promotion."""

import mimetypes

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from eo_stats.core.settings import LandUse
from eo_stats.core.store import Facts
from eo_stats.models.registry import Registry, name_in
from eo_stats.products import promotion
from eo_stats.products.fieldwork import SAMPLED
from eo_stats.publication.comparisons import Comparisons, field_units, score
from eo_stats.workbench.access import Signed
from eo_stats.workbench.rendering import page

router = APIRouter(prefix="/comparisons")


class Promotion(BaseModel):
    """A version to promote; none undoes the last promotion."""

    model: str | None = None
    force: bool = False


@router.get("")
def comparisons(visitor: Signed) -> Response:
    """List each product's comparisons and promotions."""
    workspace, products = visitor.workspace, {}
    registry = Registry.of(workspace)
    versions = registry.labels()
    for name in (name for name in visitor.products if name in SAMPLED):
        settings, others = workspace.product(name), workspace.settings.products.values()
        foreign = {name_in(other.model) for other in others} - {name_in(settings.model)}
        products[name] = {
            "champion": registry.find(settings.model),
            "candidates": [label for label in versions if name_in(label) not in foreign]
            + list(settings.maps if isinstance(settings, LandUse) else []),
            "comparisons": Comparisons(workspace.store, name).all()[::-1],
            "promotions": promotion.promotions(workspace.store, name)[::-1],
        }
    return page(visitor, "comparisons", products=products, score=score, field_units=field_units)


@router.get("/{product}/{number}/{name}")
def file(visitor: Signed, product: str, number: int, name: str) -> Response:
    """Serve a file that a comparison's record names, and nothing else."""
    # A comparison of detectors maps their trees, and revises every zone's figures.
    visitor.require(product, confidential=not visitor.may_see_places(product))
    record = Comparisons(visitor.workspace.store, product).get(number)
    if name not in record["files"]:
        raise HTTPException(404)
    return Response(
        visitor.workspace.store.read_bytes(f"{record['folder']}/{name}"), media_type=mimetypes.guess_type(name)[0]
    )


@router.post("/promote")
def promote(visitor: Signed, product: str, asked: Promotion) -> Facts:
    """Move the champion."""
    visitor.require(product, writing=True)
    if not visitor.may_promote:
        raise HTTPException(403)
    if asked.model is None:
        return promotion.undo_promotion(visitor.workspace, product, visitor.name)
    # Only a registered version: any other reference could name a folder of the server.
    if asked.model not in Registry.of(visitor.workspace).labels():
        raise HTTPException(404)
    return promotion.promote(visitor.workspace, product, asked.model, visitor.name, force=asked.force)
