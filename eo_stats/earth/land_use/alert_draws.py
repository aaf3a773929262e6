"""Drawing a month's sample of alerts.

The draws since one labelling of the panel share no pixel, so each has strata of its own.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import DesignError
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.core.store import Store
from eo_stats.earth.geo.grid import pixels_at
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.land_use.alerts import KINDS, STRATA, alert_strata
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of
from eo_stats.earth.land_use.predict import LandMap
from eo_stats.earth.models.image import Image
from eo_stats.earth.tiles.class_maps import PROBABILITIES
from eo_stats.earth.tiles.plan import Plan
from eo_stats.pipeline.samples.versions import Sample, Samples
from eo_stats.publication.records import SampleOrigin
from eo_stats.publication.vintages import Vintages

#: The name under which the store keeps the draws, beside the products' samples.
LEDGER = "land_use_alerts"
_PICKED = "picked.parquet"


def draws_since(store: Store, panel: int, since: Month) -> list[Sample]:
    """Return the draws that followed a labelling of a version of the panel, the oldest first."""
    draws = reversed(list(Samples(store, LEDGER).newest_first()))
    return [
        own for own in draws if (own.record["alerts"]["panel"], own.record["alerts"]["since"]) == (panel, str(since))
    ]


def _role_probabilities(land_map: LandMap, name: str, file: str | None = None) -> np.ndarray:
    """Return a tile's probability of the role of each of `KINDS`, as (kinds, rows, columns)."""
    store = land_map.plan.store
    tile = land_map.tile(name)
    role_of = {category.code: category.role for category in nomenclature_of(land_map.plan).classes}
    href = store.href(file or f"{tile.key}/{PROBABILITIES}")
    sums = np.zeros((len(KINDS), *tile.box.shape), np.float32)
    with Reader(store.access) as reader:
        for own, (role, _) in zip(sums, KINDS.values(), strict=True):
            if bands := {code: number for number, code in enumerate(land_map.codes, 1) if role_of[code] == role}:
                own[:] = Image(name, reader, {href: tile.box}, bands, eight_bit=False).read(tile.box).sum(0)
    return sums


def tile_alerts(before: LandMap, now: LandMap, name: str) -> np.ndarray:
    """Return the `alert_strata` of one tile between two maps."""
    # A map that is an average also names the probabilities of its month alone.
    own_month = now.plan.store.output(now.tile(name).key, dict[str, str]).metadata.get("own_month")
    latest = _role_probabilities(now, name, own_month) if own_month else None
    return alert_strata(_role_probabilities(before, name), _role_probabilities(now, name), latest)


