"""The comparisons' page, their reports, and promotion."""

import mimetypes
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from eo_stats.ml.registry import Registry, name_in
from eo_stats.pipeline import promotion
from eo_stats.pipeline.product import product_named
from eo_stats.publication.comparison_records import Comparisons, field_units, score
from eo_stats.workbench.permissions import SignedIn
from eo_stats.workbench.rendering import page

router = APIRouter(prefix="/comparisons")


class Promotion(BaseModel):
    """A version to promote; none undoes the last promotion."""

    model: str | None = None
    force: bool = False


@router.get("")
def comparisons(current_user: SignedIn) -> Response:
    """List each product's comparisons and promotions."""
    workspace = current_user.workspace
    products = {}
    registry = Registry.of(workspace)
    versions = registry.labels()
    for name in current_user.products:
        scoring = product_named(name).scoring
        if scoring is None:
            continue
        settings = workspace.product(name)
        others = workspace.settings.products.values()
        foreign = {name_in(other.model) for other in others} - {name_in(settings.model)}
        products[name] = {
            "champion": registry.find(settings.model),
            "candidates": [label for label in versions if name_in(label) not in foreign]
            + scoring.outside_names(workspace),
            "comparisons": Comparisons(workspace.store, name).all()[::-1],
            "promotions": promotion.promotions(workspace.store, name)[::-1],
        }
    return page(current_user, "comparisons", products=products, score=score, field_units=field_units)


@router.get("/{product}/{number}/{name}")
def file(current_user: SignedIn, product: str, number: int, name: str) -> Response:
    """Serve a file that a comparison's record names, and nothing else."""
    # A comparison of detectors maps their trees, and revises every zone's figures.
    current_user.require(product, confidential=not current_user.may_see_places(product))
    record = Comparisons(current_user.workspace.store, product).get(number)
    if name not in record["files"]:
        raise HTTPException(404)
    return Response(
        current_user.workspace.store.read_bytes(f"{record['folder']}/{name}"), media_type=mimetypes.guess_type(name)[0]
    )


@router.post("/promote")
def promote(current_user: SignedIn, product: str, asked: Promotion) -> Mapping[str, Any]:
    """Move the champion."""
    current_user.require(product, writing=True)
    if not current_user.may_promote:
        raise HTTPException(403)
    if asked.model is None:
        return promotion.undo_promotion(current_user.workspace, product, current_user.name)
    # Only a registered version: any other reference could name a folder of the server.
    if asked.model not in Registry.of(current_user.workspace).labels():
        raise HTTPException(404)
    return promotion.promote(
        current_user.workspace, product_named(product), asked.model, current_user.name, force=asked.force
    )
