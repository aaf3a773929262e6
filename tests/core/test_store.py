from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from botocore.awsrequest import AWSRequest

from eo_stats.core.access import Access, Bucket, own_bucket
from eo_stats.core.errors import StoreError
from eo_stats.core.rasters import Reader
from eo_stats.core.store import Store
from tests.conftest import free_ports
from tests.helpers import write_raster

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return Store(str(tmp_path / "store"))
    return Store(f"{request.getfixturevalue('bucket')}/prefix", request.getfixturevalue("s3_endpoint"))


def test_a_step_is_built_once_and_again_only_if_damaged(store):
    built = []

    def build(folder):
        built.append((folder / "data.bin").write_bytes(b"whole"))
        return {"rows": 3}

    output = store.step("things", {"a": 1}, build, revision=1)
    assert store.step("things", {"a": 1}, build, revision=1) == output
    assert len(built) == 1
    store.write_bytes(output.file("data.bin"), b"cut")
    store.step("things", {"a": 1}, build, revision=1)
    assert store.read_bytes(output.file("data.bin")) == b"whole"
    assert store.step("things", {"a": 2}, build, revision=1).key != output.key


def test_a_step_that_fails_leaves_nothing(store):
    def build(folder):
        (folder / "half.bin").write_bytes(b"half")
        raise ValueError("stopped")

    with pytest.raises(ValueError, match="stopped"):
        store.step("things", {}, build, revision=1)
    assert store.sizes("things") == {}


def test_writers_at_once_each_get_their_own_number(store):
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda writer: store.append("ledger", {"writer": writer}), range(8)))
    assert [store.entry("ledger", number)["writer"] for number in numbers] == list(range(8))


def test_a_replaced_raster_is_not_read_stale(store, tmp_path):
    for value in (1, 2):
        store.write_bytes(
            "image.tif", write_raster(tmp_path / "image.tif", np.full((8, 8), value, np.uint8)).read_bytes()
        )
        with Reader(store.access) as reader:
            assert reader.use(store.href("image.tif"), lambda dataset: dataset.read(1)).max() == value


def test_deleting_needs_no_bulk_request(bucket, s3_endpoint, monkeypatch):
    store, prepare, asked = Store(bucket, s3_endpoint), AWSRequest.prepare, []
    monkeypatch.setattr(AWSRequest, "prepare", lambda request: asked.append(request.url) or prepare(request))
    for name in "ab":
        store.write(f"folder/{name}.json", {})
    store.discard("folder")
    assert store.sizes("folder") == {}
    assert asked
    assert not [url for url in asked if url.endswith("?delete")]


def test_an_unusable_store_says_why(s3_endpoint, tmp_path):
    with pytest.raises(StoreError, match="'no-such-bucket' does not exist"):
        Store("s3://no-such-bucket", s3_endpoint).check()
    with pytest.raises(StoreError, match=r"s3://bucket cannot be used.*endpoint"):
        Store("s3://bucket", f"http://127.0.0.1:{free_ports(1)[0]}").check()
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot be used"):
        Store(str(tmp_path / "file")).check()


def test_onyxias_bare_host_names_the_store(monkeypatch):
    monkeypatch.setenv("AWS_S3_ENDPOINT", "minio.example")
    assert own_bucket().endpoint == "https://minio.example"


@pytest.mark.parametrize(("credentials", "key"), [(None, ""), ("OTHER", "other-key")])
def test_a_source_never_gets_the_stores_credentials(server, tmp_path, monkeypatch, credentials, key):
    variables = {
        "AWS_SESSION_TOKEN": "store-token",
        "AWS_S3_ENDPOINT": "127.0.0.1:9",
        "OTHER_ACCESS_KEY_ID": "other-key",
        "OTHER_SECRET_ACCESS_KEY": "x",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_raster(tmp_path / "image.tif", np.ones((8, 8), np.uint8))
    server.serve_folder("/scenes/", tmp_path)
    with Reader(Access(Bucket(server.url, credentials))) as reader:
        assert reader.use("s3://scenes/image.tif", lambda dataset: dataset.read(1)).all()
    sent = str([request.headers for request in server.requests])
    assert key in sent
    assert "test-key" not in sent
    assert "store-token" not in sent
