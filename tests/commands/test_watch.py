"""`harness watch`, through the real command, with variants whose speed is a sleep."""

import json
import os
import py_compile
import queue
import signal
import subprocess
import threading
from contextlib import closing, suppress

import psutil
import pytest
from jsonschema import validate

import harness as api
from harness.running.locks import locked
from harness.running.runner import JobRunner
from tests.cli import COMMAND, ROOT, SMALL, environment, harness, keep_warm, warm_environment
from tests.rocm.installs import develop_install
from tests.rocm.machine import rocm_variables
from tests.running.test_interruption import is_running, wait_until
from tests.tracking.repository import kernel as kernel_source

SETTINGS = "cases: {test: []}\nprotocol: {leaderboard: {max_samples: 3, warm_up_samples: 0}}"
COLD = {"HARNESS_KEEP_WARM": 0}  # The workers then descend from the watch.
TIMED = ("--cpu-times", "--threshold", "50%")
# It stops in its call for as long as the file that HOLD names exists.
VARIANT = """
import os, pathlib, time
from reference import ref_kernel
{first}

def custom_kernel(data):
    while os.path.exists({hold!r}):
        pathlib.Path("waiting").touch()
        time.sleep(0.05)
    time.sleep(NAP)
    return ref_kernel(data) + {error}
"""
TELLS_ITS_PID = "NAP = 0; pathlib.Path(f'{os.getpid()}.pid').touch()"


def variant(first="NAP = 0", error=0, hold=""):
    return VARIANT.format(first=first, error=error, hold=hold)


def workers_of(process):
    """Each worker is the child of a reaper, which is the child of a fork server."""
    with suppress(psutil.NoSuchProcess):
        reapers = [reaper for server in psutil.Process(process.pid).children() for reaper in server.children()]
        return [worker for reaper in reapers for worker in reaper.children()]
    return []


class Watching:
    def __init__(self, folder, arguments, variables):
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "watch", "mine.py", "--shape", SMALL, "--device", "cpu", *arguments],
                cwd=folder,
                env=warm_environment(PYTHONDONTWRITEBYTECODE="", **variables),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.lines = queue.Queue()
        threading.Thread(target=lambda: [*map(self.lines.put, self.process.stdout), self.lines.put("")]).start()

    def line(self):
        line = self.lines.get(timeout=180)
        assert line, self.log.read_text()
        return line

    def run(self):
        return json.loads(self.line())

    def outcome(self):
        return self.run()["verdicts"]["outcome"]

    def text(self):
        """What one save prints, on one line."""
        words = []
        while "Watching" not in words:
            words += self.line().split()
        return " ".join(words)


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "harness.yaml").write_text(SETTINGS)
    (path := tmp_path / "mine.py").write_text(variant())
    return path


@pytest.fixture
def start(mine):
    started = []

    def start_watch(*arguments, **variables):
        started.append(Watching(mine.parent, arguments, variables))
        return started[-1]

    yield start_watch
    for each in started:
        each.process.terminate()
        try:
            each.process.wait(60)
        finally:
            each.process.kill()


def test_each_save_is_a_stored_run_with_its_verdict_against_the_last_good_version(start, mine):
    watch = start("--json", "--label", "draft", "--secret-seed", "7")
    first = watch.run()
    assert first["verdicts"] is None and [row["status"] for row in first["results"]] == ["pass"]

    mine.write_text("def custom_kernel(data:")
    broken = watch.run()
    assert broken["verdicts"]["outcome"] == "failing" and "SyntaxError" in broken["results"][0]["message"]

    # As vim saves: the old file is renamed away first.
    mine.rename(backup := mine.with_name("mine.py~"))
    mine.write_text(variant(error=1))
    backup.unlink()
    assert watch.run()["results"][0]["code"] == "wrong-output"

    mine.unlink()
    wait_until(lambda: "cannot read this variant" in watch.log.read_text())
    (draft := mine.with_name(".mine.py.tmp")).write_text(variant() + "# mended")
    draft.replace(mine)
    mended = watch.run()
    assert (mended["verdicts"]["outcome"], mended["verdicts"]["base"]) == ("correct", first["id"])
    validate(mended, json.loads((ROOT / "docs/run.schema.json").read_text(encoding="utf-8")))
    assert len(list(mine.parent.glob("results/*.json"))) == 4
    assert harness("show", "draft", "--json", cwd=mine.parent).json == mended
    assert harness("source", "draft", cwd=mine.parent).out.strip() == mine.read_text().strip()
    plain = harness("bench", "mine.py", "--shape", SMALL, "--secret-seed", "7", "--json", cwd=mine.parent).json
    assert plain["plan"] == mended["plan"]


