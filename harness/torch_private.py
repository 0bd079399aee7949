"""Every private name of torch that the harness uses. When a new torch breaks the harness, look here first.

Importing this module imports neither Dynamo nor Inductor, which take seconds. `portable.callers` passes over this
module's frames, so calling torch through a function here does not change who counts as the caller.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn, TypeVar

import torch
import torch.utils._device
from torch.utils import _python_dispatch, _pytree

Function = TypeVar("Function", bound=Callable[..., Any])
Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]

# Nested containers of tensors

keystr = _pytree.keystr
tree_any = _pytree.tree_any
tree_flatten = _pytree.tree_flatten
tree_leaves = _pytree.tree_leaves
tree_leaves_with_path = _pytree.tree_leaves_with_path
tree_map = _pytree.tree_map
tree_map_only = _pytree.tree_map_only


# Products of int8 matrices, summed in int32. On a CPU without instructions for them, they are slower than float64.

int8_product = torch._int_mm


@cache
def cpu_multiplies_int8() -> bool:
    """Return whether `int8_product` is fast and exact. It saturates if ONEDNN_MAX_CPU_ISA rules out VNNI."""
    if not torch.cpu._is_vnni_supported():
        return False
    side = 64
    largest = torch.iinfo(torch.int8).max
    matrix = torch.full((side, side), largest, dtype=torch.int8, device="cpu")
    return bool((int8_product(matrix, matrix.T) == side * largest**2).all())


# Modes, which intercept calls of torch

# Context managers that hide the calls inside from function modes and subclasses, from subclasses alone, and from
# dispatch modes.
no_torch_function = torch._C.DisableTorchFunction
no_subclass_torch_function = torch._C.DisableTorchFunctionSubclass
no_torch_dispatch = torch._C._DisableTorchDispatch
# A context manager that takes the dispatch modes off their stack, so that others can be entered inside.
dispatch_modes_popped = _python_dispatch._disable_current_modes

dispatch_mode_count = torch._C._len_torch_dispatch_stack
function_modes = torch.overrides._get_current_function_mode_stack
DeviceMode = torch.utils._device.DeviceContext  # the function mode behind `with torch.device(...)`


class DispatchHook(_python_dispatch.TorchDispatchMode):
    """A mode that sees torch's operators without importing torch's compiler, which takes seconds."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


# Operators

READ_SCALAR = "_local_scalar_dense"  # the operator behind `Tensor.item`
UNSAFE_VIEW = "_unsafe_view"  # a view that torch does not mark as one
CONVERTING_COPY = "_to_copy"  # the operator behind `Tensor.to`
SHALLOW_COPY_CHECK = "_has_compatible_shallow_copy_type"  # `Module.to` calls this with a tensor of each device
LIBRARY_MODULES = ("torch.library", "torch._library")  # how the names of the modules that register operators begin


def is_higher_order(operator: Any) -> bool:
    """Return whether an operator takes functions as arguments, as `torch.cond` does."""
    return isinstance(operator, torch._ops.HigherOrderOperator)


def is_custom_operator(function: Any) -> bool:
    """Return whether a function is an operator under `torch.ops` that is not one of ATen's."""
    module = getattr(function, "__module__", None) or ""
    return module.startswith("torch._ops.") and module != "torch._ops.aten"


def schema_of(operator: Any) -> Any:
    """Return an operator's signature, which has `arguments` and `returns`."""
    return operator._schema


