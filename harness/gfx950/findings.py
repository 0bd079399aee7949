"""What the emulator's checks found in a launch, in words."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from harness.gfx950.dispatch import WAVE
from harness.gfx950.execution import Execution
from harness.gfx950.instruction import UNKNOWN, Instruction
from harness.gfx950.interface import Action, Effect, Finding, Missing, Path, Problem, Race, Step

LineOf = Callable[[int], str | None]  # from an instruction's address to a place such as "mine.py:41"
Severity = Literal["warning", "failure", "unsupported"]

_POISON = "It reads poison (bytes of 0xFF) here"
_PROBLEMS: dict[Problem, tuple[Severity, str]] = {
    Problem.LOAD_OUTSIDE: ("warning", f"loads outside {{tensor}}. {_POISON}, and anything or a fault on a GPU"),
    Problem.LDS_LOAD_OUTSIDE: ("warning", f"loads outside its LDS. {_POISON}"),
    Problem.SCRATCH_LOAD_OUTSIDE: ("warning", f"loads outside its local arrays. {_POISON}"),
    Problem.PARTIAL_MFMA: (
        "warning",
        "runs an MFMA without all 64 lanes, and the chip uses the idle lanes' registers too",
    ),
    Problem.UNSUPPORTED: ("unsupported", "{instruction}"),
    Problem.STORE_OUTSIDE: ("failure", "stores outside {tensor}"),
    Problem.LDS_STORE_OUTSIDE: ("failure", "stores outside its LDS"),
    Problem.SCRATCH_STORE_OUTSIDE: ("failure", "stores outside its local arrays"),
    Problem.WILD_ADDRESS: ("failure", "uses address {address:#x}, which is in no tensor"),
    Problem.WILD_JUMP: ("failure", "jumps or runs out of its code"),
    Problem.MISSING_WAIT: ("failure", "uses a register before its load has finished: no s_waitcnt covers `{load}`"),
    Problem.RACE: ("failure", ""),  # `describe_race` has the words.
    Problem.LDS_UNSET_FLAG: ("failure", "waits for a flag in LDS that has no first value; store one before a barrier"),
    Problem.LOST_SCALAR_STORE: (
        "failure",
        "ends with a scalar store in its cache; it needs glc, or an s_dcache_wb after it",
    ),
    Problem.ROUNDING_MODE: ("unsupported", "a kernel whose descriptor asks for rounding other than to nearest"),
    Problem.TRAP: ("failure", "traps, as a failed assertion does"),
    Problem.DEADLOCK: (
        "failure",
        "waits for ever: all its workgroups that fit on the chip are in loops that change nothing",
    ),
    Problem.OUT_OF_MEMORY: ("unsupported", "a launch that needs more of this machine's memory than there is"),
}
_MISSING = {
    Missing.BARRIER: "Nothing orders the two; is a barrier missing?",
    Missing.WAIT: "That {action} may not have finished: an s_waitcnt {counter} is missing or too weak{before}",
    Missing.FLAG: "Nothing orders the two; a flag or an atomic is missing, which one writes and the other then reads",
    Missing.BARRIER_BEFORE_FLAG: (
        "No flag that was read here follows that {action}; is a barrier missing before the flag?"
    ),
    Missing.BARRIER_AFTER_FLAG: (
        "Only another wave has read the flag that follows that {action}; is a barrier missing here?"
    ),
    Missing.WAIT_BEFORE_FLAG: (
        "That {action} may not have finished when the flag is set: an s_waitcnt {counter} is missing"
    ),
    Missing.RELEASE: (
        "That store may still be in its chiplet's L2 cache: a release is missing before the flag is set "
        "(__threadfence() or Triton's sem='acq_rel', which give buffer_wbl2 sc1 and s_waitcnt vmcnt; "
        "or else sc1 on the store and the wait)"
    ),
    Missing.ACQUIRE: (
        "This load may get a stale value from a cache: an acquire is missing after the flag is read "
        "(__threadfence() or Triton's sem='acq_rel', which give buffer_inv sc1; "
        "or else sc1 on the load, which is cache_modifier='.cv' in Triton)"
    ),
}
_CACHED_FLAG = (
    "A flag between workgroups must go past the caches: write and read it with atomics of agent scope, or sc1"
)
_ACCESSES = {
    "load": "load",
    "store": "store",
    "update": "atomic",
    "exchange": "atomic exchange",
    "lds_load": "load into LDS",
}
_OWNERS = {"other_workgroup": "another workgroup's", "other_wave": "another wave's", "same_wave": "the same wave's"}
_COUNTERS = {Path.MEMORY: "vmcnt", Path.LDS: "lgkmcnt", Path.SCALAR: "lgkmcnt"}


class LaunchFinding(NamedTuple):
    problem: str
    severity: Severity
    text: str  # what the kernel does; for "unsupported", what we lack
    detail: str  # which thread, instruction and byte, which can differ from one launch to the next
    address: int  # of the instruction, in the code object
    subjects: tuple[str, ...] = ()  # what tells it from the kernel's other findings of this problem, such as a tensor
    is_race: bool = False


def stops_the_launch(finding: Finding) -> bool:
    severity, _ = _PROBLEMS[finding.problem]
    return severity != "warning"


def of_execution(execution: Execution, line_of: LineOf) -> list[LaunchFinding]:
    """Return what one run found, except for its racy loads, which only further runs can judge."""
    entry = execution.launch.kernel.entry
    found = [_describe(finding, execution, line_of) for finding in execution.findings()]
    if execution.host_calls and execution.host_calls.unserved:
        text = "a call from a kernel to the host other than printf, such as malloc"
        found.insert(0, LaunchFinding("unsupported", "unsupported", text, "", entry))
    if execution.state.out_of_records:
        found.append(_unchecked("records", "the records of its accesses outgrew their memory", entry))
    return found


def too_many_racy_loads(execution: Execution) -> LaunchFinding:
    """Return the warning for a run whose list of racy loads was cut short."""
    reason = "more of its loads race than can be listed, though the values of those that were listed are not used"
    return _unchecked("racy_loads", reason, execution.launch.kernel.entry)


def dropped_poison(execution: Execution, line_of: LineOf) -> LaunchFinding | None:
    """Return the failure for a run whose results depend on the garbage that it read, or None if it read none."""
    program = execution.launch.program
    reads = {}  # by each instruction's address, the memory in which it read garbage, and the words for that
    for position in execution.reads_fresh_lds.nonzero()[0]:
        address, _ = program.instructions[position]
        reads[address] = ("LDS", "reads LDS that nothing has stored to")
    for finding in execution.findings():
        if finding.problem == Problem.LOAD_OUTSIDE:
            tensor, _ = _tensor_and_byte(finding.address, execution)
            reads.setdefault(_address_in_code(finding, execution), (tensor, f"loads outside {tensor}"))
    if not reads:
        return None

    first, *others = sorted(reads)
    memory, read = reads[first]
    text = f"{read}, and takes that into a maximum. Poison drops out there, but what a GPU holds may not"
    detail = f"in `{_instruction_at(program.positions[first], execution)}`"
    other_places = {place for place in map(line_of, others) if place and place != line_of(first)}
    if other_places:
        detail += f"; the cause may also be at {', '.join(sorted(other_places))}"
    return LaunchFinding("dropped_poison", "failure", text, detail, first, subjects=(memory,))


def describe_race(race: Race, execution: Execution, line_of: LineOf) -> LaunchFinding:
    """Return a failure that names both accesses and what is missing between them. Its address is the later one's."""
    launch = execution.launch
    earlier_address, _ = launch.program.instructions[race.earlier.instruction]
    later_address, _ = launch.program.instructions[race.later.instruction]
    place = line_of(earlier_address) or f"offset {earlier_address - launch.kernel.entry:#x} of the kernel"
    if race.in_lds:
        memory = "LDS"
        byte = _lds_byte(race.address, execution)
    else:
        memory, byte = _tensor_and_byte(race.address, execution)

    text = (
        f"has a race in {memory} between this {_action(race.later, race, execution)} "
        f"and {_OWNERS[_owner_of_earlier(race)]} {_action(race.earlier, race, execution)} at {place}. "
        f"{_cause(race, execution)}"
    )
    detail = f"{byte}, {_step(race.later, execution)}, after {_step(race.earlier, execution)}{_order(execution)}"
    problem = f"race_without_{Missing(race.missing).name.lower()}"
    later = _access(race.later, race, execution)
    earlier = _access(race.earlier, race, execution)
    subjects = (memory, later, _owner_of_earlier(race), earlier, line_of(earlier_address) or "")
    return LaunchFinding(problem, "failure", text, detail, later_address, subjects, is_race=True)


