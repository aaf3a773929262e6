"""`eo-stats` in the background, to be interrupted."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil

from tests.helpers import Result
from tests.stack.services import until


class Started:
    """A command in the background, in a process group of its own, as a shell starts it."""

    def __init__(self, home, *arguments, prefix=()):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            # If the suite itself was started in the background, its children would ignore Ctrl-C.
            ["env", "--default-signal=INT,HUP", *prefix, sys.executable, "-m", "eo_stats", *map(str, arguments)],
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    @property
    def said(self):
        return os.pread(self._output.fileno(), 2**20, 0).decode()

    def says(self, words):
        until(lambda: words in self.said or self.process.poll() is not None, what=words)
        assert words in self.said

    def result(self):
        return Result(self.process.wait(240), self.said, self.said)

    def stop(self, sent):
        """Signal its group, and wait until all that it started is gone."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        os.killpg(self.process.pid, sent)
        self.process.wait(60)
        until(lambda: not any(map(_alive, family)), 60, "the command's processes to end")
        assert "Traceback" not in self.said

    def close(self):
        if self.process.poll() is None:
            self.stop(signal.SIGKILL)
        self._output.close()


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
