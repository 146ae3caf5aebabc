"""The CPU time that Linux's control groups allow this process."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def system_text(path: Path) -> str:
    """The contents of a file that not every system has."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def core_quotas(root: Path = Path("/")) -> Iterator[int]:
    """The quota of each group that has one, rounded up to whole cores. Those of the groups above count too."""
    for folder in _groups(root):
        version_1 = (system_text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        words = system_text(folder / "cpu.max").split() or list(version_1)
        if len(words) == 2 and all(each.isdecimal() and int(each) for each in words):
            yield -(-int(words[0]) // int(words[1]))


def _groups(root: Path) -> Iterator[Path]:
    memberships = [line.split(":", 2) for line in system_text(root / "proc/self/cgroup").splitlines()]
    # Version 2 has one hierarchy, which names no controller.
    paths = {name: PurePosixPath(path) for _, names, path in memberships for name in names.split(",")}
    for mount in system_text(root / "proc/self/mountinfo").splitlines():
        fields = mount.split(" ")
        (top, mount_point), (kind, _, options) = fields[3:5], fields[-3:]
        controller = "" if kind == "cgroup2" else "cpu" if kind == "cgroup" and "cpu" in options.split(",") else None
        if controller in paths:
            # A container has only its own part of the hierarchy mounted.
            own = paths[controller].relative_to(top) if paths[controller].is_relative_to(top) else PurePosixPath()
            yield from (root / mount_point.lstrip("/") / each for each in (own, *own.parents))
