"""Which of torch's operators count as launches, and with how many bytes."""

import pytest
import torch

from harness.portable import emulation
from harness.portable.emulation.torch_calls import TorchCalls


@torch.library.custom_op("test_torch_calls::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x + x


def launched(call):
    """Return the bytes that each launch of a call loads and stores."""
    x = torch.ones(4, 8)
    with emulation.counted(), TorchCalls():
        call(x)
    return [(launch.counts.loaded_bytes, launch.counts.stored_bytes) for launch in emulation.take().launches]


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize(
    ("call", "moved"),
    [
        (lambda x: x.T[1:].unsqueeze(0), []),
        (lambda x: torch.empty_like(x.contiguous().reshape(-1).to(torch.float32)), []),
        (lambda x: x.T.contiguous(), [(128, 128)]),
        (lambda x: x.T.reshape(-1), [(128, 128)]),
        (lambda x: x.to(torch.bfloat16), [(128, 64)]),
        (lambda x: x.zero_(), [(0, 128)]),
        (lambda x: x[1:].copy_(x[0].expand(3, 8)), [(32, 96)]),
        (twice, [(256, 128)]),
    ],
)
def test_only_what_moves_data_is_a_launch(call, moved, inference):
    with torch.inference_mode(inference):
        assert launched(call) == moved


def test_an_operator_that_takes_functions_still_runs():
    answers = []
    assert launched(lambda x: answers.append(torch.ops.higher_order.cond(True, torch.neg, torch.abs, (x,))))
    assert (answers[0] == -1).all()
