"""Remove one barrier, wait or fence at a time from real kernels, and see whether the emulator notices. Needs no GPU.

.venv/bin/python -m benchmarks.removals [--sample N] [--seed S] [SUBJECT ...]

Of each kernel and kind, a seeded sample of the instructions that ran is tried. For each removal that goes unnoticed,
the output says why the instruction was not needed if that shows in the code around it, and otherwise prints that code.
aiter's Triton GEMMs are its own after `harness setup`, and stand-ins before.
"""

import argparse
import ctypes
import dataclasses
import importlib
import itertools
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from harness import gfx950
from harness.config.variants import built_in_variant
from harness.gfx950.instruction import COUNTER_LIMITS, VECTOR_MEMORY, Instruction
from harness.model.targets import GFX950
from harness.paths import builtin_root
from harness.portable import install
from harness.portable.aiter.asm_kernels import AsmKernel, leaderboard_kernel
from harness.problem.mxfp4 import inputs
from harness.problem.mxfp4.formats import quantise
from harness.worker.loading import load_kernel

Launch = Callable[..., gfx950.Report]

KINDS = {"s_barrier": "barrier", "s_waitcnt": "wait", "buffer_wbl2": "fence", "buffer_inv": "fence"}
NOP = (0xBF800000).to_bytes(4, "little")
CONTEXT = 14  # runs of like instructions on each side of a removal

_SHOWN = re.compile(r"ds_|(global|flat|buffer|scratch)_|s_(load|barrier|waitcnt|c?branch|endpgm)|v_mfma")
_COUNTED = {"vmcnt": VECTOR_MEMORY, "lgkmcnt": ("DS", "FLAT", "SMEM")}  # the encodings that each counter counts
_TRAFFIC = re.compile("ds_(read|write|.*_[uf]32)|lds|_store|_atomic|s_waitcnt|buffer_(inv|wbl2)")
_NAME_LENGTH = 22  # at which an instruction's name is cut in the output


# Subjects


def data(m: int, n: int, k: int) -> Any:
    return inputs.generate(m, n, k, seed=1, device=torch.device("cpu"))


def variant(name: str, shape: tuple[int, int, int]) -> None:
    load_kernel(built_in_variant(name))(data(*shape))


def aiter_triton() -> None:
    a, b, *_ = data(128, 256, 2048)
    module = importlib.import_module("aiter.ops.triton.gemm.basic.gemm_afp4wfp4")
    a_codes, a_scales = quantise(a)
    b_codes, b_scales = quantise(b)
    module.gemm_afp4wfp4(a_codes, b_codes, a_scales, b_scales)


def aiter_assembly(kernel: AsmKernel) -> None:
    aiter = importlib.import_module("aiter")
    _, _, codes, shuffled, scales = data(kernel.m, max(kernel.n, 256), 2304)
    out = torch.zeros((kernel.m, len(shuffled)), dtype=torch.bfloat16, device="cuda")
    aiter.gemm_a4w4_asm(codes[: kernel.m], shuffled, scales, scales, out, kernel.name)


def fenced() -> None:
    """Run the tests' kernels that pass data between workgroups, as no built-in variant has a fence."""
    module = cpp_extension.load("synchronising", [str(builtin_root() / "tests/portable/hip_sources/synchronising.hip")])
    for name in ("last_group_reduces", "one_thread_fences", "spin_lock", "stream_k", "grid_barriers"):
        tensors = [torch.zeros(1024, dtype=torch.int32, device="cuda") for _ in range(3)]
        getattr(module, f"{name}0")(*tensors)


SUBJECTS: dict[str, Callable[[], None]] = {
    "triton_fused": partial(variant, "triton_fused", (64, 256, 4096)),
    "hip_mfma": partial(variant, "hip_mfma", (64, 256, 4096)),
    "fenced": fenced,
    "aiter_a16wfp4": partial(variant, "a16wfp4", (64, 256, 2048)),
    "aiter_afp4wfp4": aiter_triton,
    "aiter_32x128": partial(aiter_assembly, leaderboard_kernel(32, 128)),
    "aiter_192x128": partial(aiter_assembly, leaderboard_kernel(192, 128)),
    "aiter_96x640": partial(aiter_assembly, leaderboard_kernel(96, 640)),
    "aiter_256x256": partial(aiter_assembly, leaderboard_kernel(256, 256)),
}


# Why an instruction was not needed. Each reason looks only at code that runs straight through, and not at the emulator.


