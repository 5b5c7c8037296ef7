from typing import Literal

import msgspec
import pytest

from specs.errors import UserError
from specs.extras import require
from specs.files.tomlfile import MAX_TOML_BYTES, convert, read_toml


class Arm(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    threshold: float | None = None
    measure: Literal["confidence", "probability"] = "confidence"


class Study(msgspec.Struct, forbid_unknown_fields=True):
    arms: dict[str, Arm] = {}
    spares: list[Arm] = []


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    path = tmp_path / "study.toml"
    path.write_bytes('\ufeffname = "請求"\r\ntext = """a\r\nb"""\r\n'.encode())
    assert read_toml(path) == {"name": "請求", "text": "a\nb"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a = 1\nb = = 2\n", "line 2"),
        ("a = 1".encode("utf-16"), "save it as UTF-8"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested"),
        (b"#" * (MAX_TOML_BYTES + 1), "over 4 MB"),
    ],
    ids=["syntax", "encoding", "nesting", "size"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    path = tmp_path / "study.toml"
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_toml(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"arm": {}}, "unknown key 'arm': did you mean 'arms'?"),
        ({"arms": {"a": {"modle": "x"}}}, "arms.a: unknown key 'modle': did you mean 'model'?"),
        ({"arms": {"a": {}}}, "arms.a: missing the key `model`"),
        (
            {"arms": {"a": {"model": "x", "threshold": "high"}}},
            "arms.a.threshold: expected `float`, got `str`",
        ),
        (
            {"spares": [{"model": "x"}, {"model": "x", "measure": "Confidence"}]},
            "spares (entry 2).measure: unknown value 'Confidence': did you mean 'confidence'?",
        ),
    ],
)
def test_a_bad_value_is_named_by_its_whole_key(data, message):
    with pytest.raises(UserError) as raised:
        convert(data, Study, "study.toml")
    assert str(raised.value) == f"study.toml: {message}"


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(UserError, match=r'pip install "\.\[classifier\]"'):
        require("no_such_library.part", "classifier")
