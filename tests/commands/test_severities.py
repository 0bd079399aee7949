"""A pass means that the kernel was checked. What could not be checked is unverified, and exits 3."""

import csv
import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import harness as api
from tests.cli import SMALL, by_variant, environment, harness, keep_warm, write_variant

HEADER = "#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n"
IMPORTS = "import ctypes, torch, triton, triton.language as tl\nfrom reference import ref_kernel\n"
COPY = """
@triton.autotune(configs=[triton.Config({"BLOCK": block}) for block in BLOCKS], key=["n"])
@triton.jit
def copy(x, y, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 32)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n), mask=at < n)
"""
# Its grid suits blocks of 256 and more. It copies through a buffer that it keeps, where an earlier answer would lie.
AUTOTUNED = f"""{COPY}
kept = torch.zeros(4, 64, dtype=torch.bfloat16, device="cuda")

def custom_kernel(data):
    copy[(1,)](ref_kernel(data), kept, 256)
    return kept.clone()
"""
# It launches the winner directly, on a grid that it derives from the winner once.
KEEPS_WINNER = f"""{COPY}
copy[lambda meta: (256 // meta["BLOCK"],)](*torch.zeros(2, 256, dtype=torch.bfloat16, device="cuda"), 256)
BLOCK = copy.best_config.kwargs["BLOCK"]

def custom_kernel(data):
    out = torch.empty(4, 64, dtype=torch.bfloat16, device="cuda")
    copy.fn[(GRID,)](ref_kernel(data), out, 256, BLOCK)
    return out
"""
# The second configuration adds atomically, and so adds to what its trial left.
NOT_RESET = """
@triton.autotune(configs=[triton.Config({"ADDS": adds}) for adds in (False, True)], key=[])
@triton.jit
def put(x, y, ADDS: tl.constexpr):
    at = tl.arange(0, 256)
    if ADDS:
        tl.atomic_add(y + at, tl.load(x + at))
    else:
        tl.store(y + at, tl.load(x + at))

def custom_kernel(data):
    out = torch.zeros(4, 64, device="cuda")
    put[(1,)](ref_kernel(data).float(), out)
    return out.bfloat16()
"""
# The second kernel undoes the first only if both choose alike.
PAIR = "".join(
    f"""
@triton.autotune(configs=[triton.Config({{"STEP": step}}) for step in (1, 2)], key=[])
@triton.jit
def {name}(x, y, STEP: tl.constexpr):
    tl.store(y + (tl.arange(0, 256) + 256 {sign} STEP) % 256, tl.load(x + tl.arange(0, 256)))
"""
    for name, sign in (("there", "+"), ("back", "-"))
)
# Two kernels with six configurations each, which make more combinations than are checked.
MANY = "".join(
    f"""
@triton.autotune(configs=[triton.Config({{"UNUSED": number}}) for number in range(6)], key=[])
@triton.jit
def {name}(x, UNUSED: tl.constexpr):
    tl.store(x, tl.load(x))
"""
    for name in ("first", "second")
)
OVERRUN = """
@triton.jit
def overrun(x):
    tl.store(x + tl.arange(0, 1024), 0.0)
"""
REJECTED = """
@triton.jit
def odd(x):
    tl.store(x + tl.arange(0, 3), 0.0)
"""
GRAPH = """
def custom_kernel(data):
    out, graph = ref_kernel(data), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out.mul_(1)
    graph.replay()
    return out
"""


def calling(*lines, before=""):
    """A kernel that runs these lines, with the right answer in `out`."""
    body = "".join(f"    {line}\n" for line in ("out = ref_kernel(data)", *lines, "return out"))
    return f"{before}\ndef custom_kernel(data):\n{body}"


def caught(line, errors="Exception"):
    return "try:", f"    {line}", f"except {errors}:", "    pass"


