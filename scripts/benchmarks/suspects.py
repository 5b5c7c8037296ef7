"""Plants 5% wrong labels, and counts those among the top 200 suspects, beside cleanlab."""

import csv
import json
import random
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.measure import SHARED_DATA, run, run_runner
from scripts.benchmarks.server import query
from scripts.benchmarks.throughput import PEER_PYTHON, PEERS, install_peers

WRONG, TOP = 0.05, 200


def main() -> None:
    if not SHARED_DATA.exists():
        sys.exit(f"not measured: {SHARED_DATA} is absent")
    install_peers()
    for name in ("banking77", "clinc150"):
        with (SHARED_DATA / name / "test.csv").open(newline="") as file:
            header, *rows = (row for row in csv.reader(file) if row[1] != "oos")
        draw, labels = random.Random(0), sorted({label for _, label in rows})
        planted = set(draw.sample(range(len(rows)), round(WRONG * len(rows))))
        for place in planted:
            rows[place][1] = draw.choice([each for each in labels if each != rows[place][1]])
        with tempfile.TemporaryDirectory() as folder:
            with (SHARED_DATA / name / "train.csv").open(newline="") as file:
                train = [row for row in csv.reader(file) if row[1] != "oos"]
            for file_name, table in (("cases.csv", [header, *rows]), ("train.csv", train)):
                with Path(folder, file_name).open("w", newline="") as file:
                    csv.writer(file).writerows(table)
            run_runner(
                *("eval", "--cases", "cases.csv", "--train", "train.csv", "--arms", "classifier"),
                *("--text", header[0], "--label", header[1]),
                cwd=folder,
            )
            ours = [r["case_id"] for r in query(folder, f"FROM suspect_labels WHERE rank <= {TOP}")]
            said = query(folder, "SELECT case_id, label, probabilities FROM decisions")
            Path(folder, "said.json").write_text(json.dumps(said))
            peer = run([PEER_PYTHON, PEERS / "with_cleanlab.py", "said.json", TOP], cwd=folder)
        found = {
            who: sum(1 for case_id in ids if int(case_id) - 1 in planted)
            for who, ids in ({"runner": ours} | json.loads(peer.stdout)).items()
        }
        print(f"{name}, {len(planted)} planted: {found}", flush=True)


if __name__ == "__main__":
    main()
