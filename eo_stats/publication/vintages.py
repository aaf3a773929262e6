"""Vintages: numbered publications of a period, each with a public folder and a confidential one.

A vintage's figures never change. A figure can only be withdrawn from the public folder, which is then replaced.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.files import scratch
from eo_stats.core.frames import read_frame
from eo_stats.core.parallel import ahead
from eo_stats.core.periods import Month
from eo_stats.core.records import encode
from eo_stats.core.store import Facts, Store
from eo_stats.estimation.table import KEYS, SUPPRESSED, TERRITORY
from eo_stats.publication.edition import Edition
from eo_stats.publication.lineage import is_traceable
from eo_stats.publication.masking import PRIMARY, SUPPRESSION, WITHDRAWN
from eo_stats.publication.public_lineage import public_lineage

TABLE, REPORT, ZONES = "indicators.parquet", "report.html", "indicators.gpkg"
#: In the confidential folder: the whole lineage, why each row is hidden, and the picture of the public report.
LINEAGE, REASONS, PICTURE = "lineage.json", "suppression.parquet", "public-map.png"
#: The products whose figures are made of holdings or parcels.
PROTECTED = ("orchards", "cadastre")
_SERIES_MONTHS = 120


@dataclass(frozen=True)
class Vintage:
    """One publication. Its record, which is public, names its folders, their files and its lineage."""

    store: Store
    record: Facts

    @property
    def product(self) -> str:
        """Its product's name."""
        return self.record["product"]

    @property
    def period(self) -> Month:
        """Its month."""
        return Month.parse(self.record["period"])

    @property
    def number(self) -> int:
        """1 for the first publication of a period, then 2 for its first revision."""
        return self.record["number"]

    @property
    def name(self) -> str:
        """The key of its record."""
        return f"published/{self.product}/{self.period}/v{self.number}.json"

    @property
    def key(self) -> str:
        """Its public folder in the store."""
        return self.record["folder"]

    @property
    def due(self) -> bool:
        """Whether it dates from before disclosure control, and awaits `eo-stats withdraw`."""
        return "confidential" not in self.record

    @property
    def confidential_key(self) -> str | None:
        """Its confidential folder in the store, unless it is `due`."""
        return self.record.get("confidential", {}).get("folder")

    @property
    def confidential_files(self) -> list[str]:
        """The names of its files. Their sizes would tell how many digits are hidden."""
        return self.record.get("confidential", {}).get("files", [])

    @property
    def lineage(self) -> Facts:
        """What its figures were made from, as far as its record says."""
        return self.record["lineage"]

    def full_lineage(self) -> Facts:
        """Return its lineage with the settings, the paths and the sample's design, which are confidential."""
        return self.lineage if self.due else self.store.read(f"{self.confidential_key}/{LINEAGE}")["lineage"]

    def table(self, *, confidential: bool = False, **equal: str) -> pd.DataFrame:
        """Return its indicators, or those that have these values in these columns.

        With `confidential`, the hidden figures are there too, and a column says why each is hidden.
        """
        filters = [(column, "==", value) for column, value in equal.items()] or None
        public = read_frame(self.store, f"{self.key}/{TABLE}", filters=filters)
        if not confidential or self.product not in PROTECTED:
            return public
        hidden = public["quality"] == SUPPRESSED
        if self.due:
            return public.assign(**{SUPPRESSION: np.where(hidden, PRIMARY, "")})
        complete = read_frame(self.store, f"{self.confidential_key}/{TABLE}", filters=filters)
        complete = complete.merge(read_frame(self.store, f"{self.confidential_key}/{REASONS}"), "left", KEYS)
        reasons = complete[SUPPRESSION].fillna("")
        return complete.assign(**{SUPPRESSION: reasons.mask(hidden & (reasons == ""), WITHDRAWN)})

    def zones(self) -> gpd.GeoDataFrame:
        """Return the zones as they were published, the territory first."""
        content = self.store.read_bytes(f"{self.key}/{ZONES}")
        levels = read_frame(self.store, f"{self.key}/{TABLE}", ["level"])["level"].unique()
        with scratch() as local:
            (local / ZONES).write_bytes(content)
            layers = [
                gpd.read_file(local / ZONES, layer=level, columns=["code", "name", "area_ha"]).assign(level=level)
                for level in levels
            ]
        return pd.concat(layers, ignore_index=True)

    def is_whole(self) -> bool:
        """Tell whether all its files are still as they were written."""
        folders = {self.key: self.record["files"], self.confidential_key: None}
        return all(self.store.is_whole(folder, sizes) for folder, sizes in folders.items() if folder is not None)

    def stands(self, substance: str, planned: float) -> str | None:
        """Return why a run's results must not replace it, if they must not."""
        if self.record["substance"] == substance:
            return "Nothing has changed" if self.is_whole() and is_traceable(self.store, self.lineage) else None
        overtaken = self.record.get("planned", 0) > planned and self.is_whole()
        return "A run that began after this one has already published" if overtaken else None


