"""Suppression and its audit on simulated orchards: a département, and ten times as much."""

import tempfile
import time

import numpy as np
import pandas as pd

from eo_stats.core.store import Store
from tests.publication.orchard_tables import communes, orchards, table_of
from tests.publication.test_vintages_together import Office


def measure(count: int) -> None:
    rng = np.random.default_rng(0)
    zones = communes(rng, count, across=4)
    found = orchards(rng, zones, each=20, species=6)
    table = table_of(found, zones, rng=rng)
    with tempfile.TemporaryDirectory() as folder:
        found["square"] = found["commune"].str[1:].astype(int)
        protection = Office(Store(folder), zones).protection(found, "2024-06", True, "2024-06-12", zones)
        start = time.process_time()
        table = protection.protect(table).table
    print(f"\n{count:,} communes, {len(found):,} orchards, {found['trees'].sum():,.0f} trees, {len(table):,} figures")
    print(f"{time.process_time() - start:.0f} CPU-seconds, from the orchards' outlines to the end of the audit")
    cells = table[table["indicator"].str.startswith("area")].replace({"suppression": {"": "public"}})
    print(pd.crosstab([cells["level"], cells["indicator"]], cells["suppression"]))


def main() -> None:
    for count in (400, 4000):
        measure(count)
