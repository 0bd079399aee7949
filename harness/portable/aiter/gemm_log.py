"""On request, keep a log of the calls of aiter's GEMMs, with the kernel or the configuration that each one used."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from harness.model.aiter_tables import A4W4, CONFIG_LOADER, TRITON_OPERATORS, TRITON_PACKAGE, Gemm, GemmShape

_SHUFFLED_ROWS = 16  # The Triton GEMMs take this many rows of shuffled B as one.
_DERIVED_KEY = "SPLITK_BLOCK_SIZE"  # aiter computes it anew in each call.

_log: list[Gemm] | None = None  # None unless it was asked for


def start() -> None:
    """Begin to log. Call this before aiter is imported."""
    global _log
    _log = []


def take() -> list[Gemm]:
    """Return the calls so far, and start afresh."""
    if _log is None:
        return []
    taken = list(_log)
    _log.clear()
    return taken


def note_kernel(shape: tuple[int, int, int], name: str, log2_splits: int) -> None:
    """Log a call of an assembly kernel or of one of CK's."""
    if _log is not None:
        _log.append(Gemm(A4W4, GemmShape(*shape), {"kernelName": name, "splitK": log2_splits}))


def watch(module: ModuleType) -> None:
    """Make the Triton GEMMs in a module of the checkout log their calls, if it has any and the log was asked for."""
    if _log is None:
        return
    for name, operator in TRITON_OPERATORS.items():
        if module.__name__ == f"{TRITON_PACKAGE}.{operator.module}" and name in vars(module):
            vars(module)[name] = _logged(module, name, _log)


def _logged(module: ModuleType, name: str, log: list[Gemm]) -> Callable[..., Any]:
    gemm = vars(module)[name]
    rows_in_one = _SHUFFLED_ROWS if TRITON_OPERATORS[name].shuffled else 1

    @wraps(gemm)
    def call(*args: Any, **options: Any) -> Any:
        arguments = inspect.signature(gemm).bind(*args, **options).arguments
        a, b, *_ = arguments.values()
        shape = GemmShape(len(a), len(b) * rows_in_one, 2 * b.shape[1] // rows_in_one)
        configs = [dict(arguments["config"])] if arguments.get("config") else []
        loader = vars(module)[CONFIG_LOADER]

        def load(*loader_args: Any, **loader_options: Any) -> Any:
            config, is_tuned = loader(*loader_args, **loader_options)
            configs.append(dict(config))  # a copy, since the GEMM changes it
            return config, is_tuned

        vars(module)[CONFIG_LOADER] = load
        try:
            output = gemm(*args, **options)
        finally:
            vars(module)[CONFIG_LOADER] = loader
        setting = {key: value for key, value in configs[-1].items() if key != _DERIVED_KEY}
        log.append(Gemm(f"{name} with atomic_add" if arguments.get("atomic_add") else name, shape, setting))
        return output

    return call
