"""Test diagnoses and the debugging options through the real command. The kernels are torch code, which is quick."""

import subprocess
from typing import get_args

import pytest
import torch

import harness as api
from harness.model.findings import CauseCode, PatternCode
from tests.cli import COMMAND, ROOT, SMALL, harness, keep_warm, warm_environment, write_variant

HEAD = """\
import torch
from reference import ref_kernel

def custom_kernel(data):
    a = data[0]
    k = a.shape[1]
"""
# These are the lines that follow HEAD in each variant.
BODIES = {
    "right": ["return ref_kernel(data)"],
    "near": ["return ref_kernel(data).float() + 0.005"],
    "half": ["c = ref_kernel(data)", "out = torch.empty_like(c)", "out[:, :32] = c[:, :32]", "return out"],
    "adds": ["c = ref_kernel(data)", "return torch.empty_like(c).nan_to_num(7).clamp(7, 1e4).add_(c)"],
    "noise": ["c = ref_kernel(data)", "return c + torch.randn_like(c)"],
    "tail": ["a = a.clone()", "a[:, k // 256 * 256 :] = 0", "return ref_kernel((a, *data[1:]))"],
    "picky": ["assert k % 256 == 0", "return ref_kernel(data)"],
    "broken": ["assert k % 256 == 0, 'oops'", "return ref_kernel(data)"],
    "stops": ["breakpoint()", "return ref_kernel(data)"],
    "raises": ["return 1 / (k - k)"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debugging")
    for name, lines in BODIES.items():
        body = "".join(f"    {line}\n" for line in lines)
        write_variant(folder, name, HEAD + body)
    return folder


@pytest.fixture(scope="module")
def session(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        keep_warm(patch)
        with api.Session(device="cpu") as opened:
            yield opened


def typed(text, *arguments, cwd):
    """Run the command with `text` on its standard input."""
    command = [*COMMAND, *arguments]
    return subprocess.run(
        command, input=text, cwd=cwd, env=warm_environment(), capture_output=True, text=True, check=False
    )


def test_a_wrong_output_is_diagnosed_once_drawn_and_dumped(session, folder):
    files = ["right.py", "half.py", "adds.py", "noise.py", "stops.py"]
    run = session.test(files, shapes=["8x64x256", SMALL], dump="dumps", out="wrong.json")
    rows = {row.variant: row for row in run.results}
    assert rows["right"].diagnosis is None
    assert [rows[name].diagnosis.cause.code for name in ("half", "adds")] == ["never-written", "uninitialised"]
    assert rows["noise"].diagnosis.cause is None
    assert rows["half"].code == "wrong-output"
    assert "harness test --pdb" in rows["stops"].message
    printed = repr(run)
    assert printed.count("never written:") == 1
    assert f"on {SMALL}, the smallest of these" in printed
    assert "only columns 32-63 of 64" in printed
    assert f"  {'.' * 32}{'#' * 32}\n" in printed

    assert not (folder / "dumps/right").exists()
    saved = torch.load(folder / f"dumps/half/{SMALL}.pt")
    assert len(saved["inputs"]) == 5
    assert saved["case"]["k"] == 128
    assert torch.equal(saved["output"][:, :32], saved["expected"][:, :32])
    assert not torch.equal(saved["output"], saved["expected"])

    assert harness("report", "wrong.json", "--out", "page", cwd=folder).code == 0
    assert '<path d="M32 0h32v1' in next(folder.glob("page/*.html")).read_text()


def test_edges_find_a_dropped_tail_and_let_a_shape_be_refused_by_name(session):
    run = session.test(["right.py", "tail.py", "broken.py"], shapes="4x64x256", edges=True)
    rows = {name: [row for row in run.results if row.variant == name] for name in BODIES}
    assert [row.status for row in rows["right"]] == ["pass"] * 11
    failed = [row for row in rows["tail"] if row.status != "pass"]
    assert [row.case["k"] for row in failed] == [64, 320, 384, 2368]
    assert {row.diagnosis.cause.code for row in failed} == {"k-dropped"}
    assert failed[0].diagnosis.cause.text == (
        "the output is all zeros, probably because K is shorter than one step of the kernel's loop. "
        "The output is right when K is padded with zeros from 64 to 512"
    )
    assert "tail: the smallest case that fails is 1x64x64" in repr(run)
    assert {row.code for row in rows["broken"]} == {None, "exception"}

    run = session.test("picky.py", shapes="4x64x256", edges=True)
    assert {row.code for row in run.results} == {None, "shape-refused"}
    assert run.exit_code == 0
    assert session.test("picky.py", shapes="3x128x320").exit_code == 1


def test_refused_edge_cases_are_counted_beside_the_passes(folder, tmp_path):
    stored = tmp_path / "run.json"
    done = harness("test", "picky.py", "--shape", "4x64x256", "--edges", "--device", "cpu", "--out", stored, cwd=folder)
    assert (done.code, "picky pass 7/11, 4 refused" in done.said) == (0, True), done.said
    assert harness("report", stored, "--out", tmp_path / "report", cwd=folder).code == 0
    (page,) = tmp_path.rglob("*.html")
    assert "picky passes on every case that was not refused. picky refused 4 edge cases." in page.read_text("utf-8")


def test_seeds_say_how_near_the_tolerance_a_pass_came(session):
    run = session.test("near.py", shapes=SMALL, seeds=2)
    assert len({row.case["seed"] for row in run.results}) == 3
    assert run.exit_code == 0
    worst = max(row.tolerance_used for row in run.results)
    assert 0.2 < worst <= 0.501
    assert f"the worst element used {worst:.0%} of its tolerance" in repr(run)
    with pytest.raises(api.UsageError, match="seeds=-1"):
        session.test("near.py", seeds=-1)


def test_pdb_gives_the_variant_the_terminal(folder):
    commands = "p 'k is', k\n!import sys; sys.breakpointhook = lambda: None\nc\n"
    done = typed(commands, "test", "stops.py", "raises.py", "--shape", SMALL, "--pdb", "--json", cwd=folder)
    assert "('k is', 128)" in done.stderr, done.stderr
    assert done.returncode == 1
    assert '"status": "pass"' in done.stdout
    assert "ZeroDivisionError" in done.stderr


def test_run_gives_a_script_what_a_variant_gets(folder):
    source = """
        import sys, aiter, reference, torch
        data = reference.generate_input(m=4, n=64, k=64, seed=0)
        print(__name__, sys.argv[1:], data[0].device, input())
        sys.exit(7)
    """
    write_variant(folder, "script", source)
    done = typed("typed\n", "run", "--device", "cpu", "script.py", "--json", "x", cwd=folder)
    assert (done.stdout, done.returncode) == ("__main__ ['--json', 'x'] cuda:0 typed\n", 7), done.stderr


def test_every_code_is_documented():
    page = (ROOT / "docs/reference/results.md").read_text()
    assert [code for code in (*get_args(CauseCode), *get_args(PatternCode)) if f"`{code}`" not in page] == []
