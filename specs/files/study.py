"""The study file, and the request that runs one. docs/reference/study-file.md has each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from specs.errors import UserError, unknown
from specs.files.tomlfile import FileTable, convert, read_toml
from specs.lists import listed, options_typed
from specs.options import PYTHON_ONLY, Encoding, Flag, Fraction, Names, Sheet

BASELINES = ("keywords", "classifier", "minilm", "student")
MAX_REPEAT = 1000
MAX_EXAMPLES = 500
TRUTH = "truth"
IN_PLACE_OF_FLAGS = {
    key: f"set cases.{key} in the study file" for key in ("encoding", "sheet", "train")
}
"""For the commands that read a study, and have no flags for its cases."""

Repeat: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_REPEAT)]
LimitMeasure: TypeAlias = Literal[
    "accuracy",
    "auto_rate",
    "review_rate",
    "false_auto_rate",
    "false_auto_of_n",
    "out_of_scope_miss_rate",
    "high_impact_miss_rate",
    "ambiguous_miss_rate",
    "high_confidence_error_rate",
    "error_rate",
    "p95_ms",
    "cost_per_1000_usd",
    "precision",
    "recall",
    "f1",
    "macro_f1",
    "micro_f1",
    "balanced_accuracy",
    "commonest_label_accuracy",
    "pr_auc",
    "mean_absolute_error",
    "weighted_kappa",
]
Described: TypeAlias = Literal[
    "arm", "question", "label_set", "table", "page_hides", "offers", "joined_by"
]


class CasesSpec(FileTable, frozen=True, kw_only=True):
    file: str
    state: Names
    train: str | None = None
    train_label: Names = []
    """The training file's column of right answers, where the cases have none."""
    encoding: str | None = None
    sheet: str | None = None
    id: str | None = None
    images: Names = []
    scale_images: bool = False
    split: str | None = None
    group: str | None = None
    cohort: str | None = None
    slices: Names = []
    subtype: str | None = None
    disputed: str | None = None
    facts: Names = []
    keep: Names = []


class Wording(FileTable, frozen=True, kw_only=True):
    instructions: Any = None
    options: list[str] | dict[str, Any] | None = None
    yes: Any = None
    no: Any = None
    levels: list[Any] | None = None


class QuestionSpec(Wording, frozen=True, kw_only=True):
    kind: Literal["choice", "noul", "score", "field", "multi"] = "choice"
    type: str | None = None
    field_options: dict[str, Any] = {}
    open: bool = False
    label: Names | dict[str, str] = {}
    """A column, the columns that a multi's labels are spread over, or each label set's column."""
    review: Names = []

    @property
    def label_columns(self) -> dict[str, list[str]]:
        """Each label set's column, or columns."""
        if isinstance(self.label, dict):
            return {label_set: [column] for label_set, column in self.label.items()}
        return {"gold": listed(self.label)} if self.label else {}


class ArmSpec(FileTable, frozen=True, kw_only=True):
    kind: str | None = None
    model: str | None = None
    function: str | None = None
    params: dict[str, Any] = {}
    models: list[str] = []
    state: Names | None = None
    images: Names | None = None
    only: list[str] | None = None
    questions: dict[str, Wording] = {}
    examples: Annotated[int, msgspec.Meta(ge=0, le=MAX_EXAMPLES)] = 0
    rules: dict[str, list[str]] | None = None
    encoder: str | None = None
    default: str | None = None
    deadline_ms: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    threshold: Fraction | dict[str, Fraction] | None = None
    measure: str | None = None
    thresholds_file: str | None = None
    route: str | None = None
    folder: str | None = None
    judge: bool = False
    swap: dict[str, str] = {}
    like: str | None = None
    """Kept only beside a swap, as the arm to measure its gain against."""

    def model_asked(self, arm: str) -> str | None:
        """The model of an arm of the kind `model`: the one that it names, or its own name."""
        return self.model or arm if self.kind == "model" else None


class GateSpec(FileTable, frozen=True, kw_only=True):
    block: list[str] = []
    block_patterns: list[str] = []
    high_confidence: Fraction = 0.9
    timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Redaction(FileTable, frozen=True, kw_only=True):
    pattern: str
    replace: str = "[redacted]"


class DataSpec(FileTable, frozen=True, kw_only=True):
    sensitive: bool = False
    approved_routes: list[str] = []
    approved_batches: list[str] = []
    redact: list[Redaction] = []
    shipped_examples: list[str] = []
    """The ids of the training cases that a sensitive study's folder may hold."""


