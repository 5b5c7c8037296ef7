"""A table's files: journal segments, and the Parquet files that they are folded into.

A segment `x.ndjson` is folded into `x.parquet`, and after a grace period it is replaced by an
empty file. It goes only with its run, since a query may have listed it and not yet opened it.
"""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from db.schema import columns, literal, tables

JOURNAL = ".ndjson"
PARQUET = ".parquet"
MAX_RECORD_BYTES = 32 * 2**20

SWITCH_AFTER_S = 5
"""How old a Parquet file is before the catalog's views read it in place of its journal."""
EMPTY_AFTER_S = 60

KEY_CHARS = 16
PLACEHOLDER = "empty"
_STEM = "[0-9a-f]{16}-[0-9a-f]+-[0-9a-f]{6}"
# Other programs leave files too, such as `._x.parquet` and `x (copy).parquet`.
_OUR_FILE = re.compile(rf"({_STEM})\.(?:ndjson|parquet)")
_COARSEST_FILE_TIME_NS = 2 * 10**9


def run_key(run: str) -> str:
    """A run's name as it is safe in a file name."""
    name = run.encode(errors="surrogatepass")
    return hashlib.blake2b(name, digest_size=KEY_CHARS // 2).hexdigest()


@dataclass(frozen=True, slots=True)
class Segment:
    """Some rows of one run and table, all written by one process."""

    data_folder: Path
    table: str
    stem: str

    @classmethod
    def new(cls, data_folder: Path, table: str, run: str) -> Self:
        return cls(data_folder, table, f"{run_key(run)}-{time.time_ns():x}-{secrets.token_hex(3)}")

    @property
    def key(self) -> str:
        return self.stem[:KEY_CHARS]

    @property
    def name(self) -> str:
        return f"{self.table}/{self.stem}"

    @property
    def opened_at_s(self) -> float:
        return int(self.stem.split("-")[1], 16) / 1e9

    @property
    def journal(self) -> Path:
        return self.data_folder / (self.name + JOURNAL)

    @property
    def parquet(self) -> Path:
        return self.data_folder / (self.name + PARQUET)

    def stat(self, suffix: str) -> os.stat_result | None:
        # Building a Path takes longer than the call, and a large store has thousands.
        try:
            return os.stat(f"{self.data_folder}/{self.table}/{self.stem}{suffix}")  # noqa: PTH116
        except FileNotFoundError:
            return None

    def journal_bytes(self) -> int:
        found = self.stat(JOURNAL)
        return found.st_size if found else 0


def segments_of(data_folder: Path, table: str, keys: Collection[str] | None) -> list[Segment]:
    """The table's segments of the runs with these keys, or with None of every run."""
    names = names_in(data_folder / table)
    wanted = (name for name in names if keys is None or name[:KEY_CHARS] in keys)
    stems = {found[1] for found in map(_OUR_FILE.fullmatch, wanted) if found}
    return [Segment(data_folder, table, stem) for stem in sorted(stems)]


def all_segments(data_folder: Path, keys: Collection[str] | None = None) -> list[Segment]:
    return [segment for table in tables() for segment in segments_of(data_folder, table, keys)]


def names_in(folder: Path) -> list[str]:
    try:
        changed_ns = folder.stat().st_ctime_ns
    except FileNotFoundError:
        return []
    if time.time_ns() - changed_ns < _COARSEST_FILE_TIME_NS:
        return os.listdir(folder)  # noqa: PTH208
    return _names_as_of(folder, changed_ns)


@lru_cache(maxsize=64)
def _names_as_of(folder: Path, changed_ns: int) -> list[str]:
    """Every query lists its tables, and most find them as the last one did."""
    return os.listdir(folder)  # noqa: PTH208


@dataclass(frozen=True, slots=True)
class Listing:
    """A table's files at one moment, holding each row once."""

    folded: tuple[Segment, ...]
    unfolded: tuple[Segment, ...]

    @classmethod
    def of(cls, segments: list[Segment], *, unreadable: Collection[Segment] = ()) -> Self:
        """`unreadable` are those whose Parquet file is damaged, and could not be set aside."""
        folded, unfolded = [], []
        for segment in segments:
            # The journal first: one that is emptied after this line has long had its fold.
            has_journal = segment.journal_bytes() > 0
            if segment.stat(PARQUET) and segment not in unreadable:
                folded.append(segment)
            elif has_journal:
                unfolded.append(segment)
        return cls(tuple(folded), tuple(unfolded))

    def outlived(self) -> bool:
        """Whether a listed journal has since been emptied."""
        return any(segment.journal_bytes() == 0 for segment in self.unfolded)

    def select(self, table: str) -> str:
        parts = [no_rows(table)]
        if self.folded:
            parts.append(read_parquet(_paths([segment.parquet for segment in self.folded])))
        if self.unfolded:
            parts.append(read_journal(table, _paths([each.journal for each in self.unfolded])))
        return " UNION ALL BY NAME ".join(parts)


def select_live(table: str, data_folder: str) -> str:
    """A query that finds the table's files anew each time that it runs. `data_folder` is SQL.

    Each side lists its files at a slightly different moment. So both decide which segments are
    folded by the query's one `now()`, and by Parquet files old enough for both to have seen.
    """
    # A hidden file is never opened, and the rows of `x (copy).parquet` are left out.
    journals, parquet = (
        f"{data_folder} || '/{table}/[0-9a-z]*{suffix}'" for suffix in (JOURNAL, PARQUET)
    )
    is_ours = f"regexp_full_match(parse_filename(filename, true), '{_STEM}')"
    folded = f"""
        SELECT parse_filename(filename, true) FROM read_blob({parquet})
        WHERE epoch(last_modified) < epoch(now()) - {SWITCH_AFTER_S}
        UNION ALL SELECT parse_filename(filename, true) FROM read_blob({journals}) WHERE size = 0"""
    return f"""
        SELECT * EXCLUDE (filename) {read_journal(table, journals, with_filename=True)}
        AND parse_filename(filename, true) NOT IN ({folded})
        AND {is_ours}
        UNION ALL BY NAME SELECT * EXCLUDE (filename) {read_parquet(parquet, with_filename=True)}
        WHERE parse_filename(filename, true) IN ({folded}) AND {is_ours}"""


def read_journal(table: str, paths: str, *, with_filename: bool = False) -> str:
    """A torn last line reads as a row of NULLs, which the test on `run` drops."""
    types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns(table).items())
    return f"""FROM read_ndjson({paths}, columns = {{{types}}}, ignore_errors = true,
        hive_partitioning = false, maximum_object_size = {MAX_RECORD_BYTES},
        filename = {with_filename}) WHERE run IS NOT NULL"""


def read_parquet(paths: str, *, with_filename: bool = False) -> str:
    return f"""FROM read_parquet({paths}, union_by_name = true, hive_partitioning = false,
        filename = {with_filename})"""


def no_rows(table: str) -> str:
    nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns(table).items())
    return f"SELECT {nulls} WHERE false"


def one_path(path: Path) -> str:
    """SQL text that DuckDB reads as this path, and not as a pattern."""
    return literal(re.sub(r"[*?[]", r"[\g<0>]", str(path)))


def _paths(paths: list[Path]) -> str:
    return f"[{', '.join(map(one_path, paths))}]"
