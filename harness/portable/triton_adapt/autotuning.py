"""Any configuration of a `@triton.autotune` kernel may win on an MI355X, so a check gives each of them a turn."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from triton.runtime.autotuner import Autotuner


@dataclass(eq=False)
class Contest:
    """The configurations that fit, of one kernel for one value of its `key`."""

    kernel: str
    configurations: list[Any]
    winner: Any

    @property
    def losers(self) -> list[Any]:
        return [configuration for configuration in self.configurations if configuration is not self.winner]


_consulted: list[Contest] = []
_forced: dict[Contest, Any] = {}
tuned_kernels: set[str] = set()  # the names of those that have had a contest with a loser


class _Winners(dict):
    """Takes the place of an autotuner's `cache`, in which it looks up the winner before every launch."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.fitting: list[Any] = []  # of the contest that is being held
        self.kernel = ""
        self._contests: dict[Any, Contest] = {}

    def __setitem__(self, key: Any, winner: Any) -> None:
        super().__setitem__(key, winner)
        contest = Contest(self.kernel, self.fitting, winner)
        self.fitting = []
        if contest.losers:
            self._contests[key] = contest
            tuned_kernels.add(contest.kernel)

    def __getitem__(self, key: Any) -> Any:
        winner = super().__getitem__(key)
        if (contest := self._contests.get(key)) is None:
            return winner
        if contest not in _consulted:
            _consulted.append(contest)
        return _forced.get(contest, winner)


def install() -> None:
    """Call this last, as it wraps what a back end has made of the autotuner's methods."""
    prune, bench = Autotuner.prune_configs, Autotuner._bench

    def begin_contest(tuner: Any, arguments: dict[str, Any]) -> list[Any]:
        tuner.cache_results = False  # a winner from the disk would come without its rivals
        if not isinstance(tuner.cache, _Winners):
            tuner.cache = _Winners(tuner.cache)
        tuner.cache.kernel = tuner.base_fn.__name__
        tuner.cache.fitting = []
        return prune(tuner, arguments)

    def try_configuration(tuner: Any, *args: Any, config: Any, **options: Any) -> Any:
        times = bench(tuner, *args, config=config, **options)
        if math.isfinite(times[0] if isinstance(times, list | tuple) else times):
            tuner.cache.fitting.append(config)
        return times

    Autotuner.prune_configs = begin_contest
    Autotuner._bench = try_configuration


def take() -> list[Contest]:
    """The contests with a loser whose winner was looked up since this was last called."""
    taken = list(_consulted)
    _consulted.clear()
    return taken


@contextmanager
def winning(configurations: dict[Contest, Any]) -> Iterator[None]:
    """Inside, these configurations are launched in place of their contests' winners."""
    _forced.update(configurations)
    try:
        yield
    finally:
        _forced.clear()
