"""An acceptance gate. The model only answers narrow probes: the verdict is left to code."""

from collections.abc import Iterator, Mapping
from typing import Any

from runner import Case, Context, Decision, Noul

from .structure import Fault, structural_faults

# Yes is always the answer that counts against the plan.
LEAF_PROBES = {
    "open_decision": Noul("Is a decision that this unit depends on still open?"),
    "weak_oracle": Noul("Could wrong work pass this unit's oracle?"),
    "too_large": Noul("Is this unit too large for one agent to hold in one context?"),
    "unobservable": Noul("Is this unit's acceptance a matter of opinion?"),
}
EDGE_PROBES = {
    "loses_intent": Noul("Is the child's work unrelated to every part of its parent's intent?"),
}
PARENT_PROBES = {
    "incomplete": Noul("Would part of the parent's intent be unmet once every child is done?"),
}
SIBLING_PROBES = {
    "coupled": Noul("Are two children so entangled that they cannot be delivered one at a time?"),
}


async def accept(ctx: Context, case: Case) -> dict[str, Decision]:
    """A plan passes when nothing fails. A failed call fails the case, so it never passes one."""
    faults: list[Fault] = list(structural_faults(case.state))
    scores = []
    # Probing a malformed graph would only spend money.
    for step, where, state, probes in () if faults else _lattice(case.state):
        answers = await ctx.ask(case.model, state=state, questions=probes, step=step)
        for dimension, answer in answers.items():
            p_yes = float(answer.value) if answer.noul is None else answer.noul
            scores.append({"dimension": dimension, "where": where, "p_yes": p_yes})
            if p_yes >= case.thresholds[dimension]:
                faults.append((dimension, where))
    details = {
        "faults": [{"dimension": dimension, "where": where} for dimension, where in faults],
        "scores": scores,
    }
    return {
        "verdict": Decision("revise" if faults else "accept", details=details),
        "failed": Decision("+".join(sorted({dimension for dimension, _ in faults})) or "none"),
    }


def _lattice(plan: Mapping[str, Any]) -> Iterator[tuple[str, str, Any, dict[str, Noul]]]:
    """Each request sees only the node, edge or family that it is about."""
    for node in plan["nodes"]:
        children = [child for child in plan["nodes"] if child["parent"] == node["id"]]
        if not children:
            yield "node", node["id"], node, LEAF_PROBES
            continue
        family = {"parent": node["intent"], "children": children}
        probes = PARENT_PROBES | SIBLING_PROBES if len(children) > 1 else PARENT_PROBES
        yield "family", node["id"], family, probes
        for child in children:
            edge = {"parent": node["intent"], "child": child["intent"]}
            yield "edge", f"{node['id']} > {child['id']}", edge, EDGE_PROBES
