"""JRC's nrt on a series of NDVI. It runs in an environment of its own, since its libraries need an older Python."""

import sys

import numpy as np
import pandas as pd
import xarray
from nrt.monitor.ewma import EWMA

given = np.load(sys.argv[1])
ndvi = given["ndvi"]
days = pd.to_datetime(given["days"])
past = days < pd.Timestamp(str(given["start"]))
axes = {"time": days[past], "y": np.arange(ndvi.shape[1]), "x": np.arange(ndvi.shape[2])}
flagged = {}
for sensitivity in (2, 4, 8):
    monitor = EWMA(trend=False, harmonic_order=1, sensitivity=sensitivity)
    monitor.fit(xarray.DataArray(ndvi[past], axes, list(axes)))
    for values, day in zip(ndvi[~past], days[~past], strict=True):
        monitor.monitor(values, day.to_pydatetime())
    flagged[f"nrt's EWMA, sensitivity {sensitivity}"] = monitor.mask == 3
np.savez(sys.argv[2], **flagged)
