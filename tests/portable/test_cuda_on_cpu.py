"""Code that says "cuda", on a machine with no GPU. These tests speak as a variant does."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.overrides import TorchFunctionMode

from harness.portable import observe, scaled_mm
from harness.portable.callers import package_outside
from harness.portable.cuda_on_cpu import compiler, is_host
from harness.problem.mxfp4 import inputs
from tests.portable.triton_worker import in_worker

on_cpu = in_worker("cpu")


def in_context():
    with torch.device("cuda"):
        return torch.ones(2)


def by_default():
    torch.set_default_device("cuda")
    return torch.ones(2)


@on_cpu
def test_every_way_to_ask_for_a_gpu_tensor_works_and_is_noted():
    one = torch.ones(2)
    ways = [
        lambda: torch.ones(2, device="cuda"),
        lambda: torch.full((2,), 1.0, device=torch.device("cuda", 0)),
        lambda: torch.tensor([1.0, 1.0], device=0),
        lambda: torch.ones_like(one, device="cuda:0"),
        lambda: one.new_ones(2, device="cuda"),
        lambda: one.cuda(non_blocking=True),
        lambda: one.to("cuda", torch.float16),
        lambda: one.to(device="cuda"),
        lambda: torch.ones(2, pin_memory=True).pin_memory(),
        lambda: torch.nn.LayerNorm(2).to("cuda").cuda().weight,
        lambda: torch.rand(2, generator=torch.Generator(device="cuda")).ceil(),
        in_context,
        by_default,
    ]
    for way in ways:
        assert way().tolist() == [1, 1]
        assert observe.take().fidelity == "emulated"
    assert torch._C._len_torch_function_stack() == 0


@on_cpu
def test_code_for_any_device_stays_native():
    a = inputs.generate(4, 64, 64, 1, torch.device("cpu"))[0]
    b = torch.zeros(a.shape, device=a.device).to(a.device).to(torch.float64).to(a)
    assert b.dtype == a.dtype
    assert b.device == a.device
    assert isinstance(torch.default_generator, torch.Generator)
    assert observe.take() == observe.Observed()


@on_cpu
def test_a_variant_sees_an_mi355x_and_torch_sees_the_truth():
    x = torch.ones(1, device="cuda")
    assert torch.cuda.is_available()
    assert torch.cuda.device_count() == 1
    assert torch.cuda.current_device() == 0
    assert x.is_cuda
    assert x.device == torch.device("cuda", x.get_device()) == torch.device("cuda", 0)
    properties = torch.cuda.get_device_properties(x.device)
    assert (properties.gcnArchName[:6], properties.multi_processor_count) == ("gfx950", 256)
    assert repr(x) == "tensor([1.])"
    assert not eval("torch.cuda.is_available() or x.is_cuda", {"__name__": "harness.worker", "torch": torch, "x": x})
    assert torch.version.hip.startswith("7.")
    assert torch.version.cuda is None
    assert eval("torch.version.hip", {"__name__": "torch.utils", "torch": torch}) == vars(torch.version)["hip"]
    with torch.device("meta"):
        assert torch.ones(1).device.type == "meta"


@on_cpu
def test_streams_and_events_keep_the_order_of_calls():
    side = torch.cuda.Stream()
    x = torch.zeros(1, device="cuda")
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    assert torch._C._cuda_getCurrentRawStream(0) == 0 != side.cuda_stream
    torch.backends.cuda.preferred_blas_library("hipblaslt")
    with torch.cuda.device(x.device), torch.cuda.stream(side), torch.cuda.nvtx.range("add"):
        x.add_(1).record_stream(side)
        assert torch._C._cuda_getCurrentRawStream(0) == side.cuda_stream
    torch.cuda.default_stream().wait_event(side.record_event(end))
    torch.cuda.synchronize()
    assert x.item() == 1
    assert end.query()
    assert start.elapsed_time(end) > 0


@on_cpu
def test_the_rest_is_unsupported_even_if_caught():
    with pytest.raises(observe.Unsupported):
        torch.cuda.get_rng_state()
    assert observe.take().unsupported == ["this use of torch.cuda on a CPU"]


@on_cpu
def test_torchs_scaled_gemm_is_unsupported_for_mx_formats_alone():
    scaled_mm.install()
    packed, scales = inputs.generate(4, 64, 64, 1, torch.device("cpu"))[3:]
    with pytest.raises(observe.Unsupported, match="_scaled_mm"):
        torch._scaled_mm(packed, packed.T, scales, scales, out_dtype=torch.bfloat16)
    ones = torch.ones(16, 16).to(torch.float8_e4m3fn)
    one = torch.tensor(1.0)
    assert torch._scaled_mm(ones, ones.T, one, one, out_dtype=torch.float32).unique().tolist() == [16]


@on_cpu
def test_a_profiler_and_a_function_mode_work_on_top():
    seen = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    with torch.profiler.profile() as profile, Watch():
        x = torch.ones(2, device="cuda").to("cuda")
        assert x.device.type == "cuda"
    assert seen[:2] == ["ones", "to"]
    assert "aten::ones" in {event.name for event in profile.events()}
    assert observe.take().unsupported == []


@triton.jit
def fill(out_ptr, value):
    tl.store(out_ptr, value)


def module_with_weight():
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(torch.ones(2))
    return module


@on_cpu
def test_a_host_tensor_is_refused_by_a_launch_however_it_was_made():
    gpu = torch.ones(2, device="cuda")
    ways = [
        torch.empty(2),
        torch.ones(2, device="cpu"),
        torch.tensor([1, 2]).float().view(1, 2)[0],
        torch.arange(2) * 2.0,
        torch.zeros_like(torch.ones(2)),
        torch.from_numpy(np.ones(2, np.float32)),
        torch.ones(2).new_zeros(2),
        gpu.cpu(),
        gpu.to("cpu"),
        gpu.to(torch.ones(2)),
        torch.as_tensor(gpu, device="cpu"),
        module_with_weight().weight,
    ]
    for host in ways:
        assert (is_host(host), host.is_cuda, host.device.type) == (True, False, "cpu")
        for launch in (lambda out: fill[(1,)](out, 5.0), lambda out: fill[(1,)](value=5.0, out_ptr=out)):
            with pytest.raises(ValueError, match=r"Pointer argument \(at 0\) cannot be accessed from Triton"):
                launch(host)
    assert not is_host(gpu)


@on_cpu
def test_a_host_tensor_reaches_the_gpu_as_a_copy():
    host = torch.ones(2)
    gpu = torch.ones(2, device="cuda")
    ways = [
        host.cuda(),
        host.to(gpu.device),
        host.to(device="cuda", dtype=torch.float32),
        host.to(gpu),
        host.type_as(gpu),
        torch.as_tensor(host, device="cuda"),
        torch.ones_like(host, device=gpu.device),
        torch.empty_like(gpu).copy_(host),
        gpu[torch.tensor([0, 1])] * torch.tensor(1.0),
        torch.ones(2, device=triton.runtime.driver.active.get_active_torch_device()),
        module_with_weight().cuda().weight.data,
        module_with_weight().to("cuda").weight,
        in_context(),
        by_default(),
    ]
    for moved in ways:
        fill[(1,)](moved, 5.0)
        assert (moved.is_cuda, moved.tolist()) == (True, [5, 1])
    pinned = host.pin_memory()
    fill[(1,)](pinned, 5.0)
    assert (pinned.is_cuda, pinned.tolist()) == (False, [5, 1])
    assert is_host(host)
    assert host.tolist() == [1, 1]


def traced(form):
    """Call a compiled function that adds two, check its answer, and return the warnings that it leaves."""
    observe.take()
    assert form(torch.ones(2, device="cuda")).tolist() == [3, 3]
    seen = observe.take()
    assert (seen.fidelity, seen.unsupported) == ("emulated", [])
    return set(seen.warnings)


@pytest.mark.slow
@on_cpu
def test_torch_compile_traces_every_form_runs_it_once_and_says_so():
    calls = []

    def add_two(x):
        assert x.is_cuda
        calls.append(1)
        two = torch.zeros(1, device="cuda").to(x.device)
        fill[(1,)](two, 2.0)
        return x + two

    inner = torch.compile(add_two)
    compiled_in_place = torch.nn.Threshold(1, 3)
    compiled_in_place.compile()
    forms = [
        torch.compile(add_two, fullgraph=True),
        torch.compile(mode="reduce-overhead", fullgraph=True)(add_two),
        torch.compile(lambda x: inner(x), fullgraph=True),
        torch.compile(torch.nn.Threshold(1, 3), fullgraph=True),
        compiled_in_place,
    ]
    for form in forms:
        assert traced(form) == {compiler.TRACED}
    assert len(calls) == 3
    with pytest.raises(RuntimeError, match="mode=fastest"):
        torch.compile(add_two, mode="fastest")


@pytest.mark.slow
@on_cpu
def test_what_cannot_be_traced_fails_only_where_torch_would_fail_it():
    def breaks(x):
        torch._dynamo.graph_break()
        return x + 2

    def branches(x):
        return x + 2 if x.sum() > 0 else x

    def asks_a_stand_in(x):
        package_outside("harness.")
        return x + 2

    for function in (breaks, branches):
        assert traced(torch.compile(function)) == {compiler.PARTLY_TRACED.format("its first graph break")}
        with pytest.raises(torch._dynamo.exc.TorchDynamoException, match=r"graph_break|[Dd]ata-dependent"):
            traced(torch.compile(function, fullgraph=True))
    assert compiler.PARTLY_TRACED.format("a call of a stand-in") in traced(
        torch.compile(asks_a_stand_in, fullgraph=True)
    )
