"""Orchards from simulated trees and pictures."""

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from eo_stats.earth.geo.grid import Grid, Tile, outline_of
from eo_stats.earth.geo.vectors import read_vector
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.orchards.delineation import plantings
from eo_stats.earth.orchards.delineation.declared import declared_parcels
from eo_stats.earth.orchards.delineation.outlining import changes, density_classes, find_orchards
from eo_stats.earth.orchards.delineation.rows import COLUMNS, find_rows

CRS, EVERYWHERE = "EPSG:2154", shapely.box(-1e4, -1e4, 1e4, 1e4)
NO_ROWS = pd.DataFrame(columns=COLUMNS, dtype=float)


def lattice(along=5.0, across=7.0, direction=0.0, shape=(14, 10), corner=(0, 0), seed=0):
    grid = np.mgrid[: shape[0], : shape[1]].reshape(2, -1).T * (along, across) @ (1, 1j)
    places = grid * np.exp(1j * np.radians(90 - direction))
    return (
        np.column_stack([places.real, places.imag])
        + corner
        + np.random.default_rng(seed).normal(0, 0.15, (len(grid), 2))
    )


def orchards_of(places, rows=NO_ROWS, **declared):
    trees = pd.DataFrame(np.reshape(places, (-1, 2)), columns=["x", "y"], dtype=float).assign(crown=3.0)
    parcels = gpd.GeoDataFrame(
        {"parcel": list(declared), "species": list(declared)}, geometry=list(declared.values()), crs=CRS
    )
    return find_orchards(trees, rows, parcels, EVERYWHERE)[0]


@given(st.floats(3.5, 7), st.floats(1.2, 1.7), st.floats(0, 179))
def test_a_planting_is_measured_whatever_its_spacing_and_direction(along, ratio, direction):
    places = np.delete(lattice(along, along * ratio, direction), [34, 77, 102], axis=0)
    (found,) = orchards_of(places).itertuples()
    assert (found.trees, found.missing_trees, found.canopy) == (137, 3, "crowns")
    assert (found.tree_spacing, found.row_spacing) == pytest.approx((along, along * ratio), rel=0.03)
    assert abs((found.row_direction - direction + 90) % 180 - 90) < 1.5
    assert found.net_area_ha == pytest.approx(140 * along**2 * ratio / 1e4, rel=0.06)
    assert found.gross_area_ha > found.net_area_ha
    assert found.crown_cover == pytest.approx(137 * np.pi * 1.5**2 / found.net_area_ha / 1e4, rel=0.01)


def wood(seed):
    """Trees that keep their distance, as crowns must, but in no order."""
    return 200 * qmc.PoissonDisk(2, radius=0.025, rng=seed).random(900)


@pytest.mark.parametrize(
    "places",
    [
        wood(0),
        np.random.default_rng(0).uniform(0, 300, (600, 2)),
        lattice(shape=(60, 1)),
        lattice(shape=(3, 3)),
        lattice(1.1, 2.4, shape=(60, 30)),
        [],
    ],
    ids=["wood", "town", "hedge", "garden", "vineyard", "nothing"],
)
def test_what_is_no_orchard(places):
    assert orchards_of(places).empty


def test_an_orchard_inside_a_packed_wood_takes_in_only_its_fringe():
    trees = wood(1)
    planted = lattice(shape=(20, 14), direction=90, corner=(50, 50))
    found = orchards_of(
        np.vstack([planted, trees[~shapely.dwithin(shapely.multipoints(planted), shapely.points(trees), 6)]])
    )
    assert len(found) == 1
    assert found.geometry[0].contains(shapely.multipoints(planted))
    assert found["trees"][0] - len(planted) < len(trees) / 7


def test_a_large_territory_gives_the_same_plantings_square_by_square(monkeypatch):
    places = np.vstack([lattice(corner=(-30, 2970)), lattice(corner=(900, 100)), wood(2) + 400])
    whole = plantings.plantings(places)
    monkeypatch.setattr(plantings, "_AT_ONCE", 100)
    assert ((plantings.plantings(places) >= 0) == (whole >= 0)).all()
    assert whole.max() == 1


