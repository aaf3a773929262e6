"""Withdrawing figures and files from the public folder of a vintage, without losing any."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eo_stats.core.local_files import scratch
from eo_stats.core.store import Store
from eo_stats.estimation.table import KEYS, TERRITORY
from eo_stats.publication.causes import stored_causes
from eo_stats.publication.draft import Draft
from eo_stats.publication.masking import SUPPRESSION, WITHDRAWN, masked
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.public_lineage import public_lineage
from eo_stats.publication.publisher import Publisher
from eo_stats.publication.records import DisclosureRecord, Lineage, VintageRecord
from eo_stats.publication.vintages import LINEAGE, PICTURE, Vintage, Vintages, confidential_folder, now


class Reissues:
    """New public folders for a product's vintages. Each step can be cut short and repeated."""

    def __init__(self, store: Store, presentation: Presentation) -> None:
        self._store = store
        self._presentation = presentation
        self._product = presentation.subject.product
        self._vintages = Vintages(store, self._product)
        self._publisher = Publisher(store, presentation)

    def hide(self, vintage: Vintage, rows: pd.Series) -> Vintage:
        """Withdraw some rows from a vintage's public folder."""
        vintage = self._vintages.get(vintage.covers, vintage.number)
        table = vintage.table(confidential=True)
        table[SUPPRESSION] = table.get(SUPPRESSION, "")  # a sum of territories has only its public table
        table.loc[rows, SUPPRESSION] = WITHDRAWN
        self._hide_in_later_series(table.loc[rows], vintage)
        # It is no longer what a run would give, so running its month again must publish.
        return self._reissue(vintage, vintage.record | {"substance": ""}, table)

    def _hide_in_later_series(self, rows: pd.DataFrame, vintage: Vintage) -> None:
        """Issue again the reports of later months, whose charts over time would still show some of these rows."""
        charted = rows[(rows["level"] == TERRITORY) & rows["indicator"].isin(self._presentation.subject.headline)]
        for later in self._vintages.all() if len(charted) else []:
            same_series = type(later.covers) is type(vintage.covers)
            if same_series and later.period > vintage.period and not later.due and later.is_whole():
                self._reissue(later, later.record, later.table(confidential=True), uncharted=charted)

    def withdraw_lineage(self, vintage: Vintage) -> Vintage:
        """Move the confidential part of a record that is `due` to the confidential folder."""
        with scratch() as local:
            return self._replace(vintage, self._made_public(vintage, local, vintage.lineage))

    def withdraw_files(
        self, vintage: Vintage, table: pd.DataFrame | None, disclosure: DisclosureRecord | None
    ) -> Vintage:
        """Move a vintage that is `due` to the confidential folder, and publish what a table of it does not hide."""
        from eo_stats.publication.vintage_files import write_reasons

        with scratch() as local:
            self._copy(vintage.key, local)
            if table is not None:
                write_reasons(table, local)
            record = self._made_public(vintage, local, vintage.lineage | {"disclosure": disclosure})
        if table is None:
            return self._replace(
                vintage, record | {"folder": self._publisher.new_folder(vintage.period, vintage.number)}
            )
        return self._reissue(vintage, record, table)

    def _made_public(self, vintage: Vintage, local: Path, lineage: Lineage) -> VintageRecord:
        confidential = self._publisher.keep(local, vintage.key, lineage)
        return vintage.record | {"confidential": confidential, "lineage": public_lineage(lineage)}

    def _copy(self, folder: str, local: Path) -> None:
        for name in self._store.sizes(folder):
            (local / name).write_bytes(self._store.read_bytes(f"{folder}/{name}"))

    def _reissue(
        self, vintage: Vintage, record: VintageRecord, table: pd.DataFrame, uncharted: pd.DataFrame | None = None
    ) -> Vintage:
        from eo_stats.publication.vintage_files import write_files  # brings every format's library

        drawn = PICTURE in vintage.confidential_files
        picture = self._store.read_bytes(f"{vintage.confidential_key}/{PICTURE}") if drawn else None
        zones = self._presentation.zones_of(vintage)
        draft = Draft(self._presentation.subject, vintage.period, masked(table), zones, record["lineage"], picture)
        draft = replace(
            draft,
            number=vintage.number,
            withdrawn=now(),
            reason=vintage.record.get("reason"),
            published=vintage.record["published"],
        )
        folder = self._publisher.new_folder(vintage.covers, vintage.number)
        draft = self._publisher.with_history(draft, stored_causes(vintage))
        if uncharted is not None:
            # Their own vintage is changed last, so that a withdrawal that is cut short is found again.
            keys = [pd.MultiIndex.from_frame(rows[[*KEYS, "period"]]) for rows in (draft.series, uncharted)]
            draft = replace(draft, series=draft.series[~keys[0].isin(keys[1])])
        with scratch() as local:
            write_files(draft, self._presentation, local)
            return self._replace(vintage, record | {"folder": folder, "files": self._store.upload(local, folder)})

    def _replace(self, vintage: Vintage, record: VintageRecord) -> Vintage:
        """Overwrite a record, which is the one step that makes a withdrawal, and remove the folder that it named."""
        replaced = {"replaced": vintage.key} if record["folder"] != vintage.key else {}
        self._store.write(vintage.name, {**record, **replaced, "withdrawn": now()})
        if replaced:
            self._store.discard(vintage.key)
        return self._vintages.get(vintage.covers, vintage.number)

    def remove_replaced(self) -> None:
        """Finish removing the folders that a withdrawal replaced, in case it was cut short."""
        for vintage in self._vintages.all():
            if "replaced" in vintage.record:
                self._store.discard(vintage.record["replaced"])

    def strays(self) -> list[str]:
        """Return the public folders that no record names, as a publication or a withdrawal that is cut short leaves."""
        vintages = {vintage.name: vintage for vintage in self._vintages.all()}
        strays = []
        for folder in sorted({"/".join(key.split("/")[:4]) for key in self._store.files(f"published/{self._product}")}):
            if found := re.fullmatch(r"(.+/v\d+)-[0-9a-f]{6}", folder):
                owner = vintages.get(f"{found[1]}.json")
                # A run writes the confidential folder first, and may be about to write its record.
                under_way = owner is None and self._store.has(f"{confidential_folder(folder)}/{LINEAGE}")
                if not under_way and (owner is None or owner.key != folder):
                    strays.append(folder)
        return strays

    def remove_stray(self, folder: str) -> None:
        """Move such a folder's files to the confidential side, unless they are there already."""
        kept = self._store.sizes(confidential_folder(folder))
        for name in self._store.sizes(folder):
            if name not in kept and LINEAGE not in kept:
                self._store.write_bytes(
                    f"{confidential_folder(folder)}/{name}", self._store.read_bytes(f"{folder}/{name}")
                )
        self._store.discard(folder)
