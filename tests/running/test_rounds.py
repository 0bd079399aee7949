"""`bench --rounds`: each round in a process of its own, and a ± that covers what differs between them."""

import json
import math
import random
import statistics

import pytest

from harness.analysis.stats.compare import score_interval
from harness.analysis.stats.noise import Noise
from harness.model.records import Result, Round
from harness.model.statistics import summarise_rounds
from tests.cli import harness
from tests.tracking.repository import kernel, settings

COUNTED = "import os\nopen('workers', 'a').write('.')\nnumber = os.path.getsize('workers')"


def bench(folder, source, *flags):
    (folder / "harness.yaml").write_text(settings("a").replace("min_samples: 10", "cpu_samples: 4"))
    (folder / "a.py").write_text(source)
    return harness("bench", "--device", "cpu", "--out", "run.json", *flags, cwd=folder, env={"OMP_NUM_THREADS": 1})


def test_the_error_covers_processes_that_disagree_and_a_cut_run_gets_its_missing_rounds(tmp_path):
    done = bench(tmp_path, kernel("number / 100", COUNTED), "--rounds", 3)

    assert done.code == 0, done.said
    assert "over 3 processes" in done.said
    assert "interval" in done.said
    run = json.loads((tmp_path / "run.json").read_text())
    (result,) = run["results"]
    means = [statistics.fmean(taken["samples"]) for taken in result["rounds"]]
    assert (len(means), run["protocol"]["rounds"], run["command"][-2:]) == (3, 3, ["--rounds", "3"])
    assert result["stats"]["mean"] == pytest.approx(statistics.fmean(means))
    assert result["stats"]["err"] >= statistics.stdev(means) / 3**0.5 * 0.999

    kept = result["rounds"] = result["rounds"][:2]
    (tmp_path / "run.json").write_text(json.dumps({**run, "complete": False}))
    resumed = harness("bench", "--resume", "--out", "run.json", "--json", cwd=tmp_path).json
    assert resumed["complete"]
    assert resumed["results"][0]["rounds"][:-1] == kept
    assert (tmp_path / "workers").read_text() == "...."
    assert "odd-device" not in resumed["results"][0]["warning_codes"]

    result["device_id"] = "elsewhere"
    (tmp_path / "run.json").write_text(json.dumps({**run, "complete": False}))
    moved = harness("bench", "--resume", "--out", "run.json", cwd=tmp_path)
    assert "some of its rounds ran on another device, cpu (elsewhere)" in moved.said


def test_a_failure_in_any_round_is_final_and_ends_the_rounds(tmp_path):
    done = bench(tmp_path, kernel(0, COUNTED, "ref_kernel(data) + (number == 2)"), "--rounds", 5, "--jobs", 1, "--json")

    assert (done.code, [(row["status"], row["stats"]) for row in done.json["results"]]) == (1, [("fail", None)])
    assert (tmp_path / "workers").read_text() == ".."


@pytest.mark.parametrize("between", [0, 0.002, 0.015])
def test_the_interval_of_three_rounds_covers_the_truth(between):
    dice, covered = random.Random(1), 0
    for _ in range(400):
        processes, results = [dice.gauss(0, between) for _ in range(3)], []
        for shape in range(3):
            counts = [dice.choice([3, 30]) for _ in processes]
            rounds = [
                Round(samples=[math.exp(dice.gauss(process, 0.01)) for _ in range(count)])
                for process, count in zip(processes, counts, strict=True)
            ]
            row = {"variant": "a", "set": "benchmark", "fidelity": "native", "status": "pass"}
            results.append(Result(**row, case={"shape": shape}, rounds=rounds, stats=summarise_rounds(rounds)))
        low, high = score_interval(results, Noise(0))
        covered += low < 1 < high
    assert covered >= 0.93 * 400
