"""Successive vintages of random orchards, audited from the shared folder alone."""

from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from eo_stats.core.periods import Month
from eo_stats.core.store import Store
from eo_stats.earth.cadastre.disclosure import CadastreProtection
from eo_stats.earth.disclosure.protection import Protected
from eo_stats.earth.orchards.disclosure import OrchardProtection
from eo_stats.estimation.table import KEYS
from eo_stats.pipeline.product import product_named
from eo_stats.publication.draft import Draft
from eo_stats.publication.publisher import Submission
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintages
from tests.publication.orchard_tables import LEVELS, Outsider, communes, exposed, orchards, table_of

pytestmark = pytest.mark.slow
ORCHARDS = product_named("orchards").presentation
CRS, SIDE = "EPSG:2154", 100_000


@dataclass
class Office:
    """Lays a table's orchards on the ground, and publishes it as a run does."""

    store: Store
    zones: pd.DataFrame

    def protection(self, found, period, holdings, day, zones):
        edges = np.arange(len(zones) + 1) * SIDE
        squares = gpd.GeoDataFrame(zones, geometry=shapely.box(0, edges[:-1], SIDE, edges[1:]))
        levels = [
            squares.dissolve(level).geometry.rename_axis("code").reset_index().assign(level=level) for level in LEVELS
        ]
        outlines = pd.concat(levels, ignore_index=True).assign(name="", area_ha=1.0).set_crs(CRS)
        south = found["square"] * SIDE + 10 + found.groupby("square").cumcount() * 60
        shapes = shapely.box(10, south, 10 + found["area"] * 200, south + 50)
        layer = gpd.GeoDataFrame(found[["species", "density_class"]], geometry=shapes, crs=CRS)
        trees = pd.DataFrame({"x": 11.0, "y": south.repeat(found["trees"].astype(int)) + 1.0})
        self.store.write_bytes("detections/trees.parquet", trees.to_parquet())
        lineage = {"name": "Random", "simulated": True, "credits": [], "eo_stats": "", "classes": [], "sample": None}
        scenes = [{"id": day, "sensor": "aerial", "acquired": day}]
        lineage |= {"map": "detections", "imagery": {"coverage": 1, "month_coverage": 1, "scenes": scenes}}
        lineage |= {"model": {"label": "trees/1", "architecture": "compact", "run_id": ""}}
        farms = gpd.GeoDataFrame({"holding": found["unit"]}, geometry=shapes, crs=CRS) if holdings is True else holdings
        layers = {"orchards": layer.assign(canopy="crowns", parcel="")}
        return OrchardProtection(self.store, ORCHARDS, Month.parse(period), outlines, lineage, layers, farms)

    def publish(self, found, period="2024-06", holdings=True, day="2024-06-12", zones=None, seed=0):
        zones = self.zones if zones is None else zones
        own = self.protection(found, period, holdings, day, zones)
        table = (
            table_of(found, zones, rng=np.random.default_rng(seed)).drop(columns="suppression").assign(period=period)
        )
        draft = Draft(ORCHARDS.subject, own.period, table, own.zones, own.lineage, None, own.layers)
        return own.publish(draft, Submission(repr(np.random.default_rng().random()), 0, {}))

    def shared(self):
        """Every table in the shared folder."""
        files = sorted(key for key in self.store.files("published") if key.endswith("/indicators.csv"))
        return [pd.read_csv(self.store.href(key), dtype={"territory": str, "category": str}) for key in files]


def shown(table):
    return set(table.dropna(subset="value")[KEYS].itertuples(index=False, name=None))


def scene(tmp_path):
    rng = np.random.default_rng(0)
    zones = communes(rng, 9, across=2)
    found = orchards(rng, zones, each=14, species=2)
    found["square"] = found["commune"].str[1:].astype(int)
    return Office(Store(str(tmp_path)), zones), found.assign(area=found["area"].clip(0.1, 40))


