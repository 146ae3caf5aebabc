"""What is wrong with an ONNX model, in words for its user."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import onnx
from google.protobuf.message import DecodeError
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

MAX_NODES = 200_000
"""With each function written out wherever it is called."""


class ModelError(Exception):
    """The model is damaged, or cannot be imported as it is."""


def subgraphs_in(body: GraphProto | FunctionProto) -> Iterator[GraphProto]:
    for node in body.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def graphs_in(graph: GraphProto) -> list[GraphProto]:
    return [graph, *subgraphs_in(graph)]


def nodes_in(body: GraphProto | FunctionProto) -> list[NodeProto]:
    return [node for each in (body, *subgraphs_in(body)) for node in each.node]


def decoded(data: bytes) -> ModelProto:
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise ModelError("the model's subgraphs are nested beyond protobuf's limit of 31 levels") from None
        raise ModelError("this is not an ONNX model, or it is damaged or cut off") from None
    if not model.HasField("graph"):
        raise ModelError("this is not an ONNX model: it has no graph")
    check_text([model.graph.name, *(each.name for each in model.graph.input)])
    for node in nodes_in(model.graph):
        check_text([node.name, node.domain, node.op_type, *node.input, *node.output])
    _check_size(model)
    return model


def check_text(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if damaged := next((each for each in names if isinstance(each, bytes)), None):
        raise ModelError(f"the model is damaged: the name {str(damaged)[1:]} is not UTF-8")


def _check_size(model: ModelProto) -> None:
    bodies = {(each.domain, each.name, each.overload): _calls(each) for each in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for name in TopologicalSorter(bodies).static_order():
            sizes[name] = 1 + sum(sizes[each] for each in bodies.get(name, ()))
    except CycleError as cycle:
        raise ModelError(f"the function '{cycle.args[1][0][1]}' calls itself") from None
    if sum(sizes.get(each, 1) for each in _calls(model.graph)) > MAX_NODES:
        raise ModelError(f"with its functions written out, the model has more than the limit of {MAX_NODES} nodes")


def _calls(body: GraphProto | FunctionProto) -> list[tuple[str, str, str]]:
    return [(node.domain, node.op_type, node.overload) for node in nodes_in(body)]


def check_tensor(tensor: TensorProto) -> None:
    check_text([tensor.name, *(each.value for each in tensor.external_data)])
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        raise ModelError(f"the tensor '{tensor.name}' has the unknown element type {tensor.data_type}")
    if min(tensor.dims, default=0) < 0:
        raise ModelError(f"the tensor '{tensor.name}' has a negative size: {tensor.dims}")


def check_is_covered(graph: GraphProto) -> None:
    if any(each.sparse_initializer for each in graphs_in(graph)):
        raise ModelError("the model has sparse initializers, which IREE's importer lacks")
    for node in nodes_in(graph):
        if node.op_type == "LSTM" and any(node.input[7:]):
            where = node.name or "a function"
            raise ModelError(f"the LSTM of {where} has peepholes, which IREE's importer would ignore")


@contextmanager
def explaining(problem: str) -> Iterator[None]:
    """Around a call into ONNX, whose native code fails with exceptions of many types."""
    try:
        yield
    except UnicodeDecodeError:
        raise ModelError(f"{problem}: a name in it is not UTF-8") from None
    except Exception as error:
        raise ModelError(f"{problem}: {str(error).rpartition('failed: ')[2] or type(error).__name__}") from None
