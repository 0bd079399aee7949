"""List the buckets of the Triton GEMMs' config files, and ask the checkout's loader which shapes lead to each.

Each bucket gets a tag in this worker's copy of its file. So the loader's answer says where it came from, whatever
folders and bounds the loader has.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.config.aiter_configs import config_files, is_default, shape_in_name
from harness.model.audit import AuditFinding, Configuration, Family, Kind, Size
from harness.model.diagnostics import signature
from harness.model.probes import LARGEST_M, Entry, Trial
from harness.portable import aiter_files
from harness.worker.audit.calls import CALLS, chosen_settings
from harness.worker.audit.outcomes import finding_of_error

_TAG = "audited_bucket"
# A default serves any N and K. This N leaves a remainder in the wider tiles, and these K in the deeper ones.
_DEFAULT_N = 2880
_DEFAULT_KS = (512, 768, 2304, 2880, 7168)
_SHUFFLED_K_STEP = 256  # aiter's own tests give shuffled operands no other K.
_WIDEST_DEFAULT = (57600, 7168)  # N and K, whose output overflows 32 bits at the largest M
_TIMED_M = 8192  # for a bucket without an upper end
# Further kernels that share a family's files, each with its smallest M. They are tried on defaults and on splits.
_OTHER_CALLS = {"afp4wfp4": ("afp4wfp4_shuffled_scales", 32), "a16wfp4": ("a16wfp4_atomic", 1)}


@dataclass(frozen=True)
class _File:
    """A config file whose buckets have been tagged."""

    family: Family
    name: str  # relative to the checkout
    entries: list[Entry]


def list_buckets(family: Family) -> list[Entry]:
    """Return an entry for each bucket of the family's files, or for the file where it has no readable bucket."""
    root = aiter_files.root()
    files = [_read_and_tag(family, path, path.relative_to(root).as_posix()) for path in config_files(root, family)]
    taken = {shape_in_name(file.name) for file in files}
    for file in files:
        try:
            _find_shapes(file, taken)
        except Exception as error:
            for entry in file.entries:
                entry.trials = []
                entry.timed = None
                entry.configuration.findings = entry.configuration.findings or [finding_of_error(error)]
    return [entry for file in files for entry in file.entries]


def _read_and_tag(family: Family, path: Path, name: str) -> _File:
    shape = shape_in_name(name)
    stem = "default" if is_default(name) else path.stem
    if shape:
        stem = "x".join(map(str, shape))

    def entry(bucket: str | None, line: int) -> Entry:
        full_name = "/".join(filter(None, [family, stem, bucket]))
        configuration = Configuration(name=full_name, family=family, file=name, line=line, bucket=bucket)
        return Entry(configuration=configuration, is_default=is_default(name))

    def unusable(line: int, code: str, cause: str) -> _File:
        return _File(family, name, [_with_finding(entry(None, line), "bad-entry", code, cause)])

    objects: list[list[tuple[str, Any]]] = []  # The outermost comes last.

    def keep_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects.append(pairs)
        return dict(pairs)

    try:
        text = path.read_text(encoding="utf-8")
        buckets = json.loads(text, object_pairs_hook=keep_pairs)
    except ValueError as error:
        cause = f"aiter's loader cannot read the file as JSON: {error}"
        return unusable(getattr(error, "lineno", 1), signature("json", error), cause)
    if not isinstance(buckets, dict) or not buckets:
        return unusable(1, "no_bucket", "the file has no bucket")

    entries = []
    end = 0
    for bucket, settings in objects[-1]:
        if key := re.compile(re.escape(json.dumps(bucket, ensure_ascii=False)) + r"\s*:").search(text, end):
            end = key.end()
        entries.append(entry(bucket, line=text.count("\n", 0, end) + 1))
        if settings is not buckets[bucket]:
            _with_finding(
                entries[-1], "duplicate", "bucket", "a later bucket has the same name, so this one is not used"
            )
        elif not isinstance(settings, dict):
            _with_finding(entries[-1], "bad-entry", "no_object", "the bucket is not a JSON object")
        else:
            settings[_TAG] = [name, len(entries) - 1]
    path.write_text(json.dumps(buckets), encoding="utf-8")
    return _File(family, name, entries)


def _with_finding(entry: Entry, kind: Kind, code: str, cause: str, detail: str = "") -> Entry:
    entry.configuration.findings.append(AuditFinding(kind=kind, signature=code, cause=cause, detail=detail))
    return entry


