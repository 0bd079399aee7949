"""A checkout's C++ host code never runs without ROCm, so only a version that ours follows can pass."""

import importlib

import pytest
from hypothesis import given, strategies as st

from harness.config.aiter_host_code import CK_GEMM_BY_ID, PADDING, fingerprint
from harness.portable import observe
from harness.portable.aiter import followed, replaced_files
from tests.cli import harness, write_variant
from tests.portable.aiter_worker import Problem, install
from tests.portable.made_up_aiter import FILES, made_up_checkout, write
from tests.portable.triton_worker import in_worker

TOKENS = [
    "int",
    "f",
    "(",
    "int",
    "m",
    ")",
    "{",
    "puts",
    "(",
    '"a // b"',
    ")",
    ";",
    "return",
    "m",
    "++",
    "+",
    "1",
    ";",
    "}",
]
CODE = "#define STEP (16)\n" + " ".join(TOKENS)
GAPS = [" ", "\n\t", " \\\n ", ' // it\'s "so"\n', " /* one\n// two */ "]
VARIANT = """
import aiter, reference

def custom_kernel(data):
    aiter.get_padded_m(4, 64, 128, 0)
    return reference.ref_kernel(data)
"""


@given(st.lists(st.sampled_from(GAPS), min_size=len(TOKENS), max_size=len(TOKENS)))
def test_comments_and_layout_do_not_count(gaps):
    laid_out = "".join(token + gap for token, gap in zip(TOKENS, gaps, strict=True))
    assert fingerprint(f"// 2026\n  #define  STEP (16) // rows\n{laid_out}") == fingerprint(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("16", "32"), ("// b", "// c"), ("a //", "a  //"), ("++ +", "+ ++"), ("STEP (", "STEP("), ("\n", " ")],
)
def test_any_other_change_counts(old, new):
    assert fingerprint(CODE.replace(old, new)) != fingerprint(CODE)


def test_a_right_answer_on_other_host_code_is_unverified(tmp_path):
    made_up_checkout(tmp_path / "clone", {PADDING: CODE})
    (tmp_path / "harness.yaml").write_text("aiter_source: clone")
    variant = write_variant(tmp_path, "mine", VARIANT)
    done = harness("test", variant, "--shape", "4x64x128", "--device", "cpu", "--json", cwd=tmp_path)
    [result] = done.json["results"]
    assert (done.code, result["status"], result["code"]) == (3, "unverified", "other-host-code")
    assert "csrc/py_itfs_cu/gemm_common.cu did not run" in result["message"]


@in_worker("cpu")
def test_a_gate_is_told_that_the_generator_of_the_assembly_gemms_table_did_not_run(tmp_path):
    install(made_up_checkout(tmp_path))
    importlib.import_module("aiter")
    assert "hsa/codegen.py" in replaced_files(["aiter.gemm_a4w4_asm"])


@in_worker("cpu")
def test_a_compiled_module_that_is_imported_directly_is_checked_too(tmp_path):
    install(made_up_checkout(tmp_path))
    problem = Problem(5, 64, 768)
    module = importlib.import_module("aiter.jit.module_gemm_a4w4_blockscale_tune")
    module.gemm_a4w4_blockscale_tune(*problem.a4w4, problem.output(), 1)
    [warning] = [text for text, code in observe.take().coded_warnings.items() if code == "other-host-code"]
    assert CK_GEMM_BY_ID in warning


@in_worker("cpu")
def test_ck_is_not_chosen_by_the_row_of_another_chip(tmp_path):
    table = "aiter/configs/a4w4_blockscale_tuned_gemm.csv"
    install(made_up_checkout(tmp_path, {table: FILES[table] + "gfx1250,256,16,64,768,0,ck_in_no_row\n"}))
    from harness.portable.aiter.tuning_table import get_GEMM_config

    assert get_GEMM_config(16, 64, 768)["kernelName"] == "ck_small"


def test_the_leaderboards_host_code_passes_with_a_new_comment(aiter_checkout, tmp_path):
    clone = made_up_checkout(tmp_path / "clone")
    for source, known in followed.FOLLOWED.items():
        code = (aiter_checkout / source).read_text()
        assert fingerprint(code) in known
        write(clone, {source: f"// A new comment.\n{code}"})
    (tmp_path / "harness.yaml").write_text("aiter_source: clone")
    variant = write_variant(tmp_path, "mine", VARIANT)
    done = harness("test", variant, "--shape", "4x64x128", "--device", "cpu", cwd=tmp_path)
    assert done.code == 0, done.said
