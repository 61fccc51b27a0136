from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.policy.reasons import Check, LeftOut, field_check
from metered_fetch.policy.run_states import MOVES, Event, RunState


def after(state, events):
    for event in events:
        state = MOVES[state].get(event, state)
    return state


def test_every_state_can_be_reached_and_run_again():
    stored = set(RunState) - {RunState.STALLED}
    assert set(MOVES) == stored == {state for moves in MOVES.values() for state in moves.values()}
    assert {after(state, [Event.START]) for state in stored} == {RunState.RUNNING}


@given(st.lists(st.sampled_from([Event.JOIN, Event.WAIT, Event.INTERRUPT, Event.SKIP, Event.FAIL])))
def test_no_news_from_another_lane_or_process_undoes_an_ending(events):
    for ending in (state for state in RunState if state.has_ended):
        assert after(ending, events) is ending


def test_only_a_run_that_may_have_been_refused_can_be_accepted():
    assert [state for state, moves in MOVES.items() if Event.ACCEPT in moves] == [
        RunState.FAILED,
        RunState.PUBLISHED,
    ]


def test_no_field_can_take_the_name_of_a_reason():
    reasons = {*Check, *LeftOut}
    assert reasons.isdisjoint(field_check(str(reason)) for reason in reasons)
    assert field_check("price") == "price"
