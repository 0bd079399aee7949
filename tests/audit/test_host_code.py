"""`harness audit --since` gives no verdict on a change to a file that the GEMMs need and the audit cannot run."""

import json
import re

import pytest

from harness.config.aiter import Checkout
from harness.config.aiter_host_code import ASM_GEMM, CK_GEMM
from harness.model.audit import FAMILIES
from harness.workflows.audit.host_code import changed_host_code
from tests.audit.checkout import ACCEPTED
from tests.cli import git, harness
from tests.portable.made_up_aiter import write

RECIPES = "aiter/jit/optCompilerConfig.json"
CK_BINDINGS = "csrc/pybind/gemm_a4w4_blockscale_pybind.cu"
BINDINGS = "#define GEMM_A4W4_BLOCKSCALE_PYBIND \\\n  def({});\n#define MHA_PYBIND \\\n  def({});\n"


def recipes(flag="-O3", other_flag="-O3"):
    sources = ["f'{AITER_CSRC_DIR}/pybind/gemm_a4w4_blockscale_pybind.cu'"]
    return json.dumps({"module_gemm_a4w4_blockscale": {"srcs": sources, "flag": flag}, "module_mha": other_flag})


FILES = {
    "aiter/__init__.py": "",
    RECIPES: recipes(),
    "hsa/codegen.py": "sound",
    ASM_GEMM: '#include "aiter_tensor.h"',
    CK_GEMM: "",
    CK_BINDINGS: '#include "rocm_ops.hpp"',
    "csrc/include/aiter_tensor.h": "#include <aiter_hip_common.h>",
    "csrc/include/aiter_hip_common.h": "int sound;",
    "csrc/include/rocm_ops.hpp": BINDINGS.format(1, 1),
    "csrc/include/mha.h": "int sound;",
}


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "Host code")


@pytest.mark.parametrize(
    ("name", "text", "families"),
    [
        ("hsa/codegen.py", "broken", {"asm"}),
        ("csrc/include/aiter_hip_common.h", "int broken;", {"asm"}),
        ("csrc/include/aiter_hip_common.h", None, {"asm"}),
        ("csrc/py_itfs_cu/aiter_tensor.h", "int shadows_the_other;", {"asm"}),
        ("csrc/include/aiter_hip_common.h", "// a comment\nint sound;\n", set()),
        ("csrc/include/mha.h", "int broken;", set()),
        ("csrc/ck_gemm_a4w4_blockscale/gen_instances.py", "broken", {"ck"}),
        (CK_BINDINGS, "int broken;", {"ck"}),
        ("csrc/include/rocm_ops.hpp", BINDINGS.format(2, 1), {"ck"}),
        ("csrc/include/rocm_ops.hpp", BINDINGS.format(1, 2), set()),
        (RECIPES, recipes(flag="-O0"), {"asm", "ck"}),
        (RECIPES, "{", {"asm", "ck"}),
        (RECIPES, recipes(other_flag="-O0"), set()),
        ("aiter/jit/utils/cpp_extension.py", "broken", {"asm", "ck"}),
        ("aiter/jit/utils/mha_recipes.py", "broken", set()),
        ("aiter/__init__.py", "broken", set(FAMILIES)),
    ],
)
def test_a_change_is_a_finding_for_the_families_that_need_the_file(tmp_path, name, text, families):
    write(tmp_path, FILES)
    commit_all(tmp_path)
    if text is None:
        (tmp_path / name).unlink()
    else:
        write(tmp_path, {name: text})
    found = changed_host_code(Checkout(tmp_path / "aiter"), "HEAD")
    assert {family for family in found if found[family]} == families
    assert all(finding.signature.startswith(f"{name} ") for family in families for finding in found[family])


def test_a_new_commit_of_ck_is_a_finding_if_the_audit_builds_with_another_library(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_AITER", str(tmp_path / "set-up"))
    write(tmp_path / "set-up", {"ck/include/ck/ck.hpp": ""})
    clone = tmp_path / "clone"
    write(clone, FILES)
    commit_all(clone)
    (clone / "3rdparty/composable_kernel").mkdir(parents=True)
    git(clone, "update-index", "--add", "--cacheinfo", f"160000,{'a' * 40},3rdparty/composable_kernel")
    [finding] = changed_host_code(Checkout(clone / "aiter"), "HEAD")["ck"]
    assert finding.signature == f"3rdparty/composable_kernel {'a' * 40}"


@pytest.mark.parametrize("name", ["hsa/codegen.py", ASM_GEMM])
def test_a_change_gets_no_verdict_and_accepting_it_accepts_no_later_change(checkout, name):
    def audit(text):
        write(checkout, {name: text})
        return harness("audit", "--since", "HEAD", "--only", "a4w4/16x64x256", "--accepted", ACCEPTED, cwd=checkout)

    done = audit("first")
    assert done.code == 3, done.said
    repeat = re.search(r"\$ harness (.*)", done.out)[1].split()
    assert harness(*repeat, "--accepted", ACCEPTED, cwd=checkout).code == 3
    [signature] = re.findall("the signature `(.*?)`", done.said)
    with (checkout / ACCEPTED).open("a") as file:
        file.write(f"*,host-code,,,{signature},tested on an MI355X\n")
    assert audit("first").code == 0
    assert audit("second").code == 3
