"""On random kernels, the check of races agrees with an oracle that searches a graph for every pair of accesses."""

import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.gfx950.assembly import kernels, run
from tests.gfx950.race_programs import CONSTANT_WORD, LANE_BYTES, MOST_FLAGS, WORDS, generate


class Oracle:
    """Each operation is two events, its start and its end. An edge leads to an event that must come later."""

    def __init__(self, program):
        self.operations = program.operations
        self.edges = defaultdict(set)
        for wave in program.all_waves():
            self.follow([operation for operation in self.operations if operation.wave == wave])
        for first, second in itertools.product(self.operations, repeat=2):
            same = (first.number, first.in_lds) == (second.number, second.in_lds)
            if same and (first.kind, second.kind) in (("barrier", "barrier"), ("set", "poll")):
                self.edges[first, "start"].add((second, "end"))

    def follow(self, operations):
        outstanding = {"memory": [], "lds": []}
        previous = None
        for operation in operations:
            self.edges[previous].add((operation, "start"))
            self.edges[operation, "start"].add((operation, "end"))
            queue = outstanding[path_of(operation)]
            blocks = operation.kind in ("wait", "poll", "barrier")
            if operation.kind in ("wait", "poll"):
                while len(queue) > (operation.number if operation.kind == "wait" else 0):
                    self.edges[queue.pop(0), "end"].add((operation, "end"))
            elif operation.kind != "barrier":
                if operation.kind == "write_back":  # compilers leave its wait out where no access is outstanding
                    blocks = all(each.kind in ("write_back", "invalidate") for each in queue)
                if operation.kind == "set" and operation.in_lds:  # LDS serves a wave in order
                    for poll in (each for each in self.of_kind("poll") if each.number == operation.number):
                        for earlier in queue:
                            self.edges[earlier, "end"].add((poll, "end"))
                queue.append(operation)
            previous = (operation, "end" if blocks else "start")

    def of_kind(self, *kinds):
        return [operation for operation in self.operations if operation.kind in kinds]

    def leads(self, event, operation):
        seen = set()
        stack = [event]
        while stack:
            fresh = self.edges[stack.pop()] - seen
            seen |= fresh
            stack += fresh
        return (operation, "start") in seen

    def is_visible_to_all(self, access, by):
        fences = (fence for fence in self.of_kind("write_back") if fence.wave[0] == access.wave[0])
        if any(self.leads((access, "start"), fence) and self.leads((fence, "end"), by) for fence in fences):
            return True
        return (access.kind != "store" or access.coherent) and self.leads((access, "end"), by)

    def directly_before(self, first, second):
        if first.in_lds:
            in_order = first.wave == second.wave and path_of(first) == path_of(second)
            return self.leads((first, "start" if in_order else "end"), second)
        if first.wave[0] == second.wave[0]:
            return self.leads((first, "start"), second)
        if second.kind != "load" or second.coherent:
            return self.is_visible_to_all(first, second)
        fences = (fence for fence in self.of_kind("invalidate") if fence.wave[0] == second.wave[0])
        return any(self.is_visible_to_all(first, fence) and self.leads((fence, "start"), second) for fence in fences)

    def before(self, first, second, word):
        """A store of a new value hides what came before it from what comes after it."""
        stores = [] if word == CONSTANT_WORD else [each for each in self.of_kind("store", "fill") if word in each.words]
        return self.directly_before(first, second) or any(
            self.directly_before(first, store) and self.before(store, second, word) for store in stores
        )

    def has_race(self):
        return any(self.has_race_on(word) for word in range(WORDS))

    def has_race_on(self, word):
        stores, adds, loads = (
            [access for access in self.of_kind(*kinds) if word in access.words]
            for kinds in (("store", "fill"), ("add",), ("load",))
        )
        loads = [load for load in loads if load.used]

        def before(first, second):
            return self.before(first, second, word)

        def any_unordered(pairs):
            return any(not before(first, second) and not before(second, first) for first, second in pairs)

        if word == CONSTANT_WORD:
            unsure = (load for load in loads if not any(before(store, load) for store in stores))
            return any(not before(load, store) for load in unsure for store in stores)
        if any_unordered([*itertools.product(stores + adds, loads), *itertools.product(stores, adds)]):
            return True
        if not any(store.in_lds for store in stores):
            return any_unordered(itertools.combinations(stores, 2))
        for load in loads:  # two stores to LDS matter only if they are the last before a load
            earlier = [store for store in stores if before(store, load)]
            if sum(not any(before(store, other) for other in earlier) for store in earlier) > 1:
                return True
        return False


def path_of(operation):
    return "lds" if operation.in_lds and operation.kind != "fill" else "memory"


def compare_with_the_oracle(seed, count):
    generator = random.Random(seed)
    programs = [generate(generator) for _ in range(count)]
    outcomes = Counter()
    for program, kernel in zip(programs, kernels([program.assembly() for program in programs]), strict=True):
        data, flags, out = (np.zeros(size, np.uint32) for size in (LANE_BYTES // 2, MOST_FLAGS, LANE_BYTES // 2))
        numbers = np.arange(128, dtype=np.uint32)
        shape = {"workgroups": program.workgroups, "threads": 64 * program.waves, "cores": generator.randint(1, 3)}
        problems = [finding.problem for finding in run(kernel, data, flags, out, numbers, **shape).findings]
        listing = "\n".join(map(str, program.operations))
        assert len(problems) == Oracle(program).has_race(), f"{problems}\n{listing}"
        outcomes[problems[0] if problems else "none"] += 1
    return outcomes


@pytest.mark.parametrize(("seed", "count"), [(0, 500), pytest.param(1, 5000, marks=pytest.mark.slow)])
def test_the_check_finds_a_race_exactly_where_the_oracle_does(seed, count):
    outcomes = compare_with_the_oracle(seed, count)
    lacks = ("barrier", "wait", "flag", "barrier_before_flag", "wait_before_flag", "release", "acquire")
    assert outcomes.keys() >= {"none", *(f"race_without_{lack}" for lack in lacks)}
    assert count / 4 < outcomes["none"] < count * 7 / 8
