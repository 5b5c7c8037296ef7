import csv
import io
import json
import pickle
import tracemalloc
import zipfile
from datetime import datetime

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specs.errors import UserError
from specs.tables.tabular import read_rows

HEADER = ["id", "text", "label"]
BODY = [
    ["007", 'She said "no", twice;\nthen left', "billing"],
    ["1e5", "請求書の金額が間違っています。確認してください。", "NA"],
    ["true", "plain", "technical"],
]
CLEAN = [dict(zip(HEADER, cells, strict=True)) for cells in BODY]


def delimited(rows=(HEADER, *BODY), separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="cases.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(path, **options)

    return read


def values(rows):
    return [row.values for row in rows]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append(cells)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


SAVED_AS = {
    "clean.csv": delimited(),
    "bom-crlf.csv": "\ufeff" + delimited().replace("\n", "\r\n"),
    "cr.csv": delimited().replace("\n", "\r"),
    "semicolons.csv": delimited(separator=";"),
    "pipes.txt": delimited(separator="|"),
    "tabs.tsv": delimited(separator="\t"),
    "declared.csv": "sep=;\n" + delimited(separator=";"),
    "all-quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "spaced.csv": delimited(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "utf16.txt": delimited(separator="\t").encode("utf-16"),
    "utf32.csv": delimited().encode("utf-32"),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(row)}\n" for row in CLEAN),
    "shift-jis.csv": delimited().encode("cp932"),
    "title.csv": '"March" tickets, all queues\n\n' + delimited(),
    "padded-title.csv": "Tickets;;\n;;\n" + delimited(separator=";"),
    "empty-rows.csv": delimited([[], HEADER, ["", " ", ""], *BODY, [], ["", "", ""]]),
    "empty-columns.csv": delimited([["", a, "", b, c, ""] for a, b, c in (HEADER, *BODY)]),
    "index.csv": delimited([["", *HEADER], *([n, *cells] for n, cells in enumerate(BODY))]),
    "joined.csv": delimited([HEADER, BODY[0], HEADER, *BODY[1:]]),
    "fenced.csv": f"```csv\n{delimited()}```\n\n",
    "fenced.json": f"```json\n{json.dumps(CLEAN)}\n```",
    "array.json": "\ufeff" + json.dumps(CLEAN, indent=2),
    "wrapped.json": json.dumps({"version": 1, "cases": CLEAN}),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, CLEAN)),
    "lines.json": "\n".join(map(json.dumps, CLEAN)),
    "lines.txt": "\n".join(map(json.dumps, CLEAN)).encode("utf-16"),
    "indented.jsonl": "\n".join(json.dumps(row, indent=1) for row in CLEAN),
    "book.xlsx": workbook(Empty=[], Cases=[["Tickets"], [], HEADER, *BODY]),
}


