import re
from typing import get_args

from harness.model.diagnostics import SEVERITIES, FailureCode, WarningCode
from harness.model.targets import GPU_MODELS, gpu_model, runs_on
from tests.cli import ROOT, SMALL, by_variant, harness, write_variant

PAGE = (ROOT / "docs/reference/results.md").read_text(encoding="utf-8")
BODIES = {
    "wrong-output": "return torch.zeros(4, 64, dtype=torch.bfloat16)",
    "exception": "raise ValueError('import failed: gfx950 rejects nothing')",
    "crash": "os._exit(7)",
    "import-failed": "return (",
}


def test_every_code_is_documented():
    documented = re.findall(r"^\| `([\w-]+)` \|", PAGE, re.MULTILINE)
    assert {*get_args(FailureCode), *get_args(WarningCode)} <= set(documented)


def test_every_warning_has_the_severity_that_the_manual_gives_it():
    rows = re.findall(r"^\| `([\w-]+)` \| (note|unverified|failure) \|", PAGE, re.M)
    assert dict(rows) == SEVERITIES
    assert set(get_args(WarningCode)) <= SEVERITIES.keys()


def test_a_failure_has_its_code_whatever_its_text_says(tmp_path):
    for name, body in BODIES.items():
        write_variant(tmp_path, name, f"import os, torch  # stream\ndef custom_kernel(data):\n    {body}\n")
    done = harness("test", *(f"{name}.py" for name in BODIES), "--shape", SMALL, "--device=cpu", "--json", cwd=tmp_path)
    found = {name: (row["code"], row["warning_codes"]) for name, (row,) in by_variant(done.json).items()}
    assert found == {name: (name, []) for name in BODIES}


def test_a_gpu_is_known_by_its_whole_name():
    assert all(gpu_model(gpu.name) is gpu for gpu in GPU_MODELS)
    others = ["NVIDIA L40S", "NVIDIA GB200", "NVIDIA H200 NVL", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"]
    assert [gpu_model(name) for name in others] == [None] * 4


def test_a_variant_runs_on_the_chip_that_it_is_written_for():
    assert runs_on("gfx90a", "gfx90a") and runs_on("sm_90a", "sm_90")
    assert not runs_on("sm_90a", "sm_100") and not runs_on("gfx90a", "gfx90")
