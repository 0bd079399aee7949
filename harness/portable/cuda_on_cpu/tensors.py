"""Tensors that are asked for on the GPU are made on the CPU, and tell a variant that they are on the GPU."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.utils._device

from harness.portable.callers import frame_outside, module_of
from harness.portable.cuda_on_cpu import streams
from harness.portable.cuda_on_cpu.asking import GPU, answer, rely, replace, variant_asks
from harness.portable.cuda_on_cpu.host import CPU, HostTensor, copy_to_gpu, is_host, mark_as_host, pin

_MORE_FACTORIES = "empty_like full_like normal ones_like rand_like randint_like randn_like zeros_like"
_TYPED_CONSTRUCTORS = [f"{name}Tensor" for name in ("Bool", "Byte", "Double", "Float", "Half", "Int", "Long")]
_FROM_HOST_MEMORY = ("from_numpy", "frombuffer")
_FACTORY_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"

_default_is_gpu = False


def install() -> None:
    _create_on_cpu()
    _move_nowhere()
    _seed_on_cpu()
    _default_to_cpu()
    _say_tensors_are_on_gpu()


def _means_gpu(device: Any) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


def _on_cpu(device: Any) -> Any:
    """Passing on a tensor's own `.device` is what code for any device does, so it does not count as saying "cuda"."""
    if not _means_gpu(device):
        return device
    if device is not GPU:
        rely()
    return CPU


def _gpu_by_default() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()
    return _default_is_gpu or any(getattr(mode, "means_gpu", False) for mode in modes)


def _to_host(tensor: torch.Tensor, sources: Iterable[Any]) -> torch.Tensor:
    """A GPU tensor that torch handed back unmoved stays what it is."""
    unmoved = not isinstance(tensor, HostTensor) and any(tensor is source for source in sources)
    if unmoved:
        streams.read_by_host(tensor)
        with streams.paused():
            tensor = tensor.clone()
    return mark_as_host(tensor)


def _with_cpu_keywords(function: Callable[..., Any], heeds_default: bool = True) -> Callable[..., Any]:
    @functools.wraps(function)
    def on_cpu(*args: Any, **kwargs: Any) -> Any:
        device, pinned = kwargs.get("device"), kwargs.get("pin_memory")
        if device is not None:
            kwargs["device"] = _on_cpu(device)
        if pinned:
            kwargs["pin_memory"] = False
        tensor = function(*args, **kwargs)
        if pinned:
            return pin(tensor)
        if _means_gpu(device):
            return copy_to_gpu(tensor)
        if not variant_asks() and not _layer_asks():
            return tensor
        given = (*args, *kwargs.values())
        inherits = any(isinstance(each, torch.Tensor) for each in given) or (heeds_default and _gpu_by_default())
        return tensor if device is None and inherits else _to_host(tensor, given)

    return on_cpu


def _layer_asks() -> bool:
    """Whether a layer such as `nn.Linear` is making its weights. They are where a variant's own would be."""
    return module_of(frame_outside("harness.portable.")).startswith("torch.nn.modules.")


def _create_on_cpu() -> None:
    # torch keeps this list for `with torch.device(...)`, which therefore goes on knowing the real factories.
    listed = {factory.__name__ for factory in torch.utils._device._device_constructors()} & vars(torch).keys()
    for owner, names in ((torch, listed | {*_MORE_FACTORIES.split()}), (torch.Tensor, _FACTORY_METHODS.split())):
        replace(owner, **{name: _with_cpu_keywords(getattr(owner, name)) for name in names})
    replace(torch, **{name: _with_cpu_keywords(getattr(torch, name), False) for name in _FROM_HOST_MEMORY})
    for name in listed | {*_MORE_FACTORIES.split()}:  # TorchScript knows torch's functions by their identity
        torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")

    def construct(tensor: torch.Tensor, *args: Any, **_: Any) -> None:
        """`torch.Tensor([1, 2])` is on the host."""
        if variant_asks() and not any(isinstance(each, torch.Tensor) for each in args):
            mark_as_host(tensor)

    replace(torch.Tensor, __init__=construct)
    replace(torch, **{name: _making_host_tensors(getattr(torch, name)) for name in _TYPED_CONSTRUCTORS})


