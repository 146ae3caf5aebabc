"""Where in a module the op belongs that a pass printed on its own."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from xdsl_streamhal.validation.logs.pieces import OpText

Position: TypeAlias = tuple[int, ...]
"""The number of a child, of its child, and so on."""


def piece_at(root: OpText, position: Position) -> OpText:
    return piece_at(root.children[position[0]], position[1:]) if position else root


def spliced(root: OpText, position: Position, piece: OpText) -> OpText:
    if not position:
        return piece
    children = list(root.children)
    children[position[0]] = spliced(children[position[0]], position[1:], piece)
    return root.holding(children)


class Directory:
    """The positions of a module's symbols. They hold until an op is replaced by one that holds other symbols."""

    def __init__(self, root: OpText) -> None:
        self._positions = defaultdict[str, list[Position]](list)
        self._enter(root, ())

    def _enter(self, piece: OpText, position: Position) -> None:
        for number, child in enumerate(piece.children):
            self._positions[child.name].append((*position, number))
            self._enter(child, (*position, number))

    def is_nested(self, root: OpText, module: OpText) -> bool:
        """Whether a module is that of an executable, rather than a new form of the whole program."""
        outer = {(each.kind, each.name) for each in root.children}
        return all((each.kind, each.name) not in outer and not each.children for each in module.children) and any(
            len(position) > 2 for each in module.children if each.name for position in self._positions[each.name]
        )

    def candidates(self, root: OpText, piece: OpText) -> list[Position]:
        """The ops of which `piece` may be a new form."""
        if piece.kind in ("module", "hal.executable.variant"):
            named = (each for each in piece.walk() if each.name and each.kind.endswith((".func", ".export")))
            # Many executables declare the same micro-kernel, so the longest function tells.
            known = (each for each in sorted(named, key=lambda each: -each.size) if self._positions[each.name])
            inside = next((self._positions[each.name] for each in known), [])
            found = {position[:depth] for position in inside for depth in range(1, len(position))}
            found = {each for each in found if piece_at(root, each).name == piece.name}
        else:
            found = set(self._positions[piece.name])
        kind = piece.kind.rpartition(".")[2]
        olds = {each: old for each in sorted(found) if (old := piece_at(root, each)).kind.rpartition(".")[2] == kind}
        if same := [each for each, old in olds.items() if old.digest == piece.digest]:
            return same[:1]
        if piece.kind == "util.initializer" and len(olds) > 1:
            return [each for each, old in olds.items() if old.stores & piece.stores or old.stores == piece.stores]
        return list(olds)