@pytest.mark.parametrize("needed", [(), ("text", "label")])
@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name, needed):
    rows = read(SAVED_AS[name], name, needed=needed)
    assert rows.columns == HEADER
    assert values(rows) == values(pickle.loads(pickle.dumps(rows))) == CLEAN


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_text_in_utf8_survives_any_separator(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    body = [[str(number), text, "x"] for number, text in enumerate(texts)]
    path.write_bytes(delimited([HEADER, *body], separator).encode())
    assert [row.values["text"] for row in read_rows(path, needed=HEADER)] == texts


CODE_PAGES = [
    ("cp1252", "café"),
    ("cp1252", "It’s the same £5 fee – “déjà vu”, as they say"),
    ("cp1252", "¿Dónde está mi señal?"),
    ("cp1252", "Grüße"),
    ("cp1250", "Błędna faktura"),
    ("cp1251", "счёт неверен"),
    ("koi8-r", "деньги в пути"),
    ("cp1254", "Ödeme başarısız"),
    ("cp932", "返金"),
    ("cp949", "결제가 안 됩니다"),
    ("gbk", "发票金额不对"),
    ("big5", "發票金額不對"),
]


@pytest.mark.parametrize("english_rows", [0, 300])
@pytest.mark.parametrize(("encoding", "text"), CODE_PAGES)
def test_a_code_page_is_recognised_and_announced(read, encoding, text, english_rows, caplog):
    content = delimited([["id", "text"], *[["1", "charged twice"]] * english_rows, ["2", text]])
    assert values(read(content.encode(encoding)))[-1] == {"id": "2", "text": text}
    assert "is not UTF-8, and was read as" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "text", "cause"),
    [
        ("cp1252", "It’s £5 – “déjà vu”", "'£5' in Windows-1252 is 'Ј5' in Windows-1251"),
        ("cp1252", "Perché è bloccata?", "too few accents"),
        ("cp1252", "5 × 3 boxes", "too few accents"),
        ("cp932", "返金してください", "an unknown encoding"),
    ],
)
def test_a_code_page_that_is_in_doubt_is_asked_for(read, encoding, text, cause):
    content = f"id,text,team\r\n0,{text},billing\r\n".encode(encoding)
    with pytest.raises(UserError, match=f"{cause}.* give --encoding"):
        read(content)
    assert values(read(content, encoding=encoding))[0]["text"] == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["BMW", "ID3", "MZ-1"])
def test_a_row_that_begins_as_a_binary_format_does_is_text(read, name, encoding):
    rows = read(f"id,text\n{name},the café charged me twice\n".encode(encoding))
    assert values(rows) == [{"id": name, "text": "the café charged me twice"}]


def test_a_byte_that_does_not_fit_stops_with_its_row(read):
    good = 'id,text\n1,"déjà\nvu"\n2,très chère\n'.encode()
    with pytest.raises(UserError, match="row 4 has a byte that is not utf-8: correct it"):
        list(read(good + b"3,caf\xe9\n"))
    with pytest.raises(UserError, match="line 2 has a byte that is not utf-8"):
        read(b'{"a": "b"}\n{"a": "caf\xe9"}\n', "a.jsonl", encoding="utf-8")
    beyond_gbk = "text\n应用打不开\n发票\xa0金额不对\n".encode("gb18030")
    with pytest.raises(
        UserError, match=r"row 3 has a byte that is not gbk: try --encoding gb18030"
    ):
        list(read(beyond_gbk, encoding="gbk"))


@pytest.mark.parametrize(("megabytes", "encoding"), [(0, "utf-8"), (9, "utf-8"), (1, "cp1252")])
def test_an_accent_after_much_plain_text_is_read_right(read, megabytes, encoding, caplog):
    plain = f"1,{'plain ' * 2000}\n" * (90 * megabytes)
    assert values(read(f"id,text\n{plain}2,café\n".encode(encoding)))[-1]["text"] == "café"
    assert bool(caplog.text) == (encoding != "utf-8")


def test_any_other_encoding_can_be_named(read):
    assert (
        values(read("id,text\n1,счёт\n".encode("cp1251"), encoding="cp1251"))[0]["text"] == "счёт"
    )
    with pytest.raises(UserError, match="unknown encoding"):
        read("id\n1", encoding="klingon")


def test_rows_are_numbered_as_the_spreadsheet_shows_them(read):
    assert [row.number for row in read("Title\n\n" + delimited())] == [4, 5, 6]
    assert [row.number for row in read(workbook(A=[[], [], HEADER, *BODY]))] == [4, 5, 6]
    assert [row.number for row in read(SAVED_AS["lines.jsonl"], "a.jsonl")] == [1, 3, 5]


def test_a_title_as_wide_as_the_table_is_passed_by_the_needed_names(read):
    rows = read("Exported,2026-03-01\ntext,label\nhello,a\n", needed=["text", "label"])
    assert values(rows) == [{"text": "hello", "label": "a"}]


