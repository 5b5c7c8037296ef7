"""`runner freeze`: lock a study before its test split is opened."""

from pathlib import Path

import click

from specs.errors import UserError


@click.command()
@click.argument("study")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 unless frozen and unchanged.")
@click.option("--again", is_flag=True, help="Replace a lock that the study no longer matches.")
@click.option(
    "--models-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Models to add or override.  [default: models.toml]",
)
def command(study: str, check: bool, again: bool, models_file: Path | None) -> int:
    """Lock a study's cases, labels, questions, code, thresholds, versions and limits.

    The lock is a file beside the study. The test split then runs only while they match it.

    \b
    Example:
      runner freeze support/study.toml
    """
    from runner.work.study import load
    from specs.files.catalog import load_catalog
    from specs.files.study_lock import lock_path, write_lock

    catalog = load_catalog(models_file)
    plan = load({"study": study}, Path.cwd(), catalog)[0].plan
    assert plan.study.path
    name, parts = plan.study.name, plan.frozen_parts()
    changes = ", ".join(plan.lock.changes(parts)) if plan.lock else ""
    if plan.lock and not changes:
        click.echo(f"{name} is unchanged since its freeze on {plan.lock.frozen_at:%Y-%m-%d}.")
        return 0
    if check:
        click.echo(
            f"{name} differs from its lock in: {changes}." if changes else f"{name} is not frozen."
        )
        return 1
    if changes and not again:
        raise UserError(
            f"{name} is frozen, and these have changed since: {changes}. If its test split has "
            "been seen, replace those cases first; then add --again"
        )
    test_cases = sum(n for stratum, n in plan.cases.strata.items() if stratum.split == "test")
    if not test_cases:
        raise UserError(f"{name} has no test split to lock: add [splits] or a cases.split column")
    write_lock(plan.study.path, parts, plan.lock)
    click.echo(
        f"Froze {name} in {lock_path(plan.study.path)}: {test_cases:,} test cases, "
        f"{len(plan.spec.limits)} limit(s)."
    )
    for part in parts:
        model = part.removeprefix("version of ")
        if model != part and not catalog.get(model).pinned:
            click.echo(f"warning: {model} is not pinned, so its version can still move", err=True)
    return 0
