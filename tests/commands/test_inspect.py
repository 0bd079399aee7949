"""What gfx950's compilers and the leaderboard's server would say, found with no GPU."""

from importlib.metadata import version

import pytest

from tests.cli import SMALL, by_variant, git, harness, write_variant

# The answer comes from the reference. The kernel beside it is what gets compiled.
TEMPLATE = """\
#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
import torch, triton, triton.language as tl
from aiter.ops.triton.gemm.basic import gemm_afp4wfp4; from aiter.ops.triton.quant import dynamic_mxfp4_quant as quant

@triton.jit
def square(x_ptr, size: tl.constexpr):
    offsets = tl.arange(0, size)[:, None] * size + tl.arange(0, size)[None, :]
    x = tl.load(x_ptr + offsets)
    tl.store(x_ptr + offsets, tl.dot(x, x))

def custom_kernel(data):
    square[(1,)](torch.empty(512, 512, device="cuda", dtype=torch.float16), 32, num_warps=4)
    packed, scales = quant(data[0])
    weights, weight_scales = quant(data[1])
    return gemm_afp4wfp4.gemm_afp4wfp4(packed, weights, scales, weight_scales)
"""
HEADER = "#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n"
EDITS = {
    "fine": ("", ""),
    "cs_load": ("tl.load(x_ptr + offsets)", "tl.load(x_ptr + offsets, cache_modifier='.cs')"),
    "unknown_option": ("num_warps=4", "num_wraps=4"),
    "forbidden_word": ("import torch,", "# Upstream's idea\nimport torch,"),
    "wrong_board": ("amd-mxfp4-mm", "amd-mixed-mla"),
    "no_directive": ("#!POPCORN gpu MI355X\n", ""),
    "not_a_submission": (HEADER, "# Upstream's idea\nGRAPHS = lambda: torch.cuda.CUDAGraph()\n"),
    "graphs": ("import torch,", "GRAPHS = lambda: torch.cuda.CUDAGraph()\nimport torch,"),
    "zeroes": ("torch.empty", "torch.zeros"),
    "one_off": ("    packed,", "    vars(square).get('done') or torch.ones(1); square.done = True\n    packed,"),
}


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    files = [write_variant(folder, name, TEMPLATE.replace(*edit)) for name, edit in EDITS.items()]
    done = harness("inspect", *files, "--shape", SMALL, "--isa", "isa", "--json", cwd=folder)
    assert done.code == 1
    return folder, {name: row for name, (row,) in by_variant(done.json).items()}


def test_kernels_have_figures_and_library_calls_have_none(inspected):
    folder, rows = inspected
    kernel, *libraries = rows["fine"]["launches"]
    assert (rows["fine"]["status"], kernel["name"], kernel["grid"], kernel["threads"]) == (
        "pass",
        "square",
        [1, 1, 1],
        256,
    )
    assert (kernel["compiler"], kernel["isa"]) == (f"Triton {version('triton')}", None)
    assert {(launch["kind"], launch["resources"]) for launch in libraries} == {("library", None)}
    assert all(name in (folder / f"isa/fine/{SMALL}-1-square.s").read_text() for name in kernel["resources"]["mfma"])
    assert "v_mfma_f32" in harness("show", cwd=folder).out


def test_torchs_own_launches_count_unless_they_happen_once(inspected):
    names = {name: [launch["name"] for launch in row["launches"]] for name, row in inspected[1].items()}
    assert names["zeroes"] == ["torch.zeros", *names["fine"]]
    assert names["one_off"] == names["fine"]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("cs_load", "fail", "cs_load.py:9: gfx950 rejects"),
        ("unknown_option", "fail", "unknown_option.py:13: gfx950 rejects"),
        ("forbidden_word", "fail", '"stream", in any letter case and even in a comment (line 3)'),
        ("wrong_board", "fail", "names amd-mixed-mla, not amd-mxfp4-mm"),
        ("no_directive", "pass", "`#!POPCORN gpu MI355X` is missing"),
        ("graphs", "unverified", "CUDA graphs (line 3)"),
    ],
)
def test_refusals_name_their_line(inspected, name, status, words):
    if name == "cs_load" and not version("triton").startswith("3.6"):
        pytest.skip("newer versions of Triton than the leaderboard's take .cs")
    row = inspected[1][name]
    assert (row["status"], words in " ".join([row["message"], *row["warnings"]])) == (status, True), row


