"""`torch.compile` traces a function, and `torch.jit.script` compiles it. Either way, it then runs as written.

Code that they generated for this CPU would not be what a GPU runs, so none is generated.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.portable.cuda_on_cpu.asking import replace, variant_asks
from harness.portable.observe import note, warn

SCRIPTED = "torch.jit.script only compiles on a CPU: the code ran as written"
NOT_SCRIPTED = "torch.jit.script could not compile {} on a CPU, so it may fail on a GPU too: {}"
TRACED = "torch.compile only traces on a CPU: the code ran as written, so an error in generating kernels would not show"
PARTLY_TRACED = (
    "torch.compile traced only as far as {} on a CPU: the code ran as written, so a later error would not show"
)

BeforeCall = Callable[[tuple[Any, ...], dict[str, Any]], None]


def install() -> None:
    stock_compile, stock_script = torch.compile, torch.jit.script

    @functools.wraps(stock_compile)
    def trace_only(model: Any = None, **options: Any) -> Any:
        torch.compiler.set_stance("force_eager")  # not sooner: it imports the tracer, which takes seconds
        if model is None:
            return functools.partial(trace_only, **options)
        compiled = stock_compile(model, **options)
        return (
            compiled if options.get("disable") else _preceded(compiled, model, _tracing(stock_compile, model, options))
        )

    @functools.wraps(stock_script)
    def script_and_discard(obj: Any, *args: Any, **options: Any) -> Any:
        if not variant_asks():
            return stock_script(obj, *args, **options)
        refusal = None
        try:
            stock_script(obj, *args, **options)
        except Exception as error:  # our replacements of torch's functions may be the cause
            name = getattr(obj, "__name__", type(obj).__name__)
            refusal = NOT_SCRIPTED.format(name, str(error).strip().partition("\n")[0])
        return _preceded(obj, obj, lambda *_: _tell_of_script(refusal))

    replace(torch, compile=trace_only)
    replace(torch.jit, script=script_and_discard)


def _tell_of_script(refusal: str | None) -> None:
    note("torch.jit.script", "emulated")
    if refusal:
        warn(refusal, "partly-traced")
    else:
        warn(SCRIPTED, "portability")


def _tracing(stock_compile: Callable[..., Any], model: Any, options: dict[str, Any]) -> BeforeCall:
    """Trace once for each set of shapes, types and flags."""
    from harness.portable.cuda_on_cpu.tracing import trace

    stops: dict[str, str | None] = {}

    def before(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        note("torch.compile", "emulated")
        leaves = pytree.tree_leaves((args, kwargs))
        key = str([_specialised_on(each) for each in leaves])
        if key not in stops:
            stops[key] = trace(stock_compile, model, args, kwargs, bool(options.get("fullgraph")))
        if stops[key]:
            warn(PARTLY_TRACED.format(stops[key]), "partly-traced")
        else:
            warn(TRACED, "portability")

    return before


def _specialised_on(argument: Any) -> object:
    """What of an argument can lead the tracer down another branch."""
    if isinstance(argument, torch.Tensor):
        return argument.shape, argument.dtype
    return argument if isinstance(argument, int | str | torch.dtype) else type(argument)


def _preceded(code: Any, original: Any, before: BeforeCall) -> Any:
    """`code`, with `before` called first. Inside a function that is being traced, it is just `original`."""

    def hook(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not torch.compiler.is_dynamo_compiling():
            before(args, kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return original(*args, **kwargs)
        before(args, kwargs)
        return code(*args, **kwargs)

    if isinstance(code, torch.nn.Module):
        code.register_forward_pre_hook(hook, with_kwargs=True)
    return code if isinstance(code, torch.nn.Module | type) else functools.update_wrapper(call, code)
