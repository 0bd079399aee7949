"""Remove or shorten one s_nop at a time in real kernels, and see whether the emulator notices. It needs no GPU.

.venv/bin/python -m benchmarks.wait_state_removals [--sample 200] [--seed 0] [--show]

It runs each group of kernels, draws s_nops that they executed, and launches each kernel again with one of them gone, or
shorter by a wait state. A change that goes unnoticed must have a known reason, or the exit code is 1. aiter's Triton
GEMMs and its binaries need `harness setup`.
"""

import argparse
import dataclasses
import random
import re
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

from harness import gfx950
from harness.config.aiter import find_binaries, find_checkout
from harness.config.variants import built_in_variant
from harness.gfx950.instruction import Instruction
from harness.gfx950.wait_states import WaitStates
from harness.gfx950.wait_states.roles import Role, roles
from harness.model.records import Protocol
from harness.model.targets import GFX950
from harness.portable import install
from harness.portable.aiter import asm_gemm, asm_kernels, dtypes
from harness.problem.loading import built_in_problem
from harness.problem.spec import BUILT_IN
from harness.worker.loading import load_kernel

SHAPES = ["4x2880x512", "16x2112x7168", "32x4096x512", "64x7168x2048", "256x3072x1536"]
NOP = 0xBF800000  # s_nop 0, whose low bits are its operand
# Why an s_nop at `|` may be spare. docs/internals/emulator.md gives the evidence on lane masks and carries.
SPARE = [
    (r"(global|buffer|s)_load\w+ \| (global|buffer|s)_(load|store)", "it parts loads for XNACK's replay, which is off"),
    (r"v_(cmp|\w+_co)_\w+ (\w+ )?\| v_(cndmask|addc|subb)", "a lane mask or a carry is forwarded"),
    (r"v_pk_\w+ \| v_", "LLVM mistakes a packed instruction's op_sel_hi for a write to half a register"),
    (r"v_cvt_pk_bf16_f32 v_cvt_pk_bf16_f32 \| v_permlane", "the second conversion is one of the permlane's two"),
    (r"v_permlane\w+ \| v_permlane", "the two permlanes use different registers"),
    (r"v_permlane\w+ \| (buffer_store|buffer_atomic|ds_write)", "a store needs none after a VALU write"),
    (r"v_cndmask_b32 \| v_readfirstlane", "a readlane needs one, and the s_nop gave four"),
    (r"v_readfirstlane_b32 \| s_", "a scalar instruction needs none after a VALU write"),
    (r"(ds_read\w+|s_barrier|s_branch) \| (s_|v_mfma)", "it pads around the main loop, where no rule applies"),
]

Relaunch = Callable[[gfx950.Kernel], gfx950.Report]


class Site(NamedTuple):
    """An s_nop that ran."""

    kernel: gfx950.Kernel
    position: int
    relaunch: Relaunch


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, default=200, help="how many s_nops to draw from each group")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the code around each change that goes unnoticed")
    options = parser.parse_args()
    if not find_checkout(None) or not find_binaries(None):
        sys.exit("This needs `harness setup`.")
    groups: dict[str, Callable[[], None]] = {
        "our Triton": partial(run_variants, "triton_fused"),
        "our HIP": partial(run_variants, "hip_mfma"),
        "aiter's Triton": run_aiters_triton,
        "aiter's assembly": run_aiters_binaries,
    }
    unexplained = 0
    with tempfile.TemporaryDirectory() as folder:
        install.install("cpu", Path(folder), GFX950, None)
        for name, run in groups.items():
            sites = find_sites(run)
            draws = random.Random(options.seed)
            chosen = draws.sample(sites, min(options.sample, len(sites)))
            outcomes = Counter(try_change(site, whole=draws.random() < 0.5, show=options.show) for site in chosen)
            print(f"{name}: {len(chosen)} of {len(sites)} s_nops, in {len({site.kernel for site in chosen})} kernels")
            for outcome, count in outcomes.most_common():
                print(f"  {count:4} {outcome}")
            unexplained += outcomes["UNEXPLAINED"]
    return 1 if unexplained else 0


def all_inputs() -> list[Any]:
    problem = built_in_problem(torch.device("cpu"), Protocol(mode="test", flush="none", rtol=0, atol=0))
    return [problem.generate({**BUILT_IN.parse_shape(shape), "seed": 1}) for shape in SHAPES]


def run_variants(name: str) -> None:
    inputs = all_inputs()  # The problem provides the module `task`, which a variant imports.
    kernel = load_kernel(built_in_variant(name))
    for data in inputs:
        kernel(data)


def run_aiters_triton() -> None:
    from aiter.ops.triton.gemm.basic.gemm_afp4wfp4 import gemm_afp4wfp4
    from aiter.ops.triton.quant import dynamic_mxfp4_quant

    run_variants("a16wfp4")
    for a, b, *_ in all_inputs():
        a_codes, a_scales = dynamic_mxfp4_quant(a)
        b_codes, b_scales = dynamic_mxfp4_quant(b)
        gemm_afp4wfp4(a_codes, b_codes, a_scales, b_scales)


