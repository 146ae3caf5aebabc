"""Damages small ONNX models and a saved artifact. Each mutant must load, or be refused with its cause.

    python benchmarks/model_mutations.py [--count=20000] [--commands=100] [--seed=0]

A model goes through all that comes before IREE's importer, and some through `streamhal run` as well. An artifact that
loads must still give the right result. Any other exception, a crash or a hang is a fault, and the status is then 1.
"""

import argparse
import contextlib
import io
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import Message

import xdsl_streamhal as sh
from xdsl_streamhal import cli
from xdsl_streamhal.frontends.onnx_checks import ModelError
from xdsl_streamhal.frontends.onnx_graphs import TensorStore, prepared

SECONDS, MEMORY_BYTES = 20, 4 << 30
NUMBERS = [0, 1, -1, 2, 3, 7, 8, 16, 22, 99, 129, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
WORDS = ["", "x", "y", "w", "Constant", "If", "LSTM", "QLinearMatMul", "twice", "local", "..", "/", "a\nb", "é\0", "-1"]
GRAPHS = [
    """<ir_version: 9, opset_import: ["" : 17]> main (float[n, 1, 5, 5] x) => (float[n, 4] y)
    <float[4, 1, 2, 2] k = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2}> {
      c = Conv<kernel_shape = [2, 2]>(x, k) s = Constant<value = int64[2] {-1, 64}>() f = Reshape(c, s)
      y = MatMul(f, w) }""",
    """<ir_version: 4, opset_import: ["" : 9]> main (float[2, 64] x) => (float[2, 3] y) {
      p = MatMul(x, w) s = Slice<starts = [1], ends = [4], axes = [1]>(p) y = Softmax<axis = 1>(s) }""",
    """<ir_version: 9, opset_import: ["" : 18, "local" : 1]> main (bool c, float[64, 4] x) => (float[64, 4] y) {
      y = If<then_branch = a () => (float[64, 4] r) { r = local.twice(x) },
             else_branch = b () => (float[64, 4] r) { r = Add(x, w) }>(c) }
    <domain: "local", opset_import: ["" : 18]> twice (a) => (b) { b = Add(a, a) }""",
    """<ir_version: 9, opset_import: ["" : 21]> main (uint8[2, 3, 4] a, uint8[2, 4, 5] b) => (uint8[2, 3, 5] y)
    <float s = {0.125}, uint8 z = {100}> { y = QLinearMatMul(a, s, z, b, s, z, s, z) }""",
]
PROGRAM = """func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %squares = arith.muli %x, %x : tensor<?xi32>
  return %squares : tensor<?xi32>
}"""


def seed_models(folder):
    """The last keeps its weights in a file."""
    models = [onnx.parser.parse_model(each) for each in (*GRAPHS, GRAPHS[0])]
    for model in (*models[:3], models[-1]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 4), np.float32), "w"))
    onnx.save(models[-1], folder / "seed.onnx", save_as_external_data=True, location="w.bin", size_threshold=512)
    return [each.SerializeToString() for each in models]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        # Headers and indices lie at the ends.
        distance = int(len(data) * chance.random() ** 3)
        at, length = chance.choice([distance, max(len(data) - 1 - distance, 0)]), chance.choice([1, 1, 1, 2, 8])
        flipped = bytes(each ^ 1 << chance.randrange(8) for each in data[at : at + length])
        choices = [flipped, flipped, chance.randbytes(length), b"\xff" * length, b"", data[at : at + length] * 2]
        data[at : at + length] = chance.choice(choices)
    return bytes(data[: chance.randrange(len(data) + 1)] if chance.random() < 0.05 else data)


def fields_of(message):
    for field, value in message.ListFields():
        yield message, field.name
        for part in [value] if isinstance(value, Message) else value if field.message_type else ():
            yield from fields_of(part)


def odd_like(value, chance):
    if isinstance(value, bytes):
        return damaged(value, chance)
    return chance.choice(WORDS) if isinstance(value, str) else type(value)(chance.choice(NUMBERS))


