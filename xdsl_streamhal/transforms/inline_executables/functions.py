"""The functions that an executable's code becomes, with the signature that dispatches call."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from xdsl.builder import Builder
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.symbols import KERNEL_ATTRIBUTE, symbol_name
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.transforms.building import INDEX, UniqueNames, builder_at, constant
from xdsl_streamhal.upstream.walks import in_order

_GRID_RANK = 3


def _referenced_names(op: Operation) -> set[str]:
    attributes = (each for nested in in_order(op) for each in nested.properties.values())
    return {each.root_reference.data for each in attributes if isinstance(each, SymbolRefAttr)}


def _rename_uses(op: Operation, renamed: Mapping[str, str]) -> Operation:
    for nested in op.walk() if renamed else ():
        for key, each in nested.properties.items():
            if isinstance(each, SymbolRefAttr) and each.root_reference.data in renamed:
                nested.properties[key] = SymbolRefAttr(renamed[each.root_reference.data], each.nested_references)
    return op


def supporting_symbols(
    module: ModuleOp | None, exported: Collection[Operation], names: UniqueNames
) -> tuple[list[Operation], dict[str, str]]:
    """Private copies of what an executable holds beside its exports, and the new name of each."""
    ops = list(module.ops) if module else []
    used = set().union(*map(_referenced_names, ops))
    needed = [op for op in ops if op not in exported or symbol_name(op) in used]
    renamed = {name: names.claim(name) for op in needed if (name := symbol_name(op))}
    copies = [_rename_uses(op.clone(), renamed) for op in needed]
    for copy in copies:
        if name := symbol_name(copy):
            copy.properties |= {"sym_name": StringAttr(renamed[name]), "sym_visibility": StringAttr("private")}
    return copies, renamed


@lru_cache(maxsize=1024)
def _function_type(inputs: tuple[Attribute, ...]) -> FunctionType:
    return FunctionType.from_lists(inputs, [])


def _private_function(name: str, body: Region, like: Operation) -> util.FuncOp:
    function = util.FuncOp(name, _function_type(body.blocks[0].arg_types), body, visibility="private")
    function.location = like.location
    return function


def _take_body(source: Operation, renamed: Mapping[str, str]) -> Region:
    body = Rewriter.move_region_contents_to_new_regions(_rename_uses(source, renamed).regions[0])
    for block in body.blocks:
        if isinstance(block.last_op, func.ReturnOp):
            builder_at(block.last_op).insert(util.ReturnOp())
            block.erase_op(block.last_op)
    return body


def _entry_block(rank: int, kernel_arguments: Sequence[SSAValue]) -> tuple[Block, list[SSAValue]]:
    """A block with the inline signature, and what the kernel's own arguments are within it."""
    bindings = [each for each in kernel_arguments if isinstance(each.type, stream.BindingType)]
    block = Block()

    def argument(type_: Attribute, name: str | None) -> SSAValue:
        added = block.insert_arg(type_, len(block.args))
        added.name_hint = name
        return added

    for dimension in range(rank):
        argument(INDEX, f"workload{dimension}")
    values = {each: argument(each.type, each.name_hint) for each in kernel_arguments if each not in bindings}
    groups = [
        [argument(type_, f"{role}{position}") for position in range(len(bindings))]
        for role, type_ in (("buffer", util.HOST_BUFFER), ("offset", INDEX), ("length", INDEX))
    ]
    builder = Builder(InsertPoint.at_end(block))
    for position, (binding, buffer, offset, length) in enumerate(zip(bindings, *groups, strict=True)):
        size = builder.insert(util.BufferSizeOp(buffer)).result
        values[binding] = builder.insert(util.BufferSubspanOp(buffer, size, offset, length)).result
        values[binding].name_hint = f"binding{position}"
    return block, [values[each] for each in kernel_arguments]


def entry_functions(
    name: str,
    export: stream.ExecutableExportOp,
    source: Operation,
    rank: int,
    names: UniqueNames,
    renamed: Mapping[str, str],
) -> list[Operation]:
    """The function that dispatches call, after the one for a single workgroup if the kernel reads its grid.

    It takes the body out of `source`.
    """
    reads_grid = kernels.reads_grid(source)
    reads_id = reads_grid and kernels.reads_workgroup_id(source)
    body = _take_body(source, renamed)
    kernel = body.blocks[0]
    entry, arguments = _entry_block(rank, kernel.args)
    functions: list[Operation] = []
    if reads_grid:
        _pass_grid_as_arguments(body)
        functions.append(workgroup := _private_function(names.claim(f"{name}_workgroup"), body, source))
        counts = _workgroup_counts(export, entry, rank)
        _call_over_grid(entry, workgroup, arguments, counts, reads_id)
        body = Region(entry)
    else:
        body.insert_block(entry, 0)
        Rewriter.inline_block(kernel, InsertPoint.at_end(entry), arguments)
    function = _private_function(name, body, source)
    function.attributes[KERNEL_ATTRIBUTE] = UnitAttr()
    return [*functions, function]


def _pass_grid_as_arguments(body: Region) -> None:
    entry = body.blocks[0]
    ids, counts = ([entry.insert_arg(INDEX, len(entry.args)) for _ in range(_GRID_RANK)] for _ in range(2))
    for axis, position, count in zip("xyz", ids, counts, strict=True):
        position.name_hint, count.name_hint = f"id_{axis}", f"count_{axis}"
    for op in list(body.walk()):
        if isinstance(op, stream.DispatchWorkgroupIDOp | stream.DispatchWorkgroupCountOp):
            if not 0 <= (dimension := op.dimension.value.data) < _GRID_RANK:
                raise PassError(error_at(op, f"'{op.name}' op reads dimension {dimension} of a 3-d grid"))
            Rewriter.replace_op(op, [], [(ids if isinstance(op, stream.DispatchWorkgroupIDOp) else counts)[dimension]])


def _workgroup_counts(export: stream.ExecutableExportOp, entry: Block, rank: int) -> list[SSAValue]:
    counts: list[SSAValue] = list(entry.args[:rank])
    if (types := export.workload_types) is not None:
        if len(counts) < len(types):
            raise PassError(error_at(export, f"the export takes a workload of {len(types)} values, but gets {rank}"))
        Rewriter.inline_block(export.workgroup_count.clone().block, InsertPoint.at_end(entry), counts[: len(types)])
        assert entry.last_op is not None
        counts = list(entry.last_op.operands)
        entry.erase_op(entry.last_op)
    builder = Builder(InsertPoint.at_end(entry))
    return [*counts, *(constant(builder, 1) for _ in range(_GRID_RANK - len(counts)))][:_GRID_RANK]


def _call_over_grid(
    entry: Block, workgroup: util.FuncOp, arguments: Sequence[SSAValue], counts: Sequence[SSAValue], loops: bool
) -> None:
    builder = Builder(InsertPoint.at_end(entry))
    zero, one = constant(builder, 0), constant(builder, 1)
    builder = builder_at(builder.insert(util.ReturnOp()))
    ids: list[SSAValue] = []
    for count in reversed(counts):
        if loops:
            block = Block([terminator := scf.YieldOp()], arg_types=[INDEX])
            builder.insert(scf.ForOp(zero, count, one, [], block))
            builder = builder_at(terminator)
        ids.insert(0, builder.insertion_point.block.args[0] if loops else zero)
    builder.insert(util.CallOp(workgroup.sym_name.data, [*arguments, *ids, *counts], []))
