"""Reads and prints IR text with this package, with stock xDSL and with `iree-opt`."""

import json
import subprocess
import sys
import sysconfig
from io import StringIO
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import Builtin

from xdsl_streamhal import upstream

SPLIT = "// -----\n"

STOCK_PRELUDE = """
import io, json, sys
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser
from xdsl.printer import Printer

def context():
    ctx = Context()
    for name, factory in get_all_dialects().items():
        ctx.register_dialect(name, factory)
    return ctx

def reprint(text, generic=False):
    ctx, printer = context(), Printer(io.StringIO(), print_generic_format=generic)
    module = Parser(ctx, text).parse_module()
    module.verify()
    printer.print_op(module)
    printer.print_metadata(ctx.loaded_dialects)
    return printer.stream.getvalue()
"""


def context():
    ctx = Context()
    for name, factory in get_all_dialects().items():
        ctx.register_dialect(name, factory)
    return ctx


def read(text):
    module = upstream.parse_module(context(), text, "test.mlir")
    upstream.verify(module)
    return module


def printed(module, generic=False):
    printer = upstream.IreePrinter(StringIO(), print_generic_format=generic)
    printer.print_op(module)
    printer.print_metadata([Builtin])
    return printer.stream.getvalue()


def in_fresh_process(script, argument):
    """Runs a script where nothing is mended yet. It gets `argument` and leaves its answer in `result`."""
    source = f"{STOCK_PRELUDE}\nargument = json.load(sys.stdin)\n{script}\njson.dump(result, sys.stdout)"
    done = subprocess.run([sys.executable, "-c", source], input=json.dumps(argument), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def iree_opt(texts, *flags):
    """What `iree-opt` prints for each text, or an empty string where it refuses one."""
    command = [
        Path(sysconfig.get_path("scripts"), "iree-opt"),
        "--split-input-file",
        "--mlir-print-local-scope",
        *flags,
    ]
    done = subprocess.run(command, input=f"\n{SPLIT}".join(texts), capture_output=True, text=True)
    outputs = [output.strip() for output in done.stdout.split(SPLIT)]
    assert len(outputs) == len(texts), done.stderr
    return outputs


def as_iree_sees(texts):
    return iree_opt(texts, "--mlir-print-op-generic")
