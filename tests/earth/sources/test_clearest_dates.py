"""The dates of a month that a tile is made from."""

import shapely

from eo_stats.earth.sources.scenes import Scene
from eo_stats.earth.tiles.scene_selection import clearest

TILE = shapely.box(0, 0, 2, 1)
WEST = shapely.box(0, 0, 1, 1)
EAST = shapely.box(1, 0, 2, 1)


def scene(day, cloud, footprint=TILE):
    return Scene(day, "", "sentinel-2", day, footprint.wkt, {}, day, cloud_cover=cloud)


def test_each_side_of_a_swaths_edge_gets_its_own_clearest_dates():
    west = [scene(f"w{cloud}", cloud, WEST) for cloud in (3, 1, 2)]
    assert clearest([*west, scene("a", 90), scene("b", 60), scene("c", 70)], TILE, 2) == {"w1", "w2", "b", "c"}


def test_two_scenes_of_one_pass_are_one_date():
    assert clearest([scene("a", 0, WEST), scene("a", 0, EAST), scene("b", 5), scene("c", 9)], TILE, 2) == {"a", "b"}


def test_no_date_is_dropped_unless_every_cloud_cover_is_known():
    assert clearest([scene("a", None), scene("b", 5), scene("c", 9)], TILE, 1) == {"a", "b", "c"}
