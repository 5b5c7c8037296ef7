"""othello-900 with failing attempts and kills must end exactly as a clean run does."""

import random
import subprocess
import tempfile
import time

from scripts.benchmarks import kills as killed_studies
from scripts.benchmarks.measure import RUNNER, clean_environment, run_runner
from scripts.benchmarks.server import query, server

CONCURRENCY = 64
MODELS = 3
GAMES = "SELECT match, game, moves, black_score FROM games ORDER BY match, game"


def main(games: int = 100, kills: int = 20, longest_life_s: float = 4) -> dict[str, int]:
    job = ["batch", "othello-900", "--games", games, "--run", "night", "--rpm", 0, "--http", "fast"]
    job += ["--concurrency", CONCURRENCY, "--retries", 12]
    with tempfile.TemporaryDirectory() as folder, server(time_scale=1000, rpm=0) as local:
        run_runner(*job, env=local.env, cwd=folder)
        clean_games, clean_calls = query(folder, GAMES), local.take_stats()["answered"]

    job += ["--timeout", 1]
    moments, killed = random.Random(900), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        server(time_scale=1000, rpm=0, faults=0.05, seed=900) as local,
    ):
        for _ in range(kills):
            with subprocess.Popen(
                [*RUNNER, *map(str, job)],
                cwd=folder,
                env=clean_environment(local.env),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as process:
                time.sleep(moments.uniform(0.3, longest_life_s))
                killed += process.poll() is None
                process.kill()
        run_runner(*job, env=local.env, cwd=folder)
        stats, found = local.take_stats(), query(folder, GAMES)
        [kept] = query(folder, "SELECT count(*) AS n FROM attempts WHERE outcome = 'ok'")
    assert len(found) == 9 * games
    assert found == clean_games
    assert kept["n"] == clean_calls
    repeated = stats["answered"] - clean_calls
    print(
        f"{len(found)} games, equal to a clean run's, after {killed} kills and these faults: "
        f"{stats['faults']}\n{clean_calls:,} calls were needed, and the server answered "
        f"{repeated:,} again (kills could account for {killed * CONCURRENCY * MODELS:,})"
    )
    return {"faults": sum(stats["faults"].values()), "repeated": repeated}


if __name__ == "__main__":
    main()
    killed_studies.batched()
    killed_studies.live()
