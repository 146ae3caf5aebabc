"""Writes a preprocessing function, op by op: `python preprocessing.py > crops.mlir`."""

import numpy as np

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def random_boxes(count, height, width, seed=0):
    """Boxes `(top, left, height, width)` whose sides are a tenth to two thirds of the frame's height."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(height // 10, 2 * height // 3, (count, 2)).tolist()
    return [(int(rng.integers(height - h + 1)), int(rng.integers(width - w + 1)), h, w) for h, w in sizes]


def tensor(*parts):
    return f"tensor<{'x'.join(map(str, parts))}>"


def preprocessing(frame_shape, boxes, size, mode="linear", element="i8", channels_first=True):
    """`main(frame, mean, deviation)` crops each box, resizes it, and gives `(crop / 255 - mean) / deviation`."""
    channels = frame_shape[2]
    frame, resized = tensor(1, *frame_shape, element), tensor(1, *size, channels, "f32")
    shape = (channels, *size) if channels_first else (*size, channels)
    part, batch, per_channel = tensor(1, *shape, "f32"), tensor(len(boxes), *shape, "f32"), tensor(channels, "f32")
    others = [0, 2, 3] if channels_first else [0, 1, 2]
    lines = [
        f"%empty = tensor.empty() : {part}",
        f"%scale = arith.constant dense<{1 / 255:.9e}> : {part}",
        f"%means = linalg.broadcast ins(%mean : {per_channel}) outs(%empty : {part}) dimensions = {others}",
        f"%deviations = linalg.broadcast ins(%deviation : {per_channel}) outs(%empty : {part}) dimensions = {others}",
    ]
    for n, (top, left, height, width) in enumerate(boxes):
        crop, floats = (tensor(1, height, width, channels, each) for each in (element, "f32"))
        where = f"[0, {top}, {left}, 0] [1, {height}, {width}, {channels}] [1, 1, 1, 1]"
        lines.append(f"{(value := f'%crop{n}')} = tensor.extract_slice %frame{where} : {frame} to {crop}")
        if element != "f32":
            cast = "uitofp" if element.startswith("i") else "extf"
            lines.append(f"{(value := f'%floats{n}')} = arith.{cast} %crop{n} : {crop} to {floats}")
        lines.append(f"%resized{n} = fusion.resize {value} {mode} : {floats} -> {resized}")
        if channels_first:
            turn = f"ins(%resized{n} : {resized}) outs(%empty : {part}) permutation = [0, 3, 1, 2]"
            lines.append(f"%planes{n} = linalg.transpose {turn}")
        lines += [
            f"%scaled{n} = arith.mulf %{'planes' if channels_first else 'resized'}{n}, %scale : {part}",
            f"%centred{n} = arith.subf %scaled{n}, %means : {part}",
            f"%part{n} = arith.divf %centred{n}, %deviations : {part}",
        ]
    parts, types = ", ".join(f"%part{n}" for n in range(len(boxes))), ", ".join([part] * len(boxes))
    lines += [f"%batch = tensor.concat dim(0) {parts} : ({types}) -> {batch}", f"func.return %batch : {batch}"]
    head = f"func.func @main(%frame: {frame}, %mean: {per_channel}, %deviation: {per_channel}) -> {batch} {{"
    return "\n  ".join([head, *lines]) + "\n}\n"


if __name__ == "__main__":
    print(preprocessing((1080, 1920, 3), random_boxes(32, 1080, 1920), (224, 224)), end="")
