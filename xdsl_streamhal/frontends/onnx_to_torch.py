"""A script that turns the ONNX model on standard input into bytecode of the torch dialect on standard output.

    python -m xdsl_streamhal.frontends.onnx_to_torch MODEL_FOLDER SCRATCH SCOPE ALIGNMENT

Into SCRATCH go `weights`, and `facts.json`: where each weight lies, a line for each node, which results are unsigned,
and the digests of the external data. It has its own process, because native code may crash on a bad model.
"""

# The names in `ir` come from native code.
# pyright: reportAttributeAccessIssue=false

from __future__ import annotations

import json
import sys
from pathlib import Path

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from onnx import TensorProto

from xdsl_streamhal.frontends.onnx_graphs import NODE_PREFIX, TensorStore, prepared

NEWEST_OPSET = 22
"""IREE lacks most operators that came later."""

_UNSIGNED = (TensorProto.UINT4, TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)


def operators_to_expand() -> set[str]:
    """Those that IREE lacks or gets wrong. Where ONNX defines one in terms of others, the importer then uses that."""
    schemas = [each for each in onnx.defs.get_all_schemas_with_history() if not each.domain]
    known = {each.name for each in schemas if each.since_version <= NEWEST_OPSET} | {"RotaryEmbedding"}
    return {each.name for each in schemas} - known | {"HammingWindow", "MeanVarianceNormalization"}


def make_inputs_parameters(function: ir.Operation, names: list[str], scope: str) -> None:
    """The function reads its last arguments from globals instead."""
    body = function.regions[0].blocks[0]
    first = len(body.arguments) - len(names)
    for number, name in enumerate(names):
        argument = body.arguments[first]
        type_ = builtin_type(argument.type)
        parameter = f"#flow.parameter.named<{ir.StringAttr.get(scope)}::{ir.StringAttr.get(name)}> : {type_}"
        symbol = f"__weight{number}"
        variable = ir.Operation.parse(f"util.global private @{symbol} = {parameter}")
        variable.location = ir.Location.unknown()
        ir.InsertionPoint(function).insert(variable)
        with ir.InsertionPoint.at_block_begin(body):
            load = ir.Operation.create(
                "util.global.load", [type_], attributes={"global": ir.FlatSymbolRefAttr.get(symbol)}
            )
            value = ir.Operation.create("torch_c.from_builtin_tensor", [argument.type], [load.result])
        argument.replace_all_uses_with(value.result)
        body.erase_argument(first)
    signature = ir.FunctionType.get([each.type for each in body.arguments], function.type.results)
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def builtin_type(torch_type: ir.Type) -> ir.Type:
    """`!torch.vtensor<[2,3],si8>` is `tensor<2x3xi8>`."""
    dims, _, element = str(torch_type).removeprefix("!torch.vtensor<[").removesuffix(">").partition("],")
    signless = element[1:] if element.startswith(("si", "ui")) else element
    return ir.RankedTensorType.get([int(each) for each in dims.split(",") if each], ir.Type.parse(signless))


def locate_at_line(op: ir.Operation) -> ir.WalkResult:
    name = op.location.name_str if isinstance(op.location, ir.NameLoc) else ""
    line = name.removeprefix(NODE_PREFIX)
    is_node = name.startswith(NODE_PREFIX) and line.isdecimal()
    op.location = ir.Location.file("<stdin>", int(line), 1) if is_node else ir.Location.unknown()
    return ir.WalkResult.ADVANCE


def main(folder: str, scratch: str, scope: str, alignment: str) -> None:
    with open(Path(scratch, "weights"), "wb") as file:
        tensors = TensorStore(folder, file, int(alignment))
        model, lines = prepared(sys.stdin.buffer.read(), tensors)
    with ir.Context() as context, ir.Location.unknown():
        config = onnx_importer.Config(function_expansion_allowlists_by_domain={"": operators_to_expand()})
        info = onnx_importer.ModelInfo(model, config=config)
        module = info.create_module(context).operation
        importer = onnx_importer.NodeImporter.define_function(info.main_graph, module)
        function = module.regions[0].blocks[0].operations[0]
        importer.import_all()
        module.walk(locate_at_line)
        make_inputs_parameters(function, list(tensors.ranges), scope)
        module.write_bytecode(sys.stdout.buffer)
    unsigned = [index for index, each in enumerate(model.graph.output) if each.type.tensor_type.elem_type in _UNSIGNED]
    facts = {
        "nodes": "\n".join(lines),
        "unsigned_results": unsigned,
        "files": tensors.digests,
        "weights": tensors.ranges,
    }
    Path(scratch, "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as failure:
        sys.exit(f"error: {' '.join(str(failure).split()) or type(failure).__name__}")