def draw_alerts(plan: Plan, map_key: str, panel: Sample, since: Month) -> Sample | None:
    """Draw a stratified random sample of a month's new alerts, unless it has one; None if there is no new alert.

    Args:
        plan: The month's run.
        map_key: Its map.
        panel: The sample that the points are added to.
        since: The month in which that was last labelled.

    Raises:
        DesignError: If the panel, the nomenclature or the earlier map cannot serve.
    """
    store = plan.store
    earlier = draws_since(store, panel.number, since)
    if own := [draw for draw in earlier if draw.record["period"] == str(plan.period)]:
        return own[0]
    _require_suitable(plan, panel)
    lineage = Vintages(store, plan.product).get(since).lineage
    before = LandMap(Plan.load(plan.workspace, lineage["plan"]), lineage["map"])
    if not before.plan.has_tiles_of(plan):
        raise DesignError(f"The map of {since} is on another grid than that of {plan.period}. Run {since} again.")
    settings = land_settings(plan)
    each = max(settings.alert_points // len(STRATA), 2)
    taken = [draw.record["alerts"]["pixels"] for draw in earlier]

    def build(folder: Path) -> Metadata:
        rng = np.random.default_rng([settings.sample.seed, plan.period.year, plan.period.month])
        return _scan(before, LandMap(plan, map_key), taken, panel, each, rng, folder)

    inputs = {"maps": [before.key, map_key], "taken": taken, "panel": panel.record["key"], "each": each}
    found = store.step(f"samples/{LEDGER}/pixels", inputs, build, revision=1)
    strata = pd.DataFrame(found.metadata["strata"])
    if strata.empty:
        return None
    units = read_frame(store, found.file(_PICKED))
    month = str(plan.period).replace("-", "")
    record: SampleOrigin = {
        "origin": "alerts",
        "crs": plan.grid.crs,
        "territory": plan.territory.identity,
        "period": str(plan.period),
        "alerts": {
            "panel": panel.number,
            "since": str(since),
            "pixels": found.key,
            "covered": found.metadata["covered"],
        },
    }
    names = [f"A{month}-{number}" for number in range(1, len(units) + 1)]
    return Samples(store, LEDGER).add(units.set_axis(names), strata, record)


def _require_suitable(plan: Plan, panel: Sample) -> None:
    if panel.strata is None or {"cluster", "weight", "wave"} & set(panel.units):
        raise DesignError(
            f"Sample {panel.number} has clusters, weights or a rotation, and alerts can only be added to a plain "
            "stratified panel. Draw one with `eo-stats sample draw`."
        )
    nomenclature = nomenclature_of(plan)
    if not any(category.role for category in nomenclature.classes):
        raise DesignError(f"No class of {nomenclature.name} is artificial, forest or water. Give it a column `role`.")


def _scan(
    before: LandMap,
    now: LandMap,
    taken: list[str],
    panel: Sample,
    each: int,
    rng: np.random.Generator,
    folder: Path,
) -> Metadata:
    """Write each tile's new alerts and the points picked, and return the strata and the panel's units within them."""
    plan = now.plan
    store = plan.store
    files = {key: store.sizes(key) for key in taken}
    sizes = []
    picked = []
    covered: dict[str, str] = {}
    for number, name in enumerate(plan.tiles, 1):
        progress.doing(f"Looking for alerts: tile {number} of {len(plan.tiles)}")
        tile = now.tile(name)
        strata = tile_alerts(before, now, name)
        strata *= tile.inside
        for key in (key for key in taken if f"{name}.npz" in files[key]):
            strata[np.load(io.BytesIO(store.read_bytes(f"{key}/{name}.npz")))["strata"] > 0] = 0
        if not strata.any():
            continue
        np.savez_compressed(folder / f"{name}.npz", strata=strata)
        inside, rows, cols = pixels_at(tile.box, panel.units[["x", "y"]].to_numpy())
        under = pd.Series(strata[rows, cols], panel.units.index[inside])
        for code, kind in enumerate(STRATA, 1):
            rows, cols = np.nonzero(strata == code)
            stratum = f"{plan.period} {kind}"
            covered |= dict.fromkeys(under.index[under == code], stratum)
            sizes.append({"stratum": stratum, "n_units": len(rows), "area_ha": len(rows) * tile.pixel_hectares})
            # The pixels with the smallest of random keys are a simple random sample, whatever the tiles.
            keys = rng.random(len(rows))
            best = np.argsort(keys)[:each]
            x, y = tile.box.affine @ (cols[best] + 0.5, rows[best] + 0.5)
            picked.append(pd.DataFrame({"stratum": stratum, "x": x, "y": y, "key": keys[best]}))
    if not picked:
        return {"strata": [], "covered": {}}
    units = pd.concat(picked).sort_values("key").groupby("stratum").head(each)
    # In random order, so that a point's name does not tell its stratum.
    units.iloc[rng.permutation(len(units))].drop(columns="key").reset_index(drop=True).to_parquet(folder / _PICKED)
    totals = pd.DataFrame(sizes).groupby("stratum", as_index=False).sum().query("n_units > 0")
    return {"strata": totals.to_dict("records"), "covered": covered}
