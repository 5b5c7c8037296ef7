from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specs.tables.cells import decimal_mark, fold, parse_bool, parse_date, parse_number

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 0.5 ", 0.5),
        ("0,5", 0.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("93.1%", 0.931),
        ("93,1 %", 0.931),
        ("$1,200.50", 1200.5),
        ("1.200,50", 1200.5),
        ("1\u00a0200,5", 1200.5),
        ("1'200", 1200),
        ("1,200,300", 1200300),
        ("5,2E-05", 5.2e-05),
        ("−３", -3),
    ],
)
def test_numbers_are_read_as_people_write_them(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1_000", "1,2,3", "1 2", "€5", "fast"])
def test_what_is_not_a_number_is_refused(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


def test_an_ambiguous_number_is_settled_by_its_column_or_refused():
    with pytest.raises(ValueError, match=r"could be 1234 or 1\.234"):
        parse_number("1,234")
    assert parse_number("1,234", decimal=decimal_mark(["1,234", "0,5"])) == 1.234
    assert parse_number("1,234", decimal=decimal_mark(["1,234", "0.5"])) == 1234
    assert parse_number("1.234", decimal=",") == 1234


@quick
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_float_survives_either_decimal_mark(number):
    assert parse_number(repr(number)) == number
    assert parse_number(repr(number).replace(".", ","), decimal=",") == number


@quick
@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)))
def test_every_date_survives_every_unambiguous_spelling(day):
    for spelling in (
        "%Y-%m-%d",
        "%Y/%m/%d 09:30",
        "%Y-%m-%dT23:00:00Z",
        "%Y年%m月%d日",
        "%d.%m.%Y",
        "%d %B %Y",
        "%a, %b %d, %Y",
        "%d-%b-%Y",
    ):
        assert parse_date(day.strftime(spelling)) == day


def test_a_date_with_slashes_is_read_only_when_its_order_is_certain():
    assert parse_date("31/03/2026") == parse_date("3/31/2026") == date(2026, 3, 31)
    assert parse_date("3 April 2026") == parse_date("3.4.2026") == date(2026, 4, 3)
    with pytest.raises(ValueError, match="day or the month first"):
        parse_date("03/04/2026")


@pytest.mark.parametrize(
    ("text", "cause"), [("2026-02-30", "calendar"), ("1/2/26", "year"), ("46000", "not a date")]
)
def test_a_bad_date_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_date(text)


def test_yes_and_no_are_read_in_any_case():
    assert [parse_bool(text) for text in (" TRUE", "Yes", "0", "いいえ")] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(ValueError, match="neither"):
        parse_bool("maybe")


def test_labels_fold_across_case_width_and_spaces():
    assert fold("\u200bＡccount\u00a0 Help ") == "account help"
