"""Damages `--input` values, array files and weights, and counts what the readers make of each mutant.

    python benchmarks/data_mutations.py [FORMAT]... [--count=20000] [--seed=0]

A mutant must load, or be refused with a message that names its file or flag. Anything else is a fault: another
exception, a warning, seconds of work, or far more memory than a small file can account for. The exit status is then 1.
"""

import argparse
import collections
import logging
import re
import resource
import signal
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path
from random import Random

import gguf
import numpy as np
from iree.runtime import ParameterIndex
from safetensors.numpy import save_file

import xdsl_streamhal as sh
from xdsl_streamhal.cli.arrays import read_values
from xdsl_streamhal.diagnostics import Diagnostic, Fault
from xdsl_streamhal.interpreter.parameters import Parameters

MOST_SECONDS, MOST_BYTES, SPARE_ADDRESS_SPACE = 2, 1 << 24, 1 << 28
WEIGHTS = {"layer.weight": np.arange(6, dtype=np.float32).reshape(2, 3), "steps": np.arange(12, dtype=np.int16)}
NOTATIONS = [
    "2x3xf32=[1 2.5 3][4 -5e3 inf]",
    "4xi8=1,2,-3,255",
    "7",
    "-0x1.8p1",
    "2xi1=true 0",
    "3xbf16=1",
    "2xf8E4M3FN=nan 2",
    "index=5",
    "2xcomplex<f32>=1j 2",
    "1xcf64=0000803F00000040",
    "4xi4=21 F3",
    "2xui4=3",
    "&2x3xf32",
    "&4xi2=1",
]
EDGES = [0, 1, 7, 64, 65, 255, *(2**bits - less for bits in (16, 26, 31, 32, 36, 40, 63, 64) for less in (0, 1))]
WORDS = [
    *"()[]{}<>,:=?&x-+.'\"\\ \0é٣",
    *("1e999", "nan", "1.5", "9" * 30, "9" * 5000, "[" * 3000, "1x" * 70, "null", "true", "True", "[]", "{}", "()"),
    *("i0", "i1", "i3", "ui64", "f4E2M1FN", "f8E8M0FNU", "cf128", "F64", "F4", "BOOL", "U8", "O", "V0", "U3", "M8"),
]
TOKEN = re.compile(r"\d+|[A-Za-z_]+\d*|.", re.DOTALL)


def mutated_text(text, random):
    tokens = TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 2, 3])):
        at = random.randrange(len(tokens))
        number = random.choice([place for place, each in enumerate(tokens) if each.isdecimal()] or [at])
        match random.randrange(5):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at] = random.choice(tokens)
            case 2:
                tokens[at] = random.choice(WORDS) + random.choice(["", tokens[at]])
            case 3:
                tokens[number] = random.choice(["", "", "-"]) + str(random.choice(EDGES))
            case 4:
                tokens[number] = random.choice(WORDS)
    return "".join(tokens)


def mutated_bytes(original, random):
    data = bytearray(original)
    for _ in range(random.choice([1, 1, 2, 3])):
        # Most of an `.irpa` file is padding.
        at = random.randrange(min(len(data), random.choice([320, len(data)])) + 1)
        match random.randrange(7):
            case 0:
                del data[at : at + random.choice([1, 8, len(data)])]
            case 1:
                data[at:at] = random.randbytes(random.choice([1, 8]))
            case 2 | 3:
                data[at : at + 1] = random.randbytes(1)
            case _:
                width = random.choice([4, 8])
                at -= at % random.choice([1, width])
                data[at : at + width] = (random.choice(EDGES) % 256**width).to_bytes(width, "little")
    return bytes(data)


def with_mutated_header(data, start, width, random):
    """For a header of text, after its length in `width` bytes at `start`. The length stays right."""
    end = start + width + int.from_bytes(data[start : start + width], "little")
    header = mutated_text(data[start + width : end].decode().rstrip(), random).encode()
    return data[:start] + len(header).to_bytes(width, "little") + header + data[end:]


def write_irpa(path, variant):
    index = ParameterIndex()
    index.add_buffer("layer.weight", WEIGHTS["layer.weight"])
    index.add_splat("steps", np.int16([variant]), 24)
    index.create_archive_file(str(path))


