"""Any checkout of aiter runs as it is: its own Python, tables and binaries, over our compiled operators."""

import math
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from harness.config.aiter import BINARIES_IN_CHECKOUT, Checkout
from harness.portable import aiter_files, observe
from harness.portable.aiter.asm_kernels import kernels
from harness.portable.aiter.hash_order import in_hash_order
from harness.portable.hip import hipcc
from tests.cli import git, harness
from tests.portable.aiter_worker import Problem, install, warned
from tests.portable.made_up_aiter import FILES, made_up_checkout, write
from tests.portable.triton_worker import in_worker

# In place of a GEMM, each of these kernels writes its own number into the output.
BINARY = """
#include <hip/hip_runtime.h>
extern "C" __global__ void first(__bf16* out) { out[0] = 1.0f; }
extern "C" __global__ void second(__bf16* out) { out[0] = 2.0f; }
"""
HEADER = "gfx,cu_num,M,N,K,splitK,kernelName\n"


def with_binaries(folder):
    write(made_up_checkout(folder), {"both.hip": BINARY})
    hipcc.run(["hipcc", "--genco", "both.hip", "-o", BINARIES_IN_CHECKOUT / "both.co"], folder)
    return folder


@in_worker("cpu")
def test_the_checkouts_own_table_chooses_among_its_own_binaries(tmp_path):
    aiter = install(with_binaries(tmp_path), binaries=True)

    def kernel_for(m, n, k):
        return aiter.gemm_a4w4(*Problem(m, n, k).a4w4)[0, 0].item()

    assert kernel_for(5, 64, 256) == 1  # m is padded to a row's
    assert kernel_for(16, 128, 256) == 2  # the row is in model_configs
    assert not observe.current().stand_in_gemm
    assert warned("asm_gemm_a4w4.cu did not run")
    assert Path(aiter.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).is_relative_to(aiter_files.root())

    write(tmp_path, {"mine.csv": f"{HEADER}gfx950,256,16,128,256,0,first\ngfx950,256,16,256,256,0,absent"})
    os.environ["AITER_CONFIG_GEMM_A4W4"] = str(tmp_path / "mine.csv")
    assert kernel_for(16, 128, 256) == 1
    with pytest.raises(RuntimeError, match=r"names absent\.co"):
        kernel_for(16, 256, 256)


@in_worker("cpu")
def test_a_checkout_without_binaries_or_ck_gets_no_other_commits(tmp_path):
    made_up_checkout(tmp_path)
    shutil.rmtree(tmp_path / "hsa")
    shutil.rmtree(tmp_path / "csrc/ck_gemm_a4w4_blockscale")
    aiter = install(tmp_path, binaries=True)
    problem = Problem(5, 64, 256)
    with pytest.raises(observe.Unsupported, match="a checkout that has no hsa/gfx950/f4gemm"):
        aiter.gemm_a4w4(*problem.a4w4)
    with pytest.raises(observe.Unsupported, match="a checkout that has no csrc/ck_gemm"):
        aiter.gemm_a4w4_blockscale(*problem.a4w4, problem.output())


@in_worker("cpu")
def test_ck_has_the_checkouts_kernels_that_its_table_names(tmp_path):
    multiply = install(made_up_checkout(tmp_path)).gemm_a4w4_blockscale
    problem = Problem(5, 64, 768)
    assert problem.is_answer(multiply(*problem.a4w4, problem.output(), kernelName="ck_small"))
    for name, cause in [("ck_smal", "has no kernel 'ck_smal'"), ("ck_in_no_row", "has no row")]:
        with pytest.raises(RuntimeError, match=cause):
            multiply(*problem.a4w4, problem.output(), kernelName=name)


