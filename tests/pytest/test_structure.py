"""Rules for the package's source that neither the linters nor the type checker know."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

import xdsl_streamhal

PACKAGE = Path(xdsl_streamhal.__file__).parent


@pytest.fixture(scope="module")
def nodes():
    return [
        (path.relative_to(PACKAGE), node)
        for path in sorted(PACKAGE.rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef | ast.arg | ast.AnnAssign)
    ]


def dialect_of(definition):
    """The prefix of the name of an op, a type or an attribute. None for any other class."""
    for statement in definition.body:
        match statement:
            case ast.Assign([ast.Name("name")], ast.Constant(str(name))) if "." in name:
                return name.partition(".")[0]
    return None


def test_only_definitions_of_different_dialects_share_a_class_name(nodes):
    classes = defaultdict(list)
    for path, node in nodes:
        if isinstance(node, ast.ClassDef):
            classes[node.name].append((dialect_of(node), f"{path}:{node.lineno}"))
    shared = {name: found for name, found in classes.items() if len(found) > 1}
    assert "YieldOp" in shared
    clashes = {name: found for name, found in shared.items() if len(dict(found).keys() - {None}) < len(found)}
    assert clashes == {}


def test_no_op_is_annotated_as_any(nodes):
    def annotation_of_op(node):
        match node:
            case ast.arg("op", annotation) | ast.AnnAssign(ast.Name("op") | ast.Attribute(attr="op"), annotation):
                return annotation and ast.unparse(annotation)
        return None

    annotations = {f"{path}:{node.lineno}": text for path, node in nodes if (text := annotation_of_op(node))}
    assert "Operation" in annotations.values()
    assert [place for place, text in annotations.items() if "Any" in text.split(" | ")] == []
