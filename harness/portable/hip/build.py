"""Compile HIP as hipcc does: kernels to a code object for gfx950, and the rest to a library that embeds it."""

import hashlib
import importlib.util
import platform
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from harness.gfx950 import wait_states
from harness.paths import cache_root
from harness.portable import toolchain
from harness.portable.build_cache import ensure, entry
from harness.portable.hip import diagnostics, padding, scaled_mfma
from harness.portable.hip.source import HERE, INCLUDE, Unit
from harness.portable.observe import Unsupported, compiling, warn
from harness.portable.toolchain import Compiler, Failed, clang

SONAME = "libamdhip64.so.7"

_HIP = (
    "-x", "hip", "--offload-arch=gfx950", "-nogpuinc", "-nogpulib", "-fhip-new-launch-api",
    "-Xclang", "-fno-cxx-modules",  # or C++20 merges a precompiled header's overloads for host and device
)  # fmt: skip
_DEVICE = (*_HIP, "--cuda-device-only", "-O3")
_HOST = (*_HIP, "--cuda-host-only", "-fPIC")
_TO_GFX950 = ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-nogpulib", "-w", "-c")
_FROM_IR = (*_TO_GFX950, "-x", "ir", "-")
_FROM_ASSEMBLY = (*_TO_GFX950, "-x", "assembler", "-")
_INCLUDE = re.compile(r"^\s*#\s*include\b", re.MULTILINE)
# Flags that shape a kernel's code: -O, -f and -m, without those that concern linking or the host's CPU.
_TUNING = re.compile(r"-O\w?|-f(?!gpu-rdc|no-gpu-rdc|lto|openmp|sanitize)[\w=-]+|-m(?!arch|tune|avx|fma|sse)[\w=-]+")
_DECLARED_FUNCTION = re.compile(r"^(?:extern \"C\" )?(?:hip\w+|const char\*|int) (_*hip\w+)\(", re.MULTILINE)
# The compiler's own code calls these, and no header declares them.
_REGISTRATION = {"__hipRegisterFatBinary", "__hipUnregisterFatBinary", "__hipRegisterFunction", "__hipRegisterVar"}
_DEFINED_IN_CPP = {"hipGetDeviceProperties", "hipDeviceGetAttribute"}  # native/amdhip64.cpp has these
_ROCM_OPTIMISATION = re.compile(r"--?amdgpu-coerce-illegal-types(=\w+)?")  # aiter's builds ask for it
# What AMD's device libraries ask about the target.
_TARGET_FACTS = {
    "ISA_version": "i32 9500",
    "wavefrontsize64": "i8 1",
    "wavefrontsize_log2": "i32 6",
    "daz_opt": "i8 0",
    "unsafe_math_opt": "i8 0",
    "finite_only_opt": "i8 0",
    "correctly_rounded_sqrt32": "i8 1",
}
_LIBCXX_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS HAS_MONOTONIC_CLOCK HAS_TERMINAL HAS_MUSL_LIBC=0 HAS_FILESYSTEM "
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HAS_RANDOM_DEVICE HAS_LOCALIZATION HAS_UNICODE HAS_WIDE_CHARACTERS "
    "PSTL_BACKEND_SERIAL HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"
)


def code_object(unit: Unit) -> Path:
    """Return the code object with a unit's kernels. Raise Rejected for its mistakes, and Unsupported for our gaps."""
    tuning = _tuning_flags(unit.flags)
    try:
        return _code_object(unit, tuning)
    except Failed as failure:
        printed = str(failure)
    if tuning and diagnostics.concerns_flags(printed):
        # ROCm's clang may refuse the same flag, or know it and build something else.
        reason = printed.splitlines()[0]
        warn(f"gfx950 was checked without the flags {' '.join(tuning)}: {reason}", "gfx950-not-checked")
        try:
            return _code_object(unit, [])
        except Failed as failure:
            printed = str(failure)
    raise diagnostics.from_compiler(unit, printed)


