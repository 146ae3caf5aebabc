"""Trains a small network that tells four waveforms apart, and prints it as linalg on tensors."""

import numpy as np

SAMPLES, HIDDEN, CLASSES = 32, 32, 4


def waveforms(rng, count):
    """One period of a sine, a square, a sawtooth or a triangle, at any phase and with noise."""
    phase = (np.arange(SAMPLES) / SAMPLES + rng.random((count, 1))) % 1
    shapes = [np.sin(2 * np.pi * phase), np.sign(0.5 - phase), 2 * phase - 1, 4 * np.abs(phase - 0.5) - 1]
    labels = rng.integers(CLASSES, size=count)
    return np.choose(labels[:, None], shapes) + rng.normal(0, 0.05, phase.shape), labels


def trained():
    rng = np.random.default_rng(0)
    w1, w2 = rng.normal(0, 0.2, (SAMPLES, HIDDEN)), rng.normal(0, 0.2, (HIDDEN, CLASSES))
    b1, b2 = np.zeros(HIDDEN), np.zeros(CLASSES)
    for _ in range(3000):
        x, labels = waveforms(rng, 64)
        hidden = np.maximum(x @ w1 + b1, 0)
        powers = np.exp(hidden @ w2 + b2)
        outer = (powers / powers.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / len(x)
        inner = outer @ w2.T * (hidden > 0)
        for weights, gradient in ((w1, x.T @ inner), (b1, inner.sum(0)), (w2, hidden.T @ outer), (b2, outer.sum(0))):
            weights -= 0.2 * gradient
    return w1, b1, w2, b2


def layer(name, x, weights, bias):
    inputs, outputs = weights.shape
    row, matrix = f"tensor<{outputs}xf32>", f"tensor<{inputs}x{outputs}xf32>"
    weights, bias = (f'dense<"0x{each.astype("<f4").tobytes().hex()}">' for each in (weights, bias))
    return f"""  %{name}_weights = arith.constant {weights} : {matrix}
  %{name}_bias = arith.constant {bias} : {row}
  %{name} = linalg.vecmat ins({x}, %{name}_weights : tensor<{inputs}xf32>, {matrix})
      outs(%{name}_bias : {row}) -> {row}"""


def network(w1, b1, w2, b2):
    hidden, scores = f"tensor<{HIDDEN}xf32>", f"tensor<{CLASSES}xf32>"
    return f"""func.func @classify(%samples: tensor<{SAMPLES}xf32>) -> {scores} {{
{layer("sums", "%samples", w1, b1)}
  %zeros = arith.constant dense<0.0> : {hidden}
  %hidden = arith.maximumf %sums, %zeros : {hidden}
{layer("scores", "%hidden", w2, b2)}
  %empty = tensor.empty() : {scores}
  %shares = linalg.softmax dimension(0) ins(%scores : {scores}) outs(%empty : {scores}) -> {scores}
  return %shares : {scores}
}}"""


if __name__ == "__main__":
    print(network(*trained()))
