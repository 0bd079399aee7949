"""Describe where an estimate's time goes and what to try, in the same words for the terminal and the page."""

from collections.abc import Sequence

from harness.analysis.suggestions import SMALLEST_SHARE, Suggestion
from harness.model.launches import Counts
from harness.model.targets import COMPUTE_UNITS
from harness.report import wording
from harness.report.estimate_text import MARK

TITLE = "Where the time goes"
ADVICE_TITLE = "What to try"
NO_ADVICE = f"The model knows of no change that would save {SMALLEST_SHARE:.0%} or more."
REMAINDER = "the rest"  # of a kernel's time, after its longest source lines

# For each key of `by_cause`, a short name and what it means.
CAUSES = {
    "timer": ("timer's floor", "the time that the timer reads for a call that launches nothing"),
    "gaps": ("gap", "from the end of one kernel to the start of the next"),
    "dispatch": (
        "dispatch",
        "the time that a profiler counts before a launch's first wave starts and after its last wave ends",
    ),
    "library": ("library call", "a kernel that is not emulated, counted by the bytes that it moves"),
    "instructions": ("issuing instructions", "a wave issues at most one instruction in four cycles"),
    "busy_simd": ("busy SIMD", "a wave waits for the vector, scalar or matrix unit"),
    "memory": ("waiting for memory", "a wave waits for a load to arrive, or for a store to be acknowledged"),
    "memory_queue": (
        "full memory queue",
        "a wave cannot issue a memory access, because earlier accesses fill the queue",
    ),
    "spills": ("spills", "storing registers to scratch memory, and loading them again"),
    "atomics": ("atomics", "issuing atomics on global memory, and waiting for them"),
    "lds": ("LDS", "a wave waits for LDS, bank conflicts included"),
    "barrier": ("barriers", "a wave waits for the others of its workgroup"),
    "code": ("fetching code", "the instruction cache starts empty"),
    "write_back": ("write-back", "at the kernel's end, L2 writes back what was stored"),
    "slow_clock": ("slower clock", "the chip slows down under dense matrix work"),
}
# The causes that share a colour in a chart, and a column in a brief table.
GROUPS = {
    "timer's floor": ("timer",),
    "gaps": ("gaps",),
    "dispatch": ("dispatch",),
    "library calls": ("library",),
    "compute": ("instructions", "busy_simd", "code", "slow_clock"),
    "memory": ("memory", "memory_queue", "write_back"),
    "LDS and barriers": ("lds", "barrier"),
    "spills": ("spills",),
    "atomics": ("atomics",),
}
GROUP_OF = {cause: group for group, causes in GROUPS.items() for cause in causes}


def run_again(variants: Sequence[str]) -> str:
    """Return the sentence for variants whose estimates were stored without their parts."""
    pronoun = "it" if len(variants) == 1 else "them"
    return (
        f"Only totals are stored for the estimates of {wording.listing(variants)}: run {pronoun} again for a breakdown."
    )


def advice(suggestion: Suggestion) -> str:
    """Return what is wrong, what to do about it, and what the model expects that to save."""
    problem, remedy = _problem_and_remedy(suggestion)
    return f"{problem}. {remedy} to save up to {MARK}{wording.microseconds(suggestion.gain_ns)} µs."


def _problem_and_remedy(suggestion: Suggestion) -> tuple[str, str]:
    launch = suggestion.launch
    kernel = f"Launch {suggestion.number}, {launch.name},"
    counts = launch.counts or Counts()
    place = f", most at {suggestion.line}" if suggestion.line else ""
    is_triton = launch.kind == "triton"
    match suggestion.flaw:
        case "extra_launch":
            return f"{kernel} adds the overhead of one more launch", "Fuse it with another kernel"
        case "spills":
            spills = launch.resources.vgpr_spills if launch.resources else 0
            if not spills:
                return f"{kernel} keeps variables in scratch memory", "Index local arrays only with constants"
            limit = "Lower waves_per_eu" if is_triton else "Loosen __launch_bounds__"
            return f"{kernel} spills {wording.count(spills, 'register')}", f"{limit} or use smaller tiles"
        case "atomics":
            return f"{kernel} waits for atomics{place}", "Store partial results and add them up afterwards"
        case "scattered_accesses":
            problem = f"{kernel} uses only a part of the cache lines that it touches{place}"
            return problem, "Let neighbouring lanes access neighbouring bytes"
        case "bank_conflicts":
            problem = (
                f"{kernel} loses {counts.bank_conflicts / counts.lds_cycles:.0%} of its LDS cycles to bank conflicts"
            )
            return problem + place, "Try other tile sizes" if is_triton else "Pad or swizzle the rows in LDS"
        case "late_loads":
            remedy = (
                "Raise num_stages or load larger blocks" if is_triton else "Issue loads earlier, several at a time,"
            )
            return f"{kernel} waits for its loads{place}", remedy
        case "idle_units":
            return f"{kernel} has work for only {counts.workgroups} of {COMPUTE_UNITS} compute units", "Split K"
        case "few_resident":
            problem = (
                f"{kernel} has {counts.workgroups:,} workgroups, and only {counts.resident_workgroups:,} fit at once"
            )
            return problem, "Halve its registers or its LDS"
        case "vector_work":
            return f"{kernel} spends much of its time on vector instructions{place}", "Halve their number"