def with_names(text: str, expressions: Sequence[str]) -> str:
    """Return a source with lines added that make the compiler instantiate each of these kernels or variables."""
    for index, expression in enumerate(expressions):
        text += f"\n__device__ auto harness_name_{index} = &{expression.lstrip('&')};"
    return text


def symbols(unit: Unit) -> list[str]:
    """Return the mangled names of the kernels or variables that `with_names` has added to the unit, in order."""
    listing = _compile(unit, ".ll", _DEVICE, "-S", "-emit-llvm").read_text()
    by_index = dict(re.findall(r"^@harness_name_(\d+) = .*?@([\w.$]+)", listing, re.MULTILINE))
    return [by_index[str(index)] for index in range(len(by_index))]


def library(name: str, units: Sequence[Unit]) -> Path:
    """Return a shared library of these units. It can be loaded only after `runtime_library`."""
    steps: list[Callable[[], Path]] = [partial(_host_object, unit) for unit in units]
    if any(unit.with_torch for unit in units):
        steps.append(partial(_own_object, '#include "tensor.cpp"', "-fvisibility=hidden"))
    steps.append(runtime_library)
    with compiling(f"{name} for gfx950"), ThreadPoolExecutor() as pool:
        inputs = list(pool.map(lambda step: step(), steps))
        try:
            return _link(*inputs, options=("-Bsymbolic", "-wrap", "dlopen", "-wrap", "atexit"))
        except Failed as failure:
            raise diagnostics.from_linker(units[0].written_in.name, str(failure)) from None


def runtime_library() -> Path:
    """Return our libamdhip64. It has every function that HIP declares, so one that we lack counts only when called."""
    headers = (amd_files() / "include/hip/hip_runtime_api.h").read_text() + (INCLUDE / "hip.h").read_text()
    declared = set(_DECLARED_FUNCTION.findall(headers))
    forwarded = sorted((declared | _REGISTRATION) - _DEFINED_IN_CPP)
    text = '#include "amdhip64.cpp"\n' + "".join(f"FORWARD({name})\n" for name in forwarded)
    return _link(_own_object(text), options=("-soname", SONAME, "-Bsymbolic"))


# Kernels


def _tuning_flags(flags: Sequence[str]) -> list[str]:
    """Return the flags that shape the kernels' code. Each -mllvm keeps the word after it."""
    kept: list[str] = []
    for before, flag in pairwise(["", *flags]):
        if before == "-mllvm" and _ROCM_OPTIMISATION.fullmatch(flag):
            kept.pop()
            warn(f"gfx950 was checked without -mllvm {flag}, an optimisation of ROCm's own clang", "portability")
        elif before == "-mllvm" or _TUNING.fullmatch(flag):
            kept.append(flag)
    return kept


def _code_object(unit: Unit, tuning: list[str]) -> Path:
    """Compile a unit's kernels to optimised IR, and that to a code object."""
    device_libraries = []
    for bitcode in (amd_files() / "lib/ocml.bc", amd_files() / "lib/ockl.bc", _target_facts(unit.compiler)):
        device_libraries += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(bitcode)]
    language = (*_DEVICE, *(flag for flag in tuning if flag.startswith("-f")))
    flags = ("-S", "-gline-tables-only", f"-cuid={unit.label}", *device_libraries, *tuning)
    optimised = _compile(unit, ".ll", language, *flags, "-emit-llvm")

    def generate(output: Path) -> None:
        try:
            shutil.copyfile(_generate(unit.compiler, optimised.read_text(), tuning), output)
        except Failed:
            # Only a compile of the source can say on which line. With -c the driver would look for an ld.lld.
            _compile(unit, ".o", language, *flags, "-Xclang", "-emit-obj")
            raise

    return ensure(_entry(".co", optimised.name, _remedies_digest()), generate)


