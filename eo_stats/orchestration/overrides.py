"""Checking that a running Airflow has the settings that a command's own variables give.

They are not sent with the run: they may hold secrets, and whoever may trigger a DAG could then change any setting.
"""

import json
import os
from collections.abc import Iterable
from typing import Any

from eo_stats.core.errors import ConfigError, listing, redact
from eo_stats.core.records import fingerprint
from eo_stats.core.workspace import Workspace

#: The run's parameter that holds the command's digests.
PARAMETER = "overrides"
_PREFIX = "EO_STATS_"
#: They name servers, which another machine may reach at other addresses.
ADDRESSES = (
    "EO_STATS_STORE__ENDPOINT",
    "EO_STATS_TRACKING__URI",
    "MLFLOW_TRACKING_URI",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_S3_ENDPOINT",
)


def variables() -> set[str]:
    """Return the names of this process's variables that change its settings."""
    return {name for name in os.environ if (name.startswith(_PREFIX) and "__" in name) or name in ADDRESSES}


def digests(workspace: Workspace, names: Iterable[str]) -> dict[str, str]:
    """Return a digest of the setting that each variable stands for, whether the variable or the file gave it."""
    # Each machine may have the workspace in another folder.
    home = json.dumps(str(workspace.home)).strip('"')
    return {name: fingerprint(redact(json.dumps(_value(workspace, name)).replace(home, ""))) for name in names}


def _value(workspace: Workspace, name: str) -> Any:
    if not name.startswith(_PREFIX):
        return os.environ.get(name)
    value: Any = workspace.settings.model_dump(mode="json", by_alias=True)
    for step in name.removeprefix(_PREFIX).lower().split("__"):
        if isinstance(value, dict):
            value = {key.lower().replace("-", "_"): inner for key, inner in value.items()}.get(step)
    return value


def require_same(workspace: Workspace, expected: dict[str, str]) -> None:
    """Refuse to run with other settings than those of the command."""
    own = digests(workspace, expected)
    if differing := sorted(name for name in expected if own[name] != expected[name]):
        raise ConfigError(
            f"This command and the Airflow that is running do not have the same {listing(differing)}, so nothing "
            "was run. Give both the same value, as by putting the setting in eo-stats.toml, or stop `eo-stats up`."
        )
