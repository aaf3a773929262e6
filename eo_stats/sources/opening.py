"""From a source's name in the settings to the object that searches and reads it."""

from eo_stats.core.workspace import Workspace
from eo_stats.sources.bd_ortho import BdOrtho
from eo_stats.sources.folders import Folder
from eo_stats.sources.layers import Layers
from eo_stats.sources.scenes import Source
from eo_stats.sources.stac import Stac


def open_source(workspace: Workspace, name: str, year: int) -> Source:
    """Return a source of the workspace, for producing a period of that year."""
    settings = workspace.settings.sources[name]
    if settings.kind == "stac":
        return Stac(name, settings)
    if settings.kind == "bd-ortho":
        return BdOrtho(name, settings, workspace.settings.ign, Layers(workspace, year))
    return Folder(name, settings, workspace.store.access)
