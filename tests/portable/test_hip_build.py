"""Building: whose fault an error is, where it is shown, what is left to torch, and the cache."""

import multiprocessing
import os
import signal

import pytest
import torch
from torch.utils import cpp_extension

from harness.portable import build_cache as cache, emulation, observe, toolchain
from harness.portable.cache_fault import CacheFault
from harness.portable.hip import extension
from harness.portable.hip.source import Unit
from tests.portable.hip_loading import line_of, load_inline

SLOW = pytest.mark.slow

MISTAKES = [
    pytest.param("""
__global__ void k(float* x) {
  x[0] = mispelt;
}""", "x[0] = mispelt", "undeclared identifier 'mispelt'", id="typo"),
    pytest.param("""
__global__ void k(float* x) {}
void f(__hip_bfloat16* x) { hipLaunchKernelGGL(k, 1, 1, 0, 0, x); }
""", "void f(__hip_bfloat16* x)", "parameter of type 'float", id="argument", marks=SLOW),
    pytest.param("""
__global__ void k(float* x) { x[0] = __builtin_amdgcn_mfma_fp4(1); }
""", "{ x[0] = __builtin_amdgcn_mfma_fp4", "undeclared identifier", id="builtin", marks=SLOW),
    pytest.param("""
__global__ void k(float* x) { __shared__ volatile float big[50000]; big[int(*x)] = 1; *x = big[7]; }
""", None, "local memory .200000. exceeds limit .163840.", id="lds"),
    pytest.param("""
__global__ void k(float* x) { asm volatile("v_bogus_f32 %0" : "=v"(*x)); }
""", "{ asm volatile(", "invalid instruction", id="assembly", marks=SLOW),
    pytest.param("""
__global__ void k(float* x) { *x = __shfl_sync(0xffffffff, *x, 0); }
""", "{ *x = __shfl_sync", "mask must be a 64-bit", id="mask", marks=SLOW),
    pytest.param("""
__global__ void k(float* x) { __syncthread(); }
""", "{ __syncthread()", "did you mean '__syncthreads'", id="misspelt"),
    pytest.param("""
void f() { hipDeviceSynchronise(); }
""", "{ hipDeviceSynchronise", "did you mean 'hipDeviceSynchronize'", id="misspelt-api", marks=SLOW),
    pytest.param("""
auto type = torch::kBfloat16;
""", "= torch::kBfloat16", "did you mean 'kBFloat16'", id="misspelt-torch", marks=SLOW),
    pytest.param("""
__global__ void k(__hip_bfloat16* x) { *x = __float2bfloat(1); }
""", "= __float2bfloat(1)", "did you mean '__float2bfloat16'", id="misspelt-conversion", marks=SLOW),
]  # fmt: skip

GAPS = [
    pytest.param("#include <rocwmma/rocwmma.hpp>", "rocwmma/rocwmma.hpp"),
    pytest.param("void f() { hipblasLtHandle_t handle; }", "hipblasLtHandle_t"),
    pytest.param("void f(at::Tensor x) { x.squeeze_(); }", "squeeze_", id="offers-a-neighbour"),
    pytest.param("at::Tensor f(at::Tensor x) { return x.erfinv(); }", "erfinv", marks=SLOW),
    pytest.param("__global__ void k(float* x) { *x = j0f(*x); }", "j0f", marks=SLOW),
    pytest.param("__global__ void k(__half* x) { *x = __hadd_sat(*x, *x); }", "__hadd_sat", marks=SLOW),
    pytest.param("void f(at::Tensor x) { AT_DISPATCH_QINT_TYPES(x.dtype(), 0, [] { scalar_t y; }); }", "AT_DISPATCH"),
    pytest.param("__global__ void k(torch::OffsetCalculator<float, 1> offsets) {}", "OffsetCalculator"),
    pytest.param("void f(at::TensorIterator& all, int n) {}", "TensorIterator", marks=SLOW),
]


@pytest.mark.parametrize(("source", "line", "reason"), MISTAKES)
def test_a_sources_own_mistake_is_rejected_at_its_line_in_the_python_file(source, line, reason):
    observe.take()
    place = line_of(__file__, line) if line else ""
    with pytest.raises(emulation.Rejected, match=f"{place}.*{reason}"):
        load_inline("mistake", "", source)
    seen = observe.take()
    assert seen.warnings
    assert not seen.unsupported


@pytest.mark.parametrize(("source", "name"), GAPS)
def test_a_gap_in_our_headers_is_unsupported_by_name(source, name):
    with pytest.raises(observe.Unsupported, match=name):
        load_inline("gap", "", source)


@SLOW
@pytest.mark.parametrize(
    ("declaration", "source", "reason"),
    [
        ("int f(int)", "int f(int x) { return x; }", "source does not compile: expected"),
        ("int f(int);", "int f(long x) { return x; }", r"f\(int\) is declared, but no source defines it"),
        ("int f(int);", "int f(int x) { return x; }\nPYBIND11_MODULE(x, m) {}", "two of them define PYBIND11_MODULE"),
    ],
)
def test_mistakes_in_binding_are_rejected(declaration, source, reason):
    with pytest.raises(emulation.Rejected, match=reason):
        load_inline("binding", declaration, source, functions="f")