@pytest.mark.parametrize("name", ["forbidden_word", "wrong_board", "graphs"])
def test_a_refusal_says_how_to_leave_the_leaderboards_rules(inspected, name):
    row = inspected[1][name]
    assert "delete its `#!POPCORN` lines" in " ".join([row["message"], *row["warnings"]])


def test_the_leaderboards_rules_do_not_apply_to_an_ordinary_kernel(inspected):
    row = inspected[1]["not_a_submission"]
    assert (row["status"], row["warnings"]) == ("pass", [])


def test_the_verdict_table_has_no_empty_columns(inspected):
    lines = harness("show", cwd=inspected[0]).out.splitlines()
    header = next(line for line in lines if line.startswith("variant "))
    assert header.split() == ["variant", "verdict", "benchmark"]


@pytest.mark.gpu
def test_a_check_on_nvidia_has_gfx950s_verdict_too(tmp_path):
    with_ptx = TEMPLATE.replace(
        "tl.dot(x, x)", "tl.inline_asm_elementwise('mov.b16 $0, $1;', '=h,h', [x], x.dtype, True, 1)"
    )
    files = [write_variant(tmp_path, "fine", TEMPLATE), write_variant(tmp_path, "nvidia_only", with_ptx)]
    rows = by_variant(harness("test", *files, "--shape", SMALL, "--json", cwd=tmp_path).json)
    (fine,), (foreign,) = rows["fine"], rows["nvidia_only"]
    assert (fine["status"], fine["launches"][0]["name"]) == ("pass", "square")
    assert "gfx950" in " ".join([foreign["message"], *foreign["warnings"]])


@pytest.mark.slow
def test_the_built_in_variants_use_scaled_mfma_and_do_not_spill(tmp_path):
    done = harness("inspect", "--json", cwd=tmp_path)
    rows = by_variant(done.json)
    assert done.code == 0
    for row in (*rows["triton_fused"], *rows["hip_mfma"]):
        used = [launch["resources"] for launch in row["launches"] if launch["resources"]]
        assert any(name.startswith("v_mfma_scale") for each in used for name in each["mfma"])
        assert {(each["vgpr_spills"], each["sgpr_spills"], each["scratch"]) for each in used} == {(0, 0, 0)}


@pytest.mark.slow
def test_the_gate_fails_a_commit_that_costs_resources(tmp_path):
    def commit(sources, settings=""):
        for name, source in sources.items():
            write_variant(tmp_path, name, source)
        (tmp_path / "harness.yaml").write_text(
            f"variants: {dict(zip(sources, (f'{n}.py' for n in sources), strict=True))}\n{settings}"
        )
        for arguments in (["init"], ["add", "*.py", "*.yaml"], ["commit", "-m", "Change"]):
            git(tmp_path, *arguments)

    def gate(base):
        done = harness("gate", base, "HEAD", "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path)
        return done.code, {
            item["variant"]: (item["outcome"], " ".join(item["details"])) for item in done.json["variants"]
        }

    changed = {
        "spilling": TEMPLATE.replace("32, num_warps=4", "256, num_warps=2"),
        "no_mfma": TEMPLATE.replace("tl.dot(x, x)", "x"),
        "launching": TEMPLATE.replace(*EDITS["zeroes"]),
        "renamed": TEMPLATE.replace(*EDITS["one_off"]).replace("square", "product"),
    }
    room = "gate: {resources: {more_launches: 1}, counts: {estimate: null, memory_bytes: null}}"
    commit(dict.fromkeys(changed, TEMPLATE), room)
    commit(dict.fromkeys(changed, TEMPLATE))
    commit(changed)
    code, found = gate("HEAD~1")
    assert (code, found.pop("renamed")) == (1, ("correct", ""))
    assert {outcome for outcome, _ in found.values()} == {"heavier"}
    assert "square spills" in found["spilling"][1]
    assert "has an occupancy of 1" in found["spilling"][1]
    assert "no kernel uses MFMA" in found["no_mfma"][1]
    assert "5 launches, up from 4" in found["launching"][1]
    assert gate("HEAD~2")[1]["launching"][0] == "correct"
