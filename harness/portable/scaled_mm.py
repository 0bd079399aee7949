"""Report torch's own GEMM with MX formats as unsupported.

It takes these formats on gfx950. Elsewhere torch's refusal would look like the variant's mistake.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from harness import torch_private
from harness.portable.observe import Unsupported

_MX_TYPES = (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)


def install() -> None:
    torch_private.wrap_scaled_mm(_refusing_mx)


def _refusing_mx(multiply: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(multiply)
    def multiply_unless_mx(*args: Any, **kwargs: Any) -> Any:
        for argument in torch_private.tree_leaves((args, kwargs)):
            if getattr(argument, "dtype", None) in _MX_TYPES:
                raise Unsupported("torch._scaled_mm with MX formats (hipBLASLt)")
        return multiply(*args, **kwargs)

    return multiply_unless_mx
