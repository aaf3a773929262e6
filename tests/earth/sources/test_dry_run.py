import json

import numpy as np
import pytest

from eo_stats.core.periods import Month
from eo_stats.core.traffic import Traffic
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import outline_in
from eo_stats.pipeline.costs import added
from eo_stats.pipeline.product import product_named
from tests.earth.sources.departement import OUTLINE, Departement, serve_hub
from tests.earth.sources.fakes import Catalogue, scene, served
from tests.helpers import edit, invoke, preprocess, produce
from tests.servers import Answer

JUNE = Month(2024, 6)


@pytest.fixture
def place(server, tmp_path, monkeypatch):
    serve_hub(server, monkeypatch, tmp_path / "cache")
    monkeypatch.setattr("eo_stats.earth.models.segmentation.random_forest._TREES", 5)
    place = Departement(server, tmp_path, "26")
    place.grainy = True
    return place


def counted(server, work):
    """Return the requests that the server gets during some work, and the bytes that it sends."""
    sizes, routes = [], dict(server.routes)

    def weighed(route):
        def answer(request):
            found = route(request)
            sizes.append(len(found.body if isinstance(found, Answer) else json.dumps(found)))
            return found

        return answer

    server.routes |= {prefix: weighed(route) for prefix, route in routes.items()}
    work()
    server.routes |= routes
    return Traffic(len(sizes), sum(sizes))


def expected(home, product, *parts):
    """Return the sum of the parts of June's forecast whose names start with some words; by default, of all."""
    (june,) = product_named(product).estimate_costs(Workspace.open(home), [JUNE], None)
    return added("", [cost for cost in june.costs if cost.what.startswith(parts or "")])


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.tif"))


def test_satellite_requests_and_bytes_are_those_that_the_server_counts(place, server, tmp_path):
    """Eight scenes, of which six are looked at. June has a cloud on every tile, so May is read too."""
    wide = OUTLINE.buffer(3000).envelope
    west, _, _, north = np.round(outline_in(place.placed(wide), place.crs, "EPSG:32631").buffer(2000).bounds, -2)
    rng, items = np.random.default_rng(0), []
    cloudy = np.full((640, 640), 4)
    cloudy[::40] = 9
    for day in [*(f"2024-06-{day}" for day in range(10, 18)), "2024-05-10"]:
        bands = {"red": rng.integers(300, 2000, (1280, 1280)), "swir16": rng.integers(300, 2000, (640, 640))}
        mask = cloudy if "-06-" in day else np.full_like(cloudy, 4)
        path = scene(tmp_path, f"S2A_{day}", bands, mask=mask, day=day, west=west, north=north, side=1280)
        items.append(served(path, f"{server.url}/files/", collection="sentinel-2-c1-l2a"))
    Catalogue(server, items, "/es")
    own = f'bands = "red,swir16"\ntile_size = 1024\nterritory = "{place.write(tmp_path / "wide.gpkg", [wide])}"'
    edit(place.home, "[land_use]", f"[land_use]\n{own}")
    parts = ("Zones", "Imagery", "Earlier")

    cost = expected(place.home, "land_use", *parts)
    assert not (place.home / "store").exists()
    assert not (place.home / "mlflow").exists()
    real = counted(server, lambda: preprocess(place.home, "land_use", "2024-06"))
    assert cost.traffic.requests == pytest.approx(real.requests, rel=0.1)
    assert cost.traffic.size == pytest.approx(real.size, rel=0.1)
    assert 1 < cost.disk / stored_bytes(place.home / "store") < 2

    again = expected(place.home, "land_use", *parts)
    assert again.disk == 0
    real = counted(server, lambda: preprocess(place.home, "land_use", "2024-06"))
    # The meter is the whole process's, so it may count a late answer to an earlier test.
    assert again.traffic.requests == pytest.approx(real.requests, abs=2)


@pytest.mark.slow
def test_a_whole_first_run_on_orthophotos_is_forecast_with_its_training(place, server, monkeypatch):
    monkeypatch.setenv("EO_STATS_CADASTRE__TRAINING__ARCHITECTURE", "random-forest")
    cost = expected(place.home, "cadastre")
    assert expected(place.home, "cadastre", "Training").traffic.size > 0
    real = counted(server, lambda: produce(place.home, "cadastre", "2024-06"))
    assert cost.traffic.requests == pytest.approx(real.requests, rel=0.25)
    assert cost.traffic.size == pytest.approx(real.size, rel=0.15)

    said = invoke("run", "cadastre", "--period", "2024-07", "--dry-run", home=place.home).ok()
    assert "Imagery: 0 of" in said
    assert "(random-forest) on 0 of" in said
    assert "Training" not in said
    assert "Layer" not in said
    assert (
        "(random-forest) on 0 of"
        not in invoke(
            "run", "cadastre", "--period", "2024-07", "--model", "buildings/1", "--dry-run", home=place.home
        ).ok()
    )
    assert not (place.home / "store/published/cadastre/2024-07").exists()


def test_a_backfill_counts_a_flight_and_the_weights_once(place, server):
    flown, after = product_named("orchards").estimate_costs(Workspace.open(place.home), [JUNE, JUNE.shifted(1)], None)
    first, second = ({cost.what.split()[0].rstrip(":"): cost for cost in own.costs} for own in (flown, after))
    assert first["Weights"].traffic.size == 45_000_000
    assert "Weights" not in second
    assert second["Imagery"].traffic == Traffic()
    # DeepForest works at 10 cm, on 12 megapixels here, and takes 8 s on each.
    assert first["Model"].seconds - second["Model"].seconds == pytest.approx(12 * 8, rel=0.1)
    real = counted(server, lambda: preprocess(place.home, "orchards", "2024-06"))
    cost = added("", [first["Zones"], first["Imagery"]])
    assert cost.traffic.requests == pytest.approx(real.requests, abs=2)
    assert cost.traffic.size == pytest.approx(real.size, rel=0.1)


def test_a_month_without_an_image_is_refused_by_a_run_and_listed_by_a_backfill(place):
    invoke("run", "land-use", "--period", "2024-05", "--dry-run", home=place.home).refused("No image of 2024-05")
    said = invoke("backfill", "land-use", "--from", "2024-05", "--to", "2024-06", "--dry-run", home=place.home).ok()
    months = [line.split()[:3] for line in said.splitlines() if line.strip().startswith("2024")]
    assert months == [["2024-05", "no", "image"], ["2024-06", "sentinel-2", "1"]]
    assert "2024-06 include a first training" in said