def arguments_by_name(operator: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a call of an operator by their parameters' names. Defaults are left out."""
    names = [parameter.name for parameter in operator._schema.arguments]
    return dict(zip(names, args, strict=False)) | kwargs


def dispatch_key_of(device_type: str) -> str:
    """Return the name of a device type's dispatch key, such as "CUDA" for "cuda"."""
    return torch._C._dispatch_key_for_device(device_type)


def redispatch(operator: Any, dispatch_key: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the kernel that an operator has for the dispatch key of this name, and return its result."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, dispatch_key))
    return operator.redispatch(keys, *args, **kwargs)


def unregister(library: torch.library.Library) -> None:
    """Remove the kernels that a library has registered, without waiting for the garbage collector."""
    library._destroy()


def device_factory_names() -> set[str]:
    """Return the names of the functions that make a tensor on the default device.

    torch keeps the functions that it finds on the first call, so call this before replacing any of them.
    """
    return {factory.__name__ for factory in torch.utils._device._device_constructors()}


def register_with_torchscript(function: Callable[..., Any], operator: str) -> None:
    """Tell TorchScript, which knows torch's functions by their identity, that a function is this operator."""
    torch.jit._builtins._register_builtin(function, operator)


# Tensors

VERSION_METHOD = "_version"  # what C++ calls `version_of`
has_storage = torch._C._has_storage
real_device = vars(torch._C.TensorBase)["device"].__get__  # `tensor.device`, even after that property is replaced


def version_of(tensor: torch.Tensor) -> int:
    """Return the number of times that a tensor has been changed in place."""
    return tensor._version


def native_reference_count(tensor: torch.Tensor) -> int:
    """Return the number of references that C++ holds to a tensor."""
    return tensor._use_count()  # type: ignore[attr-defined]


def storage_user_count(tensor: torch.Tensor, storage: torch.UntypedStorage) -> int:
    """Return the number of references that C++ holds to a tensor's storage, without that of a view's base."""
    count = torch._C._storage_Use_Count(storage._cdata)
    if tensor._base is not None:
        count -= 1
    return count


# The GPU

SPIN_FUNCTION = "_sleep"  # the name in `torch.cuda` that `spin_gpu` calls


def spin_gpu(cycles: int) -> None:
    """Queue a kernel that keeps the GPU busy for this many clock cycles."""
    torch.cuda._sleep(cycles)


def nvidia_gpu_count() -> int:
    """Return the number of visible NVIDIA GPUs without starting CUDA, or -1 if NVML cannot tell."""
    return torch.cuda._device_count_nvml()


# Private functions that variants call, or that torch's public ones end in


def replace_raw_stream_getter(getter: Callable[[int], int]) -> None:
    """Replace the function that returns the handle of a device's current stream."""
    vars(torch._C)["_cuda_getCurrentRawStream"] = getter


def replace_blas_setter(setter: Callable[..., None]) -> None:
    """Replace the function behind `torch.backends.cuda.preferred_blas_library`."""
    vars(torch._C)["_set_blas_preferred_backend"] = setter


def replace_cuda_start(start: Callable[[], None]) -> None:
    """Replace the function that `torch.cuda` calls before anything that needs the GPU."""
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module)["_lazy_init"] = start


def wrap_compile_kernel(wrap: Wrapper) -> None:
    """Replace `torch.cuda._compile_kernel` with what `wrap` returns for it."""
    vars(torch.cuda)["_compile_kernel"] = wrap(torch.cuda._compile_kernel)


def operator_names() -> list[str]:
    """Return the names of the operators that torch offers as functions, such as `mm` and `randn`."""
    return [name for name in dir(torch._C._VariableFunctions) if not name.startswith("__")]


def wrap_scaled_mm(wrap: Wrapper) -> None:
    """Replace `torch._scaled_mm` with what `wrap` returns for it, and so too the one behind a newer `F.scaled_mm`."""
    for name in ("_scaled_mm", "_scaled_mm_v2"):
        if name in vars(torch):
            setattr(torch, name, wrap(getattr(torch, name)))


# Dynamo, the tracer of torch.compile


def never_compiled(function: Function) -> Function:
    """Mark a function so that torch.compile skips it, and all that it calls. Return the same function.

    Between the graphs of a compiled function, torch.compile would take a hook of ours for the variant's code and
    compile it. `torch.compiler.disable` prevents that too, but imports the compiler, which takes seconds.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def has_compiled_graphs() -> bool:
    """Return whether torch.compile has compiled a graph in this process."""
    utilities = sys.modules.get("torch._dynamo.utils")
    return utilities is not None and bool(utilities.counters["stats"]["unique_graphs"])


def trace_as_on_gpu(compile_function: Callable[..., Any], function: Callable[[], Any]) -> Exception | None:
    """Trace a function as one graph, as on a machine with a GPU. Return Dynamo's error, or None if there is none.

    `compile_function` is the real `torch.compile`. The function is not run, unless its graph is empty.
    """
    from torch import _dynamo
    from torch._dynamo.variables import ConstantVariable, TensorVariable
    from torch.utils import _triton

    def stop_after_tracing(*_: Any, **__: Any) -> NoReturn:
        raise RuntimeError("traced")

    try:
        with (
            torch.compiler.set_stance("default"),
            _dynamo.config.patch(suppress_errors=False),
            # Dynamo knows a Triton launch only where it finds a GPU, and it answers `is_cuda` by itself.
            _replaced(_triton, "has_triton", lambda: True),
            _replaced(TensorVariable, "method_attr_is_cuda", lambda *_: ConstantVariable.create(True)),
        ):
            compile_function(function, backend=stop_after_tracing, fullgraph=True, dynamic=False)()
    except _dynamo.exc.BackendCompilerFailed:
        return None
    except _dynamo.exc.TorchDynamoException as error:
        return error
    finally:
        _dynamo.reset_code(function.__code__)
    return None


def fails_compilation(error: Exception, *, fullgraph: bool) -> bool:
    """Return whether torch.compile raises this error of Dynamo's. It gets past any other with a graph break."""
    from torch._dynamo.exc import TorchRuntimeError, Unsupported, UserError

    if isinstance(error, TorchRuntimeError):
        return True
    return fullgraph and isinstance(error, Unsupported | UserError)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
