"""Taking out of `published/` what releases up to 0.3.0 put there and may not be public."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import geopandas as gpd

from eo_stats.core.frames import read_features
from eo_stats.core.settings import PRODUCTS
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import TERRITORY
from eo_stats.products.detection import TREES
from eo_stats.products.holdings import read_holdings
from eo_stats.products.protection import Protection
from eo_stats.publication.masking import PRIMARY, SUPPRESSION, hidden_count, masked
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import PROTECTED, Vintage, Vintages
from eo_stats.sources.layers import Layers


@dataclass(frozen=True)
class Withdrawal:
    """What was done, or would be, to one vintage or one stray folder."""

    what: str
    outcome: str


def reminder(store: Store) -> str | None:
    """Return a sentence that asks for `eo-stats withdraw`, if it is due."""
    if any(vintage.due for product in PRODUCTS for vintage in Vintages(store, product).all()):
        found = "vintages of an earlier release, which may name parcels or give a sample's seed"
    elif any(Reissues(store, product).strays() for product in PRODUCTS):
        found = "files that an interrupted command left, which may be confidential"
    else:
        return None
    return f"{store.href('published')} holds {found}. Run `eo-stats withdraw` before you share that folder."


def withdraw(workspace: Workspace, *, dry_run: bool) -> Iterator[Withdrawal]:
    """Withdraw from every vintage that is due, the oldest first, and finish what an interruption left."""
    store = workspace.store
    for product in PRODUCTS:
        reissues = Reissues(store, product)
        for vintage in Vintages(store, product).all():
            if vintage.due:
                what = f"{product.replace('_', '-')} {vintage.period}, vintage {vintage.number}"
                yield Withdrawal(what, _planned(vintage) if dry_run else _withdraw(workspace, vintage))
        for folder in reissues.strays():
            if not dry_run:
                reissues.remove_stray(folder)
            yield Withdrawal(folder, f"no vintage names it, so it {'would leave' if dry_run else 'left'} published/.")


def _planned(vintage: Vintage) -> str:
    if vintage.product not in PROTECTED:
        return "its settings, paths and sample design would move to confidential/. Its files would stay."
    return (
        f"its lineage and its {len(vintage.record['files'])} files would move to confidential/. "
        "Its tables and its report would be written again, with the figures that may be public."
    )


def _withdraw(workspace: Workspace, vintage: Vintage) -> str:
    store = workspace.store
    reissues = Reissues(store, vintage.product)
    if vintage.product not in PROTECTED:
        reissues.withdraw_lineage(vintage)
        return "its settings, paths and sample design are now in confidential/."
    if not vintage.is_whole():
        reissues.withdraw_files(vintage, None, None)
        return f"it is damaged, so what is left of it is now in confidential/. Run {vintage.period} again."
    zones = vintage.zones()
    table = vintage.table(confidential=True)
    layers = _layers(store, vintage)
    holdings = None
    if vintage.product == "orchards" and (
        layer := workspace.settings.orchards and workspace.settings.orchards.holdings
    ):
        holdings = read_holdings(Layers(workspace, vintage.period.year), layer, zones.geometry.iloc[0], zones.crs.srs)
    protection = Protection(store, vintage.product, vintage.period, zones, vintage.lineage, layers or {}, holdings)
    if layers is None:
        reissues.withdraw_files(vintage, table.assign(**{SUPPRESSION: PRIMARY}), protection.facts(checked=False))
        return f"its detections are gone, so it cannot be checked and is all hidden. Run {vintage.period} again."
    protected = protection.protect(table, vintage)
    protected.withdraw_exposing()
    withdrawn = reissues.withdraw_files(vintage, protected.table, protected.facts)
    public = masked(protected.table)
    return (
        f"{hidden_count(public):,} of its {len(public):,} figures are hidden. "
        f"The original files are in {store.href(str(withdrawn.confidential_key))}"
    )


def _layers(store: Store, vintage: Vintage) -> dict[str, gpd.GeoDataFrame] | None:
    """Return the features that a vintage's figures are made of, or None if the store no longer has them."""
    keys = dict(vintage.record.get("layers", {}))
    if vintage.product == "orchards":
        if not store.has(f"{vintage.lineage['map']}/{TREES}"):
            return None
        keys = keys or _unrecorded_orchards(store, vintage)
    if not keys or not all(map(store.has, keys.values())):
        return None
    return {name: read_features(store, key) for name, key in keys.items()}


def _unrecorded_orchards(store: Store, vintage: Vintage) -> dict[str, str]:
    """Find the orchards that add up to a vintage's area: with `orchards.holdings`, its record named no layer."""
    area = vintage.table(level=TERRITORY, indicator="area")["map_count"].sum()
    for key in store.files(f"{vintage.lineage['map']}/orchards"):
        if key.endswith("/orchards.parquet") and math.isclose(
            read_features(store, key).area.sum() / 1e4, area, rel_tol=1e-4
        ):
            return {"orchards": key}
    return {}
