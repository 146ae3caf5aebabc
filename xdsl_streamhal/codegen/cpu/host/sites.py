"""The table of a function's sites, in terms that need no IR."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl_streamhal.codegen.artifact import Site, SiteKind
from xdsl_streamhal.codegen.cpu.host.kinds import slot_types
from xdsl_streamhal.codegen.cpu.translation import SiteOrigin
from xdsl_streamhal.diagnostics import Diagnostic, places_of


def site_table(origins: Sequence[SiteOrigin]) -> tuple[Site, ...]:
    places = places_of(op for each in origins for op in (each.op, *each.callers))

    def site(origin: SiteOrigin) -> Site:
        op, callers, kind, problem, known_slots = origin
        notes = tuple(Diagnostic("called here", places[each], "note") for each in reversed(callers))
        error = Diagnostic(f"'{op.name}' {problem}", places[op], "error", notes)
        results = () if kind is SiteKind.FAULT else op.result_types
        return Site(kind, error, slot_types(op.operand_types), slot_types(results), known_slots)

    return tuple(map(site, origins))
