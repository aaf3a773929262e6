"""The settings and the classes of a land-use run."""

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.earth.land_use.settings import LandUseSettings
from eo_stats.earth.tiles.plan import Plan


def land_settings(plan: Plan) -> LandUseSettings:
    """Return the settings of a land-use run."""
    assert isinstance(plan.settings, LandUseSettings)
    return plan.settings


def nomenclature_of(plan: Plan) -> Nomenclature:
    """Return the classes of a land-use run."""
    return plan.code_list(land_settings(plan).nomenclature)


def uses_of(plan: Plan) -> Nomenclature | None:
    """Return its classes of use, if it has some."""
    uses = land_settings(plan).uses
    return plan.code_list(uses) if uses else None