class Limit(FileTable, frozen=True, kw_only=True):
    measure: LimitMeasure
    max: Annotated[float, msgspec.Meta(ge=0)] | None = None
    min: Annotated[float, msgspec.Meta(ge=0)] | None = None
    arms: list[str] = []
    cohort: str | None = None
    slice: str | None = None
    question: str | None = None
    label_set: str | None = None
    bound: bool = False
    label: str | None = None

    def __post_init__(self) -> None:
        if (self.max is None) == (self.min is None):
            raise ValueError("a limit needs either `max` or `min`")
        is_rate = self.measure not in ("p95_ms", "cost_per_1000_usd", "mean_absolute_error")
        if is_rate and (self.max or self.min or 0) > 1:
            raise ValueError(f"{self.measure} is a fraction: write 5% as 0.05")
        if self.label and self.measure not in ("precision", "recall", "f1"):
            raise ValueError("`label` is for precision, recall and f1")
        if self.bound and self.measure in ("cost_per_1000_usd", "commonest_label_accuracy"):
            raise ValueError(f"{self.measure} has no interval: remove `bound`")


class StudyFile(FileTable, frozen=True, kw_only=True):
    cases: CasesSpec
    questions: Annotated[dict[str, QuestionSpec], msgspec.Meta(min_length=1)]
    name: str | None = None
    title: str | None = None
    note: str | None = None
    policy: str | None = None
    repeat: Repeat = 1
    seed: int = 0
    default_arms: list[str] = []
    default_splits: list[str] = []
    arms: dict[str, ArmSpec] = {}
    splits: dict[str, Fraction] = {}
    thresholds: dict[str, Fraction] = {}
    gate: GateSpec = GateSpec()
    data: DataSpec = DataSpec()
    limits: list[Limit] = []
    tables: dict[str, str] = {}
    main_question: str | None = None
    descriptions: dict[Described, dict[str, str]] = {}
    """Gathered from each table's `description`, so that rewording one changes no hash."""


# The options that `eval` shares with the other commands that ask a question of a table.
TextColumns: TypeAlias = Annotated[Names, Flag("The column that arms see. Repeats.", "COL")]
IdColumn: TypeAlias = Annotated[
    str | None, Flag("The column of ids.", "COL", default="id, else a number")
]
GroupColumn: TypeAlias = Annotated[
    str | None, Flag("Related cases share a value here, and count together.", "COL")
]
TrainingFile: TypeAlias = Annotated[
    str | None, Flag("Training cases, for the arms that learn: a table, or a run.", "FILE")
]
AnswerOptions: TypeAlias = Annotated[
    str | list[str] | dict[str, Any] | None,
    Flag(
        "The possible answers, or a file of them. Repeat it if a name has a comma.",
        "A,B|FILE",
        default="the labels found",
        from_typed=options_typed,
    ),
]
Instructions: TypeAlias = Annotated[str | None, Flag("The question to ask.")]
ReviewLabels: TypeAlias = Annotated[
    Names, Flag("An option that means: send it to a person. Repeats.", "LABEL")
]
Multi: TypeAlias = Annotated[bool, Flag("A case may have several labels, as in a;b.")]
Threshold: TypeAlias = Annotated[Fraction | None, PYTHON_ONLY]
ThresholdsByKey: TypeAlias = Annotated[
    dict[str, Fraction],
    Flag(
        "Answers under it go to review. KEY is an arm, a question or a named threshold. Repeats.",
        "[KEY=]VALUE",
        spelt="--threshold",
        alone="threshold",
    ),
]
Measure: TypeAlias = Annotated[
    str | None, Flag("What thresholds gate, such as probability.", "NAME")
]


RunPart: TypeAlias = Literal["all", "training", "test", "rest"]


class RunRows(FileTable, frozen=True, kw_only=True):
    """A stored run in place of a file: all of it as cases or as training cases, or else the part
    that tests a student and the rest.
    """

    store: str
    run: str
    part: RunPart = "all"
    teacher: str | None = None
    """The arm whose answers stand for labels. None is the run's last stage."""
    tested: int = 0
    """How many different texts the test has."""
    encoder: str | None = None
    """The student's sentence encoder."""


