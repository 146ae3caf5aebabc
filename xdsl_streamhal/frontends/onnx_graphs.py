"""An ONNX model as IREE's importer wants it: small, of a recent opset, and with all types inferred."""

from __future__ import annotations

import hashlib
import math
import os
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import onnx
import onnx.inliner
import onnx.version_converter
from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    external_data_helper,
    helper,
    numpy_helper,
)

from xdsl_streamhal.frontends.onnx_checks import (
    ModelError,
    check_is_covered,
    check_tensor,
    decoded,
    explaining,
    graphs_in,
    nodes_in,
    subgraphs_in,
)

OPSET = 17
"""IREE lacks the older forms of many operators."""
LARGEST_CONSTANT = 128
"""In elements. Shapes, axes and pads are smaller, and the importer has to see their values."""

_PACKED = (TensorProto.INT4, TensorProto.UINT4)
_PLAIN_IN_KEYS = " !#$&'()*+,/:;<=>?@[]^`{|}"
_ONNX_DOMAIN = ("", "ai.onnx")
NODE_PREFIX = "node "


class TensorStore:
    """Reads the model's tensors wherever they are kept, and moves the large ones to a file."""

    def __init__(self, folder: str, file: IO[bytes], alignment: int) -> None:
        self._folder, self._file, self._alignment = folder, file, alignment
        self.ranges: dict[str, tuple[int, int]] = {}
        self.digests: dict[str, str] = {}

    def raw(self, tensor: TensorProto) -> TensorProto:
        """A copy with its elements in `raw_data`, the one field that IREE reads for all types."""
        check_tensor(tensor)
        copy = TensorProto()
        copy.CopyFrom(tensor)
        if external_data_helper.uses_external_data(copy):
            self._load_external(copy)
        with explaining(f"the data of the tensor '{tensor.name}' does not fit its shape"):
            return numpy_helper.from_array(numpy_helper.to_array(copy), tensor.name)

    def _load_external(self, tensor: TensorProto) -> None:
        location = {each.key: each.value for each in tensor.external_data}.get("location", "")
        if not self._folder:
            raise ModelError(f"the model keeps data in '{location}', so give it as a file and not through a pipe")
        path = Path(self._folder, location)
        if not os.path.lexists(path):
            raise ModelError(f"the model keeps data in '{location}', but that file is not in its folder")
        with explaining(f"cannot read the tensor '{tensor.name}' from '{location}'"):
            external_data_helper.load_external_data_for_tensor(tensor, self._folder)
            if location not in self.digests:
                with open(path, "rb") as file:
                    self.digests[location] = hashlib.file_digest(file, "sha256").hexdigest()
        tensor.data_location = TensorProto.DEFAULT

    def move_out(self, name: str, tensor: TensorProto) -> onnx.ValueInfoProto:
        data = self.raw(tensor).raw_data
        self._file.write(bytes(-self._file.tell() % self._alignment))
        start = self._file.tell()
        # IREE prints a key without escaping it.
        key = quote(name, safe=_PLAIN_IN_KEYS)
        self.ranges[key] = (start, start + self._file.write(data))
        return helper.make_tensor_value_info(name, tensor.data_type, list(tensor.dims))


def is_weight(tensor: TensorProto) -> bool:
    # IREE's constants have no packed form, but its parameters do.
    is_large = math.prod(tensor.dims) > LARGEST_CONSTANT or tensor.data_type in _PACKED
    return is_large and tensor.data_type != TensorProto.STRING


def make_weights_inputs(graph: GraphProto, tensors: TensorStore) -> None:
    """They become the last inputs. What is left is small, so ONNX's tools are quick and far from their 2 GB limit."""
    initialized = {each.name for each in graph.initializer}
    for index in reversed([index for index, each in enumerate(graph.input) if each.name in initialized]):
        del graph.input[index]
    initializers = {index: each for index, each in enumerate(graph.initializer) if is_weight(each)}
    graph.input.extend(tensors.move_out(each.name, each) for each in initializers.values())
    for index in reversed(initializers):
        del graph.initializer[index]
    for index, node in reversed(list(enumerate(graph.node))):
        is_constant = node.op_type == "Constant" and len(node.attribute) == len(node.output) == 1
        if is_constant and is_weight(node.attribute[0].t):
            graph.input.append(tensors.move_out(node.output[0], node.attribute[0].t))
            del graph.node[index]


