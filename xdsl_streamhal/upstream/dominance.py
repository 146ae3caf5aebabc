"""Dominators of a region's blocks, in close to linear time. xDSL's own take quadratic memory."""

from collections.abc import Iterator

from xdsl.ir import Block


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """For each block that `entry` reaches, the blocks that it dominates immediately."""
    order = _postorder(entry)
    rank = {block: position for position, block in enumerate(order)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for successor in _successors(block):
            predecessors[successor].append(block)

    parent = {entry: entry}

    def common_dominator(left: Block, right: Block) -> Block:
        while left is not right:
            if rank[left] < rank[right]:
                left = parent[left]
            else:
                right = parent[right]
        return left

    changed = True
    while changed:
        changed = False
        for block in reversed(order[:-1]):
            nearest, *others = (predecessor for predecessor in predecessors[block] if predecessor in parent)
            for other in others:
                nearest = common_dominator(nearest, other)
            changed |= parent.get(block) is not nearest
            parent[block] = nearest

    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in reversed(order[:-1]):
        children[parent[block]].append(block)
    return children


def _successors(block: Block) -> Iterator[Block]:
    targets = block.last_op.successors if block.last_op else ()
    return (target for target in targets if target.parent is block.parent)


def _postorder(entry: Block) -> list[Block]:
    order: list[Block] = []
    seen, path = {entry}, [(entry, _successors(entry))]
    while path:
        successor = next((block for block in path[-1][1] if block not in seen), None)
        if successor is None:
            order.append(path.pop()[0])
        else:
            seen.add(successor)
            path.append((successor, _successors(successor)))
    return order