def _owner_of_earlier(race: Race) -> str:
    if race.earlier.workgroup != race.later.workgroup:
        return "other_workgroup"
    if race.earlier.wave != race.later.wave:
        return "other_wave"
    return "same_wave"


def _cause(race: Race, execution: Execution) -> str:
    """Return the sentence that says what is missing between the two accesses."""
    earlier = race.earlier
    later = race.later
    has_polling_load = any(step.polls and step.action == Action.LOAD for step in (earlier, later))
    if earlier.workgroup != later.workgroup and race.missing == Missing.FLAG and has_polling_load:
        return _CACHED_FLAG
    return _MISSING[race.missing].format(
        action=_action(earlier, race, execution),
        counter=_COUNTERS[earlier.path],
        before="" if earlier.wave == later.wave else " before the barrier or the flag",
    )


def _describe(finding: Finding, execution: Execution, line_of: LineOf) -> LaunchFinding:
    if finding.problem == Problem.RACE:
        return describe_race(finding.race, execution, line_of)
    problem = Problem(finding.problem).name.lower()
    severity, template = _PROBLEMS[finding.problem]
    address = _address_in_code(finding, execution)
    position = execution.launch.program.positions.get(address)
    instruction = None if position is None else _instruction_at(position, execution)

    details = []
    tensor = "a tensor"
    if problem.startswith("lds_"):
        details.append(_lds_byte(finding.address, execution))
    elif problem.startswith("scratch_"):
        details.append(f"byte {finding.address} of {execution.state.scratch_bytes}")
    elif "{tensor}" in template:
        tensor, byte = _tensor_and_byte(finding.address, execution)
        details.append(byte)
    elif finding.problem == Problem.DEADLOCK and finding.other:
        details.append(f"{execution.state.most_resident} workgroups fit at once, and {finding.other} never started")
    thread = finding.wave * WAVE + finding.lane
    details.append(f"thread {thread} of workgroup {_coordinates(finding.workgroup, execution)}")
    if instruction:
        details.append(f"in `{instruction}`")

    load = _instruction_at(finding.other, execution) if finding.problem == Problem.MISSING_WAIT else ""
    text = template.format(tensor=tensor, address=finding.address, instruction=_named(instruction), load=load)
    named = {"{tensor}": tensor, "{address:#x}": hex(finding.address), "{load}": str(load)}
    subjects = tuple(value for field, value in named.items() if field in template)
    return LaunchFinding(problem, severity, text, ", ".join(details) + _order(execution), address, subjects)


