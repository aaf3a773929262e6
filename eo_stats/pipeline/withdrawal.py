"""Taking out of `published/` what releases up to 0.3.0 put there and may not be public."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import Product
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintage, Vintages


@dataclass(frozen=True)
class Withdrawal:
    """What was done, or would be, to one vintage or one stray folder."""

    what: str
    outcome: str


def reminder(store: Store, products: Sequence[Product]) -> str | None:
    """Return a sentence that asks for `eo-stats withdraw`, if it is due."""
    if any(vintage.due for product in products for vintage in Vintages(store, product.key).all()):
        found = "vintages of an earlier release, which may name parcels or give a sample's seed"
    elif any(Reissues(store, product.presentation).strays() for product in products):
        found = "files that an interrupted command left, which may be confidential"
    else:
        return None
    return f"{store.href('published')} holds {found}. Run `eo-stats withdraw` before you share that folder."


def withdraw(workspace: Workspace, products: Sequence[Product], *, dry_run: bool) -> Iterator[Withdrawal]:
    """Withdraw from every vintage that is due, the oldest first, and finish what an interruption left."""
    store = workspace.store
    for product in products:
        reissues = Reissues(store, product.presentation)
        for vintage in Vintages(store, product.key).all():
            if vintage.due:
                what = f"{product.name} {vintage.period}, vintage {vintage.number}"
                yield Withdrawal(what, _planned(vintage) if dry_run else product.withdraw(workspace, vintage))
        for folder in reissues.strays():
            if not dry_run:
                reissues.remove_stray(folder)
            yield Withdrawal(folder, f"no vintage names it, so it {'would leave' if dry_run else 'left'} published/.")


def _planned(vintage: Vintage) -> str:
    if not vintage.protected:
        return "its settings, paths and sample design would move to confidential/. Its files would stay."
    return (
        f"its lineage and its {len(vintage.record['files'])} files would move to confidential/. "
        "Its tables and its report would be written again, with the figures that may be public."
    )