def write_safetensors(path, variant):
    save_file(WEIGHTS, path, {"format": "np"} if variant else None)


def write_gguf(path, variant):
    writer = gguf.GGUFWriter(path, "model", endianess=gguf.GGUFEndian(variant))
    writer.add_custom_alignment(32)
    writer.add_array("tokens", ["a", "bc"])
    writer.add_array("scores", [1.0, 2.0])
    for key, array in WEIGHTS.items():
        writer.add_tensor(key, array.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_npy(path, variant):
    np.save(path, WEIGHTS["layer.weight"].astype(">f8", order="F") if variant else WEIGHTS["steps"])


def write_npz(path, variant):
    (np.savez_compressed if variant else np.savez)(path, **WEIGHTS)


def read_notation(text):
    read_values("--input", [text])


def read_array(path):
    read_values("--input", [f"*{path}"])


def read_weights(path):
    parameters = Parameters(path)
    for key, array in WEIGHTS.items():
        try:
            parameters.find("", key, 0, array.nbytes, ())
        except Fault as fault:
            raise sh.CallError(Diagnostic(fault.message), *fault.notes) from None


FILES = {
    "npy": (write_npy, read_array, (8, 2)),
    "npz": (write_npz, read_array, None),
    "irpa": (write_irpa, read_weights, None),
    "safetensors": (write_safetensors, read_weights, (0, 8)),
    "gguf": (write_gguf, read_weights, None),
}
"""Each format's writer and reader, and where the length of a header of text lies."""


class Noise(logging.Handler):
    def emit(self, record):
        raise UserWarning(record.getMessage())


class Hang(BaseException):
    pass


def hang(*_):
    raise Hang


def outcome(read, given, name, most_bytes):
    tracemalloc.reset_peak()
    before, _ = tracemalloc.get_traced_memory()
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        read(given)
        found = "loaded"
    except sh.StreamHalError as error:
        found = "refused" if re.search(name, str(error)) else f"FAULT: no name in {error}"
    except (Exception, Hang) as error:
        found = f"FAULT: {type(error).__name__}: {error}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "FAULT: a huge allocation" if tracemalloc.get_traced_memory()[1] - before > most_bytes else found


def trials(kind, count, random, folder):
    """Each mutant, with its outcome."""
    if kind == "notation":
        for text in (mutated_text(random.choice(NOTATIONS), random) for _ in range(count)):
            # A plus may make a file's name of the rest, and a shape may rightly ask for much.
            yield text, outcome(read_notation, text, "--input|cannot read the array", most_bytes=sys.maxsize)
        return
    (write, read, header), path, seeds = FILES[kind], folder / f"mutant.{kind}", []
    for variant in (0, 1):
        write(path, variant)
        seeds.append(path.read_bytes())
    for seed in (random.choice(seeds) for _ in range(count)):
        is_text = header and random.random() < 0.5
        path.write_bytes(data := with_mutated_header(seed, *header, random) if is_text else mutated_bytes(seed, random))
        yield data, outcome(read, path, path.name, MOST_BYTES)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="*", default=["notation", *FILES])
    parser.add_argument("--count", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=0)
    options, faults = parser.parse_args(), {}

    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_ADDRESS_SPACE,) * 2)
    signal.signal(signal.SIGPROF, hang)
    warnings.simplefilter("error")
    logging.getLogger().addHandler(Noise(logging.WARNING))
    tracemalloc.start()

    print("| Format | Loaded | Refused | Faults |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats:
            counts = collections.Counter()
            for mutant, found in trials(kind, options.count, Random(options.seed), Path(folder)):
                counts[found.partition(":")[0]] += 1
                if found.startswith("FAULT"):
                    faults.setdefault((kind, re.sub(r"[\d.]+|'.*'", "…", found)[:100]), repr(mutant)[:2000])
            print(f"| {kind} | {counts['loaded']:,} | {counts['refused']:,} | {counts['FAULT']:,} |", flush=True)
    for (kind, fault), example in faults.items():
        print(f"{kind}: {fault}\n    {example}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
