"""Prints the mean share of a pool that BARGAIN sends to its oracle."""

import csv
import sys
from pathlib import Path
from statistics import mean

from BARGAIN import BARGAIN_A, Oracle, Proxy

path, agreement, risk, seeds = sys.argv[1:]
POOL = {row["row"]: row for row in csv.DictReader(Path(path).read_text().splitlines())}


class Recorded(Proxy):
    def proxy_func(self, key):
        return POOL[key]["cheap"], float(POOL[key]["probability"])


class Counting(Oracle):
    def __init__(self):
        super().__init__(verbose=False)
        self.keys = set()

    def oracle_func(self, key, proposed):
        self.keys.add(key)
        return proposed == POOL[key]["expensive"], POOL[key]["expensive"]


def share_sent(seed):
    oracle = Counting()
    options = {"verbose": False, "seed": seed}
    BARGAIN_A(Recorded(verbose=False), oracle, float(agreement), float(risk), **options).process(
        list(POOL)
    )
    return len(oracle.keys) / len(POOL)


print(f"{mean(map(share_sent, range(int(seeds)))):.3f}")
