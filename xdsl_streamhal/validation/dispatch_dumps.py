"""Each distinct dispatch of a run as a program of its own, with its inputs and outputs: unit tests for any back end."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr, IntegerType, ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import Diagnostic, StreamHalError, note_at
from xdsl_streamhal.interpreter.notation import array_writer
from xdsl_streamhal.pipelines import printed
from xdsl_streamhal.program import Program
from xdsl_streamhal.sources import write_files
from xdsl_streamhal.validation.recording import Launch, record_launches

_TRANSPARENT = ("util.assume.int", "iree_tensor_ext.dispatch.workload.ordinal")
_MAX_NAME_LENGTH = 120


class _NotSelfContained(Exception):
    pass


def standalone(launch: Launch, lookup: Callable[[Operation, Any], Operation]) -> ModuleOp:
    """`func.func @main` on tensors: the kernel's loads are its arguments, its stores its results."""
    body = launch.kernel.regions[0]
    if len(body.blocks) > 1 or any(op.parent is not body.block for op, _ in launch.loads + launch.stores):
        raise _NotSelfContained("it loads or stores in a loop, a branch or a call")
    block, values = Block(), dict[SSAValue, SSAValue]()
    for op, array in launch.loads:
        loaded = op.results[0]
        assert isinstance(loaded.type, TensorType)
        values[loaded] = block.insert_arg(TensorType(loaded.type.element_type, array.shape), len(block.args))
        if values[loaded].type != loaded.type:
            block.add_op(cast := tensor.CastOp(values[loaded], loaded.type))
            values[loaded] = cast.dest
    results = [op.operands[0] for op, _ in launch.stores]
    needed = _needed_values(body.block, results, set(values))
    for argument, value in zip(body.block.args, launch.arguments, strict=True):
        if argument in needed:
            block.add_op(constant := _constant(argument, value))
            values[argument] = constant.result
    for op in body.block.ops:
        if op.name in _TRANSPARENT:
            values |= {
                result: values[each] for result, each in zip(op.results, op.operands, strict=True) if result in needed
            }
        elif any(result in needed and result not in values for result in op.results):
            block.add_op(op.clone(values))
    block.add_op(returned := func.ReturnOp(*(values[result] for result in results)))
    main = func.FuncOp("main", (block.arg_types, returned.operand_types), Region(block))
    return ModuleOp([*_helpers(launch.kernel, lookup), main])


def _needed_values(block: Block, results: Sequence[SSAValue], given: set[SSAValue]) -> set[SSAValue]:
    needed = set(results)
    for op in reversed(block.ops):
        if op.name in _TRANSPARENT:
            needed.update(each for each, result in zip(op.operands, op.results, strict=True) if result in needed)
        elif any(result in needed and result not in given for result in op.results):
            if any(each.name.startswith("stream.") for each in op.walk()):
                raise _NotSelfContained("it reads its bindings or its grid directly")
            needed.update(operand for nested in op.walk() for operand in nested.operands)
    return needed


def _constant(argument: SSAValue, value: Any) -> arith.ConstantOp:
    if isinstance(argument.type, IntegerType | IndexType):
        return arith.ConstantOp(IntegerAttr(int(value), argument.type))
    if isinstance(argument.type, AnyFloat):
        return arith.ConstantOp(FloatAttr(float(value), argument.type))
    raise _NotSelfContained(f"it uses a {argument.type} directly")


def _helpers(kernel: Operation, lookup: Callable[[Operation, Any], Operation]) -> list[Operation]:
    functions = [kernel]
    for function in functions:
        callees = (lookup(op, op.properties["callee"]) for op in function.walk() if "callee" in op.properties)
        functions += [each for each in dict.fromkeys(callees) if each not in functions]
    if any(symbol_name(each) == "main" for each in functions[1:]):
        raise _NotSelfContained("it calls a function named main")
    return [each.clone() for each in functions[1:]]


@dataclass
class DispatchDumps:
    outputs: list[Any] = field(default_factory=list)
    """Of the function that ran."""
    folders: list[Path] = field(default_factory=list)
    left_out: list[Diagnostic] = field(default_factory=list)


def _write(folder: Path, text: str, launch: Launch) -> None:
    arrays = {
        f"{role}{index}.npy": array
        for role, accesses in (("input", launch.loads), ("output", launch.stores))
        for index, (_, array) in enumerate(accesses)
    }
    flags = ["--function=main", *(f"--{'input' if 'input' in name else 'expected_output'}=@{name}" for name in arrays)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StreamHalError(f"cannot make the folder {folder}: {error.strerror}") from None
    write_files(
        {
            folder / "main.mlir": lambda file: file.write(text.encode()),
            folder / "run.flags": lambda file: file.write("\n".join([*flags, ""]).encode()),
            **{folder / name: array_writer(array) for name, array in arrays.items()},
        }
    )


def dump_dispatches(program: Program, name: str, inputs: Sequence[Any], folder: Path) -> DispatchDumps:
    """Runs a function on `sim` or `reference`, and writes a folder per distinct dispatch."""
    dumps, seen, texts = DispatchDumps(), set[object](), set[str]()

    def dump(launch: Launch) -> None:
        scalars = tuple(each.tobytes() for each in launch.arguments if isinstance(each, np.generic))
        if (key := (launch.kernel, scalars)) in seen:
            return
        seen.add(key)
        try:
            text = printed(standalone(launch, program.target.machine.lookup))
        except _NotSelfContained as reason:
            note = note_at(launch.kernel, f"@{launch.name} is not written as a program of its own: {reason}")
            dumps.left_out += [note] * (note not in dumps.left_out)
            return
        if text not in texts:
            texts.add(text)
            safe_name = re.sub(r"[^A-Za-z0-9_-]", "_", launch.name)[:_MAX_NAME_LENGTH]
            dumps.folders.append(folder / f"{len(dumps.folders):03}_{safe_name}")
            _write(dumps.folders[-1], text, launch)

    dumps.outputs = record_launches(program, name, inputs, dump)
    return dumps
