"""The table of a function's sites, in terms that need no IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from xdsl.ir import Operation

from xdsl_streamhal.analysis.resources.calls import Dispatch, callee_of, function_run_by
from xdsl_streamhal.codegen.artifact import Site, SiteKind
from xdsl_streamhal.codegen.cpu.host.kinds import slot_types
from xdsl_streamhal.codegen.cpu.translation import SiteOrigin
from xdsl_streamhal.diagnostics import Diagnostic, places_of
from xdsl_streamhal.upstream.constants import constant_integer

_DIVISIONS = {f"arith.{name}{sign}i" for name in ("div", "rem", "ceildiv", "floordiv") for sign in "su"}
_LOOKUPS = ("tensor.extract", "iree_linalg_ext.gather", "iree_linalg_ext.scatter")
_MAX_SUSPECTS = 2


def site_table(origins: Sequence[SiteOrigin]) -> tuple[Site, ...]:
    suspects = [[*islice(_suspects(each), _MAX_SUSPECTS)] for each in origins]
    ops = [op for each in origins for op in (each.op, *each.callers)] + [op for each in suspects for op, _ in each]
    places = places_of(ops)

    def site(origin: SiteOrigin, suspects: Sequence[tuple[Operation, str]]) -> Site:
        op, callers, kind, problem, known_slots = origin
        remarks = [*suspects, *((each, "called here") for each in reversed(callers))]
        notes = tuple(Diagnostic(text, places[each], "note") for each, text in remarks)
        error = Diagnostic(f"'{op.name}' {problem}", places[op], "error", notes)
        if known_slots is None:
            return Site(kind, error, (), (), ())
        results = () if kind is SiteKind.FAULT else op.result_types
        return Site(kind, error, slot_types(op.operand_types), slot_types(results), known_slots)

    return tuple(map(site, origins, suspects))


def _suspects(origin: SiteOrigin) -> Iterator[tuple[Operation, str]]:
    """Where no interpreter finds the op that failed in a kernel, those that may have."""
    op, is_alone = origin.op, origin.known_slots is None and origin.kind is SiteKind.DECLINED
    kernel = function_run_by(op) if is_alone and (isinstance(op, Dispatch) or callee_of(op)) else None
    for each in kernel.walk() if kernel else ():
        if each.name in _DIVISIONS and not constant_integer(each.operands[1]):
            yield each, "this may divide by zero"
        elif each.name in _LOOKUPS and len(each.operands) > 1:
            yield each, "this index may be out of bounds"