@pytest.mark.slow
def test_the_last_good_version_keeps_the_files_that_it_imported_and_read(start, mine):
    (mine.parent / "parts").mkdir()
    (module := mine.parent / "parts/speed.py").write_text("NAP = 0.00")
    (kernel := mine.with_name("kernel.hip")).write_text("0")
    (mine.parent / ".settings").mkdir()
    (scale := mine.parent / ".settings/scale.txt").write_text("1")
    read = "float((pathlib.Path(__file__).parent / {!r}).read_text())".format
    mine.write_text(
        variant(f"from parts.speed import NAP\nNAP += {read('kernel.hip')} * {read('.settings/scale.txt')}")
    )
    watch = start("--json", *TIMED)
    watch.run()

    # The size and the time stay, so Python would take the old bytecode for good.
    py_compile.compile(module)
    was = module.stat()
    (draft := module.with_suffix(".tmp")).write_text("NAP = 0.06")
    os.utime(draft, ns=(was.st_atime_ns, was.st_mtime_ns))
    draft.replace(module)
    run = watch.run()
    assert run["verdicts"]["shapes"] == {SMALL: "slower", "score": "slower"} and run["verdicts"]["ratios"][SMALL] > 2
    partner = mine.parent / f"results/watch/{run['pairing']['partner']}.json"
    assert harness("compare", partner, run["id"], "--json", cwd=mine.parent).json["variants"][0]["outcome"] == "slower"

    mine.touch()
    assert watch.outcome() == "same"
    kernel.write_text("0.1")
    assert watch.outcome() == "slower"
    scale.write_text("0.2")
    assert watch.outcome() == "faster"

    module.unlink()
    assert watch.outcome() == "failing"
    mine.write_text(variant("from later import NAP"))
    assert watch.outcome() == "failing"
    mine.with_name("later.py").write_text("NAP = 0")
    assert watch.outcome() == "faster"


@pytest.mark.slow
def test_stale_bytecode_of_a_module_that_is_not_watched_yet_does_not_run(start, mine):
    (module := mine.with_name("offset.py")).write_text("NAP = ERROR = 0")
    py_compile.compile(module)
    was = module.stat()
    module.write_text("NAP = ERROR = 1")
    os.utime(module, ns=(was.st_atime_ns, was.st_mtime_ns))
    mine.write_text(variant("from offset import ERROR\nNAP = 0", error="ERROR"))
    assert start("--json").run()["results"][0]["code"] == "wrong-output"


@pytest.mark.slow
def test_a_module_that_the_variant_writes_itself_is_no_save(start, mine):
    mine.write_text(variant('pathlib.Path("made.py").write_text("NAP = 0")\nfrom made import NAP'))
    watch = start("--json", "--jobs", "1")
    watch.run()
    mine.write_text(mine.read_text() + "# edited")
    assert watch.outcome() == "correct"
    assert watch.log.read_text().count("starts again") < 4


@pytest.mark.slow
def test_a_save_during_a_run_replaces_it(start, mine):
    mine.write_text(variant(hold="mine.py"))
    watch = start(*TIMED)
    wait_until(mine.with_name("waiting").exists)
    mine.write_text(variant("NAP = 0.15"))
    assert "Watching mine.py." in watch.text()
    assert len(list(mine.parent.glob("results/*.json"))) == 1
    mine.write_text(variant("NAP = 0.03"))  # long enough to hide a busy machine's delays
    said = watch.text()
    assert "saved mine.py" in said and "mine: faster" in said and "last good µs" in said and "CPU times" in said
    mine.write_text(variant("NAP = [bold]"))
    said = watch.text()
    assert "This save does not pass" in said and "NAP = [bold]" in said


