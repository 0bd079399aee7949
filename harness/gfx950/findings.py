"""What the emulator's checks found in a launch, in words."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from harness.gfx950.dispatch import WAVE
from harness.gfx950.execution import Execution
from harness.gfx950.instruction import UNKNOWN
from harness.gfx950.library import Race, RawFinding, Step

LineOf = Callable[[int], str | None]  # from an instruction's address to a place such as "mine.py:41"
Severity = Literal["warning", "failure", "unsupported"]

_POISON = "It reads poison (bytes of 0xFF) here"
# In the order of `Problem` in native/machine.h.
_PROBLEMS: dict[str, tuple[Severity, str]] = {
    "load_outside": ("warning", f"loads outside {{tensor}}. {_POISON}, and anything or a fault on a GPU"),
    "lds_load_outside": ("warning", f"loads outside its LDS. {_POISON}"),
    "scratch_load_outside": ("warning", f"loads outside its local arrays. {_POISON}"),
    "partial_mfma": ("warning", "runs an MFMA without all 64 lanes, and the chip uses the idle lanes' registers too"),
    "unsupported": ("unsupported", "{instruction}"),
    "store_outside": ("failure", "stores outside {tensor}"),
    "lds_store_outside": ("failure", "stores outside its LDS"),
    "scratch_store_outside": ("failure", "stores outside its local arrays"),
    "wild_address": ("failure", "uses address {address:#x}, which is in no tensor"),
    "wild_jump": ("failure", "jumps or runs out of its code"),
    "missing_wait": ("failure", "uses a register before its load has finished: no s_waitcnt covers `{load}`"),
    "race": ("failure", ""),  # worded by `race`
    "lds_unset_flag": ("failure", "waits for a flag in LDS that has no first value; store one before a barrier"),
    "lost_scalar_store": ("failure", "ends with a scalar store in its cache; it needs glc, or an s_dcache_wb after it"),
    "rounding_mode": ("unsupported", "a kernel whose descriptor asks for rounding other than to nearest"),
    "trap": ("failure", "traps, as a failed assertion does"),
    "deadlock": ("failure", "waits for ever: all its workgroups that fit on the chip are in loops that change nothing"),
    "out_of_memory": ("unsupported", "a launch that needs more of this machine's memory than there is"),
}
# In the order of `Missing` there, after `nothing`.
_MISSING = {
    "barrier": "Nothing orders the two; is a barrier missing?",
    "wait": "That {action} may not have finished: an s_waitcnt {counter} is missing or too weak{before}",
    "flag": "Nothing orders the two; a flag or an atomic is missing, which one writes and the other then reads",
    "barrier_before_flag": "No flag that was read here follows that {action}; is a barrier missing before the flag?",
    "barrier_after_flag": "Only another wave has read the flag that follows that {action}; is a barrier missing here?",
    "wait_before_flag": "That {action} may not have finished when the flag is set: an s_waitcnt {counter} is missing",
    "release": (
        "That store may still be in its chiplet's L2 cache: a release is missing before the flag is set "
        "(__threadfence() or Triton's sem='acq_rel', which give buffer_wbl2 sc1 and s_waitcnt vmcnt; "
        "or else sc1 on the store and the wait)"
    ),
    "acquire": (
        "This load may get a stale value from a cache: an acquire is missing after the flag is read "
        "(__threadfence() or Triton's sem='acq_rel', which give buffer_inv sc1; "
        "or else sc1 on the load, which is cache_modifier='.cv' in Triton)"
    ),
}
_CACHED_FLAG = (
    "A flag between workgroups must go past the caches: write and read it with atomics of agent scope, or sc1"
)
_ACTIONS = ("load", "store", "atomic")
_EFFECTS = ("other", "combines", "exchanges")
_COUNTERS = ("vmcnt", "lgkmcnt", "lgkmcnt")  # for each `Path`


class LaunchFinding(NamedTuple):
    problem: str
    severity: Severity
    text: str  # what the kernel does; for "unsupported", what we lack
    detail: str  # which thread, instruction and byte, which can differ from one launch to the next
    address: int  # of the instruction, in the code object


def stops_the_launch(raw: RawFinding) -> bool:
    return list(_PROBLEMS.values())[raw.problem][0] != "warning"


def of_execution(execution: Execution, line_of: LineOf) -> list[LaunchFinding]:
    """Return what one run found, but for its racy loads."""
    entry = execution.launch.kernel.entry
    found = [_describe(raw, execution, line_of) for raw in execution.findings()]
    if execution.host_calls and execution.host_calls.unserved:
        text = "a call from a kernel to the host other than printf, such as malloc"
        found.insert(0, LaunchFinding("unsupported", "unsupported", text, "", entry))
    if execution.state.out_of_records:
        found.append(_unchecked("the records of its accesses outgrew their memory", entry))
    return found


def too_many_racy_loads(execution: Execution) -> LaunchFinding:
    reason = "more of its loads race than can be listed, though the values of those that were listed are not used"
    return _unchecked(reason, execution.launch.kernel.entry)


def dropped_poison(execution: Execution, line_of: LineOf) -> LaunchFinding | None:
    """Return the failure for a run whose results depend on the garbage that it read, or None if it read none."""
    launch = execution.launch
    reads = {
        launch.program.instructions[position][0]: "reads LDS that nothing has stored to"
        for position in execution.reads_fresh_lds.nonzero()[0]
    }
    for raw in execution.findings():
        if list(_PROBLEMS)[raw.problem] == "load_outside":
            tensor, _ = _tensor_and_byte(raw.address, execution)
            reads.setdefault(raw.instruction - launch.kernel.code.address, f"loads outside {tensor}")
    if not reads:
        return None
    first, *others = sorted(reads)
    text = f"{reads[first]}, and takes that into a maximum. Poison drops out there, but what a GPU holds may not"
    detail = f"in `{launch.program.instructions[launch.program.positions[first]][1]}`"
    if places := sorted({place for address in others if (place := line_of(address))} - {line_of(first)}):
        detail += f"; the cause may also be at {', '.join(places)}"
    return LaunchFinding("dropped_poison", "failure", text, detail, first)


def race(raw: Race, execution: Execution, line_of: LineOf) -> LaunchFinding:
    """Name both accesses, and what is missing between them. The finding's address is that of the later one."""
    earlier, later, launch = raw.earlier, raw.later, execution.launch
    missing, reason = list(_MISSING.items())[raw.missing - 1]
    if earlier.workgroup != later.workgroup:
        whose = "another workgroup's"
        if missing == "flag" and any(step.polls and _ACTIONS[step.action] == "load" for step in (earlier, later)):
            reason = _CACHED_FLAG
    else:
        whose = "another wave's" if earlier.wave != later.wave else "the same wave's"
    reason = reason.format(
        action=_action(earlier, raw, execution),
        counter=_COUNTERS[earlier.path],
        before="" if earlier.wave == later.wave else " before the barrier or the flag",
    )
    memory, byte = (
        ("LDS", _lds_byte(raw.address, execution)) if raw.in_lds else _tensor_and_byte(raw.address, execution)
    )
    address = launch.program.instructions[earlier.instruction][0]
    place = line_of(address) or f"offset {address - launch.kernel.entry:#x} of the kernel"
    text = (
        f"has a race in {memory} between this {_action(later, raw, execution)} "
        f"and {whose} {_action(earlier, raw, execution)} at {place}. {reason}"
    )
    detail = f"{byte}, {_step(later, execution)}, after {_step(earlier, execution)}{_order(execution)}"
    return LaunchFinding(
        f"race_without_{missing}", "failure", text, detail, launch.program.instructions[later.instruction][0]
    )


