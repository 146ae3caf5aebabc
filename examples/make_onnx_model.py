"""Writes model.onnx, a small classifier, with an input x.npy and the output that ONNX's own evaluator gives, y.npy."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
classify (float[batch, 64] x) => (float[batch, 10] y) {
    product = MatMul(x, first)
    hidden = Relu(product)
    scores = MatMul(hidden, second)
    y = Softmax(scores)
}
"""

random = np.random.default_rng(0)
model = onnx.parser.parse_model(GRAPH)
for name, shape in {"first": (64, 32), "second": (32, 10)}.items():
    model.graph.initializer.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / 8, name))
onnx.save(model, "model.onnx")

x = random.standard_normal((3, 64), np.float32)
np.save("x.npy", x)
np.save("y.npy", ReferenceEvaluator(model).run(None, {"x": x})[0])