class Vintages:
    """A product's publications. The highest number of a period is its current vintage."""

    def __init__(self, store: Store, product: str) -> None:
        self._store, self._product, self._root = store, product, f"published/{product}"

    def periods(self) -> list[Month]:
        """Return the months that have a vintage."""
        return [Month.parse(name) for name in self._store.sizes(self._root) if self.numbers(name)]

    def numbers(self, period: Month | str) -> list[int]:
        """Return the numbers of a period's vintages."""
        return self._store.numbers(f"{self._root}/{period}")

    def current(self, period: Month) -> Vintage | None:
        """Return a period's current vintage, if it has one."""
        numbers = self.numbers(period)
        return Vintage(self._store, self._store.entry(f"{self._root}/{period}", numbers[-1])) if numbers else None

    def get(self, period: Month | None = None, number: int | None = None) -> Vintage:
        """Return a vintage that must exist; by default the current one, of the latest period."""
        period = period or max(self.periods(), default=None)
        numbers = self.numbers(period) if period else []
        if not numbers:
            raise InputError(
                f"Nothing is published for {self._product} in {period or 'any month'}; published months: "
                f"{listing(self.periods())}. Produce it with `eo-stats run`."
            )
        if number is not None and number not in numbers:
            raise InputError(f"{period} has no vintage {number}. Choose among: {listing(numbers)}.")
        return Vintage(self._store, self._store.entry(f"{self._root}/{period}", number or numbers[-1]))

    def all(self) -> list[Vintage]:
        """Return every vintage, in the order of their periods and numbers."""
        wanted = [(period, number) for period in self.periods() for number in self.numbers(period)]
        records = ahead(lambda own: self._store.entry(f"{self._root}/{own[0]}", own[1]), wanted, self._store.threads)
        return [Vintage(self._store, record) for record in records]

    def each_month(self) -> list[Vintage]:
        """Return the current vintage of every month. There must be one."""
        return list(ahead(self.get, self.periods(), self._store.threads)) or [self.get()]

    def publish(
        self, edition: Edition, substance: str, planned: float, more: Facts, confirm: Callable[[], None] = lambda: None
    ) -> Vintage:
        """Make an edition the period's current vintage, unless that one `stands`.

        The files go to new folders first. The vintage exists from the moment that its numbered
        record is created, which one writer alone can do. `more` goes into that record.
        """
        from eo_stats.publication import formats  # brings every format's library

        if self._product in PROTECTED and not edition.confidential:
            raise ValueError("a table was about to be published without disclosure control")
        while True:
            previous = self.current(edition.period)
            if previous is not None and previous.stands(substance, planned):
                return previous
            edition = replace(edition, number=previous.number + 1 if previous else 1)
            folder = self.new_folder(edition.period, edition.number)
            with scratch() as public, scratch() as confidential:
                formats.write_files(self.with_history(edition.public()), public)
                if edition.confidential:
                    formats.write_confidential_files(self.with_history(edition), confidential)
                confirm()
                record = {
                    "product": self._product,
                    "period": str(edition.period),
                    "confidential": self.keep(confidential, folder, edition.lineage),
                    "folder": folder,
                    "files": self._store.upload(public, folder),
                    "substance": substance,
                    "published": now(),
                    "lineage": public_lineage(edition.lineage),
                    "planned": planned,
                    **more,
                }
            try:
                confirm()
            except BaseException:
                self._abandon(folder)
                raise
            if self._store.enter(f"{self._root}/{edition.period}", edition.number, record):
                return self.get(edition.period, edition.number)
            self._abandon(folder)

    def _abandon(self, folder: str) -> None:
        self._store.discard(folder)
        self._store.discard(twin(folder))

    def new_folder(self, period: Month, number: int) -> str:
        """Return a name for a vintage's public folder that no other writer has."""
        return f"{self._root}/{period}/v{number}-{uuid.uuid4().hex[:6]}"

    def keep(self, local: Path, folder: str, lineage: Facts) -> Facts:
        """Store the confidential side of a public folder, and return what the record says of it."""
        (local / LINEAGE).write_bytes(encode({"lineage": lineage}))
        return {"folder": twin(folder), "files": list(self._store.upload(local, twin(folder)))}

    def with_history(self, edition: Edition) -> Edition:
        """Add the revisions and the series, from the confidential tables only if the edition is confidential itself."""
        secret, changes = edition.confidential, None
        if edition.number > 1 and (previous := self.get(edition.period, edition.number - 1)).is_whole():
            changes = revisions(previous.table(confidential=secret), edition.table, edition.product in PROTECTED)
        code = edition.zones["code"].iloc[0]
        earlier = [self.get(month) for month in self.periods() if 0 < edition.period.since(month) <= _SERIES_MONTHS]
        parts = [
            (past.table(confidential=secret, level=TERRITORY, territory=code), past.number, past.lineage)
            for past in earlier
            if (secret or not past.due or past.product not in PROTECTED) and past.is_whole()
        ]
        own = edition.table[edition.table["level"] == TERRITORY]
        return replace(edition, revisions=changes, series=joined([*parts, (own, edition.number, edition.lineage)]))


