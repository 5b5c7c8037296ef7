"""The checks that need no model. Authority is decided here, and no probe can overrule it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath
from typing import Any

Fault = tuple[str, str]
"""The dimension that failed, and where."""


def structural_faults(plan: Mapping[str, Any]) -> Iterator[Fault]:
    nodes = plan["nodes"]
    ids = Counter(node["id"] for node in nodes)
    parents = {node["parent"] for node in nodes}
    yield from (("duplicate_id", name) for name, count in ids.items() if count > 1)
    if sum(node["parent"] is None for node in nodes) != 1:
        yield "not_one_root", "plan"
    for node in nodes:
        if any(name not in ids for name in [node["parent"], *node.get("after", ())] if name):
            yield "unknown_node", node["id"]
        if not node.get("intent"):
            yield "no_intent", node["id"]
        if node["id"] not in parents and not node.get("oracle"):
            yield "no_oracle", node["id"]
        if not all(_permitted(path, plan["may_touch"]) for path in node.get("touches", ())):
            yield "authority", node["id"]

    # A parent is finished only when its children are, so it waits for them too.
    waits = TopologicalSorter[str]()
    for node in nodes:
        waits.add(node["id"], *node.get("after", ()))
        if node["parent"]:
            waits.add(node["parent"], node["id"])
    try:
        waits.prepare()
    except CycleError as cycle:
        yield "dependency_cycle", " > ".join(cycle.args[1])


def _permitted(path: str, folders: list[str]) -> bool:
    place = PurePosixPath(path)
    return ".." not in place.parts and any(place.is_relative_to(folder) for folder in folders)
