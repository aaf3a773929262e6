import json
import logging
from datetime import date

import numpy as np
import pytest
import rasterio.shutil
import shapely

from eo_stats.core.errors import InputError, SourceError
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.preprocessing.observations import observe
from eo_stats.earth.settings import StacSource
from eo_stats.earth.sources.stac import Stac
from tests.earth.sources.fakes import NORTH, WEST, Catalogue, SignedFiles, scene, served
from tests.helpers import write_raster
from tests.servers import Answer, file_answer

pytestmark = pytest.mark.usefixtures("quick_retries")
WORLD, JUNE = shapely.box(-180, -90, 180, 90), (date(2024, 6, 1), date(2024, 6, 30))
GRID = Grid("EPSG:32631", 10, 64)
BOX = GRID.box(GRID.cover((WEST, NORTH - 640, WEST + 640, NORTH)))


def source(url, **settings):
    return Stac("s", StacSource(kind="stac", url=str(url), **settings))


def red_of(stac):
    with stac.reader() as reader:
        return observe(stac.search(WORLD, *JUNE, ["red"])[0], BOX, {"s": reader})[0] - 1000


def many(tmp_path, server, count):
    item = served(scene(tmp_path, "S2", {"red": 500}), server.url + "/")
    return [item | {"id": f"S2_{number}"} for number in range(count)]


def test_a_page_that_is_too_heavy_is_asked_for_in_halves(server, tmp_path):
    catalogue = Catalogue(server, many(tmp_path, server, 120))
    catalogue.heaviest = 20
    assert len(source(catalogue.url).search(WORLD, *JUNE, ["red"])) == 120


@pytest.mark.parametrize(("heaviest", "announced"), [(0, None), (1000, 61)])
def test_a_partial_list_never_passes_as_complete(server, tmp_path, heaviest, announced):
    catalogue = Catalogue(server, many(tmp_path, server, 60))
    catalogue.heaviest, catalogue.announced = heaviest, announced
    with pytest.raises(SourceError, match="/stac/search"):
        source(catalogue.url).search(WORLD, *JUNE, ["red"])


def test_recorded_products_in_two_collections_count_once_and_conditions_are_checked_again(server, shared):
    folder = shared / "services/recorded/earth-search"
    items = [
        item
        for page in (1, 2)
        for item in json.loads((folder / f"search_cql2_ignored_page{page}.json").read_text())["features"]
    ]
    catalogue = Catalogue(server, items, landing=(folder / "landing.json").read_text())
    stac = source(catalogue.url, collections=["sentinel-2-c1-l2a", "sentinel-2-l2a"])
    found = stac.search(WORLD, date(2025, 7, 1), date(2025, 7, 31), ["red"])
    level_2 = [item for item in items if item["collection"].endswith("l2a")]
    assert len(found) == len({item["properties"]["s2:product_uri"] for item in level_2}) < len(level_2)
    assert "S2B_T24MUV_20250731T130245_L2A" in {scene.id for scene in found}
    assert stac.search(WORLD, *JUNE, ["red"]) == []
    assert stac.search(shapely.box(4, 44, 5, 45), date(2025, 7, 1), date(2025, 7, 31), ["red"]) == []


def test_a_gap_in_the_first_collection_is_filled_from_the_second(server, tmp_path):
    item = served(
        scene(tmp_path, "S2", {"red": 500}), server.serve_folder("/files/", tmp_path), collection="sentinel-2-l2a"
    )
    assert (
        red_of(source(Catalogue(server, [item]).url, collections=["sentinel-2-c1-l2a", "sentinel-2-l2a"])) == 500
    ).all()


