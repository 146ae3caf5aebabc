"""The `cpu` target."""

from xdsl_streamhal.targets.base import Target


class CpuTarget(Target):
    pass
