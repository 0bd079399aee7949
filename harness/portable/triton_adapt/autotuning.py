"""Record which `@triton.autotune` configurations fit, and let a chosen one win. Any of them may win on an MI355X."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from triton.runtime.autotuner import Autotuner

from harness.portable import triton_private
from harness.portable.emulation import findings

DID_NOT_RUN = [math.inf, math.inf, math.inf]  # the times that Triton gives a configuration which does not fit

fitting: dict[str, list[str]] = {}  # by kernel, the configurations that have fitted in this worker, in words
_chosen: dict[str, str] = {}


def install() -> None:
    """Start recording. Call this last, as it wraps what a back end has made of the autotuner's methods."""
    stock_prune = Autotuner.prune_configs

    def begin_tuning(tuner: Any, arguments: dict[str, Any]) -> list[Any]:
        tuner.cache_results = False  # a winner from the disk would come without its rivals
        tuner.found_one = False
        configurations = stock_prune(tuner, arguments)
        chosen = _chosen.get(tuner.base_fn.__name__)
        if not chosen:
            return configurations
        tuner.do_bench = _call_once
        # The chosen configuration comes first, and the first that fits wins.
        return sorted(configurations, key=lambda configuration: _in_words(configuration) != chosen)

    Autotuner.prune_configs = begin_tuning
    triton_private.wrap_autotuner_trial(_try_and_record)


def choose(configurations: Mapping[str, str]) -> None:
    """From now on, give each of these kernels this configuration wherever it fits, after one trial run."""
    _chosen.update(configurations)


def try_emulated(stock_trial: Callable[..., Any], tuner: Any, /, *args: Any, **options: Any) -> Any:
    """Try a configuration of an emulated kernel. Return times of zero if it fits, and infinite ones if it does not.

    An emulator's times mean nothing, so the first configuration that fits wins. The others are only compiled, which
    shows whether they fit. Each of those is checked in a worker of its own.
    """
    tuner.do_bench = _call_once
    with findings.trial(), ExitStack() as stack:
        if tuner.found_one:
            stack.enter_context(findings.compiling_only())
        return stock_trial(tuner, *args, **options)


def _try_and_record(trial: Callable[..., Any], tuner: Any, /, *args: Any, config: Any, **options: Any) -> Any:
    kernel = tuner.base_fn.__name__
    if kernel in _chosen and tuner.found_one:
        return DID_NOT_RUN
    times = trial(tuner, *args, config=config, **options)
    median = times[0] if isinstance(times, Sequence) else times
    if math.isfinite(median):
        tuner.found_one = True
        known = fitting.setdefault(kernel, [])
        if _in_words(config) not in known:
            known.append(_in_words(config))
    return times


def _call_once(call: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
    """Stand in for `do_bench`, and return times of zero.

    The kernel still runs once, because a real trial spoils an accumulator that is not in `reset_to_zero`.
    """
    call()
    return [0.0 for _ in quantiles]


def _in_words(configuration: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in configuration.all_kwargs().items())
