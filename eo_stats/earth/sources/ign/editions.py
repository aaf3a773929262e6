"""The names and fields of IGN's vector layers, year by year."""

from dataclasses import dataclass

from eo_stats.core.errors import InputError

_FIRST_ADMIN_YEAR = 2017
_FIRST_RPG_YEAR = 2015
_RPG_RENAMED_IN = 2025
# Each layer's type, and what its editions call the code.
_ADMIN = {
    "communes": ("commune", ("insee_com", "code_insee")),
    "epci": ("epci", ("code_siren", "code_epci")),
    "departements": ("departement", ("insee_dep", "code_insee")),
    "regions": ("region", ("insee_reg", "code_insee")),
}
_ADMIN_NAMES = ("nom_officiel", "nom", "nom_com", "nom_epci", "nom_dep", "nom_reg")


@dataclass(frozen=True)
class FeatureType:
    """A layer of the WFS. Its fields are renamed between editions, so the first of several names that it has is used.

    Attributes:
        name: Its name there.
        keys: For a field that differs on every feature, to page by. With none, the server's own order is used.
        codes: For the field that is copied to `code`. If any is given, the layer must have one.
        names: For the field that is copied to `name`.
        required: Other fields that the layer must have.
        fields: Those to ask for beside the geometry, if not all.
    """

    name: str
    keys: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    @property
    def dated(self) -> bool:
        """Whether it is the edition of one year, rather than the state of the day."""
        return any(character.isdigit() for character in self.name.partition(".")[2])


_CURRENT = {
    "buildings": FeatureType("BDTOPO_V3:batiment", ("cleabs",), ("nature",)),
    "vegetation": FeatureType("BDTOPO_V3:zone_de_vegetation", ("cleabs",), ("nature",)),
    "cadastre_buildings": FeatureType("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment"),
    "parcels": FeatureType("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle", ("idu",), ("idu",)),
}


def editions(layer: str, year: int, mainland: bool = True) -> list[FeatureType]:
    """Return the WFS feature types that could give a layer as it was in a year, the best first.

    A year's edition comes out during or after that year, so the earlier ones follow it.

    Args:
        layer: Its name in the settings, such as `communes`, `rpg` or `buildings`.
        year: The year wanted.
        mainland: Whether the territory is in mainland France. CORINE Land Cover has other layers overseas.

    Raises:
        InputError: If the year is before the first RPG with crop codes.
    """
    if layer in _ADMIN:
        kind, codes = _ADMIN[layer]
        years = _back_from(max(year, _FIRST_ADMIN_YEAR), 3, _FIRST_ADMIN_YEAR)
        return [FeatureType(f"ADMINEXPRESS-COG.{y}:{kind}", codes, codes, _ADMIN_NAMES) for y in years]
    if layer == "rpg":
        return _rpg(year)
    if layer == "corine":
        area = "FR" if mainland else "DOM"
        short = [f"{y % 100:02d}" for y in (2018, 2012, 2006, 2000, 1990) if y <= year]
        return [FeatureType(f"LANDCOVER.CLC{y}_{area}:clc{y}_{area.lower()}", codes=(f"code_{y}",)) for y in short]
    return [_CURRENT[layer]]


def _back_from(year: int, count: int, first: int) -> range:
    return range(year, max(year - count, first - 1), -1)


def _rpg(year: int) -> list[FeatureType]:
    if year < _FIRST_RPG_YEAR:
        raise InputError(f"IGN's RPG gives crop codes from {_FIRST_RPG_YEAR} on. For {year}, give a file.")
    prefixes = []
    for edition in _back_from(year, 4, _FIRST_RPG_YEAR):
        if edition >= _RPG_RENAMED_IN:
            prefixes.append(f"LANDUSE.AGRICULTURE{edition}")
        prefixes.append(f"RPG.{edition}")
    # Without its group, every parcel would be taken for an orchard.
    return [
        FeatureType(f"{prefix}:parcelles_graphiques", ("id_parcel",), ("code_cultu",), required=("code_group",))
        for prefix in prefixes
    ]