@pytest.mark.slow
@pytest.mark.parametrize("measuring", [True, False])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_leaves_nothing_running(start, mine, number, measuring):
    mine.write_text(variant(hold="mine.py" * measuring))
    watch = start(**COLD)
    wait_until(mine.with_name("waiting").exists) if measuring else watch.text()
    family = psutil.Process(watch.process.pid).children(recursive=True)
    watch.process.send_signal(number)
    assert watch.process.wait(60) == 128 + number and "Traceback" not in watch.log.read_text()
    wait_until(lambda: not any(map(is_running, family)))
    assert len(list(mine.parent.glob("results/*.json"))) == (not measuring)


@pytest.mark.slow
def test_a_save_runs_in_a_worker_that_was_started_before_it_and_a_killed_one_is_replaced(start, mine):
    mine.write_text(variant(TELLS_ITS_PID))
    watch = start("--json", "--jobs", "1", **COLD)
    watch.run()
    wait_until(lambda: workers_of(watch.process))
    [waiting] = workers_of(watch.process)
    mine.touch()
    assert watch.outcome() == "correct"
    assert mine.with_name(f"{waiting.pid}.pid").exists()

    wait_until(lambda: workers_of(watch.process))
    [waiting] = workers_of(watch.process)
    reaper = waiting.parent()
    waiting.kill()
    wait_until(lambda: not is_running(reaper))
    mine.touch()
    assert watch.outcome() == "correct"


@pytest.mark.slow
@pytest.mark.parametrize("gpu", ["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def test_another_harness_runs_nothing_until_the_waiting_workers_have_ended(start, mine, tmp_path_factory, gpu):
    home = tmp_path_factory.mktemp("home")
    variables = {"HARNESS_LOCKS": home}
    if gpu == "pretended":
        variables |= rocm_variables(home, [develop_install(home / "installed")])
    mine.write_text(variant(TELLS_ITS_PID))
    watch = start("--json", "--device", "cuda", "--rounds", "1", **COLD, **variables)
    watch.run()
    used = max(int(path.stem) for path in mine.parent.glob("*.pid"))
    wait_until(lambda: any(worker.pid > used for worker in workers_of(watch.process)))
    waiting = [worker.pid for worker in workers_of(watch.process)]
    mine.with_name("other.py").write_text(
        variant(f"NAP = 0; import psutil; assert not set(psutil.pids()) & {{*{waiting}}}")
    )

    command = [*COMMAND, "test", "other.py", "--shape", SMALL, "--device", "cuda"]
    watch.process.send_signal(signal.SIGSTOP)
    with subprocess.Popen(command, cwd=mine.parent, env=environment(**variables), stderr=subprocess.PIPE) as other:
        try:
            assert any(b"`harness watch` still has cuda:0 open" in line for line in other.stderr)
        finally:
            watch.process.send_signal(signal.SIGCONT)
        other.communicate()
    assert other.returncode == 0
    mine.touch()
    assert [row["status"] for row in watch.run()["results"]] == ["pass"]


@pytest.mark.slow
def test_the_gpu_is_held_only_during_a_run(mine, monkeypatch):
    """The CPU stands in for the GPU, under a lock of this test's own."""
    name, plain, held = f"gpu {mine}", JobRunner.__init__, []

    def with_a_lock(runner, *arguments):
        plain(runner, *arguments)
        runner._gpus = [(str(mine), "cpu")]
        runner.progress.advance = lambda steps=1: held.append(is_held())

    def is_held():
        try:
            with locked(name, lambda: None):
                return False
        except api.HarnessError:
            return True

    keep_warm(monkeypatch)
    monkeypatch.setattr(JobRunner, "__init__", with_a_lock)
    with closing(api.watch(mine, shapes=SMALL, device="cpu", config=mine.with_name("harness.yaml"))) as updates:
        first = next(updates)
        assert held and all(held) and not is_held()
        mine.touch()
        second = next(updates)
        assert all(held) and not is_held()
    assert (second.saved, second.last_good.id, second.judgement.exit_code) == ([mine], first.run.id, 0)


@pytest.mark.slow
@pytest.mark.triton
def test_without_a_gpu_it_shows_the_change_in_counts_and_estimate(start, mine):
    source = (ROOT / "variants/triton_fused.py").read_text()
    mine.write_text(source)
    watch = start()
    assert "MI355X estimate" in watch.text()
    mine.write_text(source.replace("TUNED: dict = {}", 'TUNED = {(4, 64, 128): {"block_m": 64}}'))
    said = watch.text()
    assert all(words in said for words in (f"{SMALL} ≈", "est. verdict", "MFMA instructions", "Nothing here is a"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["mine.py", "--official"], "harness bench --official"),
        (["mine.py", "--executor", "slurm"], "srun"),
        (["mine.py", "--resume"], "never stores an incomplete run"),
        (["mine.py", "--shape", "4x4"], "4x4"),
        (["absent.py"], "cannot read this variant"),
        ([ROOT / "variants"], "Watch one at a time"),
    ],
)
def test_bad_usage_is_refused_at_the_start(mine, arguments, said):
    done = harness("watch", *arguments, cwd=mine.parent)
    assert (done.code, said in done.err) == (2, True), done.said


@pytest.mark.slow
@pytest.mark.parametrize("dropped", [False, True], ids=["added", "dropped"])
def test_a_setting_of_the_whole_process_does_not_cancel_out(start, mine, dropped):
    plain = kernel_source(f"0.05 * (gc.isenabled() == {dropped})", "import gc")
    versions = [plain, plain + "gc.disable()\n"][:: -1 if dropped else 1]
    mine.write_text(versions[0])
    watch = start("--json", *TIMED)
    watch.run()
    mine.write_text(versions[1])
    assert watch.outcome() == "slower"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["work.hip", "tiles.json"])