class StudyRequest(FileTable, frozen=True, kw_only=True):
    """A job file's `[[study]]` table, or the options of `runner eval`."""

    study: str | dict[str, Any] | None = None
    """A file, a folder or a bundled name, or what a study file would hold."""
    name: Annotated[str | None, PYTHON_ONLY] = None
    cases: Annotated[
        str | None, Flag("The cases: CSV, TSV, JSON, JSONL, Parquet or xlsx, or a run.", "FILE")
    ] = None
    train: TrainingFile = None
    encoding: Encoding = None
    sheet: Sheet = None
    arms: Annotated[Names | dict[str, str], Flag("Arms, models or baselines to run.", "A,B")] = []
    """Each is a name, a routing policy or a function. A table gives them names."""
    repeat: Annotated[Repeat | None, Flag("Decide each case N times.")] = None
    split: Annotated[Names, Flag("The splits to run, or all.", "A,B")] = []
    seed: Annotated[int | None, Flag("Seeds splits and shuffles.", default="0")] = None
    threshold: Threshold = None
    thresholds: ThresholdsByKey = {}
    measure: Measure = None
    shuffle_options: Annotated[bool, Flag("Shuffle options, to measure order bias.")] = False
    swap: Annotated[
        Names,
        Flag(
            "Run ARM also with a step swapped for the truth, or for FILE.py:FUNCTION. Repeats.",
            "ARM:STEP=truth",
        ),
    ] = []
    text: TextColumns = []
    label: Annotated[
        Names | None,
        Flag("The column of right answers. With --multi, repeat it for a column each.", "COL"),
    ] = None
    id: IdColumn = None
    group: GroupColumn = None
    options: AnswerOptions = None
    instructions: Instructions = None
    review: ReviewLabels = []
    multi: Multi = False
    cases_run: RunRows | None = None
    train_run: RunRows | None = None
    functions: list[str] = []
    """The arms that were given to `runner.evaluate` as functions, which no file holds."""
    folder: str | None = None
    """Where paths were relative to when the run began, for a table or a function in `arms`."""


def read_study(path: Path) -> StudyFile:
    return parse_study(read_toml(path), str(path))


def parse_study(data: dict[str, Any], where: str) -> StudyFile:
    data = _descriptions_apart(data, where)
    arms = data.get("arms")
    if isinstance(arms, dict) and all(isinstance(arm, dict) for arm in arms.values()):
        data = data | {"arms": {name: _inherit(arms, name, where) for name in arms}}
    if isinstance(data.get("thresholds"), dict):
        data = data | {"thresholds": _dotted(data["thresholds"])}
    return convert(data, StudyFile, where)


class _LabelSet(FileTable, frozen=True, kw_only=True):
    description: str


class _OwnTable(FileTable, frozen=True, kw_only=True):
    query: str
    description: str | None = None
    page_hides: list[str] = []


def _descriptions_apart(data: dict[str, Any], where: str) -> dict[str, Any]:
    data = dict(data)
    found: dict[str, dict[str, Any]] = {}
    for name, table in convert(
        data.pop("label_sets", {}), dict[str, _LabelSet], f"{where}: label_sets"
    ).items():
        found.setdefault("label_set", {})[name] = table.description
    for kind in ("arm", "question", "table"):
        if not isinstance(tables := data.get(f"{kind}s"), dict):
            continue
        data[f"{kind}s"] = tables = dict(tables)
        for name, own in tables.items():
            if not isinstance(own, dict):
                continue
            if (text := own.get("description")) is not None:
                if not isinstance(text, str):
                    raise UserError(f"{where}: {kind}s.{name}.description must be text")
                found.setdefault(kind, {})[name] = text
            if kind == "table":
                spec = convert(own, _OwnTable, f"{where}: tables.{name}")
                tables[name] = spec.query
                if spec.page_hides:
                    found.setdefault("page_hides", {})[name] = ",".join(spec.page_hides)
            else:
                tables[name] = {key: value for key, value in own.items() if key != "description"}
            for key in ("offers", "joined_by") if kind == "question" else ():
                if key in own:
                    found.setdefault(key, {})[name] = tables[name].pop(key)
    return data | {"descriptions": found} if found else data


def _inherit(
    arms: dict[str, dict[str, Any]], name: str, where: str, heirs: tuple[str, ...] = ()
) -> dict[str, Any]:
    """An arm's table on top of the one that it is `like`."""
    own = dict(arms[name])
    for key in ("swap", "threshold"):
        if isinstance(own.get(key), dict):
            own[key] = _dotted(own[key])
    if (like := own.pop("like", None)) is None:
        return own
    if not isinstance(like, str) or like not in arms:
        raise UserError(f"{where}: arms.{name}.like: {unknown('arm', str(like), arms)}")
    if like in (*heirs, name):
        raise UserError(f"{where}: arms {name!r} and {like!r} are like each other: remove one")
    base = _inherit(arms, like, where, (*heirs, name))
    if not {"kind", "model", "function"} & base.keys():
        # What the other arm took from its own name.
        base["kind" if like in BASELINES else "model"] = like
    if isinstance(base.get("params"), dict) and isinstance(own.get("params"), dict):
        own["params"] = base["params"] | own["params"]
    if isinstance(own.get("swap"), dict) and isinstance(base.get("swap", {}), dict):
        own |= {"like": like, "swap": base.get("swap", {}) | own["swap"]}
    else:
        base.pop("like", None)
    return base | own


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `read.wish = "truth"` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[key] = value
    return flat
