"""Control groups, as `/proc` and `/sys` show them under Kubernetes, Docker and systemd."""

from unittest import mock

import pytest

from xdsl_streamhal.codegen.cpu.llvm import processor
from xdsl_streamhal.codegen.cpu.llvm.quotas import core_quotas

DISK = "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
VERSION_2 = DISK + "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"


def version_1(top):
    return DISK + "".join(
        f"33 25 0:28 {top} /sys/fs/cgroup/{name} ro - cgroup cgroup rw,{name}\n" for name in ("cpuset", "cpu,cpuacct")
    )


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "expected"),
    [
        ("0::/", VERSION_2, {"cpu.max": "150000 100000"}, [2]),
        ("0::/a/b:c/d", VERSION_2, {"a/cpu.max": "300000 100000", "a/b:c/d/cpu.max": "max 100000"}, [3]),
        ("0::/a/b", VERSION_2, {"a/b/cpu.max": "50000 100000", "other/cpu.max": "9 1"}, [1]),
        ("4:cpu,cpuacct:/a/b\n3:cpuset:/", version_1("/"), quota("cpu,cpuacct/a", 400000) | quota("cpu,cpuacct/a/b", -1), [4]),
        ("4:cpu,cpuacct:/docker/f00/job", version_1("/docker/f00"), quota("cpu,cpuacct", 500000) | quota("cpu,cpuacct/job", 200000), [2, 5]),
        ("", "", {}, []),
    ],
    ids=["v2 root", "v2 ancestor", "v2 leaf", "v1 host", "v1 container", "no groups"],
)  # fmt: skip
def test_quotas(groups, mounts, files, expected, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(core_quotas(tmp_path)) == expected


def test_the_smallest_quota_limits_the_threads():
    with mock.patch.object(processor, "core_quotas", return_value=[8, 1]):
        assert processor.thread_count() == 1
