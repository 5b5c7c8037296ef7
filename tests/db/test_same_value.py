import json

import pytest

from db.store import Store


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("store") / "results").database() as database:
        yield database


@pytest.mark.parametrize(
    ("a", "b", "kind", "same"),
    [
        (82.205, 82.2, "number", True),
        (82.206, 82.2, "number", False),
        (192.0, 192, "duration", True),
        ("4", 4, "number", False),
        (" TK-7730\n", "TK-7730", "text", True),
        ("tk-7730", "TK-7730", "text", False),
        ("2026-10-27", "2026-10-28", "date", False),
        ("19:15:59", "19:15", "time", True),
        ("19:16:00", "19:15:00", "time", False),
        ("19:15:59", "19:15:00", "text", False),
        ("soon", "19:15:00", "time", False),
        ("2026-11-05T08:47:30", "2026-11-05 08:47", "datetime", True),
        ("2026-11-06T08:47:00", "2026-11-05T08:47:00", "datetime", False),
        ([2.801, " a"], [2.8, "a"], "list", True),
        (["a", "b"], ["b", "a"], "list", False),
        (["a", "b", "Up"], ["a", "b"], "list", False),
        (None, None, "text", True),
        (None, "null", "text", False),
        (True, True, None, True),
    ],
)
def test_values_are_compared_by_their_type(database, a, b, kind, same):
    query = "SELECT same_value($a::JSON, $b::JSON, $kind::VARCHAR)"
    assert database.value(query, a=json.dumps(a), b=json.dumps(b), kind=kind) is same