def straight_before(kernel: gfx950.Kernel, position: int) -> Iterator[Instruction]:
    """Yield the instructions before this one, nearest first, as far back as every wave that runs it has run them."""
    code = kernel.instructions
    targets = {instruction.target(address) for address, instruction in code if instruction.is_branch}
    for later in range(position, 0, -1):
        address, _ = code[later]
        if address in targets:
            return
        _, instruction = code[later - 1]
        yield instruction


def straight_after(kernel: gfx950.Kernel, position: int) -> Iterator[Instruction]:
    """Yield the instructions after this one, up to the next branch."""
    for _, instruction in kernel.instructions[position + 1 :]:
        if "branch" in instruction.name:
            return
        yield instruction


def was_waited_for(earlier: Iterator[Instruction], counter: str, count: int) -> bool:
    """Whether an earlier wait leaves no more than `count` operations outstanding here."""
    issued = 0
    for instruction in earlier:
        if instruction.encoding in _COUNTED[counter]:
            issued += 1
        if instruction.name == "s_waitcnt" and instruction.waits()[counter] + issued <= count:
            return True
    return False


def is_waited_for_again(later: Iterator[Instruction], counter: str, count: int) -> bool:
    """Whether a wait that is as strong comes before any instruction that could depend on this one."""
    for instruction in later:
        if instruction.name == "s_endpgm":
            return True
        if instruction.name == "s_waitcnt" and instruction.waits()[counter] <= count:
            return True
        if instruction.name not in ("s_waitcnt", "s_nop", "s_setprio"):
            return False
    return False


def has_no_traffic(run: Iterator[Instruction]) -> bool:
    """Whether another barrier or the end comes before any access to LDS, store or wait."""
    for instruction in run:
        if instruction.name in ("s_barrier", "s_endpgm"):
            return True
        if _TRAFFIC.search(str(instruction)):
            return False
    return False


def reason(kernel: gfx950.Kernel, position: int, threads: int) -> str | None:
    """Return why the barrier or the wait at this position is not needed, or None if the code does not show that."""
    _, instruction = kernel.instructions[position]
    before = partial(straight_before, kernel, position)
    after = partial(straight_after, kernel, position)
    if instruction.name == "s_barrier":
        if threads <= gfx950.WAVE:
            return "the workgroup has one wave"
        if has_no_traffic(before()) or has_no_traffic(after()):
            return "nothing is shared between it and the next or last barrier"
    if instruction.name == "s_waitcnt":
        waits = instruction.waits()
        counts = [(counter, waits[counter]) for counter in _COUNTED if waits[counter] < COUNTER_LIMITS[counter]]
        if all(was_waited_for(before(), *count) for count in counts):
            return "an earlier wait has left nothing for it"
        if all(was_waited_for(before(), *count) or is_waited_for_again(after(), *count) for count in counts):
            return "another wait, or the end, follows at once"
    return None


def context(kernel: gfx950.Kernel, position: int) -> str:
    """Return an outline of the code around a position, on one line."""
    code = [instruction for _, instruction in kernel.instructions]
    before = outline(code[:position])[-CONTEXT:]
    after = outline(code[position + 1 :])[:CONTEXT]
    return "; ".join([*before, f">>> {code[position]} <<<", *after])


def outline(code: list[Instruction]) -> list[str]:
    """Return the instructions that matter to ordering, with each run of like ones as one item."""
    names = [short_name(instruction) for instruction in code if _SHOWN.match(instruction.name)]
    items = []
    for name, run in itertools.groupby(names):
        length = len(list(run))
        items.append(name if length == 1 else f"{name} x{length}")
    return items


def short_name(instruction: Instruction) -> str:
    if instruction.name == "s_waitcnt":
        return str(instruction)
    name = instruction.name[:_NAME_LENGTH]
    return f"{name} lds" if str(instruction).endswith("lds") else name


# Trials


