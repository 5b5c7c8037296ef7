"""Who and what a study's names stand for."""

import orjson

from policy.baselines import baseline_named
from policy.baselines.estimator import Estimator
from runner.output.document import Exhibit, Section, sentences
from runner.output.tables import Row, Table
from runner.providers import PROVIDERS
from runner.report.study.reading import ReportedStudy
from specs.files.study import BASELINES

_DECISION_PROVIDERS = {each.name for each in PROVIDERS if not each.is_llm}
_KINDS = {
    "python": "A function of the study's own.",
    **{name: baseline_named(name).description for name in BASELINES},
    Estimator.name: Estimator.description,
    "imported": "Answers that were recorded elsewhere.",
    "person": "A person.",
}
_OUR_TERMS = {
    "arm": "One way to decide a case: a model with its wording, a rule, or a person.",
    "policy": "Arms tried in turn, each passing on the cases that it is not sure of.",
    "gold": "The right answers, as the study's file of cases gives them.",
}


def add(study: ReportedStudy, section: Section) -> None:
    models = study.rows("SELECT model, provider FROM run_models WHERE run = $run")
    kinds = {row["model"]: _kind_of_model(row["provider"]) for row in models}
    entries = {arm["arm"]: arm for arm in study.plan["arms"]}
    rows = []
    for row in study.arms.rows:
        asks = ", ".join(
            f"{name} ({kinds[name]})" if name in kinds else name for name in row["models"]
        )
        what = study.description("arm", row["arm"]) or _usual(entries.get(row["arm"], {}), row)
        rows.append({"arm": study.arm(row), "what it is": what, "models": asks or "none"})
        section.terms[row["arm"]] = what
        if asks and not study.description("arm", row["arm"]):
            section.terms[row["arm"]] += f" It asks {asks}."
    for each in study.plan["questions"] if len(study.plan["questions"]) > 1 else ():
        meaning = study.description("question", each["question"])
        section.terms[each["question"]] = sentences("One of the study's questions.", meaning)
    section.terms |= _OUR_TERMS
    section.add(Exhibit("The arms: each is one way to decide", table=Table.of("", rows)))
    terms = [
        {"name": each["name"], "kind": each["of"].replace("_", " "), "what it is": each["text"]}
        for each in study.plan["descriptions"] or ()
        if each["of"] in ("question", "label_set")
    ]
    if terms:
        section.add(
            Exhibit("Questions and labels", table=Table.of("", terms), folded=len(terms) > 4)
        )


def _kind_of_model(provider: str | None) -> str:
    return "a fast decision model" if provider in _DECISION_PROVIDERS else "an LLM"


def _usual(entry: Row, totals: Row) -> str:
    if totals["judge"]:
        return "A judge: its answers are labels, and are not scored."
    if totals["by_person"]:
        return _KINDS["person"]
    if entry.get("kind") == "route":
        return f"The policy {orjson.loads(entry['spec'])['route']}."
    if entry.get("kind") == "shipped":
        return "A shipped policy, as it runs at work."
    return _KINDS.get(entry.get("kind") or "", "One model, asked once for each case.")