def test_an_expired_token_is_renewed_in_the_middle_of_a_task(server, tmp_path):
    files = SignedFiles(server, tmp_path, seconds=5)
    noise = np.random.default_rng(0).integers(1, 5000, (1024, 1024))
    stac = source(
        Catalogue(server, [served(scene(tmp_path, "S2", {"red": noise}, side=1024), files.url)]).url,
        token_url=files.token_url,
    )
    (found,) = stac.search(WORLD, *JUNE, ["red"])
    far = GRID.box(GRID.cover((WEST + 9000, NORTH - 9640, WEST + 9640, NORTH - 9000)))
    with stac.reader() as reader:
        observe(found, BOX, {"s": reader})
        files.valid = None
        assert (observe(found, far, {"s": reader})[0] == noise[900:964, 900:964] + 1000).all()
    assert "SECRET" not in json.dumps(found.to_record())


def test_signatures_reach_no_message_and_no_log(server, tmp_path, caplog):
    files, path = SignedFiles(server, tmp_path), scene(tmp_path, "S2", {"red": 500})
    path.with_name("red.tif").write_bytes(path.with_name("red.tif").read_bytes()[:100])
    with caplog.at_level(logging.INFO), pytest.raises(SourceError, match=r"S2/red\.tif") as error:
        red_of(source(Catalogue(server, [served(path, files.url)]).url, token_url=files.token_url))
    assert "SECRET" not in str(error.value) + caplog.text


@pytest.mark.parametrize("fault", [Answer(status=503), Answer(status=429, headers={"Retry-After": 0}), "cut"])
@pytest.mark.parametrize("lasting", [False, True])
def test_a_failing_file_is_retried_and_never_becomes_a_hole(server, tmp_path, fault, lasting):
    noise = np.random.default_rng(0).integers(1, 5000, (512, 512))
    item, failures = served(scene(tmp_path, "S2", {"red": noise}, side=512), f"{server.url}/files/"), []

    def flaky(request):
        answer = file_answer(tmp_path / request.path.removeprefix("/files/"), request)
        if (
            "red" in request.path
            and not request.headers.get("Range", "bytes=0").startswith("bytes=0")
            and (lasting or len(failures) < 2)
        ):
            failures.append(request)
            return Answer(answer.body, answer.status, answer.headers, cut=True) if fault == "cut" else fault
        return answer

    server.routes["/files/"] = flaky
    stac = source(Catalogue(server, [item]).url)
    if lasting:
        with pytest.raises(SourceError, match=r"S2/red\.tif.*tried 5 times"):
            red_of(stac)
    else:
        assert (red_of(stac) == noise[:64, :64]).all()
    assert len(failures) >= 2


@pytest.mark.parametrize("trick", ["file://{}", "{}", "/vsizip/{}", "vrt://{}", "virtual"])
def test_a_remote_catalogue_cannot_name_a_local_file(server, tmp_path, trick):
    private = write_raster(tmp_path / "private.tif", np.full((64, 64), 777, np.uint16))
    item = served(scene(tmp_path / "www", "S2", {"red": 500}), server.serve_folder("/files/", tmp_path / "www"))
    if trick == "virtual":
        rasterio.shutil.copy(private, tmp_path / "www/S2/red.tif", driver="VRT")
    else:
        item["assets"]["red"]["href"] = trick.format(private)
    with pytest.raises((InputError, SourceError)):
        red_of(source(Catalogue(server, [item]).url))


def test_a_static_catalogue_is_read_from_a_folder_a_file_or_a_server(server, tmp_path):
    scene(tmp_path / "2024", "S2", {"red": 500})
    (tmp_path / "2024/catalog.json").write_text(
        json.dumps({"links": [{"rel": "item", "href": "S2/S2.json"}, {"rel": "child", "href": "../catalog.json"}]})
    )
    (tmp_path / "catalog.json").write_text(json.dumps({"links": [{"rel": "child", "href": "./2024/catalog.json"}]}))
    for url in (tmp_path, tmp_path / "catalog.json", server.serve_folder("/static/", tmp_path) + "catalog.json"):
        assert len(source(url).search(WORLD, *JUNE, ["red"])) == 1
        assert (red_of(source(url)) == 500).all()
    assert source(tmp_path, exclude=["S2"]).search(WORLD, *JUNE, ["red"]) == []