def _find_shapes(file: _File, taken: set[tuple[int, int] | None]) -> None:
    """Give each entry its settings and trials, or the finding that no shape leads to it."""
    if all(entry.configuration.findings for entry in file.entries):
        return
    layers = _default_layers(file.family, taken) if is_default(file.name) else []
    if own := shape_in_name(file.name):
        layers = [own]
    ms_by_entry = _ms_by_entry(file, *layers[-1]) if layers else {}
    for number, entry in enumerate(file.entries):
        if number in ms_by_entry:
            _add_trials(entry, ms_by_entry[number], layers)
        elif entry.configuration.findings:
            continue
        elif ms_by_entry:
            cause = "no M leads to this bucket: aiter does not look for its name, or other buckets cover its range"
            _with_finding(entry, "never-chosen", "bucket", cause)
        else:
            _with_finding(entry, "never-chosen", "file", "aiter does not read this file. Check its name and folder")


def _default_layers(family: Family, taken: set[tuple[int, int] | None]) -> list[tuple[int, int]]:
    """Return each N and K at which a default is tried. None of them has a file of its own."""
    n = _DEFAULT_N
    while any((n, k) in taken for k in _DEFAULT_KS):
        n += 1024
    is_shuffled = CALLS[family].shuffled == "all"
    return [(n, k) for k in _DEFAULT_KS if not is_shuffled or k % _SHUFFLED_K_STEP == 0]


def _ms_by_entry(file: _File, n: int, k: int) -> dict[int, list[int]]:
    """Ask the loader about each M at which a bucket may begin or end. Return those that lead to each entry."""
    bounds = {int(number) for entry in file.entries for number in re.findall(r"\d+", entry.configuration.bucket or "")}
    candidates = {1, _TIMED_M, LARGEST_M, *(bound + step for bound in bounds for step in (-1, 0, 1))}
    found = defaultdict(list)
    unserved = []
    for m in sorted(m for m in candidates if m > 0):
        try:
            settings = chosen_settings(CALLS[file.family], Size(m, n, k)) or {}
        except KeyError:
            unserved.append(m)
            continue
        name, number = settings.pop(_TAG, (None, None))
        if name == file.name:
            file.entries[number].settings = settings
            found[number].append(m)
    if unserved:
        cause = "the file has no bucket for some M, so aiter's loader raises KeyError. Add a bucket called `any`"
        _with_finding(file.entries[-1], "bad-entry", "unserved_m", cause, f"the first is M = {unserved[0]}")
    return found


def _add_trials(entry: Entry, ms: list[int], layers: list[tuple[int, int]]) -> None:
    family = entry.configuration.family
    low = ms[0]
    high = ms[-1]
    timed_m = _TIMED_M if high == LARGEST_M and _TIMED_M in ms else high
    entry.timed = Trial(family, Size(timed_m, *layers[-1]))
    trials = [Trial(family, Size(m, *layer)) for layer in layers for m in (low, high)]
    if entry.is_default and high == LARGEST_M:
        trials.append(Trial(family, Size(high, *_WIDEST_DEFAULT)))
    entry.splits = _count(entry.settings, "NUM_KSPLIT")
    if (entry.is_default or entry.splits > 1) and family in _OTHER_CALLS:
        call, smallest_m = _OTHER_CALLS[family]
        if hasattr(CALLS[call].module, CALLS[call].function) and high >= smallest_m:
            trials.append(Trial(call, Size(max(low, smallest_m), *layers[-1])))
    entry.trials = [_as_loaded(trial, family) for trial in dict.fromkeys([*trials, entry.timed])]
    entry.timed = _as_loaded(entry.timed, family)
    entry.tile = (_count(entry.settings, "BLOCK_SIZE_M"), _count(entry.settings, "BLOCK_SIZE_N"))


def _as_loaded(trial: Trial, family: Family) -> Trial:
    """Return the trial with the loader's answer for its own shape. A loader may adapt a bucket to M, N or K."""
    settings = chosen_settings(CALLS[family], trial.shape) or {}
    return Trial(trial.call, trial.shape, {name: value for name, value in settings.items() if name != _TAG})


def _count(settings: dict[str, Any], name: str) -> int:
    """Return a setting that sizes the trial. One that is no count gives 1, and the wrapper then meets it as it is."""
    value = settings.get(name)
    return value if isinstance(value, int) and value > 0 else 1
