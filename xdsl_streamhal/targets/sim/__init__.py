"""The `sim` target: an asynchronous accelerator that checks every access, for every legal schedule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.targets.base import Target
from xdsl_streamhal.targets.sim.device import SimDevice
from xdsl_streamhal.targets.sim.machine import SimMachine
from xdsl_streamhal.targets.sim.timeline import Timeline


class SimTarget(Target):
    machine_type = SimMachine

    @property
    def device(self) -> SimDevice:
        assert isinstance(self.machine, SimMachine)
        return self.machine.device

    def run(self, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
        with self.lock:
            device = self.device
            if device.function is not None:
                device.timeline = Timeline()
            device.op, device.function = None, signature.function
            return super().run(signature, inputs)

    def timeline(self) -> Timeline:
        return self.device.timeline

    def keeps_state(self) -> bool:
        """The device remembers what is pending."""
        return True

    def statistics(self) -> dict[str, Any]:
        device = self.device
        counters = ("commands", "allocations", "bytes_read", "bytes_written", "bytes_between_devices")
        return {
            "peak device bytes": device.peak_total_bytes,
            "bytes moved": device.totals["bytes_read"] + device.totals["bytes_written"],
            **{name.replace("_", " "): device.totals[name] for name in counters},
            "total work seconds": device.work_seconds,
            "critical path seconds": device.latest_end,
            "devices": {name: {"peak bytes": peak} for name, peak in device.peak_bytes.items()},
            **super().statistics(),
        }
