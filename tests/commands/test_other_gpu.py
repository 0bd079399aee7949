"""On NVIDIA, a variant for gfx950 is also compiled for gfx950, and emulated where that runs other code."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from harness import Session, watch
from harness.config.variants import select_variants
from harness.workflows.verification import verify
from tests.cli import SMALL, by_variant, harness, keep_warm, write_variant

TEMPLATE = """
import torch, triton, triton.language as tl
from reference import ref_kernel

@triton.jit
def touch(x):
    value = tl.load(x + tl.arange(0, 64))
    {inside}
    tl.store(x + tl.arange(0, 64), value)

def custom_kernel(data):
    out = ref_kernel(data)
    touch[(1,)](out.view(torch.int32))
    {after}
    return out
"""
PTX = 'value = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [value], tl.int32, is_pure=True, pack=1)'
# By name: what the kernel does, what follows it, and the status and code that an NVIDIA GPU's pass ends as.
VARIANTS = {
    "portable": ("", "", "pass", None),
    "inline_ptx": (PTX, "", "fail", "gfx950-rejects"),
    "wrong_on_rocm": ("", "out *= 0 if torch.version.hip else 1", "fail", "wrong-output"),
    "right_on_rocm": ("", "out *= 1 if torch.version.hip else 1", "pass", None),
    "lacks_a_library": ("", "torch.version.hip and __import__('amdsmi')", "unverified", "gfx950-not-checked"),
}
VERDICTS = {name: (status, code) for name, (_, _, status, code) in VARIANTS.items()}


@pytest.fixture
def files(tmp_path):
    return {
        name: str(write_variant(tmp_path, name, TEMPLATE.format(inside=inside, after=after)))
        for name, (inside, after, _, _) in VARIANTS.items()
    }


def test_passes_of_another_gpu_are_held_to_gfx950(files, tmp_path, monkeypatch):
    """The results are made up, as CI has no GPU. All that follows them is real."""
    monkeypatch.chdir(tmp_path)
    keep_warm(monkeypatch)
    with Session(device="cpu") as session:
        passed = session.bench(files["portable"], shapes=[SMALL]).results[0]
        results = [replace(passed, variant=name, fidelity="ported") for name in files]
        session.runner.environment.backend = "cuda"
        verify(session, select_variants(session.workspace, list(files.values())), results)
    assert {result.variant: (result.status, result.code) for result in results} == VERDICTS


def test_a_session_on_another_gpu_inspects_on_the_cpu(files, tmp_path, monkeypatch):
    """The GPU is made up, as CI has none."""
    monkeypatch.chdir(tmp_path)
    keep_warm(monkeypatch)
    with Session(device="cpu") as session:
        session.runner.environment.backend = "cuda"
        session.runner.environment.device = "NVIDIA H100"
        run = session.inspect(files["portable"], shapes=[SMALL])
    assert (run.environment.backend, [result.status for result in run.results]) == ("cpu", ["pass"])


@pytest.mark.gpu
def test_bench_on_nvidia(files, tmp_path):
    done = harness("bench", *files.values(), "--shape", SMALL, "--rounds", "1", "--json", cwd=tmp_path)
    assert {name: (row["status"], row["code"]) for name, (row,) in by_variant(done.json).items()} == VERDICTS


@pytest.mark.gpu
def test_the_gate_on_nvidia(files, tmp_path):
    done = harness("gate", files["portable"], files["inline_ptx"], "--shape", SMALL, cwd=tmp_path)
    assert (done.code, "gfx950 rejects" in done.said) == (1, True)


@pytest.mark.gpu
def test_watch_on_nvidia(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(watch(files["inline_ptx"], shapes=[SMALL])) as updates:
        assert next(updates).run.exit_code == 1