def test_revisions_and_months_of_one_flight_tell_no_more_together_than_apart(tmp_path):
    office, found = scene(tmp_path)
    first = office.publish(found).table(confidential=True)
    (kept,) = office.shared()
    revised = found.assign(trees=np.ceil(found["trees"] * np.random.default_rng(0).uniform(0.99, 1.01, len(found))))
    office.publish(revised, seed=1)
    last = office.publish(revised, "2024-07", seed=2).table(confidential=True)
    # Even a reader who kept the first vintage meets no cell in the later ones that it lacks.
    assert shown(kept) >= shown(office.shared()[0]) == shown(office.shared()[1]) == shown(office.shared()[2]) != set()
    assert not exposed(kept, first, found, office.zones)
    assert not exposed(office.shared()[2], last, revised, office.zones)


def test_holdings_that_come_later_are_protected_in_earlier_vintages_and_flights(tmp_path):
    office, found = scene(tmp_path)
    complete = office.publish(found, "2021-06", None, "2021-06-01").table(confidential=True)
    assert exposed(office.shared()[0], complete, found, office.zones)
    office.publish(found)
    old, new = office.shared()
    assert shown(old) == shown(new)
    assert not exposed(old, complete, found, office.zones)
    # Running that month again checks it afresh, which undoes the work of a faulty layer.
    assert not Vintages(office.store, "orchards").get(Month(2021, 6)).record["substance"]


def test_a_withdrawn_total_leaves_the_charts_of_later_months_in_both_languages(tmp_path):
    office, found = scene(tmp_path)
    old = office.publish(found, "2021-06", day="2021-06-01")
    later = office.publish(found)
    figures = later.table()
    office.store.write(old.name, {**old.record, "reason": "New labels"})
    assert "juin 2021" in office.store.read_bytes(f"{later.key}/report-fr.html").decode()
    old = Reissues(office.store, ORCHARDS).hide(old, old.table()["level"] == "territory")
    again = Vintages(office.store, "orchards").get(later.period)
    assert again.table().equals(figures)
    assert not office.store.has(f"{later.key}/report-fr.html")
    for name in ("report.html", "report-fr.html"):
        assert b'class="panel"' not in office.store.read_bytes(f"{again.key}/{name}")
    for name in ("report.html", "report-fr.html", "quality.html", "quality-fr.html"):
        assert b"New labels" in office.store.read_bytes(f"{old.key}/{name}")
    assert ";secret;rien;" in office.store.read_bytes(f"{old.key}/indicators-fr.csv").decode().splitlines()[1]


def test_without_holdings_a_zone_of_one_or_two_orchards_is_hidden(tmp_path):
    office, found = scene(tmp_path)
    found = found[(found["commune"] != "C0004") | (found.groupby("commune").cumcount() == 0)]
    vintage = office.publish(found, holdings=None)
    found = found.assign(unit=found.index.astype(str))
    assert not exposed(office.shared()[0], vintage.table(confidential=True), found, office.zones)
    assert b"fewer than 3 orchards" in office.store.read_bytes(f"{vintage.key}/report.html")


@pytest.mark.parametrize("fault", ["blank", "elsewhere"])
def test_a_faulty_layer_of_holdings_hides_everything_until_it_is_corrected(tmp_path, fault):
    office, found = scene(tmp_path)
    farms = office.protection(found, "2024-06", True, "", office.zones).holdings
    faulty = farms.assign(holding="") if fault == "blank" else farms.set_geometry(farms.translate(-SIDE))
    vintage = office.publish(found, holdings=faulty)
    assert not (office.shared()[0]["value"] > 0).any()
    assert b"has no identified holding" in office.store.read_bytes(f"{vintage.key}/report.html")
    vintage = office.publish(found)
    assert (office.shared()[1]["value"] > 0).any()
    assert b"has no identified holding" not in office.store.read_bytes(f"{vintage.key}/report.html")


