"""Official land-use and orchard statistics from Earth Observation."""

import os

__version__ = "0.4.0"

# The product sends nothing to anyone but the sources that its user configured.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# In MB. GDAL's own default is 5 % of the machine, which it fills with blocks that are read only once.
os.environ.setdefault("GDAL_CACHEMAX", "128")
