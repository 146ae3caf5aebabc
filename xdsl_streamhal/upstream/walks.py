"""Walking and rewriting without the cost that xDSL's generators and worklist add to every op."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue, SSAValues
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint


def in_order(op: Operation) -> Iterator[Operation]:
    """`op.walk()` with one generator per op with regions, where xDSL has one per op, region and block."""
    yield op
    for region in op.regions:
        block = region._first_block
        while block is not None:
            following, next_block = block._first_op, block._next_block
            while (child := following) is not None:
                following = child._next_op
                if child.regions:
                    yield from in_order(child)
                else:
                    yield child
            block = next_block


def inner_ops_first(op: Operation) -> list[Operation]:
    """`op.walk(region_first=True)`."""
    found: list[Operation] = []
    for child in children_of(op):
        found += inner_ops_first(child) if child.regions else (child,)
    return [*found, op]


def children_of(op: Operation) -> list[Operation]:
    found = []
    for region in op.regions:
        block = region._first_block
        while block is not None:
            child = block._first_op
            while child is not None:
                found.append(child)
                child = child._next_op
            block = block._next_block
    return found


class _UnwatchedRewriter(PatternRewriter):
    """Nobody listens to it, so it need not work out what has changed."""

    def replace_all_uses_with(self, from_value: SSAValue, to_value: SSAValue | None, safe_erase: bool = True) -> None:
        if to_value is None or to_value is from_value:
            return super().replace_all_uses_with(from_value, to_value, safe_erase)
        while (use := from_value.first_use) is not None:
            from_value.remove_use(use)
            to_value.add_use(use)
            operands = list(use._operation._operands)
            operands[use._index] = to_value
            use._operation._operands, self.has_done_action = SSAValues(operands), True
        to_value._name = to_value._name or from_value._name
        return None

    def inline_block(self, block: Block, insertion_point: InsertPoint, arg_values: Sequence[SSAValue] = ()) -> None:
        for argument, value in zip(block.args, arg_values, strict=bool(arg_values)):
            self.replace_all_uses_with(argument, value)
        super().inline_block(block, insertion_point)


def rewrite_each(ops: Iterable[Operation], pattern: RewritePattern) -> None:
    """Applies the pattern once to each op, unless it has erased that op by then."""
    rewriter = None
    for op in ops:
        if op.parent is None:
            continue
        rewriter = rewriter or _UnwatchedRewriter(op)
        rewriter.current_operation, rewriter.insertion_point = op, InsertPoint.before(op)
        rewriter.has_done_action, rewriter.name_hint = False, None
        try:
            pattern.match_and_rewrite(op, rewriter)
        except Exception as error:
            op.emit_error(f"Error while applying pattern: {error}", error)


def types_of(op: Operation) -> list[Attribute]:
    """Those of its operands and results."""
    return [each._type for each in op._operands + op.results]


def retype(value: SSAValue, type_: Attribute) -> None:
    """In place. xDSL would make a new value and move every use to it."""
    value._type = type_