def test_a_merged_commune_less_its_old_self_does_not_give_the_other(tmp_path):
    office, found = scene(tmp_path)
    office.zones = office.zones.assign(epci="E", canton="K")
    even = found.assign(unit=found.index.astype(str), trees=100.0, area=1.0, species="S0", density_class="150")
    counts = {0: 8, 1: 1, 2: 4, 3: 20, 4: 20}
    found = pd.concat(
        [even[:count].assign(square=n, **office.zones.iloc[n]) for n, count in counts.items()], ignore_index=True
    )
    found["unit"] = found.index.astype(str)
    office.publish(found, "2024-12")
    assert ("commune", "C0000", "trees", "total") in shown(office.shared()[0])
    merged = {"commune": {"C0001": "C0000"}}
    office.publish(found.replace(merged), "2025-01", zones=office.zones.replace(merged))
    before, after = office.shared()
    assert ("commune", "C0000", "trees", "total") in shown(before) - shown(after)
    assert ("commune", "C0003", "trees", "total") in shown(after)
    outsider = Outsider(office.zones, before, "trees", "map_count")
    assert outsider.interval(outsider.unknowns["commune"] == "C0001")[1] >= 110


def test_months_that_run_side_by_side_end_with_one_pattern(tmp_path, monkeypatch):
    office, found = scene(tmp_path)

    def meanwhile(*_):
        monkeypatch.undo()
        office.publish(found, "2024-07", holdings=None)

    monkeypatch.setattr(Protected, "withdraw_exposing", meanwhile)
    office.publish(found)
    june, july = office.shared()
    assert shown(june) == shown(july)


def test_a_run_that_was_cut_short_while_withdrawing_leaves_no_old_folder_when_run_again(tmp_path, monkeypatch):
    office, found = scene(tmp_path)
    office.publish(found, holdings=None)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "discard", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            office.publish(found)
    assert Reissues(office.store, ORCHARDS).strays()
    office.publish(found)
    old, new = office.shared()
    assert shown(old) == shown(new)


@pytest.mark.parametrize("estimated", [0, 50])
def test_a_territory_in_which_no_orchard_is_detected_is_published(tmp_path, estimated):
    office, found = scene(tmp_path)
    own = office.protection(found[:0], "2024-06", None, "2024-06-12", office.zones)
    table = table_of(found[:1].assign(trees=estimated, area=estimated / 100), office.zones).assign(map_count=0.0)
    table = table[(table["category"] == "total") | (table["value"] > 0)].reset_index(drop=True)
    reasons = own.protect(table).table["suppression"]
    assert (reasons[table["value"] > 0] == "primary").all()
    assert (reasons[table["value"] == 0] == "").all()


def test_a_cadastre_without_a_building_and_flights_without_a_change_hide_nothing(tmp_path):
    office, found = scene(tmp_path)
    own = office.protection(found, "2024-06", True, "2024-06-12", office.zones)
    nothing = own.layers["orchards"][:0].assign(finding="", change="")
    zeros = table_of(found, office.zones).query("indicator == 'area'").assign(value=0.0, map_count=0.0)
    changes = [zeros.assign(indicator=name) for name in ("planted_area", "grubbed_area")]
    table = pd.concat([table_of(found, office.zones), *changes], ignore_index=True)
    table = replace(own, layers=own.layers | {"changes": nothing}).protect(table).table
    assert (table["suppression"][-2 * len(zeros) :] == "").all()
    layers = {"parcels": own.layers["orchards"].assign(status="consistent"), "checks": nothing, "buildings": nothing}
    table = pd.concat([zeros.assign(indicator=name) for name in ("built_area", "parcels")], ignore_index=True)
    presentation = product_named("cadastre").presentation
    cadastre = CadastreProtection(own.store, presentation, own.period, own.zones, own.lineage, layers)
    assert (cadastre.protect(table).table["suppression"] == "").all()