def _generate(compiler: Compiler, llvm_ir: str, tuning: list[str]) -> Path:
    """Turn optimised IR into a code object. The remedies that cost instructions are used only where they are needed."""
    # LLVM refuses an option that is given twice.
    remedies = () if "disable-machine-sink" in " ".join(tuning) else scaled_mfma.flags(llvm_ir)
    command = (*_FROM_IR, "-O3", *tuning, *remedies, "-Xclang", "-disable-llvm-passes")
    shift_bytes = compiler.version.startswith("clang 20.")

    mended = scaled_mfma.mend(llvm_ir, shift_bytes=shift_bytes, pin_variables=False)
    linked = _compile_and_link(compiler, command, mended)
    if scaled_mfma.has_scalar_scale(padding.instructions(linked)):
        mended = scaled_mfma.mend(llvm_ir, shift_bytes=shift_bytes, pin_variables=True)
        linked = _compile_and_link(compiler, command, mended)

    writes_back_by_hand = "buffer_wbl2" in llvm_ir
    if not writes_back_by_hand and not wait_states.WaitStates(padding.instructions(linked)).hazards():
        return linked
    assemble = partial(_compile_and_link, compiler, _FROM_ASSEMBLY)
    assembly = compiler.run(*command, "-S", "-o", "-", text=mended)
    if writes_back_by_hand:
        assembly = padding.wait_after_write_backs(assembly)
    padded = padding.pad(assembly, assemble)
    return assemble(padded or assembly)


def _compile_and_link(compiler: Compiler, command: Sequence[str], text: str) -> Path:
    """Return the code object that a command of clang's makes of IR or assembly."""
    compiled = ensure(_entry(".o", compiler.version, command, text), partial(compiler.run, *command, "-o", text=text))
    return ensure(_entry(".co", compiled.name), partial(compiler.link, "--no-undefined", compiled, "-o"))


def _target_facts(compiler: Compiler) -> Path:
    """Return bitcode that defines the constants by which AMD's device libraries know their target."""
    lines = [f"@__oclc_{name} = linkonce_odr addrspace(4) constant {value}\n" for name, value in _TARGET_FACTS.items()]
    text = "".join(lines)
    command = (*_FROM_IR, "-emit-llvm", "-O0", "-o")
    return ensure(_entry(".bc", compiler.version, text), partial(compiler.run, *command, text=text))


# Host code


def _host_object(unit: Unit) -> Path:
    """Return the object file with a unit's host code, and its code object if it has kernels."""
    flags = ["-c"]
    if unit.has_kernels:
        flags += [f"-cuid={unit.label}", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(code_object(unit))]
    try:
        return _compile(unit, ".o", _HOST, *flags)
    except Failed as failure:
        raise diagnostics.from_compiler(unit, str(failure)) from None


def _own_object(text: str, *flags: str) -> Path:
    """Return the object file for C++ of our own."""
    try:
        return _compile(Unit(text, has_kernels=False, flags=(), written_in=HERE), ".o", _HOST, "-c", *flags)
    except Failed as failure:
        raise Unsupported(f"HIP with {clang().version}, which cannot build our runtime: {failure}") from None


def _link(*inputs: Path, options: Sequence[str]) -> Path:
    """Return a shared library of these inputs.

    It uses the C++ library that torch has loaded. On a machine without that library's headers, zig builds its own.
    """

    def make(output: Path) -> None:
        if _has_cpp_library():
            mapped = re.findall(r"/\S*/lib(?:stdc\+\+|gcc_s|m|c)\.so\S*", Path("/proc/self/maps").read_text())
            clang().link("--eh-frame-hdr", *options, *inputs, *sorted(set(mapped)), "-o", output)
        else:
            linker_options = ",".join(["-Wl", *options])
            command = [toolchain.packaged() or "zig", "c++", "-shared", "-O2", linker_options, *inputs, "-o", output]
            toolchain.run(command, ZIG_GLOBAL_CACHE_DIR=str(cache_root() / "zig"))

    return ensure(_entry(".so", [file.name for file in inputs], options), make)


# Running the compiler


