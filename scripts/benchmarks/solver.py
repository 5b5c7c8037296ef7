"""The endgame solver on FFO 1 to 19, and `runner grade` on 100 games."""

import random
import statistics
import tempfile
import time
from pathlib import Path

from games import solver
from games.positions import read_obf
from games.rules import START, Position
from scripts.benchmarks.measure import run_runner

FFO = Path(__file__).parents[3] / "shared" / "data" / "othello-endgames" / "fforum-1-19.obf"


def main() -> None:
    solver.load()  # Compilation is left out of every figure.
    _ffo()
    _grading()
    _by_depth()


def _ffo() -> None:
    if not FFO.exists():
        print(f"FFO 1 to 19: skipped, since {FFO} is absent")
        return
    problems = read_obf(FFO)
    started = time.perf_counter()
    right = sum(solver.move_scores(each.position) == each.scores for each in problems)
    print(
        f"FFO 1 to 19, every move, one core: {time.perf_counter() - started:.2f} s, "
        f"{right} of {len(problems)} as published (target: under 30 s)"
    )


def _grading() -> None:
    for empties, target in ((12, " (target: under 20 s)"), (16, "")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run_runner("games", "--pairing", "checklist:random", "--games", "100", cwd=folder)
            graded = run_runner("grade", "--empties", str(empties), cwd=folder)
        print(
            f"runner grade, 100 games at {empties} empties: {graded.seconds:.1f} s, "
            f"{graded.cpu_s:.1f} s of CPU, {graded.peak_mb:.0f} MB{target}"
        )


def _by_depth() -> None:
    rng = random.Random(0)
    for empties, count in ((12, 100), (14, 50), (16, 20), (18, 10), (20, 5)):
        times = []
        for position in (_random_position(rng, empties) for _ in range(count)):
            started = time.perf_counter()
            solver.move_scores(position)
            times.append(time.perf_counter() - started)
        print(
            f"every move at {empties} empties, one core: mean {statistics.mean(times):.3g} s, "
            f"longest {max(times):.3g} s ({count} positions from random play)"
        )


def _random_position(rng: random.Random, empties: int) -> Position:
    position = START
    while position.empties > empties:
        position = position.play(rng.choice(position.moves())) if position.legal else START
    return position


if __name__ == "__main__":
    main()
