import importlib
import inspect
import json
import os
import re
import subprocess
import sys

import pytest

import harness
from harness.running.locks import locked
from tests import cli
from tests.cli import ROOT, SMALL

PAGE = (ROOT / "docs/reference/api.md").read_text()
EXAMPLES = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
NO_TORCH = "\nimport sys\nassert 'torch' not in sys.modules\n"
ONLY_PRINT = {"as_json", "details", "markdown", "junit", "report", "reason", "config", "problem"}


def run_examples(folder, home):
    program = f"{EXAMPLES}{NO_TORCH}assert harness.__file__.startswith({str(home)!r})"
    env = cli.warm_environment(PYTHONPATH=home, **cli.NO_GPU)
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("baseline pass")
    assert "verdict" in done.stdout


@pytest.mark.slow
def test_the_examples_of_the_api_page_run_and_print_nothing_of_their_own(tmp_path):
    run_examples(tmp_path, ROOT)


@pytest.mark.slow
def test_the_examples_run_from_an_installed_wheel(tmp_path, installed):
    run_examples(tmp_path, installed)


@pytest.mark.parametrize("name", ["bench", "test", "profile", "inspect", "gate", "compare", "tune"])
def test_each_option_of_a_command_is_a_keyword(name):
    options = {parameter.name for parameter in importlib.import_module(f"harness.cli.{name}").command.params}
    assert options - ONLY_PRINT <= set(inspect.signature(getattr(harness, name)).parameters)


def test_every_public_name_is_documented():
    assert [name for name in harness.__all__ if not (getattr(harness, name).__doc__ and name in PAGE)] == []


@pytest.mark.parametrize(
    "keywords",
    [{"mode": "fastest"}, {"timeout": -1}, {"timeout": float("nan")}, {"jobs": 0}, {"device": 0}, {"shape": SMALL}],
)
def test_a_bad_keyword_is_refused_before_anything_is_stored(tmp_path, monkeypatch, keywords):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(harness.UsageError, match=next(iter(keywords))):
        harness.bench("baseline", **keywords)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["bench", "--mdoe", "x"], "usage"),
        (["bnch"], "usage"),
        (["gate", "--threshold=x"], "usage"),
        (["show"], "bad-input"),
    ],
)
def test_an_error_is_json_too(tmp_path, words, code):
    done = cli.harness(*words, "--json", cwd=tmp_path)
    assert done.code == 2
    assert done.json == {"error": {"code": code, "message": done.err.removeprefix("error: ").strip(), "exit_code": 2}}


def test_the_page_shows_a_real_error(tmp_path):
    shown = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert cli.harness("test", "basline", "--json", cwd=tmp_path).json == shown


def test_a_session_outlives_ctrl_c_and_refuses_work_once_closed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli.keep_warm(monkeypatch)
    interrupt = f"import os, signal, time\nos.kill({os.getpid()}, signal.SIGINT)\ntime.sleep(600)\n"
    with harness.Session(device="cpu") as session:
        with pytest.raises(KeyboardInterrupt):
            session.test(cli.write_variant(tmp_path, "stuck", interrupt), shapes=SMALL, out="cut.json")
        run = session.test(cli.write_variant(tmp_path, "next", "def custom_kernel(data): 1 / 0"), shapes=SMALL)
    assert [(result.variant, result.code) for result in run.results] == [("next", "exception")]
    assert not harness.load_run("cut.json").complete
    with pytest.raises(harness.UsageError, match="closed"):
        session.test()


def test_a_program_does_not_wait_for_a_gpu_that_it_holds_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_LOCKS", str(tmp_path))
    with locked("gpu 1", print), pytest.raises(harness.HarnessError, match="open Session"), locked("gpu 1", print):
        pass
