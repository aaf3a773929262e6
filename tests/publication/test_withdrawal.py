"""`eo-stats withdraw`, on a workspace that release 0.3.0 made."""

import hashlib
import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eo_stats.api import Project
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import all_products
from eo_stats.pipeline.withdrawal import reminder
from eo_stats.publication.vintages import Vintages
from tests.helpers import edit, invoke, rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released")]


@pytest.fixture
def old(released, tmp_path):
    return shutil.copytree(released / "disclosing", tmp_path / "home")


def contents(store, folder):
    return {key: store.read_bytes(key) for key in store.files(folder)}


def check_withdrawn(home, before):
    project = Project(home)
    store = project.workspace.store
    public = contents(store, "published")
    kept = {hashlib.sha256(content).digest() for content in (public | contents(store, "confidential")).values()}
    assert not [key for key, old in before.items() if key[-5:] != ".json" and hashlib.sha256(old).digest() not in kept]
    assert {key.rpartition("/")[2] for key in public if key.endswith(".gpkg")} == {"indicators.gpkg"}
    for secret in (b"inputs/", b'"seed"', b"First places to check", "Premiers lieux à vérifier".encode()):
        assert not [key for key, content in public.items() if secret in content]
    reissued = {key.rpartition("/")[2] for key in public if key.startswith("published/orchards")}
    assert {"report-fr.html", "quality.html", "quality-fr.html", "indicators-fr.csv"} <= reissued
    assert len({key.split("/")[3] for key in public if key.startswith("published/orchards")}) == 4
    for number in (1, 2):
        table = project.indicators("orchards", vintage=number)
        assert rows(table, "trees", "commune")["value"].isna().all()
        assert rows(table, "trees")["value"].item() > 0
    original = next(old for key, old in before.items() if "orchards/2024-06/v1-" in key and key.endswith(".parquet"))
    whole = project.indicators("orchards", vintage=1, confidential=True)
    pd.testing.assert_frame_equal(whole.drop(columns=["suppression", "quote"]), pd.read_parquet(io.BytesIO(original)))
    assert len(project.features("orchards", "orchards", vintage=1)) > 5
    assert '"seed"' in invoke("explain", "land-use", home=home).ok()
    assert all(own.is_whole() for name in ("land_use", "orchards", "cadastre") for own in Vintages(store, name).all())
    assert reminder(store, all_products()) is None
    assert "nothing to withdraw" in invoke("withdraw", home=home).ok()


def test_what_may_not_be_public_moves_and_nothing_is_lost_however_often_it_is_interrupted(old, monkeypatch):
    store = Workspace.open(old).store
    everything, before = store.files(""), contents(store, "published")
    assert "eo-stats withdraw" in reminder(store, all_products())
    assert "orchards 2024-06, vintage 2" in invoke("withdraw", "--dry-run", home=old).ok()
    assert store.files("") == everything
    done = set()

    def cut_short(method):
        def once(self, key, *arguments, **options):
            # Before each record is replaced, and in the middle of emptying each old folder.
            if key in before and key.endswith((".json", "indicators.gpkg")) and key not in done:
                done.add(key)
                raise OSError("The network is down.")
            return method(self, key, *arguments, **options)

        return once

    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", cut_short(Store.write))
        patch.setattr(Store, "delete", cut_short(Store.delete))
        while (result := invoke("withdraw", home=old)).status:
            result.refused("The network is down")
            assert reminder(store, all_products())
    assert len(done) == 8
    check_withdrawn(old, before)


def test_it_works_on_s3(old, bucket, s3_endpoint):
    local, remote = Workspace.open(old).store, Store(bucket, s3_endpoint)
    for key in local.files(""):
        if not key.startswith(("imagery/", "maps/", "models/", "stac/")) or key.endswith(".json"):
            remote.write_bytes(key, Path(local.href(key)).read_bytes())
    edit(old, "[territory]", f'[store]\nurl = "{bucket}"\nendpoint = "{s3_endpoint}"\n\n[territory]')
    invoke("withdraw", home=old).ok()
    check_withdrawn(old, contents(local, "published"))


def test_a_vintage_that_cannot_be_checked_or_is_damaged_shows_nothing(old):
    shutil.rmtree(old / "store/detections")
    next(old.glob("store/published/cadastre/*/*/indicators.csv")).unlink()
    assert invoke("withdraw", home=old).ok().count("Run 2024-06 again") == 3
    assert Project(old).indicators("orchards", vintage=1)["value"].isna().all()
    assert Project(old).indicators("orchards", vintage=1, confidential=True)["value"].notna().any()
    assert [path.name for path in old.glob("store/published/cadastre/*/*")] == ["v1.json"]
    assert list(old.glob("store/confidential/cadastre/*/*/cadastre.gpkg"))
