"""What macOS does otherwise, acted out on any system."""

import fcntl
import os
import resource

import pytest

from db.files import write_whole
from runner.engine.slots import OpenFiles

F_FULLFSYNC = 51


@pytest.mark.parametrize(("is_supported", "made"), [(True, ["full"]), (False, ["full", "fsync"])])
def test_a_write_is_flushed_past_the_drives_cache(tmp_path, monkeypatch, is_supported, made):
    calls = []

    def control(descriptor, command):
        calls.append("full" if command == F_FULLFSYNC else command)
        if not is_supported:
            raise OSError

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    write_whole(tmp_path / "file", b"kept")
    assert calls == made


def test_a_refused_limit_on_open_files_is_asked_for_again_lower(monkeypatch):
    def set_limit(kind, limits):
        if limits[0] > 10_240:
            raise ValueError

    monkeypatch.setattr(resource, "getrlimit", lambda kind: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", set_limit)
    assert 7000 < OpenFiles().grant(20_000) < 10_240
