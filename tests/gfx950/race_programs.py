"""Small random kernels, as lists of operations and as assembly.

Each is a chain of accesses with full synchronisation between them, of which some steps are then left out. Each flag is
set once, so what is ordered does not depend on the order in which waves run. Two lanes are active, each with data of
its own in global memory, so that no load of data can be taken for one of a flag.
"""

import random
from dataclasses import dataclass, field

WORDS = 3  # of data, in global memory and in each workgroup's LDS
LANE_BYTES = 64  # between the two lanes' data in global memory
CONSTANT_WORD = 2
CONSTANT = 77  # every store to this word has this value
MOST_FLAGS = 16
MOST_ACCESSES = 6

# A flag that is never set would be a deadlock, and a lost invalidation matters only to some loads.
_CHANCES_OF_LOSS = {"set": 0, "invalidate": 0.4}

Wave = tuple[int, int]  # its workgroup, and its number there


@dataclass(eq=False)
class Operation:
    kind: str  # load, store, add, fill (a load into LDS), set, poll, wait, barrier, write_back or invalidate
    wave: Wave
    in_lds: bool = False
    words: tuple[int, ...] = ()
    number: int = 0  # of the access, the flag or the barrier; for a wait, how many operations it leaves outstanding
    coherent: bool = False
    used: bool = True  # whether a load's value reaches the output


@dataclass
class Program:
    workgroups: int
    waves: int
    operations: list[Operation] = field(default_factory=list)

    def all_waves(self) -> list[Wave]:
        return [(workgroup, wave) for workgroup in range(self.workgroups) for wave in range(self.waves)]

    def assembly(self) -> str:
        """Return the kernel. It takes the data, the flags, the output, and numbers from 0 for loads into LDS."""
        lines = ["v_readfirstlane_b32 s12, v0", "s_mov_b64 exec, 3", "v_mov_b32 v1, 0"]
        lines += ["v_and_b32 v4, 1, v0", f"v_mul_u32_u24 v4, {LANE_BYTES}, v4"]
        lines += [f"ds_write_b32 v1, v1 offset:{4 * WORDS + 4 * flag}" for flag in range(MOST_FLAGS)]
        lines += ["s_waitcnt lgkmcnt(0)", "s_barrier", "s_lshl_b32 s13, s2, 10", "s_add_u32 s12, s12, s13"]
        for wave in self.all_waves():
            own = [operation for operation in self.operations if operation.wave == wave]
            lines += [f"s_cmp_lg_u32 s12, {1024 * wave[0] + 64 * wave[1]}", "s_cbranch_scc1 9f"]
            lines += [*map(_assembly, own), "s_waitcnt 0"]
            for load in (each for each in own if each.kind == "load" and each.used):
                lines.append(f"global_store_{_width(load)} v4, {_registers(load)}, s[8:9] offset:{8 * load.number}")
            lines += ["s_endpgm", "9:"]
        return "\n".join(lines)


def generate(generator: random.Random) -> Program:
    in_lds = generator.random() < 0.35
    program = Program(1 if in_lds else generator.choice([1, 2, 2, 3]), generator.randint(1, 3))
    words = generator.choice([[(0,)], [(0,), (1,), (0, 1)], [(CONSTANT_WORD,)], [(0,), (CONSTANT_WORD,)]])
    loss = generator.choice([0, 0.1, 0.25, 0.5])
    wave = generator.choice(program.all_waves())
    for number in range(generator.randint(2, MOST_ACCESSES)):
        if number:
            following = generator.choice(program.all_waves())
            for steps in _synchronisation(program, wave, following, generator):
                if generator.random() >= _CHANCES_OF_LOSS.get(steps[0].kind, loss):
                    program.operations += steps
            wave = following
        program.operations.append(_access(wave, in_lds, generator.choice(words), number, generator))
    return program


def _access(wave: Wave, in_lds: bool, words: tuple[int, ...], number: int, generator: random.Random) -> Operation:
    kinds = ["load", "load", "store", "store"]
    if len(words) == 1 and in_lds:
        kinds += ["fill", "fill"]
    if len(words) == 1 and words != (CONSTANT_WORD,):
        kinds.append("add")
    kind = generator.choice(kinds)
    coherent = not in_lds and (kind == "add" or generator.random() < 0.4)
    return Operation(kind, wave, in_lds, words, number, coherent, used=generator.random() < 0.85)


