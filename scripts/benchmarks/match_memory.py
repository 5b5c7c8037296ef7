"""Peak memory of a long match against a server that answers in 100 ms."""

import tempfile

from runner.simulator.launch import SimulatorOptions, serve
from scripts.benchmarks.measure import run_runner

TARGET_MB = 300


def main(games: int = 1000) -> None:
    with (
        serve(SimulatorOptions(latency=100, rpm=0)) as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        measured = run_runner(
            *("games", "--pairing", "python-atomic:strategy", "--games", games, "--rpm", 0),
            env={"TYPESAFE_BASE_URL": url, "TYPESAFE_API_KEY": "simulated"},
            cwd=folder,
        )
    print(
        f"{games:,} simulated games of python-atomic:strategy: {measured.peak_mb:.0f} MB at peak "
        f"(target: under {TARGET_MB} MB), {measured.seconds:.1f} s, {measured.cpu_s:.1f} s of CPU"
    )


if __name__ == "__main__":
    main()
