"""The `runner` command in the test's own process, which saves a second of imports each time."""

import io
import subprocess
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import pytest

from runner.cli import main
from tests.support import Cli


class InlineCli(Cli):
    """`start` still makes a process, for a test that has to kill one. So does an option of Popen.

    With `monkeypatch`, the rest of the test is in the folder too.
    """

    def __init__(self, folder, monkeypatch=None):
        super().__init__(folder)
        if monkeypatch:
            self._enter(monkeypatch)

    def __call__(self, *arguments, status=0, env=None, **options):
        if options:
            return super().__call__(*arguments, status=status, env=env, **options)
        with pytest.MonkeyPatch.context() as patched, warnings.catch_warnings():
            self._enter(patched)
            for name, value in (self.env | (env or {})).items():
                patched.setenv(name, value)
            with captured() as printed:
                code = exit_status(arguments)
        return ended(arguments, code, printed, status)

    def _enter(self, monkeypatch):
        monkeypatch.chdir(self.folder)
        # No command reads the catalog file, which takes a second to build for each store.
        monkeypatch.setattr("db.catalog.update", lambda folder: None)


@contextmanager
def captured():
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        yield out, err


def exit_status(arguments):
    with pytest.raises(SystemExit) as exited:
        main([str(each) for each in arguments])
    return exited.value.code or 0


def ended(arguments, code, printed, status):
    """Check the exit status, unless `status` is None."""
    out, err = (each.getvalue() for each in printed)
    assert status in (None, code), f"exit {code}\n{out}{err}"
    return subprocess.CompletedProcess(arguments, code, out, err)
