"""The one list of products, as import strings, so that no layer has to import a product in order to be handed it."""

import os
from functools import cache
from pkgutil import resolve_name
from typing import Any

from eo_stats.core.errors import ConfigError, first_cause

#: Names further products, as in `package.module:Class`, with commas between them.
PRODUCTS_VARIABLE = "EO_STATS_PRODUCTS"
_BUILT_IN = (
    "eo_stats.earth.land_use.product:LandUse",
    "eo_stats.earth.orchards.product:Orchards",
    "eo_stats.earth.cadastre.product:Cadastre",
)


def products() -> dict[str, Any]:
    """Return an instance of each product, by its key."""
    return {product.key: product for product in (*map(_load, _BUILT_IN), *added())}


def added() -> list[Any]:
    """Return those that the environment adds."""
    return [_load(name.strip()) for name in os.environ.get(PRODUCTS_VARIABLE, "").split(",") if name.strip()]


@cache
def _load(name: str) -> Any:
    try:
        return resolve_name(name)()
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"The product {name} cannot be loaded: {first_cause(error)}. Install it, or correct {PRODUCTS_VARIABLE}."
        ) from None
