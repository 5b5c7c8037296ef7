from scripts.benchmarks import faults


def test_a_job_with_faults_and_kills_ends_as_a_clean_one_does():
    """The benchmark's own assertions compare the two runs."""
    counted = faults.main(games=2, kills=3, longest_life_s=2)
    assert counted["faults"] > 20
    assert counted["repeated"] <= 3 * 18
