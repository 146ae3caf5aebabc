"""The disk cache gives back whole entries or nothing, whatever happens to its writers."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from xdsl_streamhal.codegen import cache

CODE = bytes(range(256)) * 4000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMHAL_CACHE_DIR", str(tmp_path))
    return tmp_path


def writer(body):
    start = "import os, resource, signal\nfrom xdsl_streamhal.codegen import cache\n"
    return subprocess.Popen([sys.executable, "-c", f"{start}code = bytes(range(256)) * 4000\n{body}"])


def test_entries_that_are_cut_short_misnamed_or_unwritable(folder, monkeypatch):
    cache.write("one", CODE)
    assert cache.read("one") == CODE
    (entry,) = folder.iterdir()
    entry.with_name(entry.name.replace("one", "other")).write_bytes(entry.read_bytes())
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.read("one") is None and cache.read("other") is None
    monkeypatch.setenv("STREAMHAL_CACHE_DIR", str(entry / "below a file"))
    cache.write("one", CODE)
    assert cache.read("one") is None


def test_a_writer_that_is_killed_half_way_leaves_the_old_entry(folder):
    cache.write("key", b"old")
    killed = writer(
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
        "cache.write('key', code)"
    )
    assert killed.wait() == -signal.SIGXFSZ
    (draft,) = folder.glob("*.tmp")
    assert draft.stat().st_size == 5000
    assert cache.read("key") == b"old"
    os.utime(draft, (0, 0))
    cache.write("00", b"this write tidies up")
    assert not draft.exists() and cache.read("key") == b"old"


def test_a_full_disk_leaves_no_file(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        cache.write("key", CODE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())


def test_two_writers_and_a_reader_at_once(folder):
    cache.write("key", CODE)
    versions = {CODE + bytes(extra) for extra in (0, 1000, 2000)}
    writers = [writer(f"for _ in range(40): cache.write('key', code + bytes({extra}))") for extra in (1000, 2000)]
    while any(each.poll() is None for each in writers):
        assert cache.read("key") in versions
    assert [each.returncode for each in writers] == [0, 0]
    assert cache.read("key") in versions - {CODE}
    assert len(list(folder.iterdir())) == 1


def test_the_oldest_entries_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 2.5 * len(CODE))
    (folder / "mine.o").write_bytes(CODE)
    cache.write("old", CODE)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    for key in ("new", "00"):
        cache.write(key, CODE)
    assert [cache.read(key) == CODE for key in ("old", "new", "00")] == [False, True, True]
    assert (folder / "mine.o").exists()
