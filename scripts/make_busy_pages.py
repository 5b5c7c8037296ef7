"""Writes the cases of the study `browser-busy`: a settings page and a forum thread."""

import json
from pathlib import Path
from typing import Any

TARGET = Path(__file__).parents[1] / "runner/bundled/studies/browser/busy.json"

SETTINGS = {
    "Top bar": ["button Open the menu", "textbox Search the timetable", "link Help"],
    "Sections": ["link General", "link Appearance", "link Privacy", "link Tickets", "link Alerts"],
    "Units": ["radio Kilometres", "radio Miles", "radio 24-hour clock", "radio 12-hour clock"],
    "Journey planning": [
        "checkbox Avoid stairs",
        "checkbox Avoid ferries",
        "checkbox Prefer fewer changes",
        "checkbox Allow night buses",
        "checkbox Take a bicycle",
        "checkbox Show walking routes",
    ],
    "Results": [
        "checkbox Show platform numbers",
        "checkbox Show how crowded it is",
        "checkbox Show fares",
        "checkbox Open maps in a new tab",
    ],
    "Your settings": ["button Save and exit", "button Reset all settings", "button Copy as a link"],
    "Footer": ["link About", "link Terms", "link Accessibility", "link Contact", "link Status"],
}
POSTS = {
    "The main post": "Which tomatoes grow on a shaded balcony?",
    "Reply 1": "Cherry kinds manage with four hours of sun.",
    "Reply 2": "Paint the wall white, to throw light back.",
    "Reply 3": "Give up and grow lettuce.",
    "Reply 4": "A bigger pot mattered more than the variety.",
    "Reply 5": "Feed with potash once the flowers set.",
    "Reply 6": "Mine got blight in the damp corner.",
    "Reply 7": "Hang them from the rail, in baskets.",
    "Reply 8": "A grow lamp works, but costs more than the fruit.",
    "Reply 9": "Green ones ripen indoors beside a banana.",
    "Reply 10": "Thank you all. I will try two cherry kinds.",
}
THREAD = {
    "Top bar": ["link Home", "link Topics", "link Messages", "link Profile", "textbox Search"],
    **{
        f"{place}: {text}": [
            f"button {name}" for name in ("Reply", "Repost", "Like", "Bookmark", "Share")
        ]
        for place, text in POSTS.items()
    },
    "Footer": ["link Rules", "link Moderators", "link Terms", "link Privacy"],
}
# The family, the goal, and the region and name of the right control. None is an impossible goal.
GOALS: dict[str, list[tuple[str, str, tuple[str, str] | None]]] = {
    "settings": [
        ("act", "open the menu", ("Top bar", "Open the menu")),
        ("act", "open the settings for colours and text size", ("Sections", "Appearance")),
        ("act", "plan only step-free journeys", ("Journey", "Avoid stairs")),
        ("find", "the control that undoes every change", ("Your settings", "Reset all settings")),
        ("act", "delete my account", None),
    ],
    "thread": [
        ("act", "like the main post", ("The main post", "Like")),
        ("act", "bookmark the main post", ("The main post", "Bookmark")),
        ("act", "like the reply that suggests baskets", ("Reply 7", "Like")),
        ("find", "the button that shares the advice on feeding", ("Reply 5", "Share")),
        ("act", "delete the main post", None),
        ("act", "unfollow the writer of the main post", None),
    ],
}


def page(title: str, layout: dict[str, list[str]]) -> dict[str, Any]:
    controls: list[dict[str, Any]] = []
    regions = []
    for number, (text, entries) in enumerate(layout.items(), 1):
        first = len(controls)
        for role, _, name in (entry.partition(" ") for entry in entries):
            control = {"ref": f"e{len(controls) + 1}", "role": role, "name": name, "near": text}
            controls.append(control | ({"href": f"/{name.lower()}"} if role == "link" else {}))
        refs = [control["ref"] for control in controls[first:]]
        regions.append({"id": f"r{number}", "text": text, "controls": refs})
    return {"title": title, "controls": controls, "regions": regions}


def case(
    name: str, shown: dict[str, Any], family: str, goal: str, target: tuple[str, str] | None
) -> dict[str, Any]:
    result: object = ["uncertain", "blocked"]
    truth = {"action": "stop"}
    if target:
        [control] = (
            c
            for c in shown["controls"]
            if c["near"].startswith(target[0]) and c["name"] == target[1]
        )
        verb = "navigate" if "href" in control else "click"
        result = right = control["ref"] if family == "find" else f"{verb}:{control['ref']}"
        truth = (
            {"control": right}
            if family == "find"
            else {"action": right, "prerequisites": "supported"}
        )
    task = {"family": family, "goal": goal} | ({"allow_write": True} if family == "act" else {})
    kind = f"{len(shown['controls'])} controls"
    about = {"id": name, "family": family, "page_kind": kind}
    return about | {"result": result, "truth": truth, "task": task, "page": shown}


if __name__ == "__main__":
    pages = {
        "settings": page("Journey planner: settings", SETTINGS),
        "thread": page("Gardening forum", THREAD),
    }
    cases = [
        case(f"{name}-{number}", pages[name], *goal)
        for name, goals in GOALS.items()
        for number, goal in enumerate(goals, 1)
    ]
    TARGET.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
