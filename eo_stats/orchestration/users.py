"""The users of `eo-stats up`, with their roles and their passwords."""

import json
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eo_stats.core.errors import ConfigError, suggest
from eo_stats.core.local_files import replacing

ADMIN = "admin"
ROLES = ("viewer", "user", "op", "admin")
_CONFIDENTIAL = "+confidential"
_FORMAT = 1


class Users:
    """Those of one workspace. The passwords are in the file that Airflow reads, and the roles beside it."""

    def __init__(self, home: Path) -> None:
        self._passwords_file = home / "airflow" / "passwords.json"
        self._roles_file = home / "airflow" / "users.json"
        self.passwords: dict[str, str] = _read(self._passwords_file)
        record = _read(self._roles_file)
        if record.get("format", _FORMAT) > _FORMAT:
            raise ConfigError(f"{self._roles_file} was written by a later eo-stats. Upgrade this one.")
        self.roles: dict[str, str] = {ADMIN: "admin"} | record.get("roles", {})

    def change(self, given: Sequence[str], removed: Sequence[str]) -> None:
        """Remove some users, then add those given as NAME:ROLE or change their role."""
        for name in removed:
            if name not in self.roles | self.passwords:
                raise ConfigError(f"There is no user '{name}' to remove. {suggest(name, self.roles)}")
            self.roles.pop(name, None)
            self.passwords.pop(name, None)
        for user in given:
            if not re.fullmatch(rf"[\w.@-]+:({'|'.join(ROLES)})({re.escape(_CONFIDENTIAL)})?", user):
                raise ConfigError(
                    f"'{user}' is not NAME:ROLE. The roles are {', '.join(ROLES)}. Add {_CONFIDENTIAL} if needed."
                )
            name, _, role = user.partition(":")
            self.roles[name] = role
        if self.roles.get(ADMIN, "").removesuffix(_CONFIDENTIAL) != "admin":
            raise ConfigError(f"The commands sign in as {ADMIN}, so that user must stay as it is. Add another.")

    def variables(self) -> dict[str, str]:
        """Return the variables that tell Airflow and the workbench who may do what."""
        roles = [f"{name}:{role.removesuffix(_CONFIDENTIAL)}" for name, role in self.roles.items()]
        entitled = [name for name, role in self.roles.items() if name == ADMIN or role.endswith(_CONFIDENTIAL)]
        return {
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(roles),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords_file),
            "EO_STATS_CONFIDENTIAL_USERS": ",".join(entitled),
        }

    def save(self) -> None:
        """Keep them, and give each a password once. Airflow would print those that it makes into its log."""
        for name in self.roles:
            self.passwords.setdefault(name, secrets.token_urlsafe(12))
        _write(self._passwords_file, self.passwords)
        _write(self._roles_file, {"format": _FORMAT, "roles": self.roles})


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text() or "{}")) if path.exists() else {}
    except ValueError, TypeError:
        raise ConfigError(f"{path} is damaged. Correct it, or delete it and give the users again.") from None


def _write(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.touch(0o600)
        draft.write_text(json.dumps(record))
