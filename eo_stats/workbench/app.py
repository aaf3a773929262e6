"""The workbench as Airflow mounts it."""

from typing import Any


class LazyApp:
    """Builds the pages at the first request, since every task's process loads the plugins too."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Serve one request."""
        from eo_stats.workbench.server import app

        await app(scope, receive, send)
