"""`stream-verify-affinities`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from xdsl_streamhal.analysis.affinities import affinity_of
from xdsl_streamhal.analysis.legality import Legality, Phase
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.stream.traits import NeedsAffinity
from xdsl_streamhal.transforms.verify_phases import VerifyPhasePass


def _needs_affinity(op: Operation) -> Legality | None:
    return Legality.ILLEGAL if op.get_trait(NeedsAffinity) and affinity_of(op) is None else None


@dataclass(frozen=True)
class VerifyAffinitiesPass(VerifyPhasePass):
    """Verifies that each op which needs an affinity has one, or inherits one."""

    name = "stream-verify-affinities"

    def phase(self) -> Phase:
        return Phase(
            ops={stream.ExecutableOp: Legality.RECURSIVELY_LEGAL},
            predicates=[_needs_affinity],
            op_message="does not have an affinity assigned; "
            "ensure that the op or some ancestor of it has a valid execution affinity assigned",
        )
