"""The host's side of an extension: ATen, bindings and HIP's memory functions."""

import pytest
import torch

from harness.portable import observe
from tests.portable.hip_loading import BACKENDS, load


@pytest.fixture(params=BACKENDS)
def host(request):
    observe.take()
    return load("host", request.param), request.param


def test_addresses_given_as_integers_and_inside_structs_reach_their_tensors(host):
    module, device = host
    values = torch.arange(6.0, device=device)
    out = torch.ones(4, device=device)
    module.scale_by_address(values[2:].data_ptr(), out.data_ptr(), 4, 0.5)
    assert out.tolist() == [12, 12.5, 13, 0]
    seen = observe.take()
    assert (seen.fidelity, seen.calls) == ("emulated", ["host.scale_by_address", "HIP kernel scale<10, float>"])


def test_staging_adds_no_torch_calls_that_a_guard_would_count(host):
    module, device = host
    source = torch.ones(2, dtype=torch.int32, device=device)
    target = torch.zeros(2, dtype=torch.int32, device=device)
    calls = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls[-1].append(function.__name__)
            return function(*args, **(kwargs or {}))

    for _ in range(2):  # the second launch changes nothing, so nothing is copied back
        calls.append([])
        with Recorder():
            module.copy_one(source, target, 0, 0)
    assert calls[0] == calls[1]
    assert "data_ptr" in calls[0]


def test_atens_operators_static_tensors_and_keywords_work(host):
    module, device = host
    x = torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16, device=device)
    rows, sizes, total = module.operators(x)
    assert (rows.tolist(), rows.dtype, rows.device.type, sizes, total) == ([2, 3, 4], x.dtype, device, [4, 8], 10)
    assert module.operators(bias=x[0], x=x)[0].tolist() == [4, 6, 8, 2, 4]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_dispatch_picks_the_type_and_an_accessor_follows_strides(host, dtype):
    module, device = host
    x = torch.arange(8, dtype=dtype, device=device).view(2, 4)
    assert module.dispatched(x[:, 1:].T) == dtype.itemsize
    assert x.tolist() == [[0, 2, 3, 4], [4, 6, 7, 8]]


def test_dispatch_and_accessors_refuse_what_torch_refuses(host):
    module, device = host
    with pytest.raises(RuntimeError, match="\"add_one\" not implemented for 'Int'"):
        module.dispatched(torch.zeros(2, 2, dtype=torch.int32, device=device))
    with pytest.raises(RuntimeError, match="expects 2 dimensions"):
        module.dispatched(torch.zeros(2, device=device))


def test_elementwise_operators_give_pythons_values(host):
    module, device = host
    x = torch.linspace(-1, 2, 18, device=device).view(2, 3, 3)
    assert torch.equal(module.activations(x), (x.relu().sqrt() @ x.sigmoid().log()).tanh().exp().softmax(1).mean(2))


def test_wrong_arguments_raise_what_torch_raises(host):
    module, device = host
    ints = torch.zeros(3, dtype=torch.int32, device=device)
    with pytest.raises(RuntimeError, match=r"x has shape \[3\]"):
        module.operators(ints)
    with pytest.raises(RuntimeError, match="expected scalar type Int but found Float"):
        module.copy_one(ints, ints.float(), 0, 0)
    for arguments in [(ints, ints, 0), (ints, None, 0, 0), (ints, ints, 0.5, 0), (ints, ints, 1 << 31, 0)]:
        with pytest.raises(TypeError):
            module.copy_one(*arguments)
    assert not observe.take().unsupported
