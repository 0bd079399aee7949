"""Decide whether two runs may be compared and whether two results come from the same code, and list what differs."""

import typing
from collections.abc import Iterable
from typing import NamedTuple

from harness.model.records import Environment, Protocol, Result, Run, shape_label, shape_of
from harness.model.rules import DEFAULT_RULES, SERVING

VERSIONS = ("torch", "triton", "aiter", "runtime", "driver", "python")


class _Measured(typing.Protocol):
    """A run, its header, or a tuning study."""

    problem: str
    environment: Environment
    protocol: Protocol


class Conditions(NamedTuple):
    """What has to be equal before two times are compared. The index of a device is not among them."""

    problem: str
    device_model: str
    mode: str
    ranking: str
    flush: str
    rules: str


class CodeIdentity(NamedTuple):
    """What ran: a file, and the parameters that tuning wrote into it."""

    source_sha256: str | None
    params: tuple[str, ...]  # each tuned shape with its parameters, as in `4x2880x512: block=16`


def conditions(run: _Measured) -> Conditions:
    """Return the conditions under which a run was measured."""
    protocol = run.protocol
    # A board's reports were all timed by that board, and the earlier imports do not name its rules.
    is_from_board = getattr(run, "origin", None) == "imported" and protocol.rules != SERVING
    rules = DEFAULT_RULES if is_from_board else protocol.rules
    return Conditions(run.problem, run.environment.model, protocol.mode, protocol.ranking_by, protocol.flush, rules)


def code_identity(results: Iterable[Result]) -> CodeIdentity:
    """Return the code that one variant's results came from.

    Two identities may be compared only if they were taken over the same shapes.
    """
    rows = list(results)
    tuned = set()
    for row in rows:
        if row.params:
            params = ", ".join(f"{name}={value!r}" for name, value in sorted(row.params.items()))
            tuned.add(f"{shape_label(row.case)}: {params}")
    source_sha256 = rows[0].source_sha256 if rows else None
    return CodeIdentity(source_sha256, tuple(sorted(tuned)))


def obstacles(base: _Measured, new: _Measured, names: tuple[str, str] = ("BASE", "NEW")) -> list[str]:
    """Return a sentence for each difference that rules out a comparison of two runs."""
    base_name, new_name = names
    found = []
    for field, old, now in zip(Conditions._fields, conditions(base), conditions(new), strict=True):
        if old != now:
            verb = "differ" if field == "rules" else "differs"
            found.append(f"the {field.replace('_', ' ')} {verb}: {old} in {base_name}, {now} in {new_name}")
    return found


def differences(base: Run, new: Run) -> list[str]:
    """Return a sentence for each difference that may explain a change, but does not rule out a comparison."""
    values = {name: (getattr(base.environment, name), getattr(new.environment, name)) for name in VERSIONS}
    values["the harness"] = (base.harness, new.harness)
    values["rtol"] = (base.protocol.rtol, new.protocol.rtol)
    values["atol"] = (base.protocol.atol, new.protocol.atol)
    found = [
        f"{name} differs: {_shown(old)} in BASE, {_shown(now)} in NEW"
        for name, (old, now) in values.items()
        if old != now
    ]
    if base.protocol.limits != new.protocol.limits:
        found.append("the rule for when to stop sampling differs")
    if base.protocol.problem_sha256 != new.protocol.problem_sha256 and "imported" not in (base.origin, new.origin):
        found.append("the problem's files differ")
    if base.protocol.guards_off != new.protocol.guards_off:
        found.append("different guards were switched off")
    base_stand_ins = _stand_in_digests(base)
    new_stand_ins = _stand_in_digests(new)
    if base_stand_ins and new_stand_ins and base_stand_ins != new_stand_ins:
        found.append(
            "the harness's stand-ins for AMD's libraries differ, which can change a time even if the source is the same"
        )
    for variant in _retuned_variants(base, new):
        found.append(f"{variant} ran with other tuned parameters in BASE than in NEW")
    return found


def _shown(value: object) -> str:
    return "none" if value is None else str(value)


def _stand_in_digests(run: Run) -> set[str | None]:
    return {row.portable_sha256 for row in run.results if row.fidelity == "ported"}


def _retuned_variants(base: Run, new: Run) -> list[str]:
    """Return the variants that ran a shape in both runs, but with different parameters."""
    base_params = {(row.variant, shape_of(row.case)): row.params for row in base.results}
    retuned = []
    for row in new.results:
        key = (row.variant, shape_of(row.case))
        if key in base_params and base_params[key] != row.params and row.variant not in retuned:
            retuned.append(row.variant)
    return retuned
