"""`Result.route`: what a combination of measured arms would have done."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import Annotated

import tomli_w

from policy.routes import PERSON, parse_route
from runner.analysis.routing import QuestionRouting, Routing, Sweep, follow, sweeps
from runner.analysis.subject import parts_of, require
from runner.api.scope import (
    PeopleOptions,
    Scope,
    SplitOptions,
    money_in,
    names,
    parts_in,
    people_in,
    subjects_in,
)
from runner.api.stored import StoredRun
from runner.report.commands import routing as _tables  # noqa: F401 (It registers them.)
from specs.errors import UserError
from specs.lists import listed
from specs.options import (
    Flag,
    Names,
    takes_options,
)


@takes_options
def route(
    run: StoredRun,
    policy: Annotated[
        Names | None,
        Flag(
            "'A if confidence >= 0.8 else B', 'A and B agree else C', or a longer chain of those."
        ),
    ] = None,
    *,
    snippet: Annotated[bool, Flag("Print each policy as an arm for a study file.")] = False,
    options: SplitOptions,
    of_people: PeopleOptions,
) -> Routing:
    """Follow each policy over the recorded decisions, or with none, try many. It makes no calls."""
    routes, money = [parse_route(text) for text in listed(policy)], money_in(of_people)
    if routes and (options.choose_on or options.arms):
        raise UserError("--choose-on and --arms belong to the sweep: leave them out, or --policy")
    if snippet and not routes:
        raise UserError("--snippet needs a --policy: run without it to find one")
    arms = [arm for each in routes for arm in each.arms] or names(run, "arm", options.arms)
    measure, label_set, score = options.measure, options.label_set, options.score_on
    followed: list[QuestionRouting] = []
    swept: list[Sweep] = []
    with run.reading() as database:
        taken = [arm for each in subjects_in(database, run, Scope(), ()) for arm in each.arms]
        people = people_in(of_people, taken, needed=PERSON in arms)
        require("arm", people.arms, taken)
        recorded = [arm for arm in arms if arm != PERSON or not people.assumed]
        for whole in subjects_in(database, run, options, recorded):
            for subject in whole.by_cohort():
                if routes:
                    split = parts_of(whole, score=score).score if score else None
                    followed += follow(
                        subject, routes, people, measure=measure, label_set=label_set, split=split
                    )
                else:
                    parts = parts_in(subject if not score else whole, options)
                    swept += sweeps(subject, parts, people, measure=measure, label_set=label_set)
    found = Routing(
        studies=[each.about for each in followed or swept],
        followed=followed,
        sweeps=swept,
        money=money,
        snippet=_snippet(followed, taken, bool(options.question)) if snippet and followed else None,
    )
    if not found.outcomes:
        who = f"all of {', '.join(dict.fromkeys(arms))}" if routes else "two arms to route between"
        raise UserError(f"run {run.run!r} has no labelled question answered by {who}")
    return found


def _snippet(followed: Sequence[QuestionRouting], taken: Collection[str], is_narrowed: bool) -> str:
    questions: dict[tuple[str, str], dict[str, None]] = {}
    for each in followed:
        for policy in each.routes:
            if policy.arms[0] in each.gaps.people:
                raise UserError(f"{policy} starts with a person, so no arm of a study can run it")
            text = str(policy.renamed(dict.fromkeys(each.gaps.people, PERSON)))
            asked = questions.setdefault((each.about.study, text), {})
            if len(each.about.questions) > 1 or is_narrowed:
                asked[each.question] = None
    free = (name for number in count(1) if (name := f"route-{number}") not in taken)
    arms = {
        next(free): {"route": text, "only": list(asked)} if asked else {"route": text}
        for (_, text), asked in questions.items()
    }
    warning = "# Tried on simulated answers, which say nothing about the real models.\n"
    return "\n" + (warning if followed[0].about.simulated else "") + tomli_w.dumps({"arms": arms})
