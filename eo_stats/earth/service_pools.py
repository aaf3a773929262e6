"""Which outside service each stage of a product of imagery waits for."""

import re
from urllib.parse import urlsplit

from eo_stats.core.errors import ConfigError
from eo_stats.earth.settings import EarthSettings, ImagerySettings, Layer, SourceSettings
from eo_stats.pipeline.resources import UNBOUNDED, Pools

IGN = "eo_stats_ign"
# Two tasks at the default rates make what IGN allows one address.
IGN_SLOTS = 2
_WMS_PER_SECOND = 40
_WFS_PER_SECOND = 30


def pools_of(settings: EarthSettings, product: ImagerySettings) -> Pools:
    """Return the pools of a product."""
    sources = [settings.sources[name] for name in product.sources]
    services = list(filter(None, map(_service, sources)))
    inputs = IGN if IGN in services else next(iter(services), UNBOUNDED)
    asks_ign = not (settings.territory and settings.territory.file) or any(own.ign for own in settings.zones.values())
    asks_ign |= any(source.kind == "bd-ortho" and (not source.flights or source.flights.ign) for source in sources)
    return Pools(IGN if asks_ign else inputs, inputs, IGN if ign_layers(product) else UNBOUNDED)


def require_within_ign_limits(settings: EarthSettings, slots: int) -> None:
    """Refuse a pool whose tasks together would make more requests than IGN allows one address."""
    most = int(min(_WMS_PER_SECOND / settings.ign.wms_per_second, _WFS_PER_SECOND / settings.ign.wfs_per_second))
    if not 0 < slots <= most:
        raise ConfigError(f"The pool {IGN} lets its tasks ask more than IGN allows. Give it {most} in Admin > Pools.")


def ign_layers(product: ImagerySettings) -> list[str]:
    """Return the layers that a product's runs take from IGN, apart from its zones and its training."""
    own = [value for _, value in product if isinstance(value, Layer)]
    return [layer.ign for layer in (*own, *product.reference) if layer.ign]


def _service(source: SourceSettings) -> str | None:
    if source.kind == "bd-ortho":
        return None if source.tiles else IGN
    host = urlsplit(source.url).hostname if source.kind == "stac" else None
    return host and "eo_stats_" + re.sub(r"\W", "_", host)