def load_constants(body: GraphProto | FunctionProto, tensors: TensorStore) -> None:
    graphs = graphs_in(body) if isinstance(body, GraphProto) else subgraphs_in(body)
    attributes = [attribute.t for node in nodes_in(body) for attribute in node.attribute if attribute.HasField("t")]
    for tensor in [*(tensor for each in graphs for tensor in each.initializer), *attributes]:
        tensor.CopyFrom(tensors.raw(tensor))


def described(node: NodeProto) -> str:
    operator = f"{node.domain}.{node.op_type}".removeprefix(".")
    text = f"{', '.join(node.output)} = {operator}({', '.join(node.input)})"
    return " ".join((f"{node.name}: {text}" if node.name else text).splitlines())


def upgraded(model: ModelProto) -> ModelProto:
    version = next(each.version for each in model.opset_import if each.domain in _ONNX_DOMAIN)
    if version >= OPSET:
        return model
    with explaining(f"ONNX cannot upgrade the model from opset {version} to {OPSET}"):
        return onnx.version_converter.convert_version(model, OPSET)


def with_shapes(model: ModelProto) -> ModelProto:
    with explaining("ONNX cannot infer the model's shapes"):
        return onnx.shape_inference.infer_shapes(model, data_prop=True)


def inlined(model: ModelProto) -> ModelProto:
    with explaining("the model is not valid"):
        onnx.checker.check_model(model)
        if model.functions:
            onnx.checker.check_model(model := onnx.inliner.inline_local_functions(model))
    return model


def without_batched_qlinear_matmul(model: ModelProto) -> ModelProto:
    """IREE's importer loses the zero points of one that has batch dimensions."""
    graphs = graphs_in(model.graph)
    values = (value for graph in graphs for value in (*graph.value_info, *graph.output))
    batched = {value.name for value in values if len(value.type.tensor_type.shape.dim) > 2}
    is_changed = False
    for graph in graphs:
        for index, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "QLinearMatMul" and node.output[0] in batched:
                for step in reversed(steps_of_qlinear_matmul(node)):
                    graph.node.insert(index + 1, step)
                del graph.node[index]
                is_changed = True
    return with_shapes(model) if is_changed else model


def steps_of_qlinear_matmul(node: NodeProto) -> list[NodeProto]:
    steps: list[NodeProto] = []

    def step(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{node.output[0]} (step {len(steps)})"
        steps.append(helper.make_node(operator, inputs, [output], node.name, **attributes))
        return output

    def as_float(name: str) -> str:
        return step("Cast", name, to=TensorProto.FLOAT)

    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = node.input
    column = step("Constant", value=helper.make_tensor("column", TensorProto.INT64, [2], [-1, 1]))
    scale = step("Mul", step("Reshape", as_float(a_scale), column), as_float(b_scale))
    product = step("Mul", as_float(step("MatMulInteger", a, b, a_zero, b_zero)), scale)
    step("QuantizeLinear", product, as_float(y_scale), y_zero)
    steps[-1].output[0] = node.output[0]
    return steps


def prepared(data: bytes, tensors: TensorStore) -> tuple[ModelProto, list[str]]:
    """The model as the importer wants it, and its nodes as the user knows them. Each is renamed after its number."""
    model = decoded(data)
    model.graph.name = model.graph.name or "main"
    # From version 4 on, an initializer need not be an input too.
    model.ir_version = max(model.ir_version, 4)
    if not any(each.domain in _ONNX_DOMAIN for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", OPSET))
    nodes = nodes_in(model.graph)
    lines = [*map(described, nodes)]
    for line, node in enumerate(nodes, 1):
        node.name = f"{NODE_PREFIX}{line}"
    make_weights_inputs(model.graph, tensors)
    for body in (model.graph, *model.functions):
        load_constants(body, tensors)
    model = inlined(model)
    check_is_covered(model.graph)
    return without_batched_qlinear_matmul(with_shapes(upgraded(model))), lines