def test_columns_are_found_whatever_their_case_and_spaces(read):
    rows = read(" Case ID ,TEXT,note,note\n1,a,b,c\n")
    assert (rows.column("case_id"), rows.find("text"), rows.find("x")) == ("Case ID", "TEXT", None)
    with pytest.raises(UserError, match="no column 'body': its columns are 'Case ID', 'TEXT'"):
        rows.column("body")
    with pytest.raises(UserError, match="several columns called 'note'"):
        rows.column("note")


def test_a_short_row_has_empty_cells(read):
    assert values(read("a,b,c\n1,2,3\n4\n"))[1] == {"a": "4", "b": "", "c": ""}


def test_text_under_no_heading_is_named_and_not_read(read, caplog):
    rows = read("label,text,,\nham,at six,,\nham,late,start without me,\n")
    assert [row["text"] for row in values(rows)] == ["at six", "late"]
    assert "text under no heading in row 3" in caplog.text


def test_fasttext_lines_are_a_table(read):
    rows = read('__label__a paid, "twice"\n\n__label__a __label__b\tboth\nno label\n', "a.txt")
    assert [tuple(row.values()) for row in values(rows)] == [
        ("a", 'paid, "twice"'),
        ("a;b", "both"),
        ("", "no label"),
    ]


def test_a_folder_for_each_class_is_a_table(tmp_path):
    for name in ("b/2.txt", "a/1.txt", "a/.DS_Store", "README"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"```\ntext é of {name[2]}\n")
    assert values(read_rows(tmp_path)) == [
        {"file": "a/1.txt", "text": "```\ntext é of 1", "label": "a"},
        {"file": "b/2.txt", "text": "```\ntext é of 2", "label": "b"},
    ]
    with pytest.raises(UserError, match="a folder of text files for each class"):
        read_rows(tmp_path / "a")
    (tmp_path / "a" / "deeper").mkdir()
    with pytest.raises(UserError, match="deeper is not one text"):
        read_rows(tmp_path)


def test_hugging_face_classes_have_their_names(tmp_path):
    classes = {"names": ["billing", "delivery"], "_type": "ClassLabel"}
    about = {"info": {"features": {"label": classes, "tags": {"feature": classes}}}}
    duckdb.sql(f"""COPY (FROM (VALUES (1, [0, 1], 1), (-1, [], 2)) t(label, tags, n))
        TO '{tmp_path}/a.parquet' (KV_METADATA {{huggingface: '{json.dumps(about)}'}})""")
    assert values(read_rows(tmp_path / "a.parquet")) == [
        {"label": "delivery", "tags": ["billing", "delivery"], "n": "1"},
        {"label": None, "tags": [], "n": "2"},
    ]


def test_an_error_that_shortens_a_list_says_so(read):
    with pytest.raises(UserError, match="'c29' and 10 more"):
        read(",".join(f"c{number}" for number in range(40))).column("text")


def test_quotes_in_unquoted_tsv_are_text(read):
    rows = read('id\ttext\n1\t"Hello" she said\n2\t"open\n3\tend\n', "a.tsv")
    assert [row["text"] for row in values(rows)] == ['"Hello" she said', '"open', "end"]


def test_a_long_cell_is_kept_whole(read):
    assert len(values(read(f'id,text\n1,"{"x" * 2_000_000}"\n'))[0]["text"]) == 2_000_000


def test_json_scalars_are_text_and_structures_stay(read):
    lines = (
        '{"id": 1.10, "ok": true, "at": {"p": [0.5, 2]}}\n{"ID": 1e5, "late": "\\ud83d", "ok": NaN}'
    )
    assert values(read(lines, "a.jsonl")) == [
        {"id": "1.10", "ok": "true", "at": {"p": [0.5, 2]}, "late": None},
        {"id": "1e5", "ok": None, "at": None, "late": "\ufffd"},
    ]


