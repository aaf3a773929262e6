"""Publishing the sum of several territories, in a store of its own."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from eo_stats import __version__
from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Period
from eo_stats.core.records import fingerprint
from eo_stats.estimation.table import KEYS, SUPPRESSED
from eo_stats.pipeline.combination.parts import Part, find_parts
from eo_stats.pipeline.combination.regions import Region
from eo_stats.pipeline.combination.table import Combined, combined_table, in_new_zones
from eo_stats.pipeline.product import Product
from eo_stats.publication.causes import CAUSES, causes_since
from eo_stats.publication.combined_presentation import CombinedPresentation
from eo_stats.publication.draft import Draft
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.records import Lineage, VintageDetails
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.summation import PART
from eo_stats.publication.vintages import Vintage, Vintages


@dataclass(frozen=True)
class Combination:
    """A period's sum, checked and ready to publish."""

    region: Region
    product: Product
    parts: Sequence[Part]
    combined: Combined
    planned: float

    @classmethod
    def of(cls, region: Region, product: Product, period: Period) -> Combination:
        """Add up the territories' current vintages, or refuse to. Nothing is written."""
        if len(region.workspaces) < 2:
            raise InputError("Name at least two workspaces to add up.")
        planned = time.time()
        progress.doing(f"Reading {product.name} of {period} in {len(region.workspaces)} workspaces")
        parts = find_parts(region.workspaces, product, period, region.levels)
        progress.doing("Adding up")
        combined = combined_table(parts, product.summation, region.whole)
        _require_own_store(region, product, parts)
        return cls(region, product, parts, combined, planned)

    def publish(self, record: VintageDetails) -> Vintage:
        """Make it the period's current vintage, unless that has the same figures, and return the current vintage."""
        store = self.region.store
        store.check()
        withdraw_from_sums(self.region, self.product)
        presentation = CombinedPresentation(self.product.presentation)
        publisher = Publisher(store, presentation)
        period = self.parts[0].vintage.covers
        table = self.combined.table
        sources = sorted((part.code, part.vintage.number) for part in self.parts)
        content_hash = fingerprint([sources, str(pd.util.hash_pandas_object(table.round(6), index=False).sum())])
        submission = Submission(content_hash, self.planned, record, causes=self._causes)
        current = Vintages(store, self.product.key).current(period)
        if current and (reason := publisher.reason_to_keep(current, submission)):
            progress.done(f"{reason}: vintage {current.number} of {period} stands.")
            return current
        self._tell_limits()
        progress.doing(f"Publishing {period}")
        lineage = self._lineage()
        month = min(part.vintage.period for part in self.parts)
        draft = Draft(presentation.subject, month, table, self.combined.zones, lineage, reason=record.get("reason"))
        vintage = publisher.publish(draft, submission)
        progress.done(f"Published vintage {vintage.number} of {period}, from {len(self.parts)} territories.")
        return vintage

    def _tell_limits(self) -> None:
        if left_out := self.combined.left_out:
            progress.done(
                f"The whole has no {listing(left_out, 20)}: a territory lacks them, or measures them between other "
                "dates, or they cannot be added up."
            )
        counted = [part.folder for part in self.parts if part.rows["se"].isna().all()]
        if 0 < len(counted) < len(self.parts):
            progress.done(f"The whole has no standard errors, since {listing(counted)} gave only map counts.")

    def _lineage(self) -> Lineage:
        lineages = [part.vintage.lineage for part in self.parts]
        lineage: Lineage = {
            "name": self.region.whole.name,
            "simulated": lineages[0]["simulated"],
            "credits": list(dict.fromkeys(credit for own in lineages for credit in own["credits"])),
            "eo_stats": __version__,
            "classes": lineages[0]["classes"],
            "since": min(filter(None, (own["since"] for own in lineages)), default=None),
            "combination": {
                "parts": [part.record for part in self.parts],
                "level": self.region.whole.level,
                "levels": list(self.region.levels),
                "left_out": self.combined.left_out,
            },
            # It has no run, model or sample of its own.
            "plan": "",
            "map": "",
            "model": {"label": "", "run_id": "", "key": "", "architecture": "", "encoder": "", "scores": {}},
            "sample": None,
        }
        if "reference" in lineages[0]:
            lineage["reference"] = min((own["reference"] for own in lineages), key=lambda own: own["period"])
        return lineage

    def _causes(self, previous: Vintage) -> pd.DataFrame:
        """Add up the causes of the territories' own revisions. Those of ratios do not add up."""
        before = {own["code"]: own["vintage"] for own in previous.lineage["combination"]["parts"]}
        each = [causes_since(own.vintage, before[own.code]).assign(**{PART: n}) for n, own in enumerate(self.parts)]
        rows = in_new_zones(pd.concat(each, ignore_index=True), self.combined.members)
        rows = rows[(rows["terms"] == 1) | ~rows["indicator"].isin(self.product.summation.ratios)]
        causes = rows.groupby(KEYS, as_index=False)[CAUSES].sum()
        # This store has no confidential side, so it keeps nothing of a figure that is hidden, or was.
        for table in (self.combined.table, previous.table()):
            causes = causes.merge(table.loc[table["quality"] != SUPPRESSED, KEYS])
        return causes


