"""Put runs in order by what they store, so that copying or cloning a folder does not change the order."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Protocol, TypeVar

from msgspec import Struct

# Files that a clone or a copy wrote are fewer seconds apart than this, and two submissions never are.
SAME_TIME = 1.0


class Order(Struct, kw_only=True, frozen=True):
    """What places a run among others where its date cannot. Times are seconds since 1970."""

    started: float | None = None  # when a measured run started, more precisely than its date says
    saved: float | None = None  # the file time of its log, if the log has no date
    workflow: int | None = None  # the server's number for the job, which only grows
    log: str = ""  # the log's file name, without its suffix
    place: int = 0  # its position among the reports of that log


class Dated(Protocol):
    """A run, or anything else that carries a run's date and order."""

    @property
    def created(self) -> str: ...
    @property
    def order(self) -> Order | None: ...


T = TypeVar("T", bound=Dated)


def in_order(runs: Iterable[T]) -> list[T]:
    """Return the runs oldest first: by date, or else by workflow number, by file times that differ, or by name.

    Runs whose logs have no date are first placed by file time. They then trade those places among themselves.
    """
    ordered = sorted(runs, key=_date_key)
    undated = _by_file_time([run for run in ordered if _is_undated(run)])
    numbered = sorted(filter(_has_workflow, undated), key=_workflow)
    undated = _replace_in_place(undated, _has_workflow, numbered)
    return _replace_in_place(ordered, _is_undated, undated)


def ordered_by(runs: Sequence[Dated]) -> list[str]:
    """Return the kinds of evidence, such as "date" or "name", that decided an order which `in_order` gave."""
    reasons = [_deciding_evidence(before, after) for before, after in pairwise(runs)]
    return list(dict.fromkeys(reason for reason in reasons if reason))


def natural(name: str) -> tuple[Any, ...]:
    """Return a sort key that ignores letter case and puts v9 before v10."""
    if not name:  # Only imported runs have a log's name, so commands that read other runs never import natsort.
        return ()
    return _natsort_key()(name)


@cache
def _natsort_key() -> Callable[[str], tuple[Any, ...]]:
    from natsort import natsort_keygen, ns

    return natsort_keygen(alg=ns.IGNORECASE)


def _by_file_time(runs: list[T]) -> list[T]:
    """Sort runs by the file times of their logs. Files that were written together are sorted by name."""
    batches: list[list[T]] = []
    for run in sorted(runs, key=_file_time):
        if batches and _file_time(run) - _file_time(batches[-1][-1]) < SAME_TIME:
            batches[-1].append(run)
        else:
            batches.append([run])
    return [run for batch in batches for run in sorted(batch, key=_name_key)]


def _replace_in_place(runs: list[T], is_replaced: Callable[[T], bool], replacements: list[T]) -> list[T]:
    """Return `runs` with the positions of those that `is_replaced` selects filled from `replacements`, in order."""
    remaining = iter(replacements)
    return [next(remaining) if is_replaced(run) else run for run in runs]


def _deciding_evidence(before: Dated, after: Dated) -> str | None:
    """Return what puts one run before the next, or None if nothing tells the two apart."""
    first = _order(before)
    second = _order(after)
    both_undated = _is_undated(before) and _is_undated(after)
    same_date = before.created == after.created
    workflows_differ = bool(first.workflow) and second.workflow not in (None, first.workflow)
    if workflows_differ and (both_undated or same_date):
        return "workflow number"
    same_time = abs(_file_time(after) - _file_time(before)) < SAME_TIME if both_undated else same_date
    if same_time and first.log != second.log:
        return "name"
    if same_date and first == second:
        return None
    if both_undated and first.log == second.log and first.saved == second.saved:
        return "place in the log"
    if first.saved or second.saved:
        return "file time"
    return "date"


def _date_key(run: Dated) -> tuple[Any, ...]:
    return run.created, _order(run).started or 0, _workflow(run), _name_key(run)


def _name_key(run: Dated) -> tuple[Any, ...]:
    return natural(_order(run).log), _file_time(run), _order(run).place


def _order(run: Dated) -> Order:
    return run.order or Order()


def _is_undated(run: Dated) -> bool:
    return _order(run).saved is not None


def _file_time(run: Dated) -> float:
    return _order(run).saved or 0


def _workflow(run: Dated) -> int:
    return _order(run).workflow or 0


def _has_workflow(run: Dated) -> bool:
    return _workflow(run) != 0
