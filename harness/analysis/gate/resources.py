"""Compare a variant's launches, spills, occupancy and use of MFMA on gfx950 with BASE's. This needs no GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.config.settings import ResourceLimits
from harness.model.launches import Launch, Resources, counted
from harness.model.records import Result, case_label


@dataclass(frozen=True)
class ResourceChange:
    """How one variant's use of gfx950 changed."""

    losses: list[str]  # what got worse by more than its limit
    doubts: list[str]  # why the figures cannot be compared


def judge_resources(pairs: Sequence[tuple[Result, Result]], limits: ResourceLimits) -> ResourceChange:
    """Compare one variant's cases, each given as (BASE, NEW). A finding that several shapes share is reported once."""
    shapes_by_loss: dict[str, list[str]] = {}
    doubts = []
    for before, after in pairs:
        shape = case_label(after.case)
        if after.warnings_with("fallback") and not before.warnings_with("fallback"):
            shapes_by_loss.setdefault("a build now fails, and a fallback runs in its place,", []).append(shape)
        if not before.launches or (not after.launches and after.fidelity != "native"):
            continue  # One side's launches were not recorded.
        if doubt := _why_incomparable(before.launches, after.launches):
            doubts.append(doubt)
            continue
        for loss in _losses(before.launches, after.launches, limits):
            shapes_by_loss.setdefault(loss, []).append(shape)
    losses = [f"{loss} on {', '.join(dict.fromkeys(shapes))}" for loss, shapes in shapes_by_loss.items()]
    return ResourceChange(losses, list(dict.fromkeys(doubts)))


def _why_incomparable(before: list[Launch], after: list[Launch]) -> str | None:
    if after and counted(before) != counted(after):
        return "one side has no counts, as an earlier release stored it: measure that side again"
    old = _compilers_by_kind(before)
    new = _compilers_by_kind(after)
    changed = [f"{old[kind]} in BASE, {new[kind]} in NEW" for kind in old if kind in new and new[kind] != old[kind]]
    if changed:
        return f"gfx950 resources cannot be compared, because the compilers differ: {'; '.join(changed)}"
    return None


def _compilers_by_kind(launches: list[Launch]) -> dict[str, str]:
    return {launch.kind: launch.compiler for launch in launches if launch.compiler}


def _losses(before: list[Launch], after: list[Launch], limits: ResourceLimits) -> Iterator[str]:
    """Yield what got worse on one case, each as the start of a sentence that its shapes will end."""
    if isinstance(limits.more_launches, int) and len(after) > len(before) + limits.more_launches:
        yield f"{len(after)} launches, up from {len(before)},"

    old = _resources_by_kernel(before)
    new = _resources_by_kernel(after)
    # A kernel that was removed and one that was added are taken for one kernel that was renamed.
    added = [name for name in new if name not in old]
    removed = [name for name in old if name not in new]
    former_names = dict(zip(added, removed, strict=False))
    for name, now in new.items():
        earlier = old.get(former_names.get(name, name))
        earlier_spills = earlier.spills if earlier else 0
        if isinstance(limits.more_spills, int) and now.spills > earlier_spills + limits.more_spills:
            yield f"{name} spills {now.spills} registers, up from {earlier_spills},"
        may_lose = limits.lost_occupancy
        if earlier and isinstance(may_lose, int) and now.occupancy < earlier.occupancy - may_lose:
            yield f"{name} has an occupancy of {now.occupancy} waves per SIMD, down from {earlier.occupancy},"

    # The instructions of a library's GEMM cannot be seen, so work that moved there may still use MFMA.
    moved_to_a_library = _library_gemms(after) > _library_gemms(before)
    if limits.keep_mfma is True and not moved_to_a_library:
        if _uses(old, "v_mfma") and not _uses(new, "v_mfma"):
            yield "no kernel uses MFMA any more"
        elif _uses(old, "v_mfma_scale") and not _uses(new, "v_mfma_scale"):
            yield "no kernel uses scaled MFMA any more"


def _library_gemms(launches: list[Launch]) -> int:
    return sum(launch.kind == "library" and "gemm" in launch.name for launch in launches)


def _resources_by_kernel(launches: list[Launch]) -> dict[str, Resources]:
    """Return each compiled kernel's resources. Of several launches, the worst counts, and of equals the last."""

    def badness(resources: Resources) -> tuple[int, int]:
        return resources.spills, -resources.occupancy

    worst: dict[str, Resources] = {}
    for launch in launches:
        if not launch.resources:
            continue
        if launch.name not in worst or badness(launch.resources) >= badness(worst[launch.name]):
            worst[launch.name] = launch.resources
    return worst


def _uses(kernels: dict[str, Resources], prefix: str) -> bool:
    """Return whether any kernel has an MFMA instruction whose name starts with `prefix`."""
    return any(instruction.startswith(prefix) for resources in kernels.values() for instruction in resources.mfma)
