"""Work on two streams is unordered without an event or a wait, through HIP and through torch."""

import contextlib
import textwrap

import pytest
import torch

from harness.portable.cuda_on_cpu import streams
from harness.portable.observe import KernelFault
from tests.cli import by_variant, harness, write_variant
from tests.portable.hip_loading import load


@contextlib.contextmanager
def racing(is_race, message):
    """Watch the block for races. With `is_race` it must fail with this message, and otherwise it must not fail."""
    expectation = pytest.raises(KernelFault, match=message) if is_race else contextlib.nullcontext()
    with expectation, streams.watching():
        yield


@pytest.mark.parametrize(
    ("order", "is_race"),
    [
        ("nothing", True),
        ("early event", True),
        ("host waits for other stream", True),
        ("blocking stream", False),
        ("event", False),
        ("host waits for event", False),
        ("host waits for stream", False),
        ("host waits for device", False),
        ("copy to host", False),
    ],
)
def test_a_memset_and_a_kernel_on_another_stream(order, is_race):
    module = load("streams", "cpu")
    x = torch.full((4,), 7, dtype=torch.int32)
    with racing(is_race, r"test_streams.py:\d+: HIP kernel add_one on stream \d+ has a race with hipMemset on the def"):
        module.zero_then_add(x, order)
        assert x.tolist() == [1] * 4


@pytest.mark.parametrize(("shift", "atomically", "is_race"), [(1, False, True), (2, False, False), (1, True, False)])
def test_kernels_race_only_on_the_same_bytes_and_not_with_atomics(shift, atomically, is_race):
    module = load("streams", "cpu")
    x = torch.zeros(4, dtype=torch.int32)
    with racing(is_race, "it writes bytes of argument 1 that the other reads"):
        module.side_by_side(x, shift, atomically)
    assert x.sum() == 4


@pytest.mark.parametrize("in_order", [True, False])
def test_the_nodes_of_a_graph_are_ordered_only_by_their_dependencies(in_order):
    module = load("streams", "cpu")
    x = torch.zeros(1, dtype=torch.int32)
    with racing(not in_order, "on node 2 of a graph has a race with HIP kernel add_one on node 1"):
        module.two_nodes(x, in_order)
        assert x.item() == 4


VARIANT = """
import torch, triton, triton.language as tl
from reference import ref_kernel

@triton.jit
def copy(source, target):
    at = 256 * tl.program_id(0) + tl.arange(0, 256)
    tl.store(target + at, tl.load(source + at))

def custom_kernel(data):
    c = ref_kernel(data)
    out = torch.empty_like(c)
    main, side = torch.cuda.current_stream(), {stream}
{body}
    return out
"""
ON_SIDE = "with torch.cuda.stream(side):\n    copy[(2,)](c, out)\n"
FORK = "side.wait_stream(main)\n"
JOIN = "main.wait_stream(side)\n"
HALVES = FORK + "with torch.cuda.stream(side):\n    out[:, :{}] = c[:, :{}]\nout[:, 64:] = c[:, 64:]\n" + JOIN
GRAPH = """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = c * 2
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.div(doubled, 2, out=out)
    {}
    out.mul_(1)
graph.replay()
"""
# The body of each variant, and the start of its message if it has a race.
BODIES = {
    "forks_and_joins": (FORK + ON_SIDE + JOIN + "out = out * 1", None),
    "never_forks": (ON_SIDE + JOIN, "never_forks.py:15: Triton kernel copy on stream 1 has a race with torch."),
    "never_joins": (
        FORK + ON_SIDE + "out = out * 1",
        "never_joins.py:17: torch.mul on the default stream has a race with Triton kernel copy on stream 1 at "
        "never_joins.py:16: it reads bytes of target that the other writes",
    ),
    "returns_early": (FORK + ON_SIDE, "the harness's torch.clone on the default stream has a race with Triton kernel"),
    "starts_early": ("with side:\n    data[0].sum()\nout = c\n" + JOIN, "starts_early.py:15: torch.sum on stream"),
    "uses_events": ("main.record_event().wait(side)\n" + ON_SIDE + "side.record_event().synchronize()\nout += 0", None),
    "waits_by_reading": ("c[0, 0].item()\n" + ON_SIDE + "with side:\n    out.cpu()\nout += 0", None),
    "shares_no_bytes": (HALVES.format(64, 64), None),
    "shares_a_column": (HALVES.format(65, 65), "shares_a_column.py:17: torch.copy_ on the default stream has a race"),
    "joins_in_a_graph": (GRAPH.format("torch.cuda.current_stream().wait_stream(side)"), None),
    "races_in_a_graph": (GRAPH.format(""), "races_in_a_graph.py:23: torch.mul_ on the default stream has a race"),
    "compiles": (FORK + ON_SIDE + JOIN + "out = torch.compile(lambda x: x * 1, fullgraph=True)(out)", None),
}


def check(folder, files):
    return by_variant(harness("test", *files, "--shape", "4x128x256", "--json", cwd=folder).json)


def variant(folder, name, body, stream="torch.cuda.Stream()"):
    return write_variant(folder, name, VARIANT.format(stream=stream, body=textwrap.indent(body, "    ")))


EAGER = [name for name in BODIES if name != "compiles"]


@pytest.mark.parametrize(
    "names", [EAGER, pytest.param(["compiles"], marks=pytest.mark.slow)], ids=["eager", "compiled"]
)
def test_torchs_streams_through_the_command(tmp_path, names):
    rows = check(tmp_path, [variant(tmp_path, name, BODIES[name][0]) for name in names])
    for name in names:
        (row,) = rows[name]
        message = BODIES[name][1]
        assert row["status"] == ("fail" if message else "pass"), (name, row.get("message"))
        if message:
            assert row["message"].startswith(message)


def test_a_stream_that_the_source_does_not_show_leaves_its_first_call_unverified(tmp_path):
    hidden = variant(tmp_path, "hidden", FORK + ON_SIDE + JOIN, stream='getattr(torch.cuda, "Stream")()')
    (row,) = check(tmp_path, [hidden])["hidden"]
    assert any("races between streams were not looked for" in warning for warning in row["warnings"])
