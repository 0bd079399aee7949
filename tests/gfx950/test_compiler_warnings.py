"""Our C++ compiles without a warning. Only here are warnings errors, so that none can stop a user's build."""

import importlib.util
from pathlib import Path

import pytest

from harness.gfx950 import library
from harness.portable import toolchain

HIP = library.SOURCES.parents[1] / "portable" / "hip"
STRICT = ("-Werror", "-fsyntax-only")


def check_hip(source, side):
    """Compile HIP for the host or the device, after our headers. AMD's headers count as the system's, and are quiet."""
    amd_headers = Path(importlib.util.find_spec("triton").origin).parent / "backends" / "amd" / "include"
    language = ("-x", "hip", "-std=c++17", "--offload-arch=gfx950", "-nogpuinc", "-nogpulib", f"--cuda-{side}-only")
    folders = (f"-isystem{amd_headers}", f"-I{HIP / 'native'}", f"-I{HIP / 'include' / 'aiter'}")
    headers = ("-D__HIP_PLATFORM_AMD__=1", "-include", HIP / "include" / "extension.h")
    toolchain.clang().run(*language, *folders, *headers, *library.WARNINGS, *STRICT, "-", text=source)


@pytest.mark.parametrize("source", sorted(library.SOURCES.glob("*.cpp")), ids=lambda source: source.name)
def test_the_emulator_has_no_warnings(source):
    toolchain.clang().run(*library.compiler_flags(), *STRICT, source)


def test_a_warning_stops_these_tests_and_not_a_build():
    source = "int twice(int x) { { int x = 2; return x * x; } }"
    command = (*library.compiler_flags(), "-x", "c++", "-")
    toolchain.clang().run(*command, "-fsyntax-only", text=source)
    with pytest.raises(toolchain.Failed, match="Wshadow"):
        toolchain.clang().run(*command, *STRICT, text=source)


def test_the_hip_host_libraries_have_no_warnings():
    check_hip('#include "tensor.cpp"', "host")
    check_hip('#include "amdhip64.cpp"\nFORWARD(hipMalloc)', "host")


def test_the_hip_headers_have_no_warnings_on_the_device():
    source = """
        #include <opus/opus.hpp>
        __global__ void fill(int* out) { *out = 1; }
        void launch(int* out) { hipExtLaunchKernelGGL(fill, 1, 1, 0, nullptr, nullptr, nullptr, 0, out); }
    """
    check_hip(source, "device")