@in_worker("cpu")
def test_its_python_runs_and_what_we_cannot_build_is_unsupported_by_name(tmp_path):
    aiter = install(made_up_checkout(tmp_path))
    assert aiter.ops.shuffle.shuffle_weight(None, new_option=7) == 7
    assert aiter.core.ARCH == "gfx950"
    assert (int(aiter.QuantType.made_up), f"{aiter.QuantType(3)}") == (4, "QuantType.per_1x32")
    assert {"gemm_a4w4", "layer_norm", "QuantType", "core"} <= set(aiter.__all__)
    assert observe.take() == observe.Observed()
    assert math.isnan(aiter.test_common.get_trace_perf(None, 5))
    assert warned("they print nan")
    x = torch.zeros(1, device="cuda")
    for name, use in {
        "layer_norm": lambda: aiter.layer_norm(x),
        "this commit's csrc/kernels/quant_kernels.cu": lambda: aiter.dynamic_per_group_scaled_quant_fp4(x, x, x),
        "getPaddedM with the parameter step": lambda: aiter.padded_in_a_new_way(1, 1, 1, 0, 8),
    }.items():
        with pytest.raises(observe.Unsupported, match=name):
            use()


@in_worker("cpu")
def test_a_merge_into_a_folder_that_workers_share_is_unsupported(tmp_path):
    core = FILES["aiter/jit/core.py"].replace("/tmp/aiter_configs/", f"{tmp_path}/shared")
    aiter = install(made_up_checkout(tmp_path, {"aiter/jit/core.py": core}))
    with pytest.raises(observe.Unsupported, match="other workers may replace"):
        aiter.gemm_a4w4(*Problem(5, 64, 256).a4w4)


def test_a_checkout_is_identified_by_its_commit_and_by_its_contents(tmp_path):
    one, other = (Checkout(made_up_checkout(tmp_path / name) / "aiter") for name in ("one", "other"))
    write(other.root, {"aiter/jit/build/left.o": "", "aiter/jit/built.so": "", "aiter/__pycache__/a.pyc": ""})
    assert one.version == other.version
    assert one.version.startswith("files-")

    git(one.root, "init")
    git(one.root, "add", ".")
    git(one.root, "commit", "-m", "Start")
    commit = git(one.root, "rev-parse", "HEAD")[:10]
    versions = [one.version]
    for name in ("aiter/ops/shuffle.py", "aiter/configs/new.csv", "hsa/gfx950/f4gemm/both.co", "csrc/include/a.h"):
        write(one.root, {name: "changed"})
        versions.append(one.version)
    assert versions[0] == commit
    assert len(set(versions)) == len(versions)
    assert all(version.startswith(f"{commit}+") for version in versions[1:])


@pytest.mark.parametrize(
    ("name", "changes_version"),
    [("accepted.csv", False), (".github/audit.xml", False), ("triton.py", True), ("hsa/gfx942/a.csv", True)],
)
def test_an_untracked_file_changes_the_version_unless_it_is_data_beside_the_sources(tmp_path, name, changes_version):
    clone = made_up_checkout(tmp_path)
    git(clone, "init")
    git(clone, "add", ".")
    git(clone, "commit", "-m", "Start")
    write(clone, {name: "new"})
    assert ("+" in Checkout(clone / "aiter").version) == changes_version


def test_doctor_names_what_a_checkout_lacks(tmp_path):
    shutil.rmtree(made_up_checkout(tmp_path / "clone") / "hsa")
    (tmp_path / "harness.yaml").write_text("aiter_source: clone")
    said = harness("doctor", "--device", "cpu", cwd=tmp_path).said
    assert "configs, of files-" in said
    assert "the assembly GEMM is unsupported: the checkout has no hsa/gfx950/f4gemm" in said


def test_the_table_of_kernels_is_the_leaderboards_own(aiter_checkout, monkeypatch):
    ours = list(kernels().items())
    monkeypatch.setattr(aiter_files.setup, "checkout", Checkout(aiter_checkout / "aiter"))
    assert list(kernels().items()) == ours


MAP = """
#include <iostream>
#include <string>
#include <unordered_map>
int main() {
  std::unordered_map<std::string, int> map;
  for (std::string key; std::cin >> key;) map.insert({key, 0});
  for (const auto& entry : map) std::cout << entry.first << " ";
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_ties_are_broken_in_the_order_of_the_real_map(tmp_path):
    subprocess.run(["g++", "-x", "c++", "-", "-o", tmp_path / "map"], input=MAP, text=True, check=True)
    for count in (1, 13, 14, 35, 60, 300):
        keys = [f"{'k' * (number % 19)}{number % 290}" for number in range(count)]
        assert in_hash_order(keys) == subprocess.check_output(tmp_path / "map", input=" ".join(keys), text=True).split()