def _making_host_tensors(stock: Any) -> type:
    """For `torch.FloatTensor` and its like, which are also given to `isinstance` and `Tensor.type`."""

    class Constructor(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = stock(*args, **kwargs)
            return mark_as_host(tensor) if variant_asks() else tensor

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock)

    # `Tensor.type` goes by the whole name of the class.
    return Constructor(f"torch.{stock.__name__}", (), {"dtype": stock.dtype})


def _move_nowhere() -> None:
    stock_to, stock_cpu, stock_type_as = torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.type_as
    stock_move_layer = torch.nn.Module.to

    def to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        where = kwargs.get("device", args[0] if args else None)
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(where)
        moved = stock_to(tensor, *map(_on_cpu, args[:1]), *args[1:], **kwargs)
        if _means_gpu(where) or (isinstance(where, torch.Tensor) and not is_host(where)):
            return copy_to_gpu(moved)
        names_host = isinstance(where, str | torch.device | torch.Tensor)
        return _to_host(moved, [tensor]) if names_host and (variant_asks() or _layer_asks()) else moved

    def cpu(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        moved = stock_cpu(tensor, *args, **kwargs)
        return _to_host(moved, [tensor]) if variant_asks() or _layer_asks() else moved

    def type_as(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        converted = stock_type_as(tensor, other)
        return converted if is_host(other) else copy_to_gpu(converted)

    def cuda(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        rely()
        return copy_to_gpu(tensor)

    def pin_memory(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return pin(cuda(tensor))

    def move_layer(layer: torch.nn.Module, *args: Any, **kwargs: Any) -> torch.nn.Module:
        """torch would take the real device of a tensor that is given as the example."""
        if args and isinstance(args[0], torch.Tensor) and not is_host(args[0]):
            args = (GPU, args[0].dtype, *args[1:])
        return stock_move_layer(layer, *args, **kwargs)

    replace(torch.Tensor, to=to, cpu=cpu, type_as=type_as, cuda=cuda, pin_memory=pin_memory, record_stream=answer(None))
    replace(torch.nn.Module, to=move_layer)


def _seed_on_cpu() -> None:
    stock: Any = torch.Generator
    metaclass: Any = type(stock)

    class AnyGenerator(metaclass):
        def __call__(cls, device: Any = CPU) -> Any:
            return stock(_on_cpu(device))

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock)

    replace(torch, Generator=AnyGenerator("Generator", (stock,), {"__module__": "torch"}))


def _default_to_cpu() -> None:
    """The CPU is the default already, and naming it would leave a torch function mode pushed."""
    stock_set, stock_context = torch.set_default_device, torch.utils._device.DeviceContext.__init__

    def set_default(device: Any) -> None:
        global _default_is_gpu
        _default_is_gpu = _means_gpu(device)
        stock_set(None if _on_cpu(device) is CPU else device)

    def begin_context(mode: Any, device: Any) -> None:
        stock_context(mode, _on_cpu(device))
        mode.means_gpu = _means_gpu(device)

    replace(torch, set_default_device=set_default)
    replace(torch.utils._device.DeviceContext, __init__=begin_context)


def _say_tensors_are_on_gpu() -> None:
    stock_device = vars(torch._C.TensorBase)["device"].__get__

    def device(tensor: torch.Tensor) -> torch.device:
        real = stock_device(tensor)
        return GPU if variant_asks() and real == CPU else real

    def is_cuda(tensor: torch.Tensor) -> bool:
        if asked := variant_asks():
            rely()
        return asked

    replace(torch.Tensor, device=property(device), is_cuda=property(is_cuda))
    replace(torch.Tensor, get_device=answer(GPU.index, truth=torch.Tensor.get_device))
