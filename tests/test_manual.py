"""The commands that the README and the docs show."""

import re
import shlex
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
import typer

from eo_stats.cli import app
from eo_stats.core.workspace import Workspace
from eo_stats.publication.vintages import Vintages
from tests.helpers import compare, invoke, produce, rows, train, write_raster

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs/first-territory.md"
WEST, NORTH, SIDE, CRS = 850_000, 6_400_000, 1200, "EPSG:2154"
# The simulated ground has three strips of equal width, from west to east.
STRIPS = {"21": (600, 900, 1100, 2500), "31": (200, 400, 250, 3500), "60": (500, 400, 300, 100)}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """Return the words of each command in a page's sh blocks, without variables, comments or redirections."""
    found = []
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        for part in re.split(r"&&|\|", line):
            words = shlex.split(re.sub(r"\s\d?>.*", "", part), comments=True)
            if words := [word for word in words if not re.match(r"[A-Z_]+=", word)]:
                found.append([Path(words[0]).name, *words[1:]])
    return found


def parse(words):
    """Parse a command's arguments without running it."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    if not {"--help", "--version"} & set(words):
        command.make_context("eo-stats", list(words))


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_command_shown_exists(page):
    for program, *words in commands(page):
        if program == "eo-stats":
            parse(words)


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], name


@pytest.mark.parametrize("line", ["sample drew", "sample draw --sise 4", "sample draw --size many", "run land-use"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(Exception, match=r"drew|--sise|integer|period"):
        parse(line.split())


def strip_at(x):
    return np.array(list(STRIPS))[((np.asarray(x) - WEST) * 3 // SIDE).astype(int)]


def simulate(folder):
    """Write the files that the guide lists. The training ground lies south of the territory."""
    rng, middle = np.random.default_rng(0), NORTH - SIDE
    spectra = np.array([STRIPS[code] for code in strip_at(WEST + 5 + np.arange(0, SIDE, 10))]).T[:, None]
    image = rng.normal(spectra, 20, (4, SIDE // 5, SIDE // 10)).astype("uint16")
    write_raster(folder / "images/S2_2024-06-17.tif", image, WEST, NORTH, crs=CRS)
    halves = [shapely.box(WEST, north - SIDE / 2, WEST + SIDE, north) for north in (NORTH, NORTH - SIDE / 2)]
    zones = gpd.GeoDataFrame({"INSEE_COM": ["26001", "26002"], "NOM": ["Étoile", "Bœuf"]}, geometry=halves, crs=CRS)
    zones.to_file(folder / "communes.shp", encoding="cp1252")
    (folder / "communes.cpg").unlink()
    edges = np.linspace(WEST, WEST + SIDE, 4)
    strips = shapely.box(edges[:-1], middle - SIDE, edges[1:], middle - 200)
    labels = gpd.GeoDataFrame({"class": list(STRIPS)}, geometry=strips, crs=CRS)
    labels.to_file(folder / "training-labels.gpkg")
    labels.dissolve().to_file(folder / "training-area.gpkg")


def label(path):
    book = openpyxl.load_workbook(path)
    french = {code: name for code, _, name in book["classes"].values}
    header, *points = book["sample"].rows
    x, answer = ([cell.value for cell in header].index(name) for name in ("x", "ref_class"))
    for point in points:
        point[answer].value = french[strip_at(point[x].value)]
    book.save(path)


def survey(folder):
    x = np.linspace(WEST + 5, WEST + SIDE - 5, 12)
    points = pd.DataFrame({"x": x, "y": NORTH - 100, "stratum": "all", "ref_class": strip_at(x)})
    points.to_csv(folder / "teruti.csv", index=False, sep=";", decimal=",")
    (folder / "strata.csv").write_text("stratum;n_units\nall;14400\n")


def without_airflow(home, runs):
    """Run the DAGs' steps in this process: Airflow takes 15 seconds to start, and test_dags.py covers it."""
    for dag, asked in runs:
        if dag == "train_model":
            train(home, asked["product"], **{key: asked[key] for key in asked.keys() - {"product", "period"}})
        elif dag == "compare_models":
            compare(home, asked["product"], "2024-06", *asked["models"])
        else:
            produce(home, dag, asked["period"])
    return [""]


@pytest.mark.slow
def test_the_first_territory_goes_through_on_local_files(tmp_path, monkeypatch):
    folder = tmp_path / "enquête d'été"
    simulate(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr("eo_stats.api.run_dags", without_airflow)
    monkeypatch.setattr("eo_stats.orchestration.running.run_dags", without_airflow)
    said = {}
    for program, *words in commands(GUIDE):
        if program == "cd":
            monkeypatch.chdir(*words)
            # As Notepad saves them, with the paths that Windows shows.
            settings = re.sub(r'"\.\./(.*?)"', r"'..\\\1'", *blocks(GUIDE, "toml"))
            Path("eo-stats.toml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
            survey(Path.cwd())
            continue
        assert program == "eo-stats"
        said[words[0]] = invoke(*words).ok()
        if "export" in words:
            label(words[-1])
    vintage = Vintages(Workspace.open().store, "land_use").get(None)
    areas = rows(vintage.table()).set_index("category").loc[list(STRIPS)]
    assert (vintage.number, set(areas["n"])) == (2, {2000})
    assert areas["value"].tolist() == pytest.approx([SIDE**2 / 3e4] * 3, rel=0.02)
    assert set(rows(vintage.table(), level="commune")["territory_name"]) == {"Étoile", "Bœuf"}
    assert "S2_2024-06-17" in said["explain"]
    assert "land-cover/2 is the champion" in said["promote"]
