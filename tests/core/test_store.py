import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from botocore.awsrequest import AWSRequest

from eo_stats.core.access import Access
from eo_stats.core.errors import InputError, StoreError
from eo_stats.core.records import fingerprint
from eo_stats.core.s3 import Bucket, own_bucket
from eo_stats.core.store import Store
from eo_stats.earth.geo.rasters import Reader
from tests.conftest import free_ports
from tests.helpers import flipped, write_raster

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
    assert store.step("things", {"a": 1}, build, revision=2).key != output.key
    assert store.step("things", {"a": 2}, build, revision=1).key != output.key


def constant(content, **metadata):
    def build(folder):
        (folder / "data.bin").write_bytes(content)
        return metadata

    return build


def test_a_flipped_bit_in_any_file_of_a_step_is_never_read_and_is_mended_under_the_same_key(store):
    random, build = np.random.default_rng(1), constant(b"whole" * 40, rows=31)
    output = store.step("things", {"a": 1}, build, revision=1)
    keys = list(store.files("things"))
    assert len(keys) == 3
    for key in keys * (4 if store.remote else 100):
        store.write_bytes(key, flipped(store.read_bytes(key), random))
        if key.startswith(output.key):
            with pytest.raises(StoreError, match=f"{key} is damaged. Run the period again"):
                store.read_bytes(output.file("data.bin"))
        assert store.step("things", {"a": 1}, build, revision=1) == output
        assert store.read_bytes(output.file("data.bin")) == b"whole" * 40


def test_every_flipped_bit_of_a_record_is_seen(tmp_path):
    store = Store(str(tmp_path))
    store.append("samples/labels", {"labels": {"17": {"counted": 12, "ref_class": "forêt"}}})
    path = tmp_path / "samples/labels/v1.json"
    whole = path.read_bytes()
    for bit in range(8 * len(whole)):
        path.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        with pytest.raises(StoreError, match=f"{path} is damaged. Restore it"):
            store.entries("samples/labels", dict)
    path.write_text("{}")
    assert store.entries("samples/labels", dict) == []


def test_a_record_of_format_1_opens_and_a_later_one_asks_for_an_upgrade(tmp_path):
    store, plan = Store(str(tmp_path)), f"runs/{fingerprint({'size': 12})}.json"
    store.write_bytes(plan, b'{"format": 1, "size": 12}')
    assert store.read(plan)["size"] == 12
    store.write_bytes(plan, b'{"format": 1, "size": 13}')
    with pytest.raises(StoreError, match="is damaged"):
        store.read(plan)
    store.write_bytes(plan, b'{"format": 3}')
    with pytest.raises(InputError, match="Upgrade"):
        store.read(plan)


def test_gdal_is_never_given_a_damaged_raster(store):
    random = np.random.default_rng(2)
    values = random.integers(1, 255, (1100, 1000), np.uint8)

    def build(folder):
        write_raster(folder / "image.tif", values)
        return {}

    for _ in range(3):
        key = store.step("imagery/2024-06", {}, build, revision=1).file("image.tif")
        with Reader(store.access) as reader:
            assert (reader.use(store.href(key), lambda dataset: dataset.read(1)) == values).all()
        store.write_bytes(key, flipped(store.read_bytes(key), random))
        with Reader(store.access) as reader, pytest.raises(StoreError, match=f"{key} is damaged. Run 2024-06 again"):
            reader.use(store.href(key), lambda dataset: dataset.read(1))


def test_an_output_that_is_built_again_and_differs_changes_the_keys_below_it(store):
    def below(content, **metadata):
        store.discard(store.step("images", {}, constant(b""), revision=1).key)
        image = store.step("images", {}, constant(content, **metadata), revision=1)
        return store.step("trees", {"image": image.key}, constant(b"trees"), revision=1).key

    assert below(b"wrong") == below(b"wrong")
    assert len({below(b"wrong"), below(b"right"), below(b"right", scenes=2)}) == 3


def test_builders_at_once_that_disagree_never_mix_their_files(store):
    together = threading.Barrier(4)

    def run(writer):
        def build(folder):
            together.wait()
            for name in "ab":
                (folder / name).write_text(str(writer))
            return {"writer": writer}

        return store.step("things", {}, build, revision=1)

    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(run, range(4)))
    for writer, output in enumerate(outputs):
        assert {int(store.read_bytes(output.file(name))) for name in "ab"} == {writer}
    assert store.step("things", {}, pytest.fail, revision=1) in outputs


def test_on_s3_an_unchanged_output_is_not_downloaded_and_a_copied_one_only_once(bucket, s3_endpoint, monkeypatch):
    store, prepare, asked = Store(bucket, s3_endpoint), AWSRequest.prepare, []
    monkeypatch.setattr(AWSRequest, "prepare", lambda sent: asked.append((sent.method, sent.url)) or prepare(sent))
    output = store.step("things", {}, constant(b"whole"), revision=1)

    def downloads():
        asked.clear()
        assert Store(bucket, s3_endpoint).step("things", {}, pytest.fail, revision=1) == output
        return ("GET", f"{s3_endpoint}/{store.href(output.file('data.bin')).removeprefix('s3://')}") in asked

    assert not downloads()
    manifest = output.file("manifest.json")
    store.write(manifest, store.read(manifest) | {"etags": {"data.bin": "another server's"}})
    assert [downloads(), downloads()] == [True, False]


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
    assert [store.entry("ledger", number, dict)["writer"] for number in numbers] == list(range(8))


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