def _synchronisation(program: Program, source: Wave, target: Wave, generator: random.Random) -> list[list[Operation]]:
    """Return steps that order the source's last access before the target's next. Each is kept or dropped whole."""
    steps: list[list[Operation]] = []

    def new_number(kind: str) -> int:
        earlier = [*program.operations, *(step[0] for step in steps)]
        return 1 + max((each.number for each in earlier if each.kind == kind), default=-1)

    def wait(wave: Wave, in_lds: bool) -> None:
        steps.append([Operation("wait", wave, in_lds, number=int(generator.random() < 0.15))])

    def flag(setter: Wave, reader: Wave, in_lds: bool) -> None:
        number = new_number("set")
        steps.append([Operation("set", setter, in_lds, number=number)])
        steps.append([Operation("poll", reader, in_lds, number=number)])

    def within_workgroup(first: Wave, second: Wave) -> None:
        if first != second and generator.random() < 0.5:
            flag(first, second, in_lds=generator.random() < 0.7)
        elif first != second:
            number = new_number("barrier")
            steps.append([Operation("barrier", (first[0], wave), number=number) for wave in range(program.waves)])

    wait(source, in_lds=False)
    wait(source, in_lds=True)
    if source[0] == target[0]:
        within_workgroup(source, target)
        return steps
    sender, receiver = ((workgroup, generator.randrange(program.waves)) for workgroup in (source[0], target[0]))
    within_workgroup(source, sender)
    steps.append([Operation("write_back", sender)])
    wait(sender, in_lds=False)
    flag(sender, receiver, in_lds=False)
    steps.append([Operation("invalidate", receiver)])
    within_workgroup(receiver, target)
    return steps


def _width(access: Operation) -> str:
    return ("dword", "dwordx2")[len(access.words) - 1]


def _registers(access: Operation) -> str:
    first = 10 + 2 * access.number
    return f"v[{first}:{first + len(access.words) - 1}]"


def _assembly(operation: Operation) -> str:
    number = operation.number
    in_lds = operation.in_lds
    match operation.kind:
        case "wait":
            return f"s_waitcnt {'lgkmcnt' if in_lds else 'vmcnt'}({number})"
        case "barrier":
            return "s_barrier"
        case "write_back":
            return "buffer_wbl2 sc1"
        case "invalidate":
            return "buffer_inv sc1"
        case "set" if in_lds:
            return f"v_mov_b32 v2, 1\n ds_write_b32 v1, v2 offset:{4 * WORDS + 4 * number}"
        case "set":
            return f"v_mov_b32 v2, 1\n global_store_dword v1, v2, s[6:7] offset:{4 * number} sc1"
        case "poll":
            read = f"global_load_dword v2, v1, s[6:7] offset:{4 * number} sc1\n s_waitcnt vmcnt(0)"
            if in_lds:
                read = f"ds_read_b32 v2, v1 offset:{4 * WORDS + 4 * number}\n s_waitcnt lgkmcnt(0)"
            return f"1: {read}\n v_cmp_eq_u32 vcc, 0, v2\n s_cbranch_vccnz 1b"
    return _access_assembly(operation)


def _access_assembly(access: Operation) -> str:
    registers = _registers(access)
    offset = 4 * access.words[0]
    bits = 32 * len(access.words)
    value = CONSTANT if access.words == (CONSTANT_WORD,) else 8 * (access.number + 1)
    if access.kind == "add":
        value <<= 8  # An atomic adds to a byte of its own, so that no sum equals a stored value.
    prepare = "".join(f"v_mov_b32 v{10 + 2 * access.number + word}, {value}\n" for word in range(2))
    operands = f"s[4:5] offset:{offset}"
    if access.coherent:
        operands += " sc1"
    match access.kind, access.in_lds:
        case "load", True:
            return f"ds_read_b{bits} {registers}, v1 offset:{offset}"
        case "load", False:
            return f"global_load_{_width(access)} {registers}, v4, {operands}"
        case "store", True:
            return f"{prepare} ds_write_b{bits} v1, {registers} offset:{offset}"
        case "store", False:
            return f"{prepare} global_store_{_width(access)} v4, {registers}, {operands}"
        case "add", True:
            return f"{prepare} ds_add_u32 v1, {registers} offset:{offset}"
        case "add", False:
            return f"{prepare} global_atomic_add v4, {registers}, s[4:5] offset:{offset}"
    # A load into LDS puts its lanes side by side, so only the first takes part.
    fill = f"s_mov_b32 m0, {offset}\n v_mov_b32 v3, {4 * value}\n global_load_lds_dword v3, s[10:11]"
    return f"s_mov_b64 exec, 1\n {fill}\n s_mov_b64 exec, 3"
