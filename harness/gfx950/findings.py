"""What the emulator's checks found in a launch, in words."""

from typing import Literal, NamedTuple

from harness.gfx950.dispatch import WAVE
from harness.gfx950.instruction import UNKNOWN
from harness.gfx950.library import LaunchState, RawFinding
from harness.gfx950.memory import Memory
from harness.gfx950.program import Program

Severity = Literal["warning", "failure", "unsupported"]

_POISON = "It reads poison (bytes of 0xFF) here"
# In the order of `Problem` in native/machine.h.
_PROBLEMS: dict[str, tuple[Severity, str]] = {
    "load_outside": ("warning", f"loads outside {{tensor}}. {_POISON}, and anything or a fault on a GPU"),
    "lds_load_outside": ("warning", f"loads outside its LDS. {_POISON}"),
    "scratch_load_outside": ("warning", f"loads outside its local arrays. {_POISON}"),
    "load_race": (
        "warning",
        f"loads from {{tensor}} what another workgroup stores, and does not wait for it. {_POISON}",
    ),
    "partial_mfma": ("warning", "runs an MFMA without all 64 lanes, and the chip uses the idle lanes' registers too"),
    "unsupported": ("unsupported", "{instruction}"),
    "store_outside": ("failure", "stores outside {tensor}"),
    "lds_store_outside": ("failure", "stores outside its LDS"),
    "scratch_store_outside": ("failure", "stores outside its local arrays"),
    "wild_address": ("failure", "uses address {address:#x}, which is in no tensor"),
    "wild_jump": ("failure", "jumps or runs out of its code"),
    "missing_wait": ("failure", "uses a register before its load has finished: no s_waitcnt covers `{load}`"),
    "lds_missing_wait": (
        "failure",
        "reads LDS before {writer}'s write to it has finished; an s_waitcnt is missing or too weak",
    ),
    "lds_read_race": ("failure", "reads LDS that {writer} has written since the last barrier; is a barrier missing?"),
    "lds_write_race": ("failure", "writes LDS that {writer} has used since the last barrier; is a barrier missing?"),
    "store_race": ("failure", "has two workgroups that write different values to one address of {tensor}"),
    "rounding_mode": ("unsupported", "a kernel whose descriptor asks for rounding other than to nearest"),
    "trap": ("failure", "traps, as a failed assertion does"),
    "deadlock": ("failure", "waits for ever: all its workgroups that fit on the chip are in loops that change nothing"),
    "out_of_memory": ("unsupported", "a launch that needs more of this machine's memory than there is"),
}


class LaunchFinding(NamedTuple):
    problem: str
    severity: Severity
    text: str  # what the kernel does; for "unsupported", what we lack
    detail: str  # which thread, instruction and byte, which can differ from one launch to the next
    address: int  # of the instruction, in the code object


def describe(raw: RawFinding, launch: LaunchState, program: Program, memory: Memory, base: int) -> LaunchFinding:
    problem, (severity, template) = list(_PROBLEMS.items())[raw.problem]
    position = program.positions.get(raw.instruction - base)
    instruction = None if position is None else program.instructions[position][1]
    details = [f"thread {raw.wave * WAVE + raw.lane} of workgroup {_coordinates(raw.workgroup, launch)}"]
    tensor = "a tensor"
    if problem.startswith(("lds_", "scratch_")):
        details.insert(0, f"byte {raw.address} of {launch.lds_bytes if problem[0] == 'l' else launch.scratch_bytes}")
    elif "{tensor}" in template and (near := memory.region_near(raw.address)):
        region, tensor = near
        details.insert(0, f"byte {raw.address - region.address} of {region.size}")
    if problem == "store_race" and raw.other < launch.grid[0] * launch.grid[1] * launch.grid[2]:
        details.append(f"after workgroup {_coordinates(raw.other, launch)}")
    text = template.format(
        tensor=tensor,
        address=raw.address,
        instruction=f"the machine word {instruction.operands[0]}"
        if instruction and instruction.name == UNKNOWN
        else f"the instruction `{instruction}`",
        load=program.instructions[raw.other][1] if problem == "missing_wait" else "",
        writer="its own wave" if raw.other == raw.wave else "another wave",
    )
    return LaunchFinding(
        problem,
        severity,
        text,
        ", ".join([*details, *([f"in `{instruction}`"] if instruction else [])]),
        raw.instruction - base,
    )


def polls_lds(entry: int) -> LaunchFinding:
    return LaunchFinding(
        "polls_lds", "warning", "has waves that wait for each other in LDS, so LDS races were not looked for", "", entry
    )


def unserved(entry: int) -> LaunchFinding:
    return LaunchFinding(
        "unsupported", "unsupported", "a call from a kernel to the host other than printf, such as malloc", "", entry
    )


def _coordinates(workgroup: int, launch: LaunchState) -> tuple[int, int, int]:
    width, height, _ = launch.grid
    return workgroup % width, workgroup // width % height, workgroup // width // height