def run_aiters_binaries() -> None:
    """Run each binary on one tile of zeros. Which instructions run does not depend on the values."""
    for name, kernel in asm_kernels.kernels().items():
        a, b = (torch.zeros(rows, 1024, dtype=torch.uint8).cuda().view(dtypes.fp4x2) for rows in (kernel.m, kernel.n))
        a_scales, b_scales = (torch.zeros(rows, 64, dtype=torch.uint8).cuda() for rows in (kernel.m, kernel.n))
        out = torch.zeros(kernel.m, kernel.n, dtype=torch.bfloat16).cuda()
        asm_gemm.gemm_a4w4_asm(a, b, a_scales, b_scales, out, name, bpreshuffle=kernel.shuffled, log2_k_split=0)


def find_sites(run: Callable[[], None]) -> list[Site]:
    """Return the s_nops that the first workgroup of each kernel runs. A finding raises, as in a worker."""
    launch = gfx950.Emulator.launch
    sites: dict[tuple[gfx950.Kernel, int], Site] = {}

    def watch(emulator: gfx950.Emulator, kernel: gfx950.Kernel, grid: Any, *rest: Any, **keywords: Any) -> Any:
        def relaunch(changed: gfx950.Kernel) -> gfx950.Report:
            return launch(emulator, changed, (1, 1, 1), *rest, **keywords)

        executed = {tally.address for tally in relaunch(kernel).counts.tallies}
        for position, (address, instruction) in enumerate(kernel.instructions):
            if instruction.name == "s_nop" and address in executed:
                sites[kernel, position] = Site(kernel, position, relaunch)
        return launch(emulator, kernel, grid, *rest, **keywords)

    with mock.patch.object(gfx950.Emulator, "launch", watch):
        run()
    return list(sites.values())


def try_change(site: Site, whole: bool, show: bool) -> str:
    """Remove the s_nop, or with `whole` false one wait state of it. Returns "caught", or why the change is harmless."""
    length = site.kernel.instructions[site.position][1].operands[0].number + 1
    with shortened(site, 0 if whole else length - 1) as kernel:
        problems = [finding.problem for finding in site.relaunch(kernel).findings if finding.severity != "warning"]
        if problems == ["wait_states"]:
            return "caught"
        if problems:
            raise RuntimeError(f"Changing an s_nop of {kernel.name} broke something else: {problems}")
        is_on_other_path = bool(WaitStates(kernel.instructions).breaches())
    reason = "needed only on a path that was not taken" if is_on_other_path else why_spare(site)
    if show:
        context = [each for _, each in site.kernel.instructions[max(site.position - 5, 0) : site.position + 4]]
        print(f"{site.kernel.name}, {'removed' if whole else 'shortened'}: {reason}", *context, sep="\n    ")
    return reason


@contextmanager
def shortened(site: Site, wait_states: int) -> Iterator[gfx950.Kernel]:
    """Yield the kernel with an s_nop of this length. At 0 the code after it moves up, and branches are mended."""
    instructions = site.kernel.instructions
    image = site.kernel.code.image
    at, _ = instructions[site.position]
    start, _ = instructions[0]
    last_address, last = instructions[-1]
    end = last_address + last.size
    original = image[start:end]
    if wait_states:
        struct.pack_into("<I", image, at, NOP | (wait_states - 1))
    else:

        def moved(address: int) -> int:
            return address - 4 if address > at else address

        for address, instruction in instructions:
            if instruction.is_branch:
                words = (moved(instruction.target(address)) - moved(address) - 4) // 4
                struct.pack_into("<h", image, address, words)
        image[at:end] = image[at + 4 : end] + struct.pack("<I", NOP)
    try:
        yield dataclasses.replace(site.kernel)
    finally:
        image[start:end] = original


def why_spare(site: Site) -> str:
    """Return why the s_nop is not needed. The reasons in SPARE go by the names of the instructions around it."""
    code = [instruction for _, instruction in site.kernel.instructions]
    position = site.position
    before = [each.operation for each in code[max(position - 12, 0) : position] if each.name != "s_nop"]
    after = [each.operation for each in code[position + 1 : position + 12] if each.name != "s_nop"]
    context = " ".join([*before, "|", *after])
    for pattern, reason in SPARE:
        if re.search(pattern, context):
            return reason
    if rewrites_sgpr(code, position):
        return "the SGPR had been written again by a scalar instruction"
    if starts_padded_loop(site):
        return "LLVM padded the start of a loop before it padded the end"
    return "UNEXPLAINED"


def starts_padded_loop(site: Site) -> bool:
    """Whether a branch leads back to the s_nop, shortly after another one."""
    instructions = site.kernel.instructions
    loop_start, _ = instructions[site.position]
    for position in range(site.position, len(instructions)):
        address, instruction = instructions[position]
        if instruction.is_branch and instruction.target(address) == loop_start:
            loop_end = instructions[max(position - 8, site.position + 1) : position]
            return any(each.name == "s_nop" for _, each in loop_end)
    return False


def rewrites_sgpr(code: list[Instruction], position: int) -> bool:
    """Whether a VALU instruction shortly before wrote an SGPR, and then a scalar one wrote the same."""
    recent = [roles(instruction) for instruction in code[max(position - 5, 0) : position]]
    return any(
        first.get(Role.VALU_SCALAR_RESULT, 0) & second.get(Role.SALU_RESULT, 0)
        for first, second in combinations(recent, 2)
    )


if __name__ == "__main__":
    sys.exit(main())
