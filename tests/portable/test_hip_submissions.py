"""Whole HIP submissions through the real command."""

import re
from pathlib import Path

import pytest

from tests.cli import ROOT, by_variant, harness, write_variant
from tests.portable.hip_loading import line_of

HIP_MFMA = ROOT / "variants" / "hip_mfma.py"
FOLDER = Path(__file__).parent / "hip_submissions"
STYLES = sorted(FOLDER.glob("*.py"))
RAGGED = "70x128x320"  # rows past a tile, half a step of K, and padded scales


def results(folder, *variants, shapes=(RAGGED,), **env):
    """Run `harness test`, and return each variant's results by its name."""
    options = [f"--shape={shape}" for shape in shapes]
    return by_variant(harness("test", *variants, *options, "--json", cwd=folder, env=env).json)


def edited(folder, name, original, old, new):
    """Write a variant that is a file with one text replaced, and return its path."""
    assert old in original.read_text()
    return write_variant(folder, name, original.read_text().replace(old, new))


@pytest.mark.slow
def test_hip_mfma_is_exact_and_fails_without_its_barrier(tmp_path):
    racy = edited(tmp_path, "racy", HIP_MFMA, "__syncthreads();", "")
    rows = results(tmp_path, HIP_MFMA, racy, shapes=["1x64x64", RAGGED])
    assert len(rows["hip_mfma"]) == 2
    for row in rows["hip_mfma"]:
        assert (row["status"], row["max_error"], row["fidelity"]) == ("pass", 0, "emulated")
        assert not row["warnings"]
    for row in rows["racy"]:
        assert row["status"] == "fail"
        assert "is a barrier missing?" in row["message"]


def test_the_rest_of_rocm_is_unsupported_even_if_caught(tmp_path):
    attempts = {
        "libhipblaslt": "import ctypes; ctypes.CDLL('libhipblaslt.so')",
        "hipcc": "import subprocess; subprocess.run(['hipcc', '-E', 'x.hip'])",
        "hipMallocManaged": "import ctypes; ctypes.CDLL('libamdhip64.so').hipMallocManaged(None, 0, 0)",
    }
    template = "try:\n    {}\nexcept Exception:\n    pass\nfrom reference import ref_kernel as custom_kernel\n"
    files = [write_variant(tmp_path, f"way{i}", template.format(line)) for i, line in enumerate(attempts.values())]
    rows = results(tmp_path, *files)
    for file, name in zip(files, attempts, strict=True):
        assert rows[file.stem][0]["status"] == "unsupported"
        assert name in rows[file.stem][0]["message"]


@pytest.mark.slow
def test_submissions_in_other_styles_pass(tmp_path):
    rows = results(tmp_path, *STYLES, HARNESS_CLANG="none")
    assert {name: (row["status"], row["message"]) for name, (row,) in rows.items()} == {
        file.stem: ("pass", "") for file in STYLES
    }
    for (row,) in rows.values():
        assert any(call.startswith("HIP kernel") for call in row["calls"])


@pytest.mark.slow
def test_a_store_out_of_bounds_is_not_hidden_by_a_fallback(tmp_path):
    careless = edited(tmp_path, "careless", FOLDER / "fused_op_sel.py", "out_row < m", "true")
    launch = "module.run(a, b, scales, c)"
    fallback = f"try: {launch}\n    except Exception: return __import__('reference').ref_kernel(data)"
    edited(tmp_path, "careless", careless, launch, fallback)
    (row,) = results(tmp_path, careless)["careless"]
    assert row["status"] == "fail"
    assert f"{line_of(careless, 'c[out_row * n')}: HIP kernel fused<16, hip_bfloat16> stores outside" in row["message"]


@pytest.mark.slow
def test_a_competitors_kernel_is_rejected_as_on_gfx950_and_runs_once_mended(tmp_path, samples):
    original = samples / "submissions" / "hip_mfma_650752.py"
    text, count = re.subn(r"&([ab]_reg)\[(\d)\]", r"(char*)&\1 + \2", original.read_text())
    rows = results(tmp_path, original, write_variant(tmp_path, "mended", text), shapes=["70x128x512"])
    (fallen_back,) = rows[original.stem]
    (mended,) = rows["mended"]
    assert (count, fallen_back["status"], mended["status"]) == (4, "unverified", "pass")
    error = f"{original.name}:131: gfx950 rejects the HIP source: address of vector element requested"
    assert any(error in warning for warning in fallen_back["warnings"])
    assert "HIP kernel mxfp4_gemm_mfma_opt" in set(mended["calls"]) - set(fallen_back["calls"])
    assert not mended["warnings"]


COPYING = '''
import os, torch
from reference import ref_kernel
from torch.utils.cpp_extension import load_inline
{assignment}
SOURCE = r"""
using Words = int __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(4)));
__device__ Sums by_name(Words, Words, Sums, int, int, int, int, int, int)
    __asm("llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4");
__global__ void copy(const int* from, int* to, int words) {{
  const int at = blockIdx.x * 64 + threadIdx.x, zero = by_name({{}}, {{}}, {{}}, 4, 4, 0, 127, 0, 127)[0];
  int word;
  if (at == 1) printf("%s has %d words, %.1f\\n", "it", words, 2.5f);
  asm volatile("global_load_dword %0, %1, off{wait}" : "=v"(word) : "v"(from + at));
  to[at] = word + zero;
}}
void run(at::Tensor from, at::Tensor to) {{
  copy<<<from.numel() / 128, 64>>>((int*)from.data_ptr(), (int*)to.data_ptr(), from.numel() / 2);
}}
"""
module = load_inline("copying", "void run(at::Tensor, at::Tensor);", SOURCE, functions=["run"])
def custom_kernel(data):
    answer = ref_kernel(data).contiguous()
    module.run(answer, out := torch.empty_like(answer))
    return out
'''


@pytest.mark.slow
def test_printf_is_shown_a_missing_wait_fails_at_its_line_and_the_architecture_must_be_assigned(tmp_path):
    assignment = 'os.environ.setdefault("PYTORCH_ROCM_" + "ARCH", "gfx950")'
    waits = write_variant(tmp_path, "waits", COPYING.format(assignment="", wait=r"\ns_waitcnt vmcnt(0)"))
    hasty = write_variant(tmp_path, "hasty", COPYING.format(assignment=assignment, wait=""))
    done = harness("test", waits, hasty, "--shape", "4x64x64", "--json", cwd=tmp_path)
    (passed,) = by_variant(done.json)["waits"]
    (failed,) = by_variant(done.json)["hasty"]
    assert (passed["status"], failed["status"]) == ("pass", "fail")
    assert "it has 128 words, 2.5" in " ".join(passed["warnings"])
    assert line_of(hasty, "to[at] = word") in failed["message"]
    assert "s_waitcnt" in failed["message"]
    assert "does not set PYTORCH_ROCM_ARCH" in " ".join(passed["warnings"])
    assert "does not set PYTORCH_ROCM_ARCH" not in " ".join(failed["warnings"])
