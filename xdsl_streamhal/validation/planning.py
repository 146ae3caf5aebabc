"""Chooses the calls on which stages are compared, by trying inputs on the reference."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ShapedType

from xdsl_streamhal.data.draws import DYNAMIC_SIZE, Draw
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import CallError, ExecutionError, HazardError, StreamHalError, UnsupportedError
from xdsl_streamhal.interpreter.random_inputs import dynamic_axes, ports_to_make_up, takes_integers, with_random_inputs
from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.interpreter.state import has_variables
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.observations import Call, Meter, Observation, has_state, listening, observe
from xdsl_streamhal.validation.thresholds import thresholds_of

_VARIATIONS = (
    ("unit", "whole"),
    ("tens", "near"),
    ("halves", "ties"),
    ("positive", "edges"),
    ("mixed", "whole"),
    ("tiny", "counts"),
)
"""The ranges of floats and of integers for the draws after the first, the most telling ones first."""
_LAST_RESORTS = (("fractions", "counts"), ("large", "whole"), ("negative", "edges"), ("minute", "ties"))
"""For outputs that have only been NaN or constant."""

_UNEQUAL_SIZES = ((7, 3, 9, 4, 6), (2, 11, 6, 8, 3), (19, 1, 34, 2, 17), (1, 33, 4, 18, 7))
_MOST_MADE_UP_ELEMENTS = 1 << 18
_MOST_GROUPS_TRIED = 60
_PATIENCE = 1_000_000
"""The ops after which a first draw makes way for others, in case it never ends."""
_EFFORT = 10_000
"""The ops per function and stage that further draws may cost. A small function gets more draws than a large one."""
_MODEL_EFFORT = 60_000
"""The ops that even the telling draws may cost together. A real model gets only its first."""


@dataclass
class Plan:
    calls: list[Call] = field(default_factory=list)
    work: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """Per function, the most ops and elements that a call came to."""
    unchecked: list[str] = field(default_factory=list)
    """What these calls cannot show."""
    shows_anything: bool = False


@dataclass(frozen=True)
class _Trial:
    call: Call
    seen: Observation
    meter: Meter


class _Scout:
    """Tries calls in the state that the kept calls leave behind."""

    def __init__(self, load: Callable[[], Program]) -> None:
        self.load, self.program = load, load()
        self.has_state = has_state(self.program.module)
        self.kept: list[_Trial] = []
        self.error: ExecutionError | None = None
        self._is_spoilt = False

    def attempt(self, call: Call, meter: Meter) -> _Trial | None:
        if self._is_spoilt:
            self.program = self.load()
            for each in self.kept * self.has_state:
                observe(self.program, each.call)
        self._is_spoilt = True
        try:
            self.program.target.prepare(self.program.signature(call.function))
            with listening(self.program, meter):
                seen = observe(self.program, call)
        except UnsupportedError:
            raise
        except ExecutionError as error:
            self.error = error
            return None
        self._is_spoilt = self.has_state
        return _Trial(call, seen, meter)

    def keep(self, trial: _Trial) -> _Trial:
        """`trial` is the latest attempt."""
        self.kept.append(trial)
        self._is_spoilt = False
        return trial


class _Inputs:
    """What one function accepts, as far as trials show."""

    def __init__(self, scout: _Scout, signature: FunctionSignature, given: Sequence[Any], seed: int) -> None:
        self.scout, self.signature, self.given = scout, signature, given
        self.ports = ports_to_make_up(signature, given)
        self.axes = [(index, axis) for index, port in enumerate(self.ports) for axis in dynamic_axes(port)]
        self.integer_ports = list(filter(takes_integers, self.ports))
        self.plain = Draw(seed)
        self.trials: list[_Trial] = []
        self._seeds = itertools.count(seed + 1)
        self._groups: list[Sequence[int]] = []
        self._index_ranges: dict[int, str] = {}

    def call(self, draw: Draw) -> Call:
        return Call(self.signature.name, with_random_inputs(self.signature, self.given, draw), draw, len(self.given))

    def _attempt(self, draw: Draw) -> _Trial | None:
        first = self.trials[0].meter
        growth = max(1, self._elements(draw) / max(1, self._elements(self.plain)))
        limits = Meter(growth * (50 * first.ops + 20_000), growth * max(1 << 16, 64 * first.largest_index))
        return self.scout.attempt(self.call(draw), limits)

    def _elements(self, draw: Draw) -> int:
        sizes = itertools.cycle(draw.sizes or [DYNAMIC_SIZE])
        shapes = (port.example_shape or port.shape or () for port in self.ports)
        return sum(math.prod(next(sizes) if size is None else size for size in shape) for shape in shapes)

    def _first_draws(self) -> Iterator[Draw]:
        yield self.plain
        given_sizes = (size for each in self.given for size in getattr(each, "shape", ()))
        sizes = [(size,) for size in dict.fromkeys([*given_sizes, 16, 1, 12, 64]) if self.axes]
        integers = [(each,) for each in ("2", "1", "counts") if self.integer_ports]
        for size, ranges in itertools.product([(), *sizes], [(), *integers]):
            if (draw := replace(self.plain, integers=ranges, sizes=size)) != self.plain:
                yield from [draw] * (self._elements(draw) < 16 * _MOST_MADE_UP_ELEMENTS)
        for floats in ("positive", "tens", "large", "negative") if self.ports else ():
            yield replace(self.plain, seed=next(self._seeds), floats=floats)

    def start(self) -> ExecutionError | None:
        """Finds one draw that runs, or else gives the error of the first."""
        errors, endless = [], []
        for draw in self._first_draws():
            meter = Meter(_PATIENCE if self.ports else math.inf)
            if trial := self.scout.attempt(self.call(draw), meter):
                self.plain, self.trials = draw, [self.scout.keep(trial)]
                return None
            errors.append(self.scout.error)
            endless += [draw] * (meter.ops > meter.most_ops)
            if isinstance(errors[0], HazardError) or len(endless) > 2:
                break
        if endless and (trial := self.scout.attempt(self.call(endless[0]), Meter())):
            self.plain, self.trials = endless[0], [self.scout.keep(trial)]
            return None
        return self.scout.error if endless else errors[0]

    def explore(self) -> None:
        """Learns which dynamic sizes must agree, and which integers are indices."""
        self._groups = list(self._independent_groups())
        for index, port in enumerate(self.integer_ports):
            is_index = port.element is not None and port.element.name == "index"
            if is_index or not any(self._accepts_range(index, "whole") for _ in range(2)):
                bounds = self._table_sizes()
                fitting = bisect.bisect(bounds, False, key=lambda each: not self._accepts_range(index, str(each)))
                self._index_ranges[index] = str(bounds[fitting - 1]) if fitting else self._plain_range

    @property
    def _plain_range(self) -> str:
        return self.plain.integers[0] if self.plain.integers else "small"

    def _accepts_range(self, port: int, name: str) -> bool:
        ranges = tuple(name if index == port else self._plain_range for index in range(len(self.integer_ports)))
        return bool(self._attempt(replace(self.plain, seed=next(self._seeds), integers=ranges)))

    def _table_sizes(self) -> list[int]:
        types = {each for op in self.scout.program.module.walk() for each in (*op.operand_types, *op.result_types)}
        sizes = {size for each in types if isinstance(each, ShapedType) for size in each.get_shape()}
        return sorted(size for size in sizes | {2, 3, 4, DYNAMIC_SIZE, 8} if size > 1)

    def _independent_groups(self) -> Iterator[Sequence[int]]:
        """Sets of dynamic dimensions that can shrink and grow together while the others stay."""
        base, everything = (self.plain.sizes or [DYNAMIC_SIZE])[0], range(len(self.axes))
        by_axis = defaultdict[int, list[int]](list)
        for index, (_, axis) in enumerate(self.axes):
            by_axis[axis].append(index)
        smallest = (group for count in (1, 2, 3) for group in itertools.combinations(everything, count))
        left = set(everything)
        untried = (group for group in smallest if left.issuperset(group))
        for group in itertools.chain(itertools.islice(untried, _MOST_GROUPS_TRIED), by_axis.values(), [everything]):
            group = sorted(left.intersection(group))
            resized = (tuple(size if each in group else base for each in everything) for size in (base // 2, base * 2))
            if group and all(self._attempt(replace(self.plain, sizes=sizes)) for sizes in resized if all(sizes)):
                left.difference_update(group)
                yield group

    def _sizes(self, turn: int) -> tuple[int, ...]:
        """Another size for each group. One that had to be a multiple stays one."""
        base = (self.plain.sizes or [DYNAMIC_SIZE])[0]
        sizes, choices = [base] * len(self.axes), _UNEQUAL_SIZES[turn % len(_UNEQUAL_SIZES)]
        for group, size in zip(self._groups, itertools.cycle(choices)):
            for each in group:
                sizes[each] = size if base == DYNAMIC_SIZE else base * (1 + size % 3)
        is_modest = self._elements(Draw(sizes=tuple(sizes))) <= max(
            _MOST_MADE_UP_ELEMENTS, 4 * self._elements(self.plain)
        )
        return tuple(sizes) if is_modest else self.plain.sizes

    def vary(self, floats: str, integers: str) -> None:
        """Adds a call. While the reference faults, the draw falls back step by step towards the plain one."""
        if not self.ports and len(self.trials) > 1 and not has_variables(self.scout.program.module):
            return
        ports = range(len(self.integer_ports))
        safe = tuple(self._index_ranges.get(each, "near") for each in ports)
        # A negative or large index is fine where the program clamps or wraps it.
        wanted = tuple(safe[each] if each in self._index_ranges and integers != "near" else integers for each in ports)
        sizes, plain = self._sizes(len(self.trials) - 1), self.plain
        draws = [
            Draw(0, floats, wanted, sizes),
            Draw(0, floats, safe, sizes),
            Draw(0, floats, plain.integers, sizes),
            Draw(0, floats, safe, plain.sizes),
            Draw(0, plain.floats, wanted, sizes),
            replace(plain, seed=0),
        ]
        for draw in dict.fromkeys(draws):
            if trial := self._attempt(replace(draw, seed=next(self._seeds)) if self.ports else plain):
                self.trials.append(self.scout.keep(trial))
                return

    def meet(self, thresholds: tuple[int | float, ...]) -> None:
        """Adds calls with inputs at the thresholds, as far as the reference accepts them."""
        for _ in range(self.variations // 2 if self.ports and thresholds else 0):
            if trial := self._attempt(replace(self.plain, seed=next(self._seeds), thresholds=thresholds)):
                self.trials.append(self.scout.keep(trial))

    @property
    def variations(self) -> int:
        """How many draws this function gets after its first."""
        meter = self.trials[0].meter
        telling = min(len(_VARIATIONS), _MODEL_EFFORT // (1 + meter.effort - meter.ops))
        return min(max(_EFFORT // (1 + meter.effort), telling), 3 * len(_VARIATIONS))

    def _histories(self) -> dict[str, list[Array]]:
        histories = defaultdict(list)
        for trial in self.trials:
            for name, values in trial.seen.shown.items():
                histories[name].append(values)
        return histories

    def only_nan(self) -> list[str]:
        return [name for name, history in self._histories().items() if _are_all_nan(history)]

    def constant(self) -> list[str]:
        """The outputs whose finite values never changed, although the inputs did."""
        is_varied = self.ports and self.variations
        return [name for name, history in self._histories().items() if is_varied and _are_constant(history)]

    def blind_spots(self, is_state_seen: bool) -> Iterator[str]:
        name, nan = self.signature.name, self.only_nan()
        yield from (f"{each} of @{name}, which was always NaN" for each in nan)
        if not (outputs := self._histories()):
            yield from [f"@{name}, which gives nothing to compare"] * (not is_state_seen)
        elif not nan and set(self.constant()) == set(outputs):
            yield f"other results of @{name} than the one that every input gave"

    @property
    def shows_anything(self) -> bool:
        return len(self.only_nan()) < len(self._histories())


def _are_all_nan(history: Sequence[Array]) -> bool:
    return any(each.size for each in history) and all((each != each).all() for each in history)


def _are_constant(history: Sequence[Array]) -> bool:
    finite = [each[np.isfinite(each)] for each in history]
    return len(np.unique(np.concatenate(finite))) < 2 or all(np.array_equal(each, finite[0]) for each in finite)


def _started(scout: _Scout, names: Iterable[str], inputs_for: Callable[[str], _Inputs], plan: Plan) -> list[_Inputs]:
    """The functions that run. One may need another to have been called, so those that fault get a second turn."""
    started, errors = list[_Inputs](), dict[str, StreamHalError]()
    queue = list(names)
    for name in queue:
        try:
            if (error := (function := inputs_for(name)).start()) is None:
                started.append(function)
                errors.pop(name, None)
                continue
        except (CallError, ExecutionError) as refusal:
            if isinstance(refusal, CallError) and inputs_for(name).given:
                raise
            errors[name] = refusal
            continue
        if isinstance(error, HazardError) or function.given:
            raise error
        queue += [name] * (scout.has_state and name not in errors)
        errors[name] = error
    if not started:
        raise next(iter(errors.values()))
    plan.unchecked += [f"@{name} ({error.diagnostics[0].message})" for name, error in errors.items()]
    return started


def plan_calls(load: Callable[[], Program], function: str | None, given: Sequence[Any], seed: int) -> Plan:
    """Calls of `function`, or else of all public functions, in turns, so that each sees the state that any leaves.

    The given inputs are for `function`, or else for the main one. Raises the reference's error if nothing runs.
    """
    scout, plan = _Scout(load), Plan()
    program = scout.program
    main = program.signature(function).name if function or len(given) or not program.functions else None

    def inputs_for(name: str) -> _Inputs:
        return _Inputs(scout, scout.program.signature(name), given if name == main else (), seed)

    functions = _started(scout, [main] if main and function else program.functions, inputs_for, plan)
    for each in functions:
        each.explore()
    for turn, variation in enumerate(_VARIATIONS * 3):
        for each in functions:
            if turn < each.variations:
                each.vary(*variation)
    thresholds = thresholds_of(program.module)
    for each in functions:
        each.meet(thresholds)
    for variation, each in itertools.product(_LAST_RESORTS, functions):
        if each.constant():
            each.vary(*variation)
    plan.shows_anything = any(each.shows_anything for each in functions)
    plan.calls = [trial.call for trial in scout.kept]
    for trial in scout.kept:
        work = trial.meter.ops + trial.meter.elements
        plan.work[trial.call.function] = max(plan.work[trial.call.function], work)
    plan.unchecked += [spot for each in functions for spot in each.blind_spots(scout.has_state and plan.shows_anything)]
    return plan
