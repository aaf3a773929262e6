"""The calendar of months: what is published, and what failed and why."""

from fastapi import APIRouter, Response

from eo_stats.pipeline.failures import FailedRuns, reasons_of
from eo_stats.publication.vintages import Vintages
from eo_stats.workbench.permissions import SignedIn
from eo_stats.workbench.rendering import page

router = APIRouter()


@router.get("/production")
def production(current_user: SignedIn) -> Response:
    """Show each product's months. The page itself asks Airflow which are running."""
    store = current_user.workspace.store
    products = {}
    for name in current_user.products:
        vintages = Vintages(store, name)
        published = {str(month): vintages.get(month) for month in vintages.periods()}
        holds = {
            str(month): {**hold, "reasons": reasons_of(hold)} for month, hold in FailedRuns(store, name).all().items()
        }
        years = [int(month[:4]) for month in (*published, *holds)]
        products[name] = {
            "published": published,
            "holds": holds,
            "years": range(max(years), min(years) - 1, -1) if years else [],
        }
    return page(current_user, "production", products=products)