def twin(folder: str) -> str:
    """Return the confidential folder that goes with a public one."""
    return "confidential/" + folder.removeprefix("published/")


def now() -> str:
    """Return the time, as records give it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def joined(parts: list[tuple[pd.DataFrame, int, Facts]]) -> pd.DataFrame:
    """Stack months' rows, each with its `vintage`, `model` and `sensor`, and `break` where either of those changes."""
    tables, before = [], None
    for rows, number, lineage in parts:
        sensors = sorted({scene["sensor"] for scene in lineage["imagery"]["scenes"]})
        means = {"model": lineage["model"]["label"], "sensor": "+".join(sensors)}
        tables.append(rows.assign(vintage=number, **means, **{"break": before not in (None, means)}))
        before = means
    return pd.concat(tables, ignore_index=True)


def revisions(before: pd.DataFrame, after: pd.DataFrame, protected: bool = False) -> pd.DataFrame:
    """Return the figures that differ between two tables, with the revision beside the new standard error."""
    kept = [*KEYS, "label_en", "value", "se", "quality"]
    both = after[kept].merge(before[kept], how="outer", on=KEYS, suffixes=("", "_before"), sort=False)
    same = both["quality"] == both["quality_before"]
    for column in ("value", "se"):
        same &= np.isclose(both[column], both[f"{column}_before"], rtol=1e-9, equal_nan=True)
    # Where holdings are protected, a figure that is left out is as secret as one that is suppressed.
    both.loc[(both["quality"] == SUPPRESSED) | (both["quality"].isna() & protected), ["value_before", "se_before"]] = (
        np.nan
    )
    both["revision"] = both["value"] - both["value_before"]
    both["revision_in_se"] = both["revision"] / both["se"].where(both["se"] > 0)
    both["label_en"] = both["label_en"].fillna(both.pop("label_en_before"))
    return both[~same].reset_index(drop=True).assign(data=after["data"].iloc[0])
