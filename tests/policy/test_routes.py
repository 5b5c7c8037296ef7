import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policy.routes import Route, Stage, parse_route
from specs.errors import UserError


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("jev", "jev"),
        ("jev>=.8 ELSE haiku", "jev >= 0.8 else haiku"),
        ("jev if confidence ≥ 0.8, else haiku", "jev if confidence >= 0.8 else haiku"),
        ("a and b and c agree; else 'the boss'", "a and b and c agree else 'the boss'"),
    ],
)
def test_a_policy_is_read_as_people_type_it(typed, read):
    assert str(parse_route(typed)) == read


@pytest.mark.parametrize(
    ("typed", "fix"),
    [
        ("jev >= 0.8", "end it with else ARM"),
        ("a and b agree", "end it with else ARM"),
        ("jev >= 80 else haiku", "from 0 to 1"),
        ("jev >= nan else haiku", "from 0 to 1"),
        ("jev > 0.8 else haiku", "write ARM if MEASURE >= 0.8"),
        ("", "write ARM"),
        ("a else", "write ARM"),
        ("a and a agree else b", "agrees with itself"),
        (" else ".join("a" * 50), "20 stages"),
    ],
)
def test_a_faulty_policy_names_its_fix(typed, fix):
    with pytest.raises(UserError, match=fix):
        parse_route(typed)


NAMES = st.text("ab '=,@.-", min_size=1, max_size=5) | st.sampled_from(["else", "IF", "0.5"])
STAGES = st.builds(Stage, st.tuples(NAMES), st.floats(0, 1), st.none() | NAMES) | st.builds(
    Stage, st.lists(NAMES, min_size=2, max_size=3, unique=True).map(tuple)
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(STAGES, max_size=3), NAMES)
def test_a_printed_policy_reads_back_the_same(stages, last):
    route = Route((*stages, Stage((last,))))
    assert parse_route(str(route)) == route
