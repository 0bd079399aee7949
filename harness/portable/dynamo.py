"""The name under which the worker imports `DispatchHook`."""

from harness.portable.torch_private import DispatchHook

__all__ = ["DispatchHook"]