def _unchecked(limit: str, reason: str, entry: int) -> LaunchFinding:
    text = f"could not be fully checked for races: {reason}"
    return LaunchFinding("unchecked", "warning", text, "", entry, subjects=(limit,))


def _address_in_code(finding: Finding, execution: Execution) -> int:
    """Return the address of the finding's instruction, counted from the start of the code object."""
    return finding.instruction - execution.launch.kernel.code.address


def _instruction_at(position: int, execution: Execution) -> Instruction:
    _, instruction = execution.launch.program.instructions[position]
    return instruction


def _named(instruction: Instruction | None) -> str:
    if instruction and instruction.name == UNKNOWN:
        return f"the machine word {instruction.operands[0]}"
    return f"the instruction `{instruction}`"


def _action(step: Step, race: Race, execution: Execution) -> str:
    """Return the noun for one of a race's two accesses."""
    return _ACCESSES[_access(step, race, execution)]


def _access(step: Step, race: Race, execution: Execution) -> str:
    """Return the key in `_ACCESSES` for one of a race's two accesses."""
    if step.effect == Effect.EXCHANGES:
        return "exchange"
    writes_lds = race.in_lds and step.action != Action.LOAD
    if writes_lds and "load" in _instruction_at(step.instruction, execution).name:
        return "lds_load"
    return Action(step.action).name.lower()


def _step(step: Step, execution: Execution) -> str:
    instruction = _instruction_at(step.instruction, execution)
    return f"`{instruction}` in wave {step.wave} of workgroup {_coordinates(step.workgroup, execution)}"


def _order(execution: Execution) -> str:
    """Return the clauses that say how the run was scheduled, or nothing for the usual order."""
    backwards = ", when the highest waves and workgroups start first" if execution.order.backwards else ""
    eager = ", if a waiting loop ends as early as it can" if execution.order.eager else ""
    return backwards + eager


def _lds_byte(address: int, execution: Execution) -> str:
    return f"byte {address} of {execution.state.lds_bytes}"


def _tensor_and_byte(address: int, execution: Execution) -> tuple[str, str]:
    """Return the name of the tensor that an address is in or near, and the words for its place there."""
    near = execution.memory.region_near(address)
    if not near:
        return "a tensor", f"address {address:#x}"
    region, name = near
    return name, f"byte {address - region.address} of {region.size}"


def _coordinates(workgroup: int, execution: Execution) -> tuple[int, int, int]:
    width, height, _ = execution.launch.grid
    if execution.launch.chosen:
        workgroup = execution.launch.chosen[workgroup]
    return workgroup % width, workgroup // width % height, workgroup // width // height