def _describe(raw: RawFinding, execution: Execution, line_of: LineOf) -> LaunchFinding:
    problem, (severity, template) = list(_PROBLEMS.items())[raw.problem]
    if problem == "race":
        return race(raw.race, execution, line_of)
    program, address = execution.launch.program, raw.instruction - execution.launch.kernel.code.address
    position = program.positions.get(address)
    instruction = None if position is None else program.instructions[position][1]
    details, tensor = [], "a tensor"
    if problem.startswith("lds_"):
        details.append(_lds_byte(raw.address, execution))
    elif problem.startswith("scratch_"):
        details.append(f"byte {raw.address} of {execution.state.scratch_bytes}")
    elif "{tensor}" in template:
        tensor, byte = _tensor_and_byte(raw.address, execution)
        details.append(byte)
    elif problem == "deadlock" and raw.other:
        details.append(f"{execution.state.most_resident} workgroups fit at once, and {raw.other} never started")
    details.append(f"thread {raw.wave * WAVE + raw.lane} of workgroup {_coordinates(raw.workgroup, execution)}")
    if instruction:
        details.append(f"in `{instruction}`")
    text = template.format(
        tensor=tensor,
        address=raw.address,
        instruction=f"the machine word {instruction.operands[0]}"
        if instruction and instruction.name == UNKNOWN
        else f"the instruction `{instruction}`",
        load=program.instructions[raw.other][1] if problem == "missing_wait" else "",
    )
    return LaunchFinding(problem, severity, text, ", ".join(details) + _order(execution), address)


def _unchecked(reason: str, entry: int) -> LaunchFinding:
    return LaunchFinding("unchecked", "warning", f"could not be fully checked for races: {reason}", "", entry)


def _action(step: Step, race: Race, execution: Execution) -> str:
    instruction = execution.launch.program.instructions[step.instruction][1]
    if _EFFECTS[step.effect] == "exchanges":
        return "atomic exchange"
    return "load into LDS" if race.in_lds and "load" in instruction.name and step.action else _ACTIONS[step.action]


def _step(step: Step, execution: Execution) -> str:
    instruction = execution.launch.program.instructions[step.instruction][1]
    return f"`{instruction}` in wave {step.wave} of workgroup {_coordinates(step.workgroup, execution)}"


def _order(execution: Execution) -> str:
    backwards = ", when the highest waves and workgroups start first" if execution.order.backwards else ""
    eager = ", if a waiting loop ends as early as it can" if execution.order.eager else ""
    return backwards + eager


def _lds_byte(address: int, execution: Execution) -> str:
    return f"byte {address} of {execution.state.lds_bytes}"


def _tensor_and_byte(address: int, execution: Execution) -> tuple[str, str]:
    if not (near := execution.memory.region_near(address)):
        return "a tensor", f"address {address:#x}"
    region, name = near
    return name, f"byte {address - region.address} of {region.size}"


def _coordinates(workgroup: int, execution: Execution) -> tuple[int, int, int]:
    width, height, _ = execution.launch.grid
    return workgroup % width, workgroup // width % height, workgroup // width // height
