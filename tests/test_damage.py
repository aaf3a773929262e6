"""One flipped bit in any stored file gives the same figures, or a refusal that names the file."""

import re

import numpy as np
import pandas as pd
import pytest

from eo_stats.api import Project
from eo_stats.core.errors import DamageError
from eo_stats.core.periods import Month
from eo_stats.core.store import IRREPLACEABLE
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.vintages import Vintages
from tests.helpers import flipped, frame_of, invoke, produce

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]
RUNS = {"land_use": "2023-06", "orchards": "2024-06"}


def stored(home):
    return sorted(str(path.relative_to(home / "store")) for path in home.glob("store/**/*") if path.is_file())


def one_of_each_kind(keys, random):
    kinds = {}
    for key in keys:
        kinds.setdefault(re.sub(r"[0-9a-f]{20}|E-?\d+N-?\d+|v\d+-\w{6}|\d{4}-\d\d", "*", key), []).append(key)
    return [random.choice(own) for own in kinds.values()]


def flip(path, random):
    whole = path.read_bytes()
    path.write_bytes(flipped(whole, random))
    return whole


def downloads(home, product):
    vintage = Vintages(Workspace.open(home).store, product).get()
    return [vintage.store.read_bytes(f"{vintage.key}/{name}") for name in vintage.record["files"]]


def readers(home):
    """Return the ways to read a store without making anything in it, each of which gives something to compare."""

    def sample(product):
        found = Samples(Workspace.open(home).store, product).latest()
        return [table.to_csv() for table in (found.units, found.strata, found.labels(Month.parse(RUNS[product])))]

    return [
        lambda: Project(home).map().values.tobytes(),
        lambda: Project(home).trees().to_numpy(str).tolist(),
        lambda: Project(home).zones("land-use").to_csv(),
        lambda: Project(home).series("land-use").to_csv(),
        *(lambda product=product: sample(product) for product in RUNS),
        *(lambda product=product: downloads(home, product) for product in RUNS),
    ]


def label(home):
    sample = Samples(Workspace.open(home).store, "land_use").latest()
    sample.add_labels(Month(2023, 6), pd.DataFrame({"ref_class": ["70"]}, ["1"]), "a file")


def test_every_reader_gives_what_it_gave_or_names_the_damaged_file(home):
    label(home)
    random, refused = np.random.default_rng(0), set()
    expected = [read() for read in readers(home)]
    # The other folders are read by runs alone.
    read_here = (*IRREPLACEABLE, "runs/", "maps/", "detections/merged/", "territories/")
    keys = [key for key in stored(home) if key.startswith(read_here) and key.count("/") < 5]
    for key in one_of_each_kind(keys, random):
        whole = flip(home / "store" / key, random)
        for read, before in zip(readers(home), expected, strict=True):
            try:
                assert read() == before, key
            except DamageError as error:
                assert f"{key} is damaged" in str(error)  # noqa: PT017
                refused.add(key.rpartition("/")[2])
        (home / "store" / key).write_bytes(whole)
    assert {"classes.tif", "trees.parquet", "units.parquet", "report.html", "manifest.json", "v1.json"} <= refused


@pytest.mark.parametrize("records", [False, True], ids=["files", "manifests, plans and lists"])
def test_a_run_makes_every_damaged_intermediate_file_again(home, records):
    random = np.random.default_rng(1)
    before = {product: produce(home, product, period) for product, period in RUNS.items()}
    design = frame_of(home, "land_use").design().strata
    for key in stored(home):
        if not key.startswith(IRREPLACEABLE) and key.endswith(".json") == records:
            flip(home / "store" / key, random)
    invoke("sample", "design", home=home).refused("is damaged", "again")
    for product, period in RUNS.items():
        after = produce(home, product, period)
        assert after.record["substance"] == before[product].record["substance"]
    pd.testing.assert_frame_equal(frame_of(home, "land_use").design().strata, design)


def test_a_damaged_sample_or_label_stops_the_run_and_the_export(home, tmp_path):
    label(home)
    random = np.random.default_rng(2)
    for pattern in ("v1.json", "v1/2023-06/v1.json", "designs/*/units.parquet", "designs/*/strata.parquet"):
        (path,) = home.glob(f"store/samples/land_use/{pattern}")
        whole = flip(path, random)
        with pytest.raises(DamageError, match=f"{path} is damaged. Restore it"):
            produce(home, "land_use", "2023-06")
        if "2023-06" not in pattern:
            invoke("sample", "export", "--out", tmp_path / "out.csv", home=home).refused(path, "backup")
        path.write_bytes(whole)
    assert len(list(home.glob("store/published/land_use/*/v*.json"))) == 1


def test_a_damaged_vintage_is_refused_until_a_run_publishes_another(home):
    (path,) = home.glob("store/published/land_use/*/*/indicators.parquet")
    flip(path, np.random.default_rng(3))
    for command in ("explain", "series"):
        invoke(command, "land-use", home=home).refused(path, "is damaged", "backup")
    assert produce(home, "land_use", "2023-06").number == 2
    invoke("explain", "land-use", home=home).ok()


def test_cleaning_keeps_what_the_confidential_folder_holds_or_leads_to(home):
    store = Workspace.open(home).store
    named, other = (store.step("detections/merged", {"n": n}, lambda _: {}, revision=1).key for n in range(2))
    store.write("confidential/orchards/2020-06/v1.json", {"map": named})
    store.write_bytes("confidential/orchards/2020-06/v1-abcdef/orchards.gpkg", b"outlines")
    invoke("clean", "--older-than", 0, home=home).ok()
    assert store.is_whole(named)
    assert not store.is_whole(other)
    assert len(store.files("confidential/orchards/2020-06")) == 2
    (home / "store/confidential/orchards/2020-06/v1.json").write_text("{")
    invoke("clean", "--older-than", 0, home=home).refused("v1.json is damaged", "backup")