def test_each_version_reads_its_own_data_file(start, mine, name):
    (data := mine.with_name(name)).write_text("0")
    mine.write_text(kernel_source("NAP", f"NAP = float(open({name!r}).read())"))
    watch = start("--json", *TIMED)
    watch.run()
    data.write_text("0.05")
    assert watch.outcome() == "slower"


@pytest.mark.slow
def test_a_kernel_source_that_both_versions_would_read_leaves_no_verdict(start, mine):
    (kernel := mine.with_name("work.hip")).write_text("0")
    mine.write_text(kernel_source("NAP", f"NAP = float(open({str(kernel)!r}).read())"))
    watch = start("--json", *TIMED)
    watch.run()
    kernel.write_text("0.05")
    verdicts = watch.run()["verdicts"]
    assert verdicts["outcome"] == "incomparable"
    assert "edited work.hip" in verdicts["details"][0]


@pytest.mark.slow
def test_it_names_the_users_files_and_none_from_the_cache(start, mine, monkeypatch):
    copies = mine.parent / "cache" / "aiter-copies"
    copies.mkdir(parents=True)
    (copies / "library.py").write_text("NAP = 0")
    mine.with_name("helper.py").write_text("from library import NAP")
    mine.write_text(variant(f"import sys\nsys.path.append({str(copies)!r})\nfrom helper import NAP"))
    monkeypatch.setenv("HARNESS_CACHE", str(copies.parent))
    assert start().text().endswith("Watching mine.py and helper.py.")


@pytest.mark.slow
def test_each_version_has_its_own_copy_of_a_package_on_the_import_paths(start, mine):
    mine.with_name("harness.yaml").write_text(f"{SETTINGS}\ngate: {{import_paths: [src]}}")
    (module := mine.parent / "src/naps/__init__.py").parent.mkdir(parents=True)
    module.write_text("NAP = 0")
    mine.write_text(kernel_source("NAP", "from naps import NAP"))
    watch = start("--json", *TIMED)
    watch.run()
    module.write_text("NAP = 0.05")
    assert watch.outcome() == "slower"


@pytest.mark.slow
def test_both_versions_of_a_file_from_another_workspace_have_its_import_paths(tmp_path, monkeypatch):
    for checkout, nap in {"here": 0.3, "there": 0}.items():
        for folder in ("src", "kernels"):
            (tmp_path / checkout / folder).mkdir(parents=True)
        (tmp_path / checkout / "harness.yaml").write_text(f"{SETTINGS}\ngate: {{import_paths: [src]}}")
        (tmp_path / checkout / "src/naps.py").write_text(f"NAP = {nap}")
    (file := tmp_path / "there/kernels/mine.py").write_text(kernel_source("NAP", "from naps import NAP"))
    monkeypatch.chdir(tmp_path / "here")
    keep_warm(monkeypatch)
    with closing(api.watch(file, shapes=[SMALL], device="cpu", cpu_times=True, threshold="50%")) as updates:
        next(updates)
        (tmp_path / "there/src/naps.py").write_text("NAP = 0.05")
        assert next(updates).run.verdicts.outcome == "slower"