@SLOW
def test_a_launch_is_reported_with_its_own_instances_resources_and_inspecting_runs_nothing(monkeypatch, tmp_path):
    (tmp_path / "words.h").write_text("template <int N> __device__ int* words() { __shared__ int all[N]; return all; }")
    source = """#include "words.h"
    template <int N> __global__ void k(int* x) { words<N>()[*x] = 1; __syncthreads(); *x = words<N>()[1]; }
    void f(at::Tensor x) {
      k<100><<<dim3(2, 3), 64, 40>>>(x.data_ptr<int>());
      k<30000><<<1, 256>>>(x.data_ptr<int>());
    }"""
    options = {"extra_include_paths": [str(tmp_path)], "extra_cuda_cflags": ["-mllvm", "-only-in-rocm"]}
    module = load_inline("watched", "void f(at::Tensor);", source, functions="f", **options)
    assert any("checked without the flags -mllvm -only-in-rocm" in warning for warning in observe.take().warnings)

    monkeypatch.setattr(emulation.findings, "_state", emulation.findings._State())
    emulation.watch(execute=False, isa=True)
    x = torch.zeros(1, dtype=torch.int32)
    module.f(x)
    launches = emulation.take().launches
    figures = [(one.name, one.grid, one.threads, one.resources.lds, one.resources.occupancy) for one in launches]
    assert figures == [("k<100>", (2, 3, 1), 64, 440, 8), ("k<30000>", (1, 1, 1), 256, 120000, 1)]
    assert x.item() == 0
    assert all(launch.isa.count("s_endpgm") == 1 for launch in launches)


@pytest.mark.parametrize(
    ("backend", "cuda_sources"), [("cpu", None), ("cuda", None), ("cuda", "// not hipMalloc\n__global__ void k() {}")]
)
def test_what_this_machine_can_build_itself_goes_to_torch(backend, cuda_sources, tmp_path):
    """Only torch's own loader writes its sources to the build folder, which is missing."""
    load = extension.replace(cpp_extension.load_inline, backend)
    with pytest.raises(FileNotFoundError, match=r"main\.cpp"):
        load("plain", "int f() { return 1; }", cuda_sources, functions="f", build_directory=str(tmp_path / "missing"))


def test_lines_are_found_in_sources_that_were_formatted_joined_or_saved_with_crlf(tmp_path):
    file = tmp_path / "variant.py"
    file.write_bytes(
        b'B = """\r\nint b;\r\n"""\r\nA = f"""\r\nvoid f() {{\r\n  int a = {N};\r\n}}\r\nint c;\r\n"""\r\n'
    )
    unit = Unit("void f() {\n  int a = 4;\n}\nint c;\nint b;\nint generated;", True, (), file)
    places = [unit.place(line) for line in (1, 2, 5)]
    assert places == ["variant.py:5", "variant.py:6", "variant.py:2"]
    assert unit.place(6) == "variant.py, line 6 of its HIP source"


def build_and_die(product):
    def make(output):
        output.write_text("half")
        os.kill(os.getpid(), signal.SIGKILL)

    cache.ensure(product, make)


def build_and_count(product):
    def make(output):
        with product.with_name("builds").open("a") as builds:
            builds.write("x")
        output.write_text("whole")

    assert cache.ensure(product, make).read_text() == "whole"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_build_leaves_no_obstacle_and_concurrent_workers_build_once(tmp_path):
    forks = multiprocessing.get_context("fork")
    product = tmp_path / "a.so"
    for target, count, code in [(build_and_die, 1, -signal.SIGKILL), (build_and_count, 4, 0)]:
        workers = [forks.Process(target=target, args=(product,)) for _ in range(count)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        assert [worker.exitcode for worker in workers] == [code] * count
    assert (tmp_path / "builds").read_text() == "x"
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[::-1]])
def test_a_damaged_product_is_built_again(tmp_path, damage):
    product = cache.ensure(tmp_path / "a.o", lambda output: output.write_bytes(b"whole"))
    product.write_bytes(damage(b"whole"))
    assert cache.ensure(product, lambda output: output.write_bytes(b"again")).read_bytes() == b"again"


def test_a_compiler_that_cannot_write_is_the_caches_fault(tmp_path):
    def make(_):
        toolchain.clang().run("-x", "c", "-S", "-", "-o", "/dev/full", text="int x;")

    with pytest.raises(CacheFault, match="cannot be used: No space left on device"):
        cache.ensure(tmp_path / "a.o", make)


@pytest.mark.parametrize(("chosen", "packaged"), [("none", True), ("NONE", True), ("none", False), ("/bin/true", True)])
def test_none_means_the_packaged_compiler_and_having_none_says_how_to_get_one(monkeypatch, chosen, packaged):
    monkeypatch.setenv("HARNESS_CLANG", chosen)
    if not packaged:
        monkeypatch.setattr(toolchain, "packaged", lambda: None)
    if packaged and chosen.lower() == "none":
        assert toolchain.clang.__wrapped__().command[0] == str(toolchain.packaged())
    else:
        with pytest.raises(observe.Unsupported, match="not clang 20" if packaged else "pip install 'ziglang"):
            toolchain.clang.__wrapped__()