# By name: the source, the status, the code, and words of the message.
VARIANTS = {
    "every_config_right": (f"BLOCKS = [256, 16, 512]\n{AUTOTUNED}", "pass", None, ""),
    "last_config_wrong": (f"BLOCKS = [256, 512, 16, 128]\n{AUTOTUNED}", "fail", "wrong-output", "copy (BLOCK=128"),
    "winner_kept": (f"BLOCKS = [256, 128]\n{KEEPS_WINNER}GRID = 256 // BLOCK", "pass", None, ""),
    "wrong_winner_kept": (f"BLOCKS = [256, 128]\n{KEEPS_WINNER}GRID = 1", "fail", "wrong-output", "BLOCK=128"),
    "not_reset": (NOT_RESET, "fail", "wrong-output", "ADDS=True"),
    "wrong_pair": (
        calling("there[(1,)](out, moved := out.clone())", "back[(1,)](moved, out)", before=PAIR),
        "fail",
        "wrong-output",
        "and back (STEP=2",
    ),
    "times_itself": (
        calling("triton.testing.do_bench(out.clone, warmup=0, rep=0.1)"),
        "unverified",
        "autotune-unchecked",
        "do_bench",
    ),
    "fault_caught": (
        calling(*caught("overrun[(1,)](out.clone())", "BaseException"), before=OVERRUN),
        "fail",
        "kernel-fault",
        "stores outside",
    ),
    "fallback": (calling(*caught("odd[(1,)](out)"), before=REJECTED), "unverified", "fallback", "gfx950 rejects"),
    "refused_word": (HEADER + calling("# upstream"), "fail", "server-refuses", '"stream"'),
    "same_word_elsewhere": (calling("# upstream"), "pass", None, ""),
    "other_board": (HEADER.replace("mxfp4-mm", "mixed-mla") + calling(), "fail", "server-refuses", "amd-mixed-mla"),
    "submitted_graph": (HEADER + GRAPH, "unverified", "server-may-refuse", "CUDA graphs"),
    "graph_in_a_comment": (
        HEADER + calling("'no CUDAGraph'", "x = 1 # torch.cuda.CUDAGraph was slower"),
        "pass",
        None,
        "",
    ),
    "graph_by_a_backend": (HEADER + calling("backend = 'cudagraphs'"), "unverified", "server-may-refuse", "graphs"),
    "graphs_switched_off": (HEADER + calling("mode = 'max-autotune-no-cudagraphs'"), "pass", None, ""),
    "graph_beside_a_string": (
        HEADER + calling("'größer'; make = torch.cuda.CUDAGraph"),
        "unverified",
        "server-may-refuse",
        "graphs",
    ),
    "graph_elsewhere": (GRAPH, "pass", None, ""),
    "flydsl": ("from _mlir import ir\n" + calling(), "unsupported", "unsupported-feature", "_mlir"),
    "not_scriptable": (
        calling("out = same(out)", before="@torch.jit.script\ndef same(x):\n    return (lambda: x)()"),
        "unverified",
        "partly-traced",
        "could not compile same",
    ),
    "scripted": (
        calling("out = same(out)", before="@torch.jit.script\ndef same(x):\n    return torch.empty_like(x).copy_(x)"),
        "pass",
        None,
        "",
    ),
    "adds_to_empty": (calling("out += torch.empty(2**22, device='cuda')[:64]"), "fail", "wrong-output", "nan"),
    "maximum_of_empty": (
        calling("out = torch.fmax(out, torch.empty_like(out))"),
        "fail",
        "guard",
        "gives large numbers",
    ),
    "flag_from_empty": (
        calling("out *= torch.empty(1, dtype=torch.int32, device='cuda') != 1"),
        "fail",
        "guard",
        "gives integers of 1",
    ),
    "adds_to_new": (calling("out += out.new(2**24)[:64] + out.new([0])"), "fail", "wrong-output", "nan"),
    "adds_to_empty_from_import": (
        calling("out += spare[:64]", before="spare = torch.zeros(1, device='cuda').new_empty(2**22)"),
        "fail",
        "wrong-output",
        "nan",
    ),
}
MIXING = {
    "out * torch.ones(64)": "error",
    "torch.cat([out, torch.ones(1, 64)])": "error",
    "torch.tensor(1.0).add_(out[0, 0])": "error",
    "torch.ones(4)[torch.zeros(2, dtype=torch.long, device='cuda')]": "error",
    "out.clone().__setitem__(torch.tensor([0]), torch.ones(1, 64, dtype=out.dtype))": "error",
    "torch.nn.Linear(64, 64)(out.float())": "error",
    "torch.nn.Linear(64, 64).cuda()(out.float())": "pass",
    "torch.nn.Linear(64, 64).to(out.device)(out.float())": "pass",
    "torch.nn.Linear(64, 64, device='cuda')(out.float())": "pass",
    "out * torch.Tensor([1] * 64)": "error",
    "out * torch.ones(64, pin_memory=True)": "error",
    "torch.ones(2) * torch.Tensor([1, 2]) * torch.ones(2).pin_memory()": "pass",
    "out * torch.ones(4, 64, pin_memory=True)[1].to('cuda', non_blocking=True)": "pass",
    "torch.nn.LayerNorm(64).to(out)(out)": "pass",
    "__import__('copy').deepcopy(torch.nn.Linear(64, 64)).cuda()(out.float())": "pass",
    "out * torch.FloatTensor([1] * 64)": "error",
    "assert isinstance((torch.LongTensor([1]) * torch.ones(1)).type(torch.FloatTensor), torch.FloatTensor)": "pass",
    "torch.tensor_split(out, torch.tensor([1, 2]))": "pass",
    "out * torch.tensor(2.0)": "pass",
    "out[torch.tensor([0, 1])]": "pass",
    "out.clone().__setitem__(0, torch.ones(64))": "pass",
    "out.clone().copy_(torch.ones(4, 64))": "pass",
    "torch.ones(256).view_as(out).to(out) * out": "pass",
    "torch.frombuffer(bytearray(4), dtype=torch.uint8) + torch.ones(4)": "pass",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("severities")
    for name, (text, *_) in VARIANTS.items():
        write_variant(folder, name, IMPORTS + text)
    write_variant(folder, "right", IMPORTS + calling())
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    files = [f"{name}.py" for name in VARIANTS]
    return by_variant(harness("test", *files, "--shape", SMALL, "--device", "cpu", "--json", cwd=folder).json)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_finding_gives_its_verdict(rows, name):
    (row,), (_, status, code, words) = rows[name], VARIANTS[name]
    assert (row["status"], row["code"]) == (status, code), row["message"]
    assert words in row["message"]
    if status == "pass":
        assert set(row["warning_codes"]) <= {"portability"}


@pytest.mark.gpu
def test_a_gpu_gives_the_same_verdicts_on_autotuning_and_new_memory(folder):
    names = ["every_config_right", "last_config_wrong", "winner_kept", "wrong_winner_kept", "adds_to_empty"]
    names += ["not_reset", "wrong_pair", "times_itself", "adds_to_empty_from_import", "graph_elsewhere", "scripted"]
    done = harness("bench", *(f"{name}.py" for name in names), "--shape", SMALL, "--rounds=1", "--json", cwd=folder)
    found = {name: row["status"] for name, (row,) in by_variant(done.json).items()}
    assert found == {name: VARIANTS[name][1] for name in names}


def test_no_timed_call_meets_poison(tmp_path, device):
    lines = [
        "new = torch.empty(2**24, device=out.device)  # too large to lie where the heap has old poison",
        "print(int(new[:64].isnan().all()), end='', file=open('calls', 'a'), flush=True)",
        "new.zero_()  # the allocator may hand this memory out again",
    ]
    write_variant(tmp_path, "counting", IMPORTS + calling(*lines))
    (tmp_path / "harness.yaml").write_text(
        "protocol: {min_samples: 20, benchmark: {max_samples: 20, warm_up_samples: 0}}"
    )
    options = ["--shape", SMALL, "--mode=benchmark", "--rounds=1", f"--device={device}"]
    assert harness("bench", "counting.py", *options, cwd=tmp_path).code == 0
    assert (tmp_path / "calls").read_text().startswith("1" + "0" * 20)


def test_operators_mix_devices_only_where_a_gpu_lets_them(tmp_path):
    files = [write_variant(tmp_path, f"v{index}", IMPORTS + calling(line)) for index, line in enumerate(MIXING)]
    results = harness("test", *files, "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path).json["results"]
    assert dict(zip(MIXING, (row["status"] for row in results), strict=True)) == MIXING
    assert all("same device" in row["message"] for row in results if row["status"] == "error")


@pytest.mark.parametrize("command", ["test", "bench", "profile", "inspect"])
def test_an_unverified_variant_exits_3(folder, command):
    device = [] if command == "inspect" else ["--device", "cpu"]
    done = harness(command, "submitted_graph.py", "--shape", SMALL, *device, cwd=folder)
    assert done.code == 3
    assert "submitted_graph: unverified on" in done.said


def test_the_gate_and_its_junit_give_no_verdict_on_an_unverified_variant(folder):
    files = ["graph_elsewhere.py", "submitted_graph.py"]
    done = harness("gate", *files, "--shape", SMALL, "--device=cpu", "--junit=-", cwd=folder)
    report = ElementTree.fromstring(done.out)
    assert (done.code, report.get("failures"), report.get("errors")) == (3, "0", "2")
    assert "No verdict (unverified: submitted_graph)" in done.out


def test_the_api_and_the_page_say_unverified(folder, monkeypatch):
    monkeypatch.chdir(folder)
    keep_warm(monkeypatch)
    run = api.test(["right.py", "fallback.py"], shapes=[SMALL], device="cpu")
    assert (run.exit_code, [row.status for row in run.results]) == (3, ["pass", "unverified"])
    assert harness("report", run.path, cwd=folder).code == 0
    assert "fallback could not be checked in full" in (folder / "reports" / "index.html").read_text()


@pytest.mark.parametrize(("name", "code"), [("refused_word", 1), ("submitted_graph", 3), ("fallback", 3)])
def test_tune_holds_a_variant_to_the_same_checks(folder, name, code):
    tunable = "TUNE = {'size': [1, 2]}\nTUNED = {}\n"
    write_variant(folder, f"tuned_{name}", IMPORTS + VARIANTS[name][0] + tunable)
    assert harness("tune", f"tuned_{name}.py", "--shape", SMALL, "--device", "cpu", cwd=folder).code == code


def test_tune_finds_what_only_a_ranked_call_shows(tmp_path):
    stale = "TUNE = {'size': [1, 2]}\nTUNED = {}\nkept = {}\n"
    lines = [
        "weights = kept.setdefault(data[1].data_ptr(), [tensor.clone() for tensor in data[1:]])",
        "out = ref_kernel((data[0], *weights))",
    ]
    write_variant(tmp_path, "stale", IMPORTS + calling(*lines, before=stale))
    done = harness("tune", "stale.py", "--shape", SMALL, "--device", "cpu", "--mode", "leaderboard", cwd=tmp_path)
    assert (done.code, "the best candidate on 4x64x128 was rejected by the full checks: fail" in done.said) == (
        1,
        True,
    ), done.said


@pytest.mark.gpu
def test_torch_compile_and_default_devices_work_beside_poison_on_a_gpu(tmp_path):
    copied = "x.new_empty(4, 64).copy_(torch.empty_like(x).copy_(x))"
    compiled = f"@torch.compile(fullgraph=True)\ndef same(x):\n    return {copied}"
    lines = ["with torch.device('cuda'):", "    out = torch.empty(4, 64, dtype=out.dtype).copy_(same(out))"]
    write_variant(tmp_path, "compiled", IMPORTS + calling(*lines, before=compiled))
    done = harness("bench", "compiled.py", "--shape", SMALL, "--rounds=1", cwd=tmp_path)
    assert done.code == 0, done.said


@pytest.mark.slow
def test_code_that_torch_compile_traced_in_part_is_unverified(tmp_path):
    for name, line in {"whole": "pass", "broken": "torch._dynamo.graph_break()"}.items():
        compiled = f"@torch.compile\ndef same(x):\n    {line}\n    return x * 1"
        write_variant(tmp_path, name, IMPORTS + calling("out = same(out)", before=compiled))
    done = harness("test", "whole.py", "broken.py", "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path)
    assert [(row["status"], row["code"]) for row in done.json["results"]] == [
        ("pass", None),
        ("unverified", "partly-traced"),
    ]
    assert done.code == 3


@pytest.mark.slow
def test_combinations_of_configurations_that_were_not_run_give_no_verdict(tmp_path):
    write_variant(tmp_path, "many", IMPORTS + calling("first[(1,)](out)", "second[(1,)](out)", before=MANY))
    done = harness("test", "many.py", "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path)
    (row,) = done.json["results"]
    assert (done.code, row["status"], row["code"]) == (3, "unverified", "autotune-unchecked")
    assert "11 of the 36 combinations" in row["message"]


def test_a_tolerance_that_accepts_zeros_does_not_let_zeros_pass(tmp_path):
    (tmp_path / "harness.yaml").write_text("tolerance: {atol: 1000}")
    write_variant(tmp_path, "right", IMPORTS + calling())
    write_variant(tmp_path, "zeros", IMPORTS + calling("out.zero_()"))
    done = harness("test", "right.py", "zeros.py", "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path)
    assert [(row["status"], row["warning_codes"]) for row in done.json["results"]] == [
        ("pass", ["weak-check"]),
        ("unverified", ["check-too-weak"]),
    ]


def test_a_script_that_catches_a_fault_or_a_lack_does_not_exit_0(tmp_path):
    fault = caught("overrun[(1,)](torch.zeros(4, device='cuda'))", "BaseException")
    write_variant(tmp_path, "fault", IMPORTS + OVERRUN + "\n".join(fault))
    write_variant(tmp_path, "lack", "\n".join(caught("import amdsmi")))
    codes = [harness("run", "--device", "cpu", f"{name}.py", cwd=tmp_path).code for name in ("fault", "lack")]
    assert codes == [1, 3]


def test_a_wrong_nan_is_not_shown_as_an_error_of_zero(folder):
    write_variant(folder, "one_nan", IMPORTS + calling("out[0, 0] = float('nan') if len(out) == 4 else out[0, 0]"))
    done = harness("test", "one_nan.py", "--shape", SMALL, "--shape", "8x64x128", "--device", "cpu", cwd=folder)
    assert "one_nan fail 1/2 not finite" in done.said
    errors = [
        row["max_error"] for row in csv.DictReader(io.StringIO(harness("export", "--format=csv", cwd=folder).out))
    ]
    assert errors == ["nan", "0.0"]


def test_the_emulators_wall_time_is_not_exported_as_a_kernel_time(folder):
    assert harness("bench", "every_config_right.py", "--shape", SMALL, "--device", "cpu", cwd=folder).code == 0
    (row,) = csv.DictReader(io.StringIO(harness("export", "--format", "csv", cwd=folder).out))
    assert (row["fidelity"], row["status"]) == ("emulated", "pass")
    assert [value for column, value in row.items() if column.endswith("_ns")] == [""] * 5


@pytest.mark.slow
def test_the_real_torch_compile_works_beside_poison():
    """As on a GPU, where nothing of torch.compile is replaced."""
    program = """
import torch
from harness.portable.poison import poisoning

graphs = []

@torch.compiler.disable(recursive=False)
def eager(x):
    return torch.empty_like(x)

@torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
def run(x):
    return eager(x.new_empty(4).copy_(x) + 1)

with poisoning():
    assert run(torch.ones(4)).isnan().all()
compiled = len(graphs)
run(torch.ones(4))
assert compiled == len(graphs) == 1
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)
