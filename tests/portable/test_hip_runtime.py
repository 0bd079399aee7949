"""Our HIP runtime: graphs, events, hiprtc and errors, called from C++."""

import pytest
import torch

from harness.portable import observe
from tests.portable.hip_loading import BACKENDS, load


@pytest.fixture(params=BACKENDS)
def hip(request):
    """Return the module of runtime.hip, and a function that makes a tensor of integers on its device."""
    module = load("runtime", request.param)
    observe.take()
    return module, lambda *values: torch.tensor(values, dtype=torch.int32, device=request.param)


def test_a_capture_runs_nothing_and_a_replay_runs_all_of_it(hip):
    module, ints = hip
    x = ints(7, 8)
    graph = module.capture(x, 5, False)
    assert x.tolist() == [7, 8]
    module.replay(graph)
    assert x.tolist() == [6, 6]


def test_a_launch_on_the_default_stream_runs_at_once_and_is_missing_from_the_graph(hip):
    module, ints = hip
    x = ints(7, 8)
    graph = module.capture(x, 5, True)
    assert x.tolist() == [12, 13]
    module.replay(graph)
    assert x.tolist() == [1, 1]
    assert any("not part of the graph" in warning for warning in observe.take().warnings)


def test_a_node_keeps_its_arguments_until_they_are_set_again(hip):
    module, ints = hip
    x = ints(0)
    y = ints(0)
    module.by_nodes(x, y)
    assert (x.item(), y.item()) == (1, 2)


def test_events_time_launches_and_a_device_variable_lasts_between_them(hip):
    module, ints = hip
    x = ints(0)
    milliseconds, count = module.timed(x)
    assert milliseconds > 0
    assert count == x.item() == 3


def test_hiprtc_gives_its_log_and_a_rejection_stays_as_a_warning(hip):
    module, _ = hip
    assert module.compile("__global__ void k() {}") == "HIPRTC_SUCCESS "
    log = module.compile("__global__ void k() { nonsense(); }")
    assert log.startswith("HIPRTC_ERROR_COMPILATION")
    assert "undeclared identifier 'nonsense'" in log
    assert any("gfx950 rejects" in warning for warning in observe.take().warnings)


def test_errors_are_hips_own_and_what_we_lack_is_unsupported_by_name(hip):
    module, _ = hip
    assert module.load(b"no code object" * 10) == "hipErrorInvalidImage hipSuccess"
    assert module.device() == (256, 160 * 1024)
    with pytest.raises(observe.Unsupported, match="hipDeviceEnablePeerAccess"):
        module.peer()


def test_a_tensor_made_without_a_device_is_out_of_a_kernels_reach(hip):
    with pytest.raises(observe.KernelFault, match="HIP kernel add"):
        hip[0].into_host_tensor()


def test_maths_and_small_floats_give_torchs_values(hip):
    module, ints = hip
    v = torch.linspace(0.1, 6, 64)
    x = v.repeat(8, 1).to(ints().device)
    module.functions(x)
    fp8 = (v * 100).clamp(max=448).to(torch.float8_e4m3fn).float()
    expected = [v, v**1.5, v.tanh(), v.log2(), v ** (1 / 3), -v, fp8, torch.arange(64.0) % 4 * 4]
    torch.testing.assert_close(x.cpu(), torch.stack(expected))
