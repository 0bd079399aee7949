"""`torch.compile` traces a function, and `torch.jit.script` compiles it. Either way, it then runs as written.

Code that they generated for this CPU would not be what a GPU runs, so none is generated.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from harness import torch_private
from harness.portable.callers import variant_is_caller
from harness.portable.cuda_on_cpu.queries import replace
from harness.portable.observe import note, warn

SCRIPTED = "without a GPU, torch.jit.script only checks that the code compiles; the code then ran as plain Python"
NOT_SCRIPTED = "torch.jit.script could not compile {} on a CPU, so it may fail on a GPU too: {}"
TRACED = (
    "without a GPU, torch.compile only traces the code, which then ran as plain Python; "
    "an error in the generated kernels would not show"
)
PARTLY_TRACED = (
    "without a GPU, torch.compile traced the code only as far as {}; "
    "the code then ran as plain Python, so a later compile error would not show"
)

BeforeCall = Callable[[tuple[Any, ...], dict[str, Any]], None]

_PORTABLE = Path(__file__).parent.parent


def install() -> None:
    stock_compile = torch.compile
    stock_script = torch.jit.script

    @functools.wraps(stock_compile)
    def trace_only(model: Any = None, **options: Any) -> Any:
        torch.compiler.set_stance("force_eager")  # not sooner, as it imports the tracer, which takes seconds
        if model is None:
            return functools.partial(trace_only, **options)
        compiled = stock_compile(model, **options)
        if options.get("disable"):
            return compiled
        tracer = _make_tracer(stock_compile, model, fullgraph=bool(options.get("fullgraph")))
        return _with_hook(compiled, model, tracer)

    @functools.wraps(stock_script)
    def script_and_discard(obj: Any, *args: Any, **options: Any) -> Any:
        if not variant_is_caller():
            return stock_script(obj, *args, **options)
        refusal = None
        try:
            stock_script(obj, *args, **options)
        except Exception as error:  # our replacements of torch's functions may be the cause
            name = getattr(obj, "__name__", type(obj).__name__)
            first_line = str(error).strip().partition("\n")[0]
            refusal = NOT_SCRIPTED.format(name, first_line)
        return _with_hook(obj, obj, lambda *_: _report_scripted(refusal))

    replace(torch, compile=trace_only)
    replace(torch.jit, script=script_and_discard)


def _report_scripted(refusal: str | None) -> None:
    note("torch.jit.script", "emulated")
    if refusal:
        warn(refusal, "partly-traced")
    else:
        warn(SCRIPTED, "portability")


def _make_tracer(stock_compile: Callable[..., Any], model: Any, *, fullgraph: bool) -> BeforeCall:
    """Return a hook that traces the model once for each set of shapes, types and flags, and warns how far it got."""
    stopped_at: dict[str, str | None] = {}

    def trace_once(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        note("torch.compile", "emulated")
        key = str([_specialised_on(argument) for argument in torch_private.tree_leaves((args, kwargs))])
        if key not in stopped_at:
            stopped_at[key] = _trace(stock_compile, model, args, kwargs, fullgraph)
        if stopped_at[key]:
            warn(PARTLY_TRACED.format(stopped_at[key]), "partly-traced")
        else:
            warn(TRACED, "portability")

    return trace_once


def _specialised_on(argument: Any) -> object:
    """Return the properties of an argument that can lead the tracer down another branch."""
    if isinstance(argument, torch.Tensor):
        return argument.shape, argument.dtype
    if isinstance(argument, int | str | torch.dtype):
        return argument
    return type(argument)


def _trace(stock_compile: Callable[..., Any], model: Any, args: Any, kwargs: Any, fullgraph: bool) -> str | None:
    """Trace a call without running it. Return where tracing stopped short, or None if it reached the end.

    It stops at a graph break where those are allowed, and in a stand-in, which is not what a GPU machine would trace.
    An error that torch.compile would raise is raised.
    """

    def whole_call() -> Any:
        # With an empty graph, Dynamo would go on to run the call.
        return torch.zeros(1), model(*args, **kwargs)

    error = torch_private.trace_as_on_gpu(stock_compile, whole_call)
    if error is None:
        return None
    if _arose_in_stand_in(error):
        return "a call of a stand-in"
    if torch_private.fails_compilation(error, fullgraph=fullgraph):
        raise error
    return "its first graph break"


def _arose_in_stand_in(error: Exception) -> bool:
    for frame in getattr(error, "real_stack", None) or []:
        if frame.filename != __file__ and Path(frame.filename).is_relative_to(_PORTABLE):
            return True
    return "harness.portable" in str(error)


def _with_hook(code: Any, original: Any, before: BeforeCall) -> Any:
    """Return a function or module that calls `before` and then `code`. A class comes back as it is.

    Inside a function that is being traced, the result just calls `original`.
    """

    def module_hook(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not torch.compiler.is_dynamo_compiling():
            before(args, kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return original(*args, **kwargs)
        before(args, kwargs)
        return code(*args, **kwargs)

    if isinstance(code, torch.nn.Module):
        code.register_forward_pre_hook(module_hook, with_kwargs=True)
        return code
    if isinstance(code, type):
        return code
    return functools.update_wrapper(call, code)
