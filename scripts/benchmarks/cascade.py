"""The share of rows that `apply --match` sends to the expensive arm, beside BARGAIN."""

import csv
import sys

import numpy as np

from policy.audit import Audit
from scripts.benchmarks.measure import SHARED_DATA, run
from scripts.benchmarks.promises.at_work import AGREEMENT, RISK, walk
from scripts.benchmarks.throughput import PEER_PYTHON, PEERS, install_peers

TARGETS = {"banking77-10": 0.66, "banking77-30": 0.45, "clinc150-30": 0.23}
SEEDS, PEER_SEEDS = 1000, 10


def main() -> None:
    folder, draws = SHARED_DATA / "cascade-pools", np.random.default_rng(0)
    if not folder.exists():
        sys.exit(f"not measured: {folder} is absent")
    install_peers()
    print(f"{'pool':14}sent  target  missed  BARGAIN")
    for name, target in TARGETS.items():
        path = folder / f"{name}.csv"
        rows = sorted(
            csv.DictReader(path.read_text().splitlines()), key=lambda r: -float(r["probability"])
        )
        wrong = np.array([row["cheap"] != row["expensive"] for row in rows])
        audit = Audit.of(len(rows), AGREEMENT, RISK)
        sent, missed = np.mean([walk(audit, wrong, draws) for _ in range(SEEDS)], axis=0)
        peer = run([PEER_PYTHON, PEERS / "with_bargain.py", path, AGREEMENT, RISK, PEER_SEEDS])
        print(f"{name:13}{sent:.3f}{target:8.2f}{missed:8.1%}{peer.stdout.strip():>9}", flush=True)


if __name__ == "__main__":
    main()
