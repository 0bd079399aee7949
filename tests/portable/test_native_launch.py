"""A kernel that native code launches, as FlyDSL's runtime does, past every hook of ours in Python."""

import pytest

from tests.cli import SMALL, harness, write_variant

VARIANT = """
import ctypes, pathlib, subprocess, tempfile, torch
from reference import ref_kernel

SOURCE = '''
#include <hip/hip_runtime.h>
__global__ void clear(int* to) { to[threadIdx.x] = 0; }
extern "C" void run(int* to) { clear<<<1, 64>>>(to); }
'''
temporary = tempfile.TemporaryDirectory()
folder = pathlib.Path(temporary.name)
(folder / "run.cpp").write_text(SOURCE)
subprocess.run(["hipcc", "-shared", "-fPIC", "-o", folder / "run.so", folder / "run.cpp"], check=True)
address = ctypes.cast(ctypes.CDLL(str(folder / "run.so")).run, ctypes.c_void_p).value
run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

def custom_kernel(data):
    spare = torch.zeros(ROOM, dtype=torch.int32, device="cuda")
    run(spare.data_ptr())
    return ref_kernel(data)
"""


@pytest.mark.slow
def test_its_fault_fails_the_case(tmp_path):
    files = [write_variant(tmp_path, f"room_{room}", VARIANT.replace("ROOM", str(room))) for room in (64, 32)]
    fits, overruns = harness("test", *files, "--shape", SMALL, "--json", cwd=tmp_path).json["results"]
    assert (fits["status"], overruns["status"], overruns["code"]) == ("pass", "fail", "kernel-fault")
    assert "stores outside" in overruns["message"]


@pytest.mark.slow
def test_an_edited_header_is_compiled_again_wherever_it_lies(tmp_path):
    header = tmp_path / "my headers" / "step.def"
    header.parent.mkdir()
    source = VARIANT.replace("ROOM", "64").replace("to[threadIdx.x]", "to[threadIdx.x * STEP]")
    file = write_variant(tmp_path, "including", source.replace("__global__", f'#include "{header}"\n__global__'))
    codes = []
    for step in (1, 2):
        header.write_text(f"#define STEP {step}\n")
        codes.append(harness("test", file, "--shape", SMALL, cwd=tmp_path).code)
    assert codes == [0, 1]


@pytest.mark.slow
def test_its_fault_is_raised_by_the_next_synchronisation(tmp_path):
    ending = "custom_kernel(reference.generate_input(4, 64, 64, 0))\ntorch.cuda.synchronize()\nos._exit(0)"
    file = write_variant(tmp_path, "script", f"import os, reference\n{VARIANT.replace('ROOM', '32')}\n{ending}")
    done = harness("run", "--device", "cpu", file, cwd=tmp_path)
    assert (done.code, "stores outside" in done.said) == (1, True), done.said


@pytest.mark.slow
def test_a_fill_out_of_bounds_fails_though_the_variant_catches_it(tmp_path):
    source = """
        import ctypes, torch
        from reference import ref_kernel

        def custom_kernel(data):
            spare = torch.zeros(32, dtype=torch.uint8, device="cuda")
            try:
                ctypes.CDLL("libamdhip64.so").hipMemset(ctypes.c_void_p(spare.data_ptr()), 0, ctypes.c_size_t(64))
            except BaseException:
                pass
            return ref_kernel(data)
    """
    done = harness("test", write_variant(tmp_path, "caught", source), "--shape", SMALL, "--device", "cpu", cwd=tmp_path)
    assert (done.code, "64 bytes at offset 0 do not fit" in done.said) == (1, True), done.said
