"""`reduce`: takes step after step, and keeps each one after which the program fails as it did."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.host_arrays import for_caller
from xdsl_streamhal.diagnostics import CallError, ExecutionError, StreamHalError
from xdsl_streamhal.interpreter.calling import checked_inputs
from xdsl_streamhal.interpreter.parameters import archives_of
from xdsl_streamhal.interpreter.random_inputs import with_random_inputs
from xdsl_streamhal.interpreter.signatures import Kind
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, parse, passes_of, to_source
from xdsl_streamhal.reduction import cuts, folders, shapes
from xdsl_streamhal.reduction.drafts import Edit
from xdsl_streamhal.reduction.failures import CommandTest, Failure, Validation, without_lines
from xdsl_streamhal.reduction.specimens import Specimen
from xdsl_streamhal.validation.logs.dumps import is_log
from xdsl_streamhal.validation.planning import plan_calls

_STEPS = (cuts.drop_symbols, cuts.drop_results, cuts.cut_work, cuts.unwrap, cuts.cut_the_rest, shapes.shrink_shapes)


@dataclass(frozen=True, repr=False)
class Reduction:
    """The smallest program that was found. `print` it to see it."""

    module: ModuleOp
    text: str
    function: str | None
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    """What it should give."""
    verdict: str
    command: str
    """Shows the failure, in the folder."""
    summary: str
    is_interrupted: bool

    def __repr__(self) -> str:
        return f"{self.text}{self.summary}\n{self.verdict}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _measures(specimen: Specimen) -> str:
    return f"{_count(specimen.op_count, 'op')} and {_count(specimen.element_count, 'input element')}"


def _single_calls(specimen: Specimen, seed: int) -> Iterator[Specimen]:
    """The calls that `validate` makes up. If the program cannot run, one that fits its signature."""
    try:
        plan = plan_calls(lambda: replace(specimen).program, specimen.function, specimen.inputs, seed)
        calls = [(each.function, each.inputs) for each in plan.calls]
    except ExecutionError:
        signature = specimen.program.signature(specimen.function)
        calls = [(signature.name, with_random_inputs(signature, specimen.inputs, Draw(seed)))]
    for name, inputs in calls:
        signature = specimen.program.signature(name)
        arrays = [
            for_caller(each, port.element) if port.element and port.kind is not Kind.BYTES else each
            for each, port in zip(checked_inputs(signature, inputs), signature.inputs, strict=True)
        ]
        yield replace(specimen, function=name, inputs=arrays, is_pinned=True)


@dataclass
class _Search:
    test: Validation | CommandTest
    best: Specimen
    folder: Path | None
    say: Callable[[str], None]
    tests: int = 0
    _tried: set[bytes] = field(default_factory=set)

    def start(self) -> None:
        self.say(f"testing the program, which has {_count(self.best.op_count, 'op')}")
        self.failure = self.test.failure_of(self.best)
        self.say(without_lines(self.failure.verdict))
        self._criterion, self._history = (self.test, self.failure), [self.best]

    def _outcome(self, test: Validation | CommandTest, specimen: Specimen) -> Failure | None:
        self.tests += 1
        with suppress(StreamHalError):
            return test.failure_of(specimen)
        return None

    def _takes(self, candidate: Specimen) -> bool:
        if candidate.digest in self._tried:
            return False
        self._tried.add(candidate.digest)
        test, wanted = self._criterion
        if (found := self._outcome(test, candidate)) is None or found != wanted:
            return False
        self.failure = found if test is self.test else self.failure
        self._history.append(replace(candidate))  # Without the values that it computed.
        self._keep(candidate)
        return True

    def _keep(self, specimen: Specimen) -> None:
        earlier, self.best = self.best, specimen
        self.save()
        if _measures(specimen) != _measures(earlier) and earlier.is_pinned:
            self.say(f"{_measures(specimen)}, after {_count(self.tests, 'test')}")

    def save(self) -> None:
        if self.folder:
            folders.write(self.folder, self.best, self.test.files(self.best))

    def run(self, seed: int) -> None:
        self.save()
        if (quick := self.test.quick) and (failure := self._outcome(quick, self.best)):
            self._criterion = quick, failure
        self._shrink(seed)
        if self._criterion[0] is not self.test and not self._confirmed():
            self._criterion, self._tried = (self.test, self.failure), set()
            self._shrink(seed)

    def _confirmed(self) -> bool:
        """The quick test cannot tell one guilty pass from another. Goes back to before they were exchanged, if so."""
        self.say("checking that the cause is the same")
        good, bad = 0, len(self._history)
        middle = bad - 1
        while middle > good:
            if (found := self._outcome(self.test, self._history[middle])) and found == self.failure:
                good, self.failure = middle, found
            else:
                bad = middle
            middle = (good + bad) // 2
        if bad == len(self._history):
            return True
        self._keep(self._history[good])
        return False

    def _shrink(self, seed: int) -> None:
        if not self.best.is_pinned:
            with suppress(StreamHalError):
                any(map(self._takes, _single_calls(self.best, seed)))
        earlier = None
        while self.best is not earlier:
            earlier = self.best
            for step in _STEPS:
                self._exhaust(step)

    def _exhaust(self, step: Callable[[Specimen], Iterator[Edit]]) -> None:
        """After a success it goes on about where it was, since what has just failed would mostly fail again."""
        done = 0
        while True:
            for index, make in enumerate(itertools.islice(step(self.best), done, None), done):
                if (candidate := make().finished()) and candidate.size < self.best.size and self._takes(candidate):
                    done = index // 2
                    break
            else:
                return


def reduce(
    source: ModuleSource,
    pipeline: Pipeline = "",
    *,
    iree: str | Sequence[str] | None = None,
    test: str | Sequence[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    function: str | None = None,
    inputs: Sequence[Any] = (),
    timeout: float | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    target: str | Sequence[str] | None = None,
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Reduction:
    """Shrinks a program while it fails in the same way.

    What fails is the `pipeline` or IREE with the flags `iree`, as `validate` sees it, or else the command `test`,
    which gets the path of the program and exits with the same status other than 0. `folder` always holds the best so
    far, and after Ctrl-C that is what is returned. The other keywords are those of `validate`.
    """
    if [bool(passes_of(pipeline)), iree is not None, test is not None].count(True) != 1:
        raise CallError("say what fails, in one way: a pipeline (-p), IREE's flags (--iree) or a command (--test)")
    given = source if isinstance(source, ModuleOp) else to_source(source)
    if not isinstance(given, ModuleOp) and is_log(given):
        raise CallError(f"{given.name} is a log; give the program that was compiled, and IREE's flags")
    path = None if folder is None else Path(folder)
    if path:
        archives = [each for _, each in archives_of(options.get("parameters", ())) if not isinstance(each, Mapping)]
        folders.check_free(path, archives if isinstance(given, ModuleOp) else [*archives, given.name])
    keywords = {"iree": iree, "timeout": timeout, "seed": seed, "rtol": rtol, "atol": atol, "target": target}
    judge = Validation(pipeline, keywords) if test is None else CommandTest.of(test, timeout)
    first = Specimen(parse(given), function and function.removeprefix("@"), inputs, options, is_pinned=False)
    if test is not None:
        # A command makes up no inputs, and may well need some.
        with suppress(*[] if function or len(inputs) else [CallError]):
            first = next(_single_calls(first, seed))
    search, is_interrupted = _Search(judge, first, path, progress or (lambda _: None)), False
    search.start()
    try:
        search.run(seed)
    except KeyboardInterrupt:
        is_interrupted = True
        search.save()
    best = search.best
    summary = f"reduced from {_count(first.op_count, 'op')} to {_measures(best)}, in {_count(search.tests, 'test')}"
    call = best.function, best.inputs, best.trace.outputs
    return Reduction(
        best.module, best.text, *call, search.failure.verdict, judge.command(best), summary, is_interrupted
    )
