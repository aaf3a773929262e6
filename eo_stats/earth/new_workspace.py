"""Creating a workspace, for `eo-stats init`. It asks no service: the first run does."""

import json
from pathlib import Path

import jinja2

from eo_stats.core.errors import InputError
from eo_stats.core.local_files import replacing
from eo_stats.core.workspace import FILE_NAME
from eo_stats.earth.geo.crs import LONLAT, in_france
from eo_stats.earth.geo.vectors import GEOPACKAGE, in_crs, read_vector, require_in_place, require_polygons
from eo_stats.earth.sources.ign.insee_codes import territory_code

_TERRITORY_FILE = "territory.gpkg"


def create_workspace(folder: Path, territory: str, crs: str | None = None) -> Path:
    """Write the settings for a territory given by its code or by a file, and return their path."""
    path = folder / FILE_NAME
    source = Path(territory)
    if path.exists():
        raise InputError(f"{path} already exists. Edit it, or choose another folder.")
    if source.suffix or source.is_file():
        features = read_vector(source, crs=crs, origin="command with --crs")
        require_polygons(features, territory)
        require_in_place(features, territory)
        copy = folder / _TERRITORY_FILE
        if copy.exists() and not copy.samefile(source):
            raise InputError(f"{copy} already exists. Move it away, or choose another folder.")
        if not copy.exists():
            with replacing(copy) as draft:
                features[["geometry"]].to_file(draft, layer="territory", **GEOPACKAGE)
        key = "file"
        value = _TERRITORY_FILE
        french = in_france(in_crs(features, LONLAT).union_all())
    else:
        key = "code"
        value = territory_code(territory)
        french = True
    template = jinja2.Template(
        Path(__file__).with_name("new_workspace.toml.jinja").read_text(encoding="utf-8"), trim_blocks=True
    )
    # A JSON string is also a TOML one.
    name = json.dumps(folder.resolve().name, ensure_ascii=False)
    with replacing(path) as draft:
        text = template.render(name=name, key=key, value=json.dumps(value), french=french, one_commune=len(value) == 5)
        draft.write_text(text, encoding="utf-8")
    return path
