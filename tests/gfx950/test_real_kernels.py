"""The built-in variants' own machine code, and AMD's: it decodes as LLVM has it, and damage to its waits is found."""

import dataclasses
import importlib
import sys
import tempfile
import types
from pathlib import Path

import pytest
import torch

from harness import gfx950
from harness.config.aiter import find_binaries
from harness.portable import aiter, hip
from harness.problem.mxfp4 import inputs
from tests.gfx950.test_decoder import check_files, needs_llvm
from tests.portable.triton_worker import in_worker

needs_binaries = pytest.mark.skipif(not find_binaries(None), reason="needs `harness setup`")
NOP = 0xBF800000
NO_WAIT = 0xBF8CCF7F


def call(variant, shape):
    data = inputs.generate(*shape, seed=1, device=torch.device("cpu"))
    data = tuple(tensor.cuda() for tensor in data)
    aiter.install("cpu", Path(tempfile.mkdtemp(), "configs"), None)
    hip.install("cpu")
    sys.modules["task"] = types.SimpleNamespace(input_t=tuple, output_t=torch.Tensor)
    importlib.import_module(f"variants.{variant}").custom_kernel(data)


@needs_llvm
@needs_binaries
@pytest.mark.slow
def test_the_decoder_agrees_with_llvm_on_all_of_aiters_binaries():
    files = sorted(find_binaries(None).glob("*.co"))
    assert len(files) == 35
    assert check_files(files) > 60_000


@needs_llvm
@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu")
@pytest.mark.parametrize("variant", ["triton_fused", "hip_mfma", "asm"])
def test_the_decoder_agrees_with_llvm_on_our_kernels(variant):
    files = []
    stock = gfx950.CodeObject.__init__
    folder = tempfile.TemporaryDirectory()

    def keep(code, data):
        stock(code, data)
        files.append(Path(folder.name, f"{len(files)}.co"))
        files[-1].write_bytes(code._elf.stream.getvalue())

    gfx950.CodeObject.__init__ = keep
    call(variant, (16, 128, 2048))
    assert check_files(files[:]) > 400


@pytest.mark.slow
@in_worker("cpu")
@pytest.mark.parametrize("variant", ["triton_fused", "hip_mfma", pytest.param("asm", marks=needs_binaries)])
def test_weakening_a_wait_or_removing_a_barrier_is_caught(variant):
    """They are changed one at a time. Some of each are redundant, as a later one covers the same loads."""
    stock = gfx950.Emulator.launch
    outcomes = {"s_waitcnt": [], "s_barrier": []}

    def damage_each(emulator, kernel, *arguments, **options):
        report = stock(emulator, kernel, *arguments, **options)
        assert report.findings == []
        for address, instruction, *_ in report.counts.tallies:
            if instruction.name in outcomes and kernel.mfma():
                image = kernel.code.image
                word = NOP if instruction.name == "s_barrier" else NO_WAIT
                original = image[address : address + 4]
                image[address : address + 4] = word.to_bytes(4, "little")
                found = stock(emulator, dataclasses.replace(kernel), *arguments, **options).findings
                outcomes[instruction.name].append(found[-1].problem if found else None)
                image[address : address + 4] = original
        return report

    gfx950.Emulator.launch = damage_each
    call(variant, (32, 128, 2048))
    waits, barriers = ([problem for problem in problems if problem] for problems in outcomes.values())
    print(variant, outcomes)
    assert len(waits) > len(outcomes["s_waitcnt"]) / 2 and set(waits) <= {"missing_wait", "race_without_wait"}
    assert barriers and all(problem.startswith("race_") for problem in barriers)
