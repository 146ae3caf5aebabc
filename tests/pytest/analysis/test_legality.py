import itertools

import pytest
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntegerType

import xdsl_streamhal as sh

LEGAL, ILLEGAL, RECURSIVELY_LEGAL = sh.Legality
MODULE = sh.parse(
    "func.func @f(%a: i8) -> i32 {\n%b = arith.addi %a, %a : i8\n%c = arith.extsi %b : i8 to i32\nreturn %c : i32\n}"
)


def refused(phase):
    return [op.name for op in phase.illegal_ops(MODULE)]


@pytest.mark.parametrize("rules", list(itertools.product([None, LEGAL, ILLEGAL], repeat=3)), ids=str)
def test_an_op_beats_a_predicate_beats_a_dialect(rules):
    for_op, predicate, for_dialect = rules
    phase = sh.Phase(
        ops={arith.AddiOp: for_op} if for_op else {},
        predicates=[lambda op: predicate if op.name == "arith.addi" else None],
        dialects={"arith": for_dialect} if for_dialect else {},
    )
    assert ("arith.addi" in refused(phase)) == (next(filter(None, rules), LEGAL) is ILLEGAL)


def test_the_walk_enters_only_ops_that_are_plainly_legal():
    phase = sh.Phase(dialects={"arith": ILLEGAL})
    assert refused(phase) == ["arith.addi", "arith.extsi"]
    assert refused(phase.extended(ops={func.FuncOp: ILLEGAL})) == ["func.func"]
    assert refused(phase.extended(ops={func.FuncOp: RECURSIVELY_LEGAL})) == []


@pytest.mark.parametrize(("old", "new"), list(itertools.product([arith.AddiOp, "arith.addi"], repeat=2)), ids=str)
def test_a_later_rule_replaces_an_earlier_one_however_the_op_is_named(old, new):
    assert refused(sh.Phase(ops={old: ILLEGAL}).extended(ops={new: LEGAL})) == []


def test_types_are_judged_on_operands_and_results():
    phase = sh.Phase(types={IntegerType: lambda each: LEGAL if each.bitwidth == 8 else ILLEGAL}, type_message="is wide")
    assert [(each.place.line, each.message) for each in phase.violations(MODULE)] == [
        (3, "'arith.extsi' op result 0 type 'i32' is wide"),
        (4, "'func.return' op operand 0 type 'i32' is wide"),
    ]