def _require_own_store(region: Region, product: Product, parts: Sequence[Part]) -> None:
    """Refuse a store in which the vintages of another whole would be taken for earlier ones of this."""
    url = region.store.url
    if any(own.store.url == url or str(own.home) == url for own in region.workspaces):
        raise InputError(f"{url} belongs to one of the workspaces. Give --out a folder of its own.")
    for vintage in Vintages(region.store, product.key).all()[:1]:
        if "combination" not in vintage.lineage:
            raise InputError(f"{url} holds a workspace's own figures. Give --out a folder of its own.")
        earlier = {own["code"] for own in vintage.lineage["combination"]["parts"]}
        if differing := earlier.symmetric_difference(part.code for part in parts):
            raise InputError(
                f"{url} holds the sum of other territories, which differ by {listing(sorted(differing))}. "
                "Name the same ones, or give --out another folder."
            )


def withdraw_from_sums(region: Region, product: Product) -> None:
    """Withdraw from the published sums the figures that their territories have withdrawn since."""
    if not product.presentation.subject.protected:
        return
    presentation = CombinedPresentation(product.presentation)
    published = Vintages(region.store, product.key).all()
    own_vintages = _by_code(region, product) if published else {}
    for vintage in published:
        combination = vintage.lineage["combination"]
        parts = []
        for record in combination["parts"]:
            folder, vintages = own_vintages[record["code"]]
            parts.append(Part(folder, vintages.get(vintage.covers, record["vintage"]), combination["levels"]))
        if all(part.vintage.key == record["folder"] for part, record in zip(parts, combination["parts"], strict=True)):
            continue
        table = vintage.table()
        whole = replace(region.whole, code=table["territory"].iloc[0], level=combination["level"])
        now = combined_table(parts, product.summation, whole).table
        hidden = table[KEYS].merge(now, "left", KEYS)["quality"] == SUPPRESSED
        if (rows := hidden & (table["quality"] != SUPPRESSED)).any():
            Reissues(region.store, presentation).hide(vintage, rows)
            progress.done(
                f"Withdrew {rows.sum():,} figures from vintage {vintage.number} of {vintage.covers}, "
                "since they are now confidential."
            )


def _by_code(region: Region, product: Product) -> dict[str, tuple[str, Vintages]]:
    """Return the folder and the vintages of each workspace, by its code."""
    found = {}
    for workspace in region.workspaces:
        vintages = Vintages(workspace.store, product.key)
        found[Part(workspace.home.name, vintages.get()).code] = workspace.home.name, vintages
    return found