def test_declared_parcels_give_the_species_and_vines_are_left_out():
    places = np.vstack([lattice(direction=90, corner=(x, 0)) for x in (0, 200, 400)])
    parcel = lambda x: shapely.box(x - 10, -10, x + 80, 75)  # noqa: E731
    found = orchards_of(places, NOX=parcel(0), vines=parcel(200), OLI=parcel(600))
    assert found[["origin", "species", "canopy"]].to_numpy().tolist() == [
        ["declared", "NOX", "crowns"],
        ["declared", "OLI", "not seen"],
        ["found", "undeclared", "crowns"],
    ]
    assert found["trees"].fillna(-1).tolist() == [140, -1, 140]
    assert found["gross_area_ha"][0] == pytest.approx(0.765)
    assert density_classes(found, [400, 140]).tolist() == ["140_to_399", "unknown", "140_to_399"]


def test_the_rpg_gives_its_orchards_nuts_olives_and_vines(shared):
    rpg = (
        read_vector(shared / "data/land-cover/rpg/rpg.gpkg", layer="rpgExtract")
        .iloc[:5]
        .rename(columns=str.upper)
        .set_geometry("GEOMETRY")
    )
    rpg = rpg.assign(CODE_GROUP=["20", "22", "23", "21", "1"], CODE_CULTU=["VRG", "nox", "OLI", "VRC", "BTH"])
    assert declared_parcels(rpg, "")["species"].tolist() == ["VRG", "NOX", "OLI", "vines"]


def striped(spacing, direction, colour=(60, 95, 45), cover=0.4):
    """Return the striped squares of a simulated field of 100 m, and the field."""
    box = Grid(CRS, 0.2, 1).box(Tile("", 0, 0, 800, 800))
    rows, cols = np.indices(box.shape) * 0.2
    leafy = (cols * np.cos(np.radians(direction)) + rows * np.sin(np.radians(direction))) % spacing < cover * spacing
    leafy &= (np.abs(rows - 80) < 50) & (np.abs(cols - 80) < 50)
    picture = np.where(leafy, np.array(colour)[:, None, None], np.array([160, 145, 120])[:, None, None])
    picture = picture + cv2.blur(np.random.default_rng(0).normal(0, 25, box.shape), (3, 3))
    return find_rows(TrainingRegion(box, picture.astype(np.float32), None).read, box, 0.2), outline_of(box).buffer(-30)


@pytest.mark.parametrize(("spacing", "direction"), [(4, 0), (3.6, 35), (5, 120)])
def test_a_hedgerow_orchard_gives_its_rows_and_never_a_count(spacing, direction):
    rows, field = striped(spacing, direction)
    few = np.random.default_rng(0).uniform((35, -125), (125, -35), (40, 2))
    for found in (orchards_of(few, rows), orchards_of(few, rows, VRG=field)):
        (own,) = found.itertuples()
        assert (own.canopy, np.isnan(own.trees), np.isnan(own.density)) == ("hedgerow", True, True)
        assert own.row_length == pytest.approx(1e4 / spacing, rel=0.2)
        assert abs((own.row_direction - direction + 90) % 180 - 90) < 3


@pytest.mark.parametrize(
    "stripes", [(2.3, 20), (4, 20, (110, 95, 80)), (25, 0, (60, 95, 45), 0.88)], ids=["vines", "furrows", "tracks"]
)
def test_other_stripes_are_no_orchard(stripes):
    assert orchards_of([], striped(*stripes)[0]).empty


def test_plantings_and_grubbings_are_those_that_both_flights_show():
    def flight(seed, *corners):
        return orchards_of(np.vstack([lattice(corner=(x, 0), seed=seed) for x in corners]))

    found = changes(flight(0, 0, 200, 600), flight(1, 0, 400), shapely.box(-500, -500, 450, 500))
    assert found["change"].tolist() == ["planted", "grubbed"]
    assert found["area_ha"].tolist() == pytest.approx([0.49, 0.49], rel=0.06)