def edited_model(data, chance):
    """Still a protocol buffer, with fields dropped, doubled or changed."""
    model = onnx.load_model_from_string(data)
    for _ in range(chance.choice([1, 1, 2, 3])):
        message, name = chance.choice([*fields_of(model)])
        value, action = getattr(message, name), chance.randrange(5)
        with contextlib.suppress(ValueError):  # A number that does not fit its field.
            if not action or isinstance(value, Message):
                message.ClearField(name)
            elif isinstance(value, int | float | str | bytes):
                setattr(message, name, odd_like(value, chance))
            elif action == 1:
                value.append(chance.choice(value))
            elif action == 2 or isinstance(value[0], Message):
                del value[chance.randrange(len(value))]
            else:
                value[chance.randrange(len(value))] = odd_like(value[0], chance)
    return model.SerializeToString()


def edited_archive(data, chance):
    """Still a zip file with the right checksums, with a member changed or dropped."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = chance.choice([*members, "manifest.json"])
    members[name] = chance.choice([None, *[damaged(members[name], chance)] * 9])
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in members.items():
            if contents is not None:
                archive.writestr(name, contents)
    return file.getvalue()


def check_model(path):
    try:
        prepared(path.read_bytes(), TensorStore(str(path.parent), io.BytesIO(), 64))
    except ModelError:
        return "refused"
    return "loaded"


def check_command(path):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
        if not cli.main(["run", str(path), "--random-inputs", "--target=reference"]):
            return "loaded"
    assert re.match(rf"{re.escape(str(path))}(:\d+:\d+)?: error: ", errors.getvalue()), errors.getvalue()
    return "refused"


def check_artifact(path):
    try:
        program = sh.load_artifact(path)
    except sh.StreamHalError as error:
        assert str(error).startswith(f"{path}: error: ") and not str(error).endswith((": ", "None")), str(error)
        return "refused"
    assert program.main(np.int32([2, -3])).tolist() == [4, 9]
    return "loaded"


def verdicts(check, path, mutants):
    """They are made in a child, which is replaced when a mutant ends it."""
    found = []
    while len(found) < len(mutants):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            for mutant in mutants[len(found) :]:
                path.write_bytes(mutant)
                signal.alarm(SECONDS)
                try:
                    verdict = check(path)
                except Exception as error:
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    verdict = f"{type(error).__name__} in {frame.name}: {re.sub(r'[0-9]+', 'N', str(error))[:100]!a}"
                os.write(writing, f"{verdict}\n".encode())
            os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            found += pipe.read().splitlines()
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            found.append("a hang" if status == -signal.SIGALRM else f"a crash with status {status}")
    return found


def report(title, found):
    counts = Counter(found)
    loaded, refused = counts.pop("loaded", 0), counts.pop("refused", 0)
    print(f"{title}: {len(found)} mutants, {loaded} loaded, {refused} refused, {counts.total()} faults", flush=True)
    for verdict, count in counts.most_common():
        print(f"  {count} from mutant {found.index(verdict)} on: {verdict}", flush=True)
    return counts.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=20_000, help="mutants of each format")
    parser.add_argument("--commands", type=int, default=100, help="models that go through the whole command")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    def mutants_of(seeds, edited):
        chance = random.Random(args.seed)
        return [chance.choice([damaged, edited])(chance.choice(seeds), chance) for _ in range(args.count)]

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STREAMHAL_CACHE_DIR"] = scratch
        model, artifact = Path(scratch, "model.onnx"), Path(scratch, "program.artifact")
        seeds = seed_models(Path(scratch))
        assert set(verdicts(check_model, model, seeds)) == {"loaded"}
        mutants = mutants_of(seeds, edited_model)
        faults = report("ONNX", found := verdicts(check_model, model, mutants))
        # Most of those that are refused would go no further.
        sample = [each for at, each in enumerate(mutants) if found[at] == "loaded" or not at % 20]
        faults += report("streamhal run", verdicts(check_command, model, sample[: args.commands]))
        sh.compile(PROGRAM).save(artifact)
        mutants = mutants_of([artifact.read_bytes()], edited_archive)
        faults += report("Artifacts", verdicts(check_artifact, artifact, mutants))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