def test_workbook_values_read_as_they_are_shown(read):
    cells = [12, 0.1 + 0.2, True, datetime.fromisoformat("2026-03-04"), 123456789012345]
    (row,) = values(read(workbook(A=[list("abcde"), cells])))
    assert list(row.values()) == ["12", "0.3", "true", "2026-03-04", "123456789012345"]


def test_the_sheet_is_the_one_with_the_needed_columns_or_the_named_one(read):
    content = workbook(Notes=[["read", "me"]], Old=[HEADER, BODY[0]], New=[HEADER, *BODY])
    with pytest.raises(UserError, match=r"several sheets \(Old, New\)"):
        read(content, needed=["text"])
    assert values(read(content, sheet="new")) == CLEAN
    assert values(read(workbook(Notes=[["a"]], New=[HEADER, *BODY]), needed=["text"])) == CLEAN


def test_parquet_reads_as_text_with_its_structures(tmp_path):
    duckdb.sql(
        "SELECT '007' AS id, 12.0::DOUBLE AS n, 'NaN'::DOUBLE AS gap, DATE '2026-03-04' AS day,"
        " true AS ok, {'p': [0.5]} AS nested"
    ).write_parquet(str(tmp_path / "plain.parquet"))
    path = (tmp_path / "plain.parquet").rename(tmp_path / "it's [1].parquet")
    assert values(read_rows(path)) == [
        {
            "id": "007",
            "n": "12",
            "gap": None,
            "day": "2026-03-04",
            "ok": "true",
            "nested": {"p": [0.5]},
        }
    ]


def zip_bomb():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.infolist()[0].file_size = 2**30
    return content.getvalue()


def stray_cell():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(content)
    return content.getvalue()


REFUSED = {
    "empty.csv": ("\n,,\n", "is empty"),
    "long-row.csv": ("a,b\n1,2\n3,4\n5,x,y\n", "row 4 has 3 cells but the header has 2"),
    "unclosed.csv": ('a,b\n1,2\n3,"x\n4,y\n', "row 3 has a quote that is not closed"),
    "swallowing.csv": ('a,b\n1,"x\n2,"y"\n', "row 2 has a quote that is not closed"),
    "wide.csv": (",".join(map(str, range(2001))), "over 2,000 columns"),
    "binary.csv": (b"\0\1\2\3", "save it as UTF-8"),
    "packed.csv.gz": (b"\x1f\x8b\x08\0", "unpack it"),
    "cut.jsonl": ('{"a": 1}\n{"a": ', "line 2 is not valid JSON"),
    "scalars.json": ("[1, 2]", "row 1 is not a JSON object"),
    "columns.json": ('{"a": [1], "b": [2]}', 'orient="records"'),
    "two-arrays.json": ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "train, test"),
    "deep.jsonl": ('{"a": ' + "[" * 65 + "]" * 65 + "}", "nested over 64"),
    "deeper.json": ("[" * 100_000, "nested over 64"),
    "cut.parquet": (b"PAR1 and no more", "not readable Parquet"),
    "cut.xlsx": (SAVED_AS["book.xlsx"][:500], "not a readable workbook"),
    "bomb.xlsx": (zip_bomb(), "over the limit of 256 MB"),
    "stray.xlsx": (stray_cell(), "column XFD and row 1,048,576"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(read, name):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        list(read(content, name))


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(2**32 + 1)
    with pytest.raises(UserError, match="over the limit of 4,096 MB"):
        read_rows(tmp_path / "huge.csv")


@pytest.mark.parametrize(("top", "line"), [("id,text\n", "1,%s\n"), ("", '{"text": "%s"}\n')])
def test_rows_are_not_held_in_memory(read, top, line):
    rows = read(top + (line % ("あ" * 7000)) * 500, "cases")
    tracemalloc.start()
    count = sum(len(row.values["text"]) == 7000 for row in rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 500
    assert peak < 1_000_000
