"""`eo-stats up` in a child process, and Chromium signed in to it."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
from playwright.sync_api import sync_playwright

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def up(home, port, mlflow_port, *users):
    """Yield the process once it serves. Then send it Ctrl-C, and fail if anything that it started survives."""
    options = ["--port", port, "--mlflow-port", mlflow_port, *(part for user in users for part in ("--user", user))]
    command = [sys.executable, "-m", "eo_stats", "up", *map(str, options)]
    with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ctrl-C" in line for line in process.stdout)
            yield psutil.Process(process.pid)
        finally:
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.send_signal(signal.SIGINT)
            status = process.wait(60)
    assert status == 0
    assert not [member for member in family if member.is_running() and member.status() != psutil.STATUS_ZOMBIE]


@contextmanager
def chromium():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def signed_in(browser, home, url, name, locale="en-GB"):
    """Return a page on the workbench, reached through Airflow's own form."""
    page = browser.new_context(
        base_url=f"{url}/eo-stats/", locale=locale, viewport={"width": 1400, "height": 900}
    ).new_page()
    page.set_default_timeout(90_000)
    page.goto("")
    page.locator("input[name=username]").fill(name)
    page.locator("input[name=password]").fill(json.loads((home / "airflow/passwords.json").read_text())[name])
    page.locator("button[type=submit]").click()
    page.wait_for_url(lambda address: "/auth/" not in address)
    page.goto("")
    return page
