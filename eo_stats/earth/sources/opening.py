"""From a source's name in the settings to the object that searches and reads it."""

from eo_stats.core.workspace import Workspace
from eo_stats.earth.settings import earth_settings
from eo_stats.earth.sources.bd_ortho import BdOrtho
from eo_stats.earth.sources.folders import Folder
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.scenes import Source
from eo_stats.earth.sources.stac import Stac


def open_source(workspace: Workspace, name: str, year: int) -> Source:
    """Return a source of the workspace, for producing a period of that year."""
    settings = earth_settings(workspace).sources[name]
    if settings.kind == "stac":
        return Stac(name, settings)
    if settings.kind == "bd-ortho":
        return BdOrtho(name, settings, earth_settings(workspace).ign, Layers(workspace, year))
    return Folder(name, settings, workspace.store.access)
