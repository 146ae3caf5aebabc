"""The verdict on random schedules, against the transitive closure of their order."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from hypothesis import event, given, settings
from hypothesis import strategies as st
from support.streams import concurrent, copy, execute, fill, program, sized, wait

import xdsl_streamhal as sh

RANGES = st.tuples(st.sampled_from("rt"), st.sampled_from([0, 4, 8, 12]))
LEAVES = st.one_of(
    st.tuples(st.just("fill"), RANGES, st.sampled_from([1, 2, 4])),
    st.tuples(st.just("copy"), RANGES, RANGES, st.sampled_from([1, 4])),
)
COMMANDS = st.recursive(
    LEAVES,
    lambda inner: st.tuples(st.sampled_from(["serial", "concurrent"]), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=4,
)
STEPS = st.one_of(
    st.tuples(st.just("execute"), st.lists(st.integers(0, 5), max_size=3), COMMANDS),
    st.tuples(st.just("execute"), st.lists(st.integers(0, 5), max_size=3), COMMANDS),
    st.tuples(st.just("await"), st.integers(0, 5)),
    st.tuples(st.just("host"), LEAVES),
)


@dataclass
class Graph:
    """Nodes, each with the nodes directly before it and the bytes that it touches."""

    before: list = field(default_factory=list)
    accesses: list = field(default_factory=list)

    def add(self, before, reads=(), writes=()):
        self.before.append(set(before))
        self.accesses.append((set(reads), set(writes)))
        return len(self.before) - 1

    def has_overlapping_copy(self):
        return any(reads & writes for reads, writes in self.accesses)

    def has_race(self):
        size = len(self.before)
        reaches = np.array([[earlier in self.before[later] for later in range(size)] for earlier in range(size)])
        for middle in range(size):
            reaches |= np.outer(reaches[:, middle], reaches[middle])
        return any(
            not reaches[a, b] and not reaches[b, a] and (wa & (rb | wb) or ra & wb)
            for (a, (ra, wa)), (b, (rb, wb)) in itertools.combinations(enumerate(self.accesses), 2)
        )


def touched(place, length):
    return {(place[0], place[1] + each) for each in range(length)}


def add_command(graph, command, start):
    """The command's text, and the node at which it has ended."""
    kind, *parts = command
    if kind == "fill":
        return fill(*parts[0], parts[1]), graph.add([start], writes=touched(*parts))
    if kind == "copy":
        source, target, length = parts
        return copy(source[0], target[0], source[1], target[1], length), graph.add(
            [start], touched(source, length), touched(target, length)
        )
    texts, ends = [], [start]
    for child in parts[0]:
        text, end = add_command(graph, child, ends[-1] if kind == "serial" else start)
        texts.append(text)
        ends.append(end)
    return concurrent(*texts).replace("concurrent", kind, 1), graph.add(ends)


def build(steps):
    graph = Graph()
    host = graph.add([])
    timepoints = [host]
    text = execute("%p0", fill("r"), fill("t")) + wait("%p0")
    for number, (kind, *parts) in enumerate(steps):
        if kind == "execute":
            awaited = [each % len(timepoints) for each in parts[0]]
            body, end = add_command(graph, parts[1], graph.add([host, *(timepoints[each] for each in awaited)]))
            if awaited:
                text += f"%j{number} = stream.timepoint.join max({', '.join(f'%p{each}' for each in awaited)}) => !stream.timepoint\n"
            text += execute(f"%p{len(timepoints)}", body, awaits=f"%j{number}" if awaited else "")
            timepoints.append(end)
        elif kind == "await":
            awaited = parts[0] % len(timepoints)
            text += f"%w{number} = stream.timepoint.await %p{awaited} => %r : {sized('r')}\n"
            host = graph.add([host, timepoints[awaited]])
        else:
            body, host = add_command(graph, parts[0], host)
            text += execute(f"%h{number}", body) + wait(f"%h{number}")
    return graph, text, host, timepoints


@settings(max_examples=200)
@given(st.lists(STEPS, min_size=1, max_size=6), st.booleans())
def test_a_race_is_reported_exactly_if_there_is_one(steps, awaits_everything):
    graph, text, host, timepoints = build(steps)
    if awaits_everything:
        text += (
            f"%all = stream.timepoint.join max({', '.join(f'%p{each}' for each in range(len(timepoints)))}) => !stream.timepoint\n"
            + wait("%all")
        )
    graph.add([host, *(timepoints if awaits_everything else [])], reads=touched(("r", 0), 16))
    try:
        sh.load(program(text, ""), target="sim").main(np.zeros(4, np.float32))
        reported = False
    except sh.HazardError as error:
        is_overlap = "overlapping copy" in str(error) and graph.has_overlapping_copy()
        assert is_overlap or ("data race" in str(error) and graph.has_race())
        reported = True
    event(f"race: {reported}")
    assert reported == (graph.has_race() or graph.has_overlapping_copy())
