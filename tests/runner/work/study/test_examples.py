import pytest

from specs.errors import UserError

TEAMS = ["billing", "technical"]


def write(bench, name, rows):
    lines = [f"{text},{team},{group}" for text, team, group in rows]
    bench.write(name, "\n".join(["body,team,thread", *lines]))


def training(count=20):
    return [(f"old text {n}", TEAMS[n % 2], f"t{n // 2}") for n in range(count)]


def shown(seen):
    criteria = seen.json["questions"]["team"]["criteria"]
    return {text: team for team, about in criteria.items() if about for text in about["examples"]}


def study(bench, count, train='train = "train.csv"'):
    bench.study(f"[arms.mock]\nexamples = {count}", cases=f'group = "thread"\n{train}')


def test_no_case_sees_itself_a_copy_or_its_group(bench):
    rows = training(12)
    group_of = {text: group for text, _, group in rows}
    copies = [(f"{text.upper()}!", team, f"other{n}") for n, (text, team, _) in enumerate(rows)]
    mates = [(f"new text {n}", "billing", f"t{n}") for n in range(6)]
    write(bench, "train.csv", rows)
    write(bench, "cases.csv", [*rows, *copies, *mates])
    study(bench, 4)
    bench.evaluate()
    own_group = {text: group for text, _, group in [*rows, *copies, *mates]}
    assert len(bench.mock.requests) == 30
    for seen in bench.mock.requests:
        state, examples = seen.json["state"], shown(seen)
        assert len(examples) == 4
        assert examples.items() <= {text: team for text, team, _ in rows}.items()
        assert state.lower().rstrip("!") not in examples
        assert own_group[state] not in {group_of[text] for text in examples}


def test_the_seed_chooses_them_and_the_order_of_the_file_does_not(bench):
    write(bench, "cases.csv", [("a", "billing", "x"), ("b", "technical", "y")])
    study(bench, 4)

    def chosen(rows, seed):
        write(bench, "train.csv", rows)
        [arm] = bench.load(seed=seed).plan.arms
        return arm.examples.for_case("1", "a"), arm.parts()

    rows = [(text, team, "") for text, team, _ in training(60)]
    first, parts = chosen(rows, 0)
    assert chosen(rows[::-1], 0) == (first, parts)
    other, other_parts = chosen(rows, 1)
    assert other != first
    assert other_parts != parts
    assert sorted(each.labels["team"] for each in first) == sorted(TEAMS * 2)


def test_the_dry_run_prices_them_for_a_decision_model_and_an_llm(bench):
    write(bench, "train.csv", [(f"{text} {'word ' * 200}", *rest) for text, *rest in training()])
    write(bench, "cases.csv", [("a", "billing", "x"), ("b", "technical", "y")])

    def cost(model, count):
        arm = f'[arms.one]\nmodel = "{model}"\nexamples = {count}'
        bench.study(arm, cases='train = "train.csv"')
        return bench.evaluate(dry_run=True).cost_usd

    for model in ("jev", "haiku"):
        assert cost(model, 0) < cost(model, 4) < cost(model, 8)


def test_too_few_training_cases_stop_before_any_call(bench):
    write(bench, "train.csv", training(6))
    write(bench, "cases.csv", [("a", "billing", "x")])
    study(bench, 4)
    with pytest.raises(UserError, match=r"wants 4 examples.* hold 3 different"):
        bench.load()
    study(bench, 4, train="")
    with pytest.raises(UserError, match="give --train FILE"):
        bench.load()
