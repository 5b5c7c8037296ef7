"""What may be done on a page. Code settles this before any model is asked."""

from collections.abc import Iterator, Mapping
from typing import Any

CLICKED = ("button", "checkbox", "link", "radio")
FILLED = ("textbox",)


def describe(control: Mapping[str, Any]) -> str:
    states = [state for state in ("checked", "selected", "disabled") if control.get(state)]
    parts = [control["role"], control.get("name"), control.get("near"), *states]
    return " | ".join(part for part in parts if part)


def is_write(action: str) -> bool:
    return action.startswith(("click:", "fill:"))


def permitted_actions(task: Mapping[str, Any], page: Mapping[str, Any]) -> dict[str, str]:
    """Only the task grants writes. One that it does not grant is never offered."""
    actions = dict(_writes(task, page)) if task.get("allow_write") else {}
    for control in page["controls"]:
        if "href" in control:
            actions[f"navigate:{control['ref']}"] = f"Follow {describe(control)}"
    return actions | {
        "scroll": "Scroll down to see more of the page.",
        "wait": "Wait for the page to finish changing.",
        "stop": "Do nothing: none of these actions serves the goal.",
    }


def _writes(task: Mapping[str, Any], page: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    allowed = task.get("allow_refs")
    for control in page["controls"]:
        ref = control["ref"]
        if control.get("disabled") or (allowed is not None and ref not in allowed):
            continue
        if control["role"] in FILLED:
            # The model sees the names of the inputs, never their values.
            for name in task.get("inputs", ()):
                yield f"fill:{ref}:{name}", f"Type the {name} into {describe(control)}"
        elif control["role"] in CLICKED and "href" not in control:
            yield f"click:{ref}", f"Click {describe(control)}"
