from contextlib import nullcontext

import numpy as np
import pytest
from rasterio.windows import Window

from eo_stats.core import outages as module
from eo_stats.core import progress
from eo_stats.core.access import Access
from eo_stats.core.errors import SourceError
from eo_stats.core.outages import outages
from eo_stats.core.s3 import own_bucket
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources.web import Web
from tests.earth.sources.fakes import Catalogue
from tests.earth.sources.test_stac import JUNE, WORLD, many, source
from tests.helpers import write_raster
from tests.proxy import CUT, DOWN, Proxy
from tests.servers import Answer

pytestmark = pytest.mark.usefixtures("quick_retries")
NOISE = np.random.default_rng(0).integers(1, 5000, (1024, 1024)).astype(np.uint16)


@pytest.fixture
def proxy(server):
    with Proxy(server.server_port) as running:
        yield running


@pytest.fixture
def waits(monkeypatch):
    """Be as patient as a run without a scheduler, and list the waits."""
    said = []
    monkeypatch.setattr(outages, "patient", True)
    monkeypatch.setattr(outages, "_answered", set())
    monkeypatch.setattr(module, "PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 20)
    monkeypatch.setattr(progress, "listeners", [lambda _, message: said.append(message)])
    return said


def fail(proxy, fault, waits, count=2):
    """Fail until the client has waited a few times."""
    proxy.fault = lambda method, path: fault if len(waits) < count else None


def corner(reader, href, start):
    return reader.use(href, lambda dataset: dataset.read(1, window=Window(start, start, 64, 64)))


@pytest.fixture(params=["document", "search", "file"])
def ask(request, server, proxy, tmp_path):
    """A request through the proxy, which checks its answer."""
    write_raster(tmp_path / "noise.tif", NOISE, tiled=True)
    server.serve_folder("/files/", tmp_path)
    server.routes["/document"] = lambda _: {"answer": 42}
    server.url = proxy.url
    stac = source(Catalogue(server, many(tmp_path, server, 2)).url)
    starts = iter([0, 900])

    def document():
        assert Web().json(f"{proxy.url}/document") == {"answer": 42}

    def search():
        assert len(stac.search(WORLD, *JUNE, ["red"])) == 2

    def file():
        start = next(starts)
        assert (corner(reader, f"{proxy.url}/files/noise.tif", start) == NOISE[start:, start:][:64, :64]).all()

    with Reader() as reader:
        yield {"document": document, "search": search, "file": file}[request.param]


def test_a_body_that_stalls_is_asked_for_again(server, monkeypatch):
    monkeypatch.setattr("eo_stats.earth.sources.web.TIMEOUT", (15, 0.5))
    answers = [Answer(b'{"answer": 42}', cut=True, stall=5)]
    server.routes["/"] = lambda _: answers.pop() if answers else {"answer": 42}
    assert Web().json(server.url + "/") == {"answer": 42}


@pytest.mark.parametrize("fault", [DOWN, CUT, 503])
def test_an_outage_that_outlasts_the_retries_is_waited_for(waits, ask, proxy, fault):
    ask()
    fail(proxy, fault, waits)
    ask()
    assert waits == [f"Waiting for {proxy.address}, which has stopped answering"] * 2


def test_an_outage_that_outlasts_the_patience_is_an_error(waits, ask, proxy, monkeypatch):
    ask()
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.3)
    proxy.fault = lambda method, path: DOWN
    with pytest.raises(SourceError, match=proxy.address):
        ask()
    assert not outages.awaits(proxy.url)


@pytest.mark.parametrize(
    ("fault", "answered", "patient"), [(404, True, True), (403, True, True), (DOWN, False, True), (DOWN, True, False)]
)
def test_a_refusal_a_service_that_never_answered_and_a_check_do_not_wait(waits, ask, proxy, fault, answered, patient):
    outages.patient = patient
    if answered:
        ask()
    fail(proxy, fault, waits)
    with pytest.raises(SourceError):
        ask()
    assert waits == []


def test_a_damaged_file_does_not_wait(waits, server, tmp_path):
    write_raster(tmp_path / "noise.tif", NOISE, tiled=True, compress="deflate")
    (tmp_path / "noise.tif").write_bytes((tmp_path / "noise.tif").read_bytes()[:600_000])
    href = server.serve_folder("/files/", tmp_path) + "noise.tif"
    with Reader() as reader:
        corner(reader, href, 0)
        with pytest.raises(SourceError, match="tried 5 times"):
            corner(reader, href, 900)
    assert waits == []


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize(("fault", "expected"), [(DOWN, 1), (403, 0), (400, 0)])
def test_a_file_in_a_bucket_is_waited_for_only_in_an_outage(waits, s3_endpoint, bucket, tmp_path, fault, expected):
    write_raster(tmp_path / "noise.tif", NOISE, tiled=True)
    href = f"{bucket}/noise.tif"
    own_bucket(s3_endpoint).filesystem().put_file(str(tmp_path / "noise.tif"), href)
    with Proxy(int(s3_endpoint.rpartition(":")[2])) as proxy, Reader(Access(own_bucket(proxy.url))) as reader:
        corner(reader, href, 0)
        fail(proxy, fault, waits, 1)
        with nullcontext() if expected else pytest.raises(SourceError):
            assert (corner(reader, href, 900) == NOISE[900:964, 900:964]).all()
    assert len(waits) == expected