class Trials:
    """Stands in for `Emulator.launch`, and before each real launch makes those with one instruction removed."""

    def __init__(self, sample: int, seed: int) -> None:
        self.sample = sample
        self.seed = seed
        self.subject = ""
        self.tried: Counter[tuple[str, str]] = Counter()
        self.caught: Counter[tuple[str, str]] = Counter()
        self._launch = gfx950.Emulator.launch

    def launch(self, emulator: gfx950.Emulator, kernel: gfx950.Kernel, *arguments: Any, **options: Any) -> Any:
        undone = partial(self._launch_and_undo, emulator, *arguments, **options)
        report = undone(kernel=kernel)
        if any(finding.severity != "warning" for finding in report.findings):
            sys.exit(f"{kernel.name} fails as it is: {report.findings[-1].text}")
        ran = {tally.address for tally in report.counts.tallies}
        generator = random.Random(f"{self.seed} {self.subject} {kernel.name}")
        for kind in dict.fromkeys(KINDS.values()):
            positions = []
            for position, (address, instruction) in enumerate(kernel.instructions):
                if address in ran and KINDS.get(instruction.name) == kind:
                    positions.append(position)
            for position in sorted(generator.sample(positions, min(self.sample, len(positions)))):
                self.tried[self.subject, kind] += 1
                if self._is_caught(kernel, [position], undone):
                    self.caught[self.subject, kind] += 1
                    continue
                why = (
                    reason(kernel, position, threads=arguments[1][0])
                    or self._covering_neighbour(kernel, position, positions, undone)
                    or context(kernel, position)
                )
                offset = kernel.instructions[position][0] - kernel.entry
                print(f"{self.subject}, {kernel.name[:40]}+{offset:#x}, {kind}: {why}", flush=True)
        return self._launch(emulator, kernel, *arguments, **options)

    def _covering_neighbour(self, kernel: gfx950.Kernel, position: int, alike: list[int], launch: Launch) -> str | None:
        """Look for a neighbour of the same kind that can be spared too, but not together with this one."""
        index = alike.index(position)
        for other in alike[max(index - 1, 0) : index] + alike[index + 1 : index + 2]:
            if not self._is_caught(kernel, [other], launch) and self._is_caught(kernel, [position, other], launch):
                offset = kernel.instructions[other][0] - kernel.entry
                return f"the one at +{offset:#x} does the same job, and removing both is caught"
        return None

    def _is_caught(self, kernel: gfx950.Kernel, positions: list[int], launch: Launch) -> bool:
        """Whether the launch fails with s_nops in place of the instructions at these positions."""
        image = kernel.code.image
        originals = {}
        for address, instruction in (kernel.instructions[position] for position in positions):
            originals[address] = image[address : address + instruction.size]
            image[address : address + instruction.size] = NOP * (instruction.size // len(NOP))
        try:
            return any(finding.severity == "failure" for finding in launch(kernel=dataclasses.replace(kernel)).findings)
        finally:
            for address, original in originals.items():
                image[address : address + len(original)] = original

    def _launch_and_undo(self, emulator: Any, *arguments: Any, kernel: Any, find: Any, **options: Any) -> Any:
        """Launch the kernel, and give every buffer that it was handed its contents back."""
        before: dict[int, bytes] = {}

        def find_and_keep(address: int) -> gfx950.Buffer | None:
            buffer = find(address)
            if buffer and buffer.host not in before:
                before[buffer.host] = ctypes.string_at(buffer.host, buffer.size)
            return buffer

        report = self._launch(emulator, kernel, *arguments, find=find_and_keep, **options)
        for host, content in before.items():
            ctypes.memmove(host, content, len(content))
        return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", default=[*SUBJECTS], help=f"of {', '.join(SUBJECTS)}")
    parser.add_argument("--sample", type=int, default=10, help="removals for each kernel and kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    trials = Trials(options.sample, options.seed)
    with tempfile.TemporaryDirectory() as folder:
        install.install("cpu", Path(folder), GFX950, None)
        sys.modules["task"] = argparse.Namespace(input_t=tuple, output_t=torch.Tensor)  # type: ignore[assignment]
        gfx950.Emulator.launch = lambda *given, **named: trials.launch(*given, **named)  # type: ignore[method-assign]
        for subject in options.subjects:
            trials.subject = subject
            SUBJECTS[subject]()
    print_table(trials, options.subjects)


def print_table(trials: Trials, subjects: list[str]) -> None:
    kinds = list(dict.fromkeys(KINDS.values()))
    print(f"\n| caught of tried | {' | '.join(kinds)} |")
    print("|" + "---|" * (len(kinds) + 1))
    for subject in subjects:
        cells = [f"{trials.caught[subject, kind]} of {trials.tried[subject, kind]}" for kind in kinds]
        print(f"| {subject} | {' | '.join(cells)} |")
    print(f"\n{trials.caught.total()} of {trials.tried.total()} were caught")


if __name__ == "__main__":
    main()
