"""Without a GPU the gate judges what the machine code does."""

import pytest

from harness.analysis.gate.judgement import judge
from harness.analysis.gate.verdicts import Policy
from harness.analysis.stats.noise import noise_for
from harness.config.settings import CountLimits
from harness.config.thresholds import Thresholds
from tests.answers import ANSWER, SHAPE
from tests.cli import git, harness, write_variant
from tests.runs import counted_run, kernel_launch, library_launch

# The answer comes from aiter. The kernel beside it is what changes.
TEMPLATE = '''
import torch

SOURCE = """
extern "C" __global__ void shuffle(const int* in, int* out) {
  __shared__ int tile[2048];
  int lane = threadIdx.x, value = in[lane];
  value = in[4096 + lane + value];
  tile[lane] = value;
  __syncthreads();
  out[lane] = tile[(63 - lane)];
}
"""
shuffle = torch.cuda._compile_kernel(SOURCE, "shuffle")
given, made = torch.zeros(2, 8192, dtype=torch.int32, device="cuda")

def custom_kernel(data):
    shuffle(grid=(1, 1, 1), block=(64, 1, 1), args=[given, made])
    return answer(data)
'''
EDITS = {
    "doubled": [("value = in[lane];", "value = in[lane] + ((const volatile int*)in)[lane];")],
    "strided": [("in[lane]", "in[32 * lane]")],
    "conflicting": [("tile[lane]", "tile[32 * lane]"), ("tile[(63", "tile[32 * (63")],
    "launching": [("    return", "    made.zero_()\n    return")],
    "commented": [("  int lane", "  // Reverse the lanes.\n\n  int lane"), ("def custom", "# The entry.\ndef custom")],
    "crowded": [("tile[2048]", "tile[16000]")],
}


@pytest.fixture(scope="module", params=["auto", "on_request"])
def gate(request, tmp_path_factory):
    """Whether estimates were made, and each edit's outcome, exit code and details."""
    folder = tmp_path_factory.mktemp("counts")
    variants = {name: f"{name}.py" for name in EDITS}
    (folder / "harness.yaml").write_text(f"variants: {variants}\nestimates: {request.param}\n")
    for name in EDITS:
        write_variant(folder, name, ANSWER + TEMPLATE)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(folder, *arguments)
    for name, edits in EDITS.items():
        source = TEMPLATE
        for edit in edits:
            source = source.replace(*edit)
        write_variant(folder, name, ANSWER + source)
    done = harness("gate", "HEAD", "--shape", SHAPE, "--device", "cpu", "--json", cwd=folder)
    assert done.code in (1, 3) and not done.json["timed"], done.said
    verdicts = done.json["variants"]
    found = {each["variant"]: (each["outcome"], each["exit_code"], " ".join(each["details"])) for each in verdicts}
    return request.param == "auto", found


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("doubled", "gate.counts.requested_bytes"),
        ("strided", "gate.counts.cache_lines"),
        ("conflicting", "shuffle: 124 cycles of LDS bank conflicts, up from 0"),
        ("launching", "3 launches, up from 2"),
        ("crowded", "has an occupancy of 1"),
    ],
)
@pytest.mark.slow
def test_it_names_what_grew_and_only_a_faster_estimate_excuses_it(gate, name, words):
    estimated, verdicts = gate
    outcome, code, details = verdicts[name]
    assert words in details
    assert (outcome, code) in ([("slower", 1), ("undecided", 3)] if estimated else [("heavier", 1)])


@pytest.mark.slow
def test_comments_change_no_figure(gate):
    estimated, verdicts = gate
    assert verdicts["commented"] == ("same" if estimated else "correct", 0, "")


def gated(before, after, limits=None, **policy):
    """The gate on two sides that have counts and no estimates."""
    base, new = counted_run({"a": before}), counted_run({"a": after}, number=1)
    for result in (*base.results, *new.results):
        result.estimate = None
    policy = Policy(counts=CountLimits(**(limits or {})), **policy)
    judgement = judge(base, new, Thresholds.everywhere(0.02), noise_for(new), policy)
    return judgement.exit_code, " ".join(judgement.variants[0].details)


def test_each_count_has_its_own_limit():
    before, after = [kernel_launch(lines=1000)], [kernel_launch(lines=1051)]
    assert gated(before, [kernel_launch(lines=1050)])[0] == 0
    assert gated(before, after)[0] == gated(before, after, {"requested_bytes": None})[0] == 1
    assert gated(before, after, {"cache_lines": "6%"})[0] == gated(before, after, {"cache_lines": None})[0] == 0
    assert gated(before, after, accepted={"a": "on purpose"})[0] == 0


def test_a_large_kernel_hides_no_loss_of_a_small_one_but_work_may_move():
    def call(small, large):
        return [kernel_launch("small", lines=small), kernel_launch("large", lines=large)]

    code, said = gated(call(10, 10_000), call(20, 10_000))
    assert (code, "small: 20 cache lines touched, up from 10" in said) == (1, True)
    assert gated(call(10, 10_000), call(20, 9_000))[0] == 0
    assert gated([kernel_launch("old", lines=10)], [kernel_launch("renamed", lines=20)])[0] == 1


def test_a_kernel_that_replaces_a_library_call_is_judged_by_its_bytes():
    assert gated([library_launch(4096)], [kernel_launch(lines=32, loaded_bytes=4096)])[0] == 0
    assert gated([library_launch(4096)], [kernel_launch(lines=32, loaded_bytes=8192)])[0] == 1


def test_counts_are_no_time_and_missing_counts_are_no_pass():
    assert gated([kernel_launch()], [kernel_launch()], require_timing=True)[0] == 3
    uncounted = kernel_launch()
    uncounted.counts = None
    assert gated([uncounted], [kernel_launch()])[0] == 3


def test_a_bad_limit_names_its_key(tmp_path):
    (tmp_path / "harness.yaml").write_text("gate:\n  counts:\n    waits: lots\n")
    done = harness("gate", cwd=tmp_path)
    assert (done.code, "harness.yaml:3: gate.counts.waits: 'lots' is not a threshold" in done.said) == (2, True)
