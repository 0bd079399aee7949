"""Tensors that are asked for on the GPU are made on the CPU, and tell a variant that they are on the GPU.

`variant_is_caller` looks at the direct caller of the function that uses it, so it cannot move into a helper.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from harness import torch_private
from harness.portable.callers import frame_outside, module_of, variant_is_caller
from harness.portable.cuda_on_cpu import streams
from harness.portable.cuda_on_cpu.host import CPU, HostTensor, copy_to_gpu, is_host, mark_as_host, pin
from harness.portable.cuda_on_cpu.queries import GPU, answer, note_emulated, replace

# The factories that take a device, apart from those that torch lists itself.
_MORE_FACTORIES = {
    "empty_like", "full_like", "normal", "ones_like", "rand_like", "randint_like", "randn_like", "zeros_like",
}  # fmt: skip
_FACTORY_METHODS = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_FROM_HOST_MEMORY = ("from_numpy", "frombuffer")
_TYPED_CONSTRUCTORS = [f"{name}Tensor" for name in ("Bool", "Byte", "Double", "Float", "Half", "Int", "Long")]

_default_is_gpu = False


def install() -> None:
    _replace_factories()
    _replace_constructors()
    _replace_moves()
    _replace_generator()
    _replace_default_device()
    _replace_device_properties()


def _means_gpu(device: Any) -> bool:
    if type(device) is int:
        return True
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def _cpu_for_gpu(device: Any) -> Any:
    """Return the CPU if `device` means the GPU, and `device` itself otherwise."""
    if not _means_gpu(device):
        return device
    # Passing on a tensor's own `.device` is what code for any device does, so it does not count as saying "cuda".
    if device is not GPU:
        note_emulated()
    return CPU


def _gpu_by_default() -> bool:
    """Return whether `torch.set_default_device` or `with torch.device(...)` has chosen the GPU."""
    return _default_is_gpu or any(getattr(mode, "means_gpu", False) for mode in torch_private.function_modes())


def _layer_is_caller() -> bool:
    """Return whether a layer such as `nn.Linear` is making its weights, which go where a variant's own would."""
    return module_of(frame_outside("harness.portable.")).startswith("torch.nn.modules.")


def _to_host(tensor: torch.Tensor, sources: Iterable[Any]) -> torch.Tensor:
    """Return a tensor as a host tensor. If it is a GPU tensor among `sources`, a copy is returned."""
    is_unmoved = not isinstance(tensor, HostTensor) and any(tensor is source for source in sources)
    if is_unmoved:
        streams.read_by_host(tensor)
        with streams.paused():
            tensor = tensor.clone()
    return mark_as_host(tensor)


def _replace_factories() -> None:
    """Replace `torch.zeros`, `Tensor.new_empty` and all other functions that make a tensor on a device."""
    # torch keeps the list that this reads for `with torch.device(...)`, which so goes on knowing the real factories.
    listed = torch_private.device_factory_names() & vars(torch).keys()
    for name in listed | _MORE_FACTORIES:
        factory = _making_on_cpu(getattr(torch, name))
        setattr(torch, name, factory)
        torch_private.register_with_torchscript(factory, f"aten::{name}")
    for name in _FACTORY_METHODS:
        setattr(torch.Tensor, name, _making_on_cpu(getattr(torch.Tensor, name)))
    for name in _FROM_HOST_MEMORY:
        setattr(torch, name, _making_on_cpu(getattr(torch, name), uses_default_device=False))


