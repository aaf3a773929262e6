"""A workspace whose store is read but never written, for checks and dry runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from eo_stats.core.local_files import scratch
from eo_stats.core.store import Output, Store
from eo_stats.core.workspace import Workspace


class _Overlay(Store):
    """Writes to a temporary folder. Records, tables and steps that it lacks are read from the store below."""

    def __init__(self, folder: str, below: Store) -> None:
        super().__init__(folder)
        self._below = below
        # The user's own files on S3 are reached through the real store's endpoint.
        self.access = below.access

    def _content(self, key: str) -> bytes | None:
        content = super()._content(key)
        return self._below._content(key) if content is None else content

    def _finished(self, pointer: str) -> Output | None:
        return super()._finished(pointer) or self._below._finished(pointer)


@dataclass(frozen=True, kw_only=True)
class _Overlaid(Workspace):
    overlay: Store = field(repr=False, compare=False)

    @property
    def store(self) -> Store:
        return self.overlay


@contextmanager
def without_storing(workspace: Workspace) -> Iterator[Workspace]:
    """Yield the same workspace, in which whatever a step stores is thrown away when the block ends.

    Its store lists only what was written in the block: list ledgers and folders through the real one.
    """
    with scratch() as folder:
        overlay = _Overlay(str(folder), workspace.store)
        yield _Overlaid(workspace.home, workspace.settings, workspace.written, overlay=overlay)