def _compile(unit: Unit, suffix: str, language: Sequence[str], *flags: str) -> Path:
    """Compile a unit after our headers, unless the cache has the product, and return the product's path."""
    folders = [f"-I{folder}" for folder in [*unit.include_folders, INCLUDE / "aiter", HERE / "native"]]
    command = (*language, unit.standard, *_system_flags(), *flags, *folders)

    def run(*arguments: str | Path) -> str:
        headers = ("-Xclang", "-fno-validate-pch", "-Xclang", "-include-pch", "-Xclang", _precompiled(unit, language))
        return unit.compiler.run(*command, *headers, "-", *arguments, text=unit.code)

    included = []
    is_ours = unit.written_in == HERE  # every entry depends on our own sources already
    if _INCLUDE.search(unit.code) and not is_ours:
        # A header may lie anywhere and have any name, so only the compiler knows which ones the product depends on.
        included = _dependency_digests(run("-MM", "-o", "-"))
    product = _entry(suffix, unit.compiler.version, command, unit.with_torch, unit.code, included)
    return ensure(product, partial(run, "-o"))


def _dependency_digests(rule: str) -> list[tuple[str, str]]:
    """Return the path and the hash of each file that a rule for make depends on."""
    dependencies = rule.partition(": ")[2]
    # Undo make's continued lines and doubled dollars. An apostrophe is part of a name, and no quote.
    names = shlex.split(dependencies.replace("\\\n", " ").replace("$$", "$").replace("'", "\\'"))
    files = [Path(name) for name in names if Path(name).is_file() and not name.endswith(".pch")]
    return [(str(file), _digest_of([file])) for file in files]


def _precompiled(unit: Unit, language: Sequence[str]) -> Path:
    """Return the headers that precede a unit, precompiled. Reading them takes far longer than most sources do."""
    header = INCLUDE / ("extension.h" if unit.with_torch else "hip.h")
    output = ("-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates")
    command = (*language, unit.standard, *_system_flags(), *output, str(header), "-o")
    return ensure(_entry(".pch", unit.compiler, command), partial(unit.compiler.run, *command))


@cache
def _system_flags() -> list[str]:
    """Return the flags that find HIP's headers, and on a machine without g++ those of C and C++ too."""
    flags = ["-w", "-D__HIP_PLATFORM_AMD__=1", "-DUSE_ROCM=1"]
    folders = [amd_files() / "include"]
    zig = toolchain.packaged()
    if zig and not _has_cpp_library():
        family = platform.machine().removesuffix("_64")
        for system in (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any"):
            folders.append(zig.parent / "lib/libc/include" / system)
        flags += ["-nostdlibinc", f"-I{zig.parent}/lib/libcxx/include", "-D__GLIBC_MINOR__=28"]
        flags += [f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS.split()]
    return flags + [f"-isystem{folder}" for folder in folders]


@cache
def _has_cpp_library() -> bool:
    """Return whether clang finds the headers of a C++ library on this machine."""
    try:
        clang().run("-x", "c++", "-E", "-", text="#include <cstdlib>")
    except Failed:
        return False
    return True


@cache
def amd_files() -> Path:
    """Return the folder of Triton's wheel that holds HIP's headers and AMD's device libraries."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        raise Unsupported("HIP without the triton package, which has HIP's headers")
    return Path(spec.origin).parent / "backends" / "amd"


# Cache keys


def _entry(suffix: str, *ingredients: object) -> Path:
    return entry("hip", suffix, _headers_digest(), ingredients)


@cache
def _headers_digest() -> str:
    """Return a hash of our headers and C++ sources, and of HIP's version."""
    ours = [file for file in sorted(HERE.rglob("*")) if file.suffix in (".h", ".hpp", ".cpp")]
    return _digest_of([*ours, amd_files() / "include/hip/hip_version.h"])


@cache
def _remedies_digest() -> str:
    """Return a hash of the Python code that decides how the compiler's output is changed."""
    files = [Path(__file__), Path(scaled_mfma.__file__), Path(padding.__file__)]
    files += sorted(Path(wait_states.__file__).parent.glob("*.py"))
    return _digest_of(files)


def _digest_of(files: Sequence[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