def _making_on_cpu(factory: Callable[..., Any], uses_default_device: bool = True) -> Callable[..., Any]:
    """Wrap a factory so that it works on the CPU, and marks the tensors that would be on the host."""

    @functools.wraps(factory)
    def make(*args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        pinned = kwargs.get("pin_memory")
        if device is not None:
            kwargs["device"] = _cpu_for_gpu(device)
        if pinned:
            kwargs["pin_memory"] = False
        tensor = factory(*args, **kwargs)
        if pinned:
            return pin(tensor)
        if _means_gpu(device):
            return copy_to_gpu(tensor)
        if not variant_is_caller() and not _layer_is_caller():
            return tensor
        given = (*args, *kwargs.values())
        if device is None:
            follows_a_tensor = any(isinstance(argument, torch.Tensor) for argument in given)
            if follows_a_tensor or (uses_default_device and _gpu_by_default()):
                return tensor
        return _to_host(tensor, given)

    return make


def _replace_constructors() -> None:
    """Make `torch.Tensor([1, 2])`, `torch.FloatTensor(3)` and their like give a variant host tensors."""

    def construct(tensor: torch.Tensor, *args: Any, **_: Any) -> None:
        if variant_is_caller() and not any(isinstance(argument, torch.Tensor) for argument in args):
            mark_as_host(tensor)

    replace(torch.Tensor, __init__=construct)
    for name in _TYPED_CONSTRUCTORS:
        setattr(torch, name, _making_host_tensors(getattr(torch, name)))


def _making_host_tensors(stock: Any) -> type:
    """Wrap a class such as `torch.FloatTensor`, which variants also give to `isinstance` and `Tensor.type`."""

    class Constructor(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = stock(*args, **kwargs)
            return mark_as_host(tensor) if variant_is_caller() else tensor

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock)

    # `Tensor.type` goes by the whole name of the class.
    return Constructor(f"torch.{stock.__name__}", (), {"dtype": stock.dtype})


def _replace_moves() -> None:
    """Replace the methods that move a tensor or a layer. They copy between host and GPU tensors, all on the CPU."""
    stock_to = torch.Tensor.to
    stock_cpu = torch.Tensor.cpu
    stock_type_as = torch.Tensor.type_as
    stock_move_layer = torch.nn.Module.to

    def to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        destination = None  # a device, a dtype, or a tensor that serves as an example of both
        if args:
            destination = args[0]
            args = (_cpu_for_gpu(destination), *args[1:])
        if "device" in kwargs:
            destination = kwargs["device"]
            kwargs["device"] = _cpu_for_gpu(destination)
        moved = stock_to(tensor, *args, **kwargs)
        if _means_gpu(destination) or (isinstance(destination, torch.Tensor) and not is_host(destination)):
            return copy_to_gpu(moved)
        names_host = isinstance(destination, str | torch.device | torch.Tensor)
        if names_host and (variant_is_caller() or _layer_is_caller()):
            return _to_host(moved, [tensor])
        return moved

    def cpu(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        moved = stock_cpu(tensor, *args, **kwargs)
        if variant_is_caller() or _layer_is_caller():
            return _to_host(moved, [tensor])
        return moved

    def type_as(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        converted = stock_type_as(tensor, other)
        return converted if is_host(other) else copy_to_gpu(converted)

    def cuda(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        note_emulated()
        return copy_to_gpu(tensor)

    def pin_memory(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return pin(cuda(tensor))

    def move_layer(layer: torch.nn.Module, *args: Any, **kwargs: Any) -> torch.nn.Module:
        # torch would take the real device of a tensor that is given as the example.
        if args and isinstance(args[0], torch.Tensor) and not is_host(args[0]):
            args = (GPU, args[0].dtype, *args[1:])
        return stock_move_layer(layer, *args, **kwargs)

    replace(torch.Tensor, to=to, cpu=cpu, type_as=type_as, cuda=cuda, pin_memory=pin_memory, record_stream=answer(None))
    replace(torch.nn.Module, to=move_layer)


def _replace_generator() -> None:
    """Make `torch.Generator("cuda")` give a generator on the CPU."""
    stock: Any = torch.Generator
    metaclass: Any = type(stock)

    class AnyGenerator(metaclass):
        def __call__(cls, device: Any = CPU) -> Any:
            return stock(_cpu_for_gpu(device))

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock)

    replace(torch, Generator=AnyGenerator("Generator", (stock,), {"__module__": "torch"}))


def _replace_default_device() -> None:
    """Remember that the GPU was chosen as the default device, and leave torch's default at the CPU."""
    stock_set_default = torch.set_default_device
    stock_init_mode = torch_private.DeviceMode.__init__

    def set_default(device: Any) -> None:
        global _default_is_gpu
        _default_is_gpu = _means_gpu(device)
        # The CPU is the default already, and naming it would leave a torch function mode pushed.
        stock_set_default(None if _cpu_for_gpu(device) is CPU else device)

    def init_mode(mode: Any, device: Any) -> None:
        stock_init_mode(mode, _cpu_for_gpu(device))
        mode.means_gpu = _means_gpu(device)

    replace(torch, set_default_device=set_default)
    replace(torch_private.DeviceMode, __init__=init_mode)


def _replace_device_properties() -> None:
    """Make `.device`, `.is_cuda` and `.get_device()` tell a variant that a tensor is on the GPU."""

    def device(tensor: torch.Tensor) -> torch.device:
        real = torch_private.real_device(tensor)
        return GPU if variant_is_caller() and real == CPU else real

    def is_cuda(tensor: torch.Tensor) -> bool:
        if not variant_is_caller():
            return False
        note_emulated()
        return True

    replace(torch.Tensor, device=property(device), is_cuda=property(is_cuda))
    replace(torch.Tensor, get_device=answer(GPU.index, truth=torch.Tensor.get_device))
