"""Moments against plain sets, with pages so small that every case crosses many."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xdsl_streamhal.targets.sim import order


@given(st.lists(st.lists(st.integers(1, 6), max_size=3), max_size=40))
def test_a_moment_holds_exactly_the_events_before_it(steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "_PAGE_SIZE", 3)
        patch.setattr(order, "_FULL_PAGE", 0b111)
        history = []
        for event, distances in enumerate(steps):
            earlier = [history[-distance] for distance in distances if distance <= event]
            moment = order.after_all([each for each, _ in earlier]).then(event)
            expected = {event}.union(*(events for _, events in earlier))
            assert {each for each in range(50) if each in moment} == expected
            history.append((moment, expected))
