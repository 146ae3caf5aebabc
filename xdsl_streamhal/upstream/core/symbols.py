"""Symbol look-up in constant time. xDSL scans the table for each use, which is quadratic over a module."""

from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Block, Operation
from xdsl.traits import SymbolOpInterface, SymbolTable


def _symbol_name(op: Operation) -> str | None:
    symbol = op.get_trait(SymbolOpInterface)
    name = symbol and symbol.get_sym_attr_name(op)
    return None if name is None else name.data


def _ends(block: Block) -> tuple[int, int]:
    return id(block.first_op), id(block.last_op)


class _Index:
    """The symbols of one block. Passes change blocks without telling us, so each hit is checked."""

    def __init__(self, block: Block) -> None:
        self.ends = _ends(block)
        named = ((_symbol_name(op), op) for op in reversed(block.ops))
        self.symbols = WeakValueDictionary({name: op for name, op in named if name is not None})


_indices = WeakKeyDictionary[Block, _Index]()


def _lookup_in(table: Operation, name: str, may_be_absent: bool) -> Operation | None:
    if not table.regions or (block := table.regions[0].first_block) is None:
        return None
    if (index := _indices.get(block)) is not None:
        found = index.symbols.get(name)
        if found is not None and found.parent is block and _symbol_name(found) == name:
            return found
        if found is None and may_be_absent and index.ends == _ends(block):
            return None
    index = _indices[block] = _Index(block)
    return index.symbols.get(name)


def find_symbol(user: Operation, symbol: SymbolRefAttr | str, *, may_be_absent: bool = False) -> Operation | None:
    """The op that `symbol` names, seen from `user`.

    A miss scans the table again. Checks for which absence is normal pass `may_be_absent` to stay linear, at the price
    of not seeing a symbol that was just added in the middle of the table.
    """
    scope: Operation | None = user
    while scope is not None and not scope.has_trait(SymbolTable):
        scope = scope.parent_op()
    path = [symbol] if isinstance(symbol, str) else [n.data for n in (symbol.root_reference, *symbol.nested_references)]
    for name in path:
        if scope is None:
            return None
        scope = _lookup_in(scope, name, may_be_absent)
    return scope
