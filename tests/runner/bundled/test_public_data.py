"""The commands of docs/reference/baselines.md, on a part of the public data sets."""

import csv

from specs.tables.tabular import read_rows
from tests.support import shared_data


def subset(cli, data, label, keep):
    for name in ("train.csv", "test.csv"):
        rows = read_rows(shared_data(data, name))
        with (cli.folder / name).open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, rows.columns)
            writer.writeheader()
            writer.writerows(row.values for row in rows if keep(row.values[label]))
    return "eval", "--cases", "test.csv", "--train", "train.csv", "--text", "text", "--label", label


def test_the_classifier_beats_learnt_keywords_on_the_card_intents_of_banking77(cli):
    command = subset(cli, "banking77", "category", lambda label: label.startswith("card_"))
    cli(*command, "--arms", "keywords,classifier")
    accuracy = {row["arm"]: row["accuracy"] for row in cli.rows("FROM accuracy")}
    assert accuracy["classifier"] >= 0.85
    assert accuracy["classifier"] > accuracy["keywords"] > 0.6


def test_the_sheet_gives_the_out_of_scope_miss_rate_on_clinc150(cli):
    command = subset(cli, "clinc150", "intent", lambda label: label == "oos" or label[0] == "b")
    cli(*command, "--arms", "classifier", "--review", "oos", "--threshold", "0.8")
    missed = cli.value("SELECT count(*) FROM decisions WHERE label = 'oos' AND outcome = 'auto'")
    (sheet,) = cli.rows("FROM sheet")
    assert (sheet["out_of_scope"], sheet["out_of_scope_miss_rate"]) == (500, missed / 500)
    assert 0 < missed < 100
    assert sheet["auto"] + sheet["review"] == sheet["n"]
