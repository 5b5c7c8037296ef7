"""The tables, macros and views, read from the `.sql` files.

A file holds any number of `CREATE` statements. The comment above each is its documentation:
prose first, then one `--   column: meaning` line for each column that `glossary.toml` lacks.
"""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SQL_FOLDER = Path(__file__).parent / "sql"
GLOSSARY = SQL_FOLDER / "glossary.toml"
INTERNAL = "runner_internal"
"""The schema of the tables and views whose names begin with `_`, which a client does not list."""
GUIDE = "start_here"
"""The one view that is of no run."""

_STATEMENT = re.compile(
    r"^(?P<comment>(?:--.*\n)*)"
    r"(?P<sql>CREATE (?P<kind>TABLE|VIEW|MACRO) (?P<name>\w+)(?s:.*?);)[ \t]*$",
    re.MULTILINE,
)
_COLUMN_NOTE = re.compile(r"--   (\w+(?:, \w+)*): (.+)")
# Text and comments are matched too, so that they are passed over.
_RELATION = re.compile(
    r"""'[^']*'|"[^"]*"|--.*|\b(?<!DISTINCT )(?P<before>(?:FROM|JOIN|PIVOT|VIEW)\s+)(?P<name>\w+)"""
)
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class Definition:
    kind: str
    name: str
    sql: str
    comment: str

    @property
    def description(self) -> str:
        lines = (line for line in self.comment.splitlines() if not _COLUMN_NOTE.match(line))
        return " ".join(line.removeprefix("--").strip() for line in lines).strip()

    @property
    def is_internal(self) -> bool:
        return self.name.startswith("_")

    @property
    def full_name(self) -> str:
        return f"{INTERNAL if self.is_internal else 'main'}.{self.name}"

    @property
    def unbound_sql(self) -> str:
        """DuckDB checks a view by planning it, which costs as much as a small query of it."""
        unbound = f"CREATE VIEW {self.full_name} WITH (DEFER_BINDING) AS"
        return self.sql.replace(f"CREATE VIEW {self.name} AS", unbound, 1)

    @property
    def portable_sql(self) -> str:
        """For a file, whose readers have no search path of ours."""
        return qualified(self.sql, public_too=self.kind == "VIEW" and self.is_internal)

    def column_note(self, column: str) -> str | None:
        for names, note in _COLUMN_NOTE.findall(self.comment):
            if column in names.split(", "):
                return str(note)
        return _glossary().get(column)


@cache
def definitions() -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    for path in sorted(SQL_FOLDER.glob("*/*.sql")):
        for match in _STATEMENT.finditer(path.read_text(encoding="utf-8")):
            if match["name"] in found:
                raise ValueError(f"{match['name']} is defined twice, again in {path.name}")
            found[match["name"]] = Definition(
                match["kind"], match["name"], match["sql"], match["comment"]
            )
    return found


def tables() -> list[str]:
    """Table `x` is journalled as `x` and queried as `_x`."""
    return [each.name[1:] for each in definitions().values() if each.kind == "TABLE"]


def public_views() -> list[str]:
    """The public views whose rows are of runs."""
    views = (each for each in definitions().values() if each.kind == "VIEW")
    return [each.name for each in views if not each.is_internal and each.name != GUIDE]


def qualified(sql: str, *, public_too: bool = False) -> str:
    """The SQL, with the schema before the name of each internal table and view."""
    own_names = set(re.findall(r"(\w+) AS (?:MATERIALIZED )?\(", sql))

    def named(found: re.Match[str]) -> str:
        relation = definitions().get(found["name"])
        if relation is None or relation.kind == "MACRO" or relation.name in own_names:
            return found[0]
        if relation.is_internal or public_too:
            return found["before"] + relation.full_name
        return found[0]

    return _RELATION.sub(named, sql)


def tables_read_by(sql: str) -> list[str]:
    return [each.name[1:] for each in needed_by(sql) if each.kind == "TABLE"]


@cache
def columns(table: str) -> dict[str, str]:
    """Each column's type. A table's definition has one column to a line."""
    body = _without_comments(definitions()[f"_{table}"].sql).splitlines()[1:-1]
    pairs = (line.strip().rstrip(",").split(" ", 1) for line in body if line.strip())
    return {name.strip('"'): column_type for name, column_type in pairs}


def needed_by(sql: str) -> list[Definition]:
    """Whatever `sql` may refer to, each after the definitions that it needs itself."""
    return in_order(_names_in(sql))


def in_order(names: Iterable[str]) -> list[Definition]:
    ordered: dict[str, Definition] = {}
    entered: set[str] = set()

    def add(name: str) -> None:
        if name not in entered:
            entered.add(name)
            for needed in _references(name):
                add(needed)
            ordered[name] = definitions()[name]

    for name in names:
        add(name)
    return list(ordered.values())


def literal(text: object) -> str:
    """Text as a SQL string, for the few places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@cache
def _references(name: str) -> list[str]:
    """Views often share a name with a column, so only a name after FROM or JOIN counts."""
    sql = _without_comments(definitions()[name].sql)
    relations = re.findall(r"\b(?:FROM|JOIN|PIVOT)\s+(\w+)", sql)
    calls = re.findall(r"(\w+)\(", sql)
    return [word for word in dict.fromkeys(relations + calls) if word in definitions()]


def _names_in(sql: str) -> list[str]:
    return [word for word in dict.fromkeys(_WORD.findall(sql.lower())) if word in definitions()]


def _without_comments(sql: str) -> str:
    return re.sub(r"[ \t]*--.*", "", sql)


@cache
def _glossary() -> dict[str, str]:
    return tomllib.loads(GLOSSARY.read_text(encoding="utf-8"))
