"""Prints docs/reference.md from the registered passes and dialects: `python tools/reference.py > docs/reference.md`."""

import ast
import dataclasses
import inspect
import itertools
import sys
import textwrap
from collections.abc import Iterator

from xdsl.ir import Dialect, TypeAttribute
from xdsl.passes import ModulePass

from xdsl_streamhal.universe import OPAQUE_DIALECTS, UNIVERSE


def summary(text: str | None) -> str:
    first_paragraph = inspect.cleandoc(text or "").split("\n\n")[0]
    return " ".join(first_paragraph.split()).replace("|", "\\|")


def own_summary(documented: type) -> str:
    """A dataclass without a docstring is given its signature as one."""
    text = vars(documented).get("__doc__") or ""
    return "" if text.startswith(f"{documented.__name__}(") else summary(text)


def field_summaries(module_pass: type) -> dict[str, str]:
    """Python keeps no docstrings of fields, so they are read from the source."""
    found = {}
    for base in module_pass.__mro__:
        if base.__module__.startswith("xdsl_streamhal"):
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            assert isinstance(definition, ast.ClassDef)
            for field, text in itertools.pairwise(definition.body):
                match field, text:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                        found[name] = summary(docstring)
    return found


def pass_row(name: str, module_pass: type[ModulePass]) -> str:
    summaries = field_summaries(module_pass)
    options = [
        f"`{each.name.replace('_', '-')}={str(each.default).lower()}`: {summaries.get(each.name, '')}"
        for each in dataclasses.fields(module_pass)
        if each.init and each.name != "name"
    ]
    return f"| `{name}` | {own_summary(module_pass)} | {' '.join(options)} |"


def dialect_lines(dialect: Dialect) -> Iterator[str]:
    yield from ("", f"## `{dialect.name}`", "")
    sigils = {each: "!" if issubclass(each, TypeAttribute) else "#" for each in dialect.attributes}
    if attributes := sorted(f"`{sigil}{each.name}`" for each, sigil in sigils.items()):
        yield from (*textwrap.wrap(f"Types and attributes: {', '.join(attributes)}.", 120), "")
    ops = sorted(dialect.operations, key=lambda op: op.name)
    rows = [f"| `{op.name}` | {text} |" for op in ops if (text := own_summary(op))]
    yield from ("| Op | Meaning |", "|---|---|", *rows) if rows else ()
    if others := [f"`{op.name}`" for op in ops if not own_summary(op)]:
        yield from ("", *textwrap.wrap(f"Also: {', '.join(others)}.", 120))


def lines() -> Iterator[str]:
    yield from ("# Ops and passes", "", "`python tools/reference.py` prints this page from the code.", "")
    yield from ("## Passes", "", "| Pass | Does | Options, with their defaults |", "|---|---|---|")
    yield from (pass_row(name, factory()) for name, factory in sorted(UNIVERSE.all_passes.items()))
    for dialect in (factory() for _, factory in sorted(UNIVERSE.all_dialects.items())):
        if [*dialect.operations, *dialect.attributes]:
            yield from dialect_lines(dialect)
    opaque = ", ".join(f"`{name}`" for name in OPAQUE_DIALECTS)
    yield from ("", "## Other dialects", "", f"The attributes of {opaque} are carried as text.")


if __name__ == "__main__":
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines()).encode())
