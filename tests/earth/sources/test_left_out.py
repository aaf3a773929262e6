"""One bad scene does not stop a month."""

import numpy as np
import pytest

from eo_stats.core.errors import CoverageError, InputError
from eo_stats.earth.geo.crs import outline_in
from eo_stats.publication.public_lineage import public_lineage
from tests.earth.sources.fakes import Catalogue, scene, served
from tests.earth.sources.test_ign import GROUND, home, ign, stored  # noqa: F401
from tests.earth.sources.test_reflectance import DOUBTFUL
from tests.earth.sources.test_stac import JUNE, WORLD, source
from tests.helpers import preprocess

pytestmark = pytest.mark.usefixtures("quick_retries")
BANDS = ["blue", "green", "red", "nir08", "swir16", "swir22"]
FIRST, SECOND = "sentinel-2-c1-l2a", "sentinel-2-l2a"


@pytest.fixture
def item(tmp_path, server):
    """Make an item over the territory."""
    west, _, _, north = np.round(outline_in(GROUND, "EPSG:2154", "EPSG:32631").buffer(200).bounds, -2)
    url = server.serve_folder("/files/", tmp_path)
    Catalogue(server, [], "/pc")

    def make(name, collection=FIRST, value=1000, without=None, **options):
        path = scene(tmp_path, name, dict.fromkeys(BANDS, value), west=west, north=north, **options)
        made = served(path, url, collection=collection)
        made["assets"].pop(without, None)
        return made

    return make


@pytest.mark.parametrize("lacking", ["red", "scl"])
def test_an_incomplete_item_gives_way_to_its_twin(home, server, item, lacking):  # noqa: F811
    product = {"s2:product_uri": "S2A_MSIL2A_1.SAFE"}
    items = [item("S2_bad", without=lacking, properties=product), item("S2_twin", SECOND, properties=product)]
    Catalogue(server, items, "/es")
    _, record, _ = stored(home, "land_use", "2024-06")
    assert ([scene["id"] for scene in record["scenes"]], record["coverage"]) == (["S2_twin"], 1)
    assert "left_out" not in record


def bad_item(item, fault):
    if fault != "offset":
        return item("S2_bad", value=3000, without=fault, day="2024-06-15")
    mask = np.full((32, 32), 9)
    mask[:20, :20] = 5
    return item("S2_bad", SECOND, 3000, mask=mask, properties=DOUBTFUL, day="2024-06-15")


@pytest.mark.parametrize(("fault", "reason"), [("red", "no band 'red'"), ("scl", "no SCL"), ("offset", "offset")])
def test_a_scene_that_cannot_be_used_is_left_out_and_named(home, server, item, fault, reason):  # noqa: F811
    catalogue = Catalogue(server, [bad_item(item, fault), item("S2_good")], "/es")
    _, record, pixels = stored(home, "land_use", "2024-06")
    assert [scene["id"] for scene in record["scenes"]] == ["S2_good"]
    assert np.nanmax(pixels[:6]) == pytest.approx(0.1)
    (left_out,) = record["left_out"]
    assert (left_out["id"], left_out["acquired"]) == ("S2_bad", "2024-06-15")
    assert reason in left_out["reason"]
    assert public_lineage({"imagery": record})["imagery"]["left_out"] == [left_out]
    catalogue.items.pop()
    with pytest.raises(CoverageError, match=f"S2_bad.*{reason}"):
        preprocess(home, "land_use", "2024-06")


def test_a_twin_whose_offset_is_known_is_preferred_whatever_the_order_of_the_collections(server, item):
    product = {"s2:product_uri": "S2A_MSIL2A_1.SAFE"}
    items = [item("S2_doubt", SECOND, properties=DOUBTFUL | product), item("S2_sure", properties=product)]
    found = source(Catalogue(server, items).url, collections=[SECOND, FIRST]).search(WORLD, *JUNE, ["red"])
    assert [scene.id for scene in found] == ["S2_sure"]


def test_a_band_or_a_mask_that_the_product_never_has_is_still_an_error(server, item):
    catalogue = Catalogue(server, [item("S2")])
    with pytest.raises(InputError, match="no band 'rouge'"):
        source(catalogue.url).search(WORLD, *JUNE, ["rouge"])
    catalogue.items = [item("LC08_L2SP_197029_20240610_02_T1", "landsat-c2-l2")]
    with pytest.raises(InputError, match="no band 'rededge1'"):
        source(catalogue.url).search(WORLD, *JUNE, ["rededge1"])
    catalogue.items = [item("S2_L1C", "sentinel-2-l1c", without="scl")]
    with pytest.raises(InputError, match="no SCL"):
        source(catalogue.url).search(WORLD, *JUNE, ["red"])
