"""An ONNX model as IREE's importer wants it: small, of a recent opset, and with all types inferred."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, external_data_helper, helper, numpy_helper

OPSET = 17
"""IREE lacks the older forms of many operators."""
LARGEST_CONSTANT = 128
"""In elements. Shapes, axes and pads are smaller, and the importer has to see their values."""

_PACKED = (TensorProto.INT4, TensorProto.UINT4)
_PLAIN_IN_KEYS = " !#$&'()*+,/:;<=>?@[]^`{|}"
_ONNX_DOMAIN = ("", "ai.onnx")
NODE_PREFIX = "node "


class ModelError(Exception):
    """The model is damaged, or cannot be imported as it is."""


class TensorStore:
    """Reads the model's tensors wherever they are kept, and moves the large ones to a file."""

    def __init__(self, folder: str, file: IO[bytes], alignment: int) -> None:
        self._folder, self._file, self._alignment = folder, file, alignment
        self.ranges: dict[str, tuple[int, int]] = {}
        self.digests: dict[str, str] = {}

    def raw(self, tensor: TensorProto) -> TensorProto:
        """A copy with its elements in `raw_data`, the one field that IREE reads for all types."""
        copy = TensorProto()
        copy.CopyFrom(tensor)
        if external_data_helper.uses_external_data(copy):
            location = external_data_helper.ExternalDataInfo(copy).location
            if not self._folder:
                raise ModelError(f"the model keeps data in '{location}', so give it as a file and not through a pipe")
            external_data_helper.load_external_data_for_tensor(copy, self._folder)
            copy.data_location = TensorProto.DEFAULT
            if location not in self.digests:
                with open(Path(self._folder, location), "rb") as file:
                    self.digests[location] = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            return numpy_helper.from_array(numpy_helper.to_array(copy), tensor.name)
        except ValueError as error:
            raise ModelError(f"the data of the tensor '{tensor.name}' does not fit its shape: {error}") from None

    def move_out(self, name: str, tensor: TensorProto) -> onnx.ValueInfoProto:
        self._file.write(bytes(-self._file.tell() % self._alignment))
        start = self._file.tell()
        # IREE prints a key without escaping it.
        key = quote(name, safe=_PLAIN_IN_KEYS)
        self.ranges[key] = (start, start + self._file.write(self.raw(tensor).raw_data))
        return helper.make_tensor_value_info(name, tensor.data_type, list(tensor.dims))


def is_weight(tensor: TensorProto) -> bool:
    # IREE's constants have no packed form, but its parameters do.
    is_large = math.prod(tensor.dims) > LARGEST_CONSTANT or tensor.data_type in _PACKED
    return is_large and tensor.data_type != TensorProto.STRING


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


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
        if node.op_type == "Constant" and node.attribute and is_weight(node.attribute[0].t):
            graph.input.append(tensors.move_out(node.output[0], node.attribute[0].t))
            del graph.node[index]


def load_constants(graph: GraphProto, tensors: TensorStore) -> None:
    for each in graphs_in(graph):
        attributes = [attribute.t for node in each.node for attribute in node.attribute if attribute.HasField("t")]
        for tensor in [*each.initializer, *attributes]:
            tensor.CopyFrom(tensors.raw(tensor))


def described(node: NodeProto) -> str:
    operator = f"{node.domain}.{node.op_type}".removeprefix(".")
    text = f"{', '.join(node.output)} = {operator}({', '.join(node.input)})"
    return " ".join((f"{node.name}: {text}" if node.name else text).splitlines())


def upgraded(model: ModelProto) -> ModelProto:
    version = next(each.version for each in model.opset_import if each.domain in _ONNX_DOMAIN)
    if version >= OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, OPSET)
    except Exception as error:
        cause = str(error).rpartition("failed: ")[2]
        raise ModelError(f"ONNX cannot upgrade the model from opset {version} to {OPSET}: {cause}") from None


def without_batched_qlinear_matmul(model: ModelProto) -> ModelProto:
    """IREE's importer loses the zero points of one that has batch dimensions."""
    graphs = list(graphs_in(model.graph))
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
    return onnx.shape_inference.infer_shapes(model, data_prop=True) if is_changed else model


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
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise ModelError("this is not an ONNX model, or it is damaged or cut off") from None
    if not model.HasField("graph"):
        raise ModelError("this is not an ONNX model: it has no graph")
    if any(graph.sparse_initializer for graph in graphs_in(model.graph)):
        raise ModelError("the model has sparse initializers, which IREE's importer lacks")
    model.graph.name = model.graph.name or "main"
    # From version 4 on, an initializer need not be an input too.
    model.ir_version = max(model.ir_version, 4)
    if not any(each.domain in _ONNX_DOMAIN for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", OPSET))
    nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
    lines = [*map(described, nodes)]
    for line, node in enumerate(nodes, 1):
        node.name = f"{NODE_PREFIX}{line}"
        if node.op_type == "LSTM" and any(node.input[7:]):
            raise ModelError(f"the LSTM of node {line} has peepholes, which IREE's importer would ignore")
    make_weights_inputs(model.graph, tensors)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    load_constants(model.graph, tensors)
    onnx.checker.check_model(model)
    return without_batched_qlinear_matmul(onnx.shape_inference.infer_shapes(upgraded(model), data_prop=True)), lines
