"""Record which `@triton.autotune` configurations fit, and let a chosen one win. Any of them may on an MI355X."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from triton.runtime.autotuner import Autotuner

_NOT_TRIED = [math.inf] * 3

fitting: dict[str, list[str]] = {}  # by kernel, the configurations that have fitted in this worker, in words
_chosen: dict[str, str] = {}


def install() -> None:
    """Call this last, as it wraps what a back end has made of the autotuner's methods."""
    prune, bench = Autotuner.prune_configs, Autotuner._bench

    def begin_tuning(tuner: Any, arguments: dict[str, Any]) -> list[Any]:
        tuner.cache_results = False  # a winner from the disk would come without its rivals
        tuner.found_one = False
        configurations = prune(tuner, arguments)
        if chosen := _chosen.get(tuner.base_fn.__name__):
            tuner.do_bench = call_once
            return sorted(configurations, key=lambda configuration: _in_words(configuration) != chosen)
        return configurations

    def try_configuration(tuner: Any, *args: Any, config: Any, **options: Any) -> Any:
        kernel = tuner.base_fn.__name__
        if kernel in _chosen and tuner.found_one:
            return _NOT_TRIED
        times = bench(tuner, *args, config=config, **options)
        if math.isfinite(times[0] if isinstance(times, Sequence) else times):
            tuner.found_one = True
            known = fitting.setdefault(kernel, [])
            if _in_words(config) not in known:
                known.append(_in_words(config))
        return times

    Autotuner.prune_configs = begin_tuning
    Autotuner._bench = try_configuration


def choose(configurations: Mapping[str, str]) -> None:
    """From now on, each of these kernels takes this configuration wherever it fits, after one trial run."""
    _chosen.update(configurations)


def call_once(call: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
    """A trial that takes no time. It still runs, as trials spoil an accumulator that is not in `reset_to_zero`."""
    call()
    return [0.0] * len(quantiles)


def _in_words(configuration: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in configuration.all_kwargs().items())
