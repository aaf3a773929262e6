"""The recipes of docs/outputs.md, as they are written."""

import os
import re
import shutil
import subprocess

import pytest

from tests.test_manual import ROOT, blocks
from tests.workbench.browsing import QUIET

PAGE = ROOT / "docs/outputs.md"


def test_the_python_recipes_run(home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    names = {}
    for recipe in blocks(PAGE, "python"):
        exec(recipe, names)
    assert set(names["quotable"]["quality"]) <= {"good", "caution", "modelled"}
    assert 0 < len(names["quotable"]) < len(names["table"])
    assert names["tableau"]["Valeur"].sum() == pytest.approx(names["quotable"]["value"].sum())
    assert "juin" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_reports_print_on_a4(produced, tmp_path):
    flags = " ".join([*QUIET, "--no-sandbox", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path}/profile"])
    script = f'chromium() {{ command chromium {flags} "$@"; }}\n' + "".join(blocks(PAGE, "sh"))
    subprocess.run(["bash", "-ec", script], cwd=produced, env=os.environ | {"HOME": str(tmp_path)}, check=True)
    for name in ("rapport.pdf", "qualite.pdf"):
        sizes = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", (tmp_path / name).read_bytes())
        assert len(sizes) > 1
        assert {(round(float(width)), round(float(height))) for width, height in sizes} == {(595, 842)}
