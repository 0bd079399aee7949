"""Compile HIP as hipcc does: kernels to a code object for gfx950, and the rest to a library that embeds it."""

import hashlib
import importlib.util
import platform
import re
import shlex
import shutil
from collections.abc import Sequence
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
from harness.portable.toolchain import Failed, clang

SONAME = "libamdhip64.so.7"

_HIP: tuple[str, ...] = ("-x", "hip", "--offload-arch=gfx950", "-nogpuinc", "-nogpulib", "-fhip-new-launch-api")
_HIP += ("-Xclang", "-fno-cxx-modules")  # or C++20 merges a precompiled header's overloads for host and device
_DEVICE = (*_HIP, "--cuda-device-only", "-O3")
_HOST = (*_HIP, "--cuda-host-only", "-fPIC")
_TO_GFX950 = ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-nogpulib", "-w", "-c")
_FROM_IR = (*_TO_GFX950, "-x", "ir", "-")
_FROM_ASSEMBLY = (*_TO_GFX950, "-x", "assembler", "-")
_INCLUDE = re.compile(r"^\s*#\s*include\b", re.MULTILINE)
_TUNING = re.compile(r"-O\w?|-f(?!gpu-rdc|no-gpu-rdc|lto|openmp|sanitize)[\w=-]+|-m(?!arch|tune|avx|fma|sse)[\w=-]+")
_ROCM_OPTIMISATION = re.compile(r"--?amdgpu-coerce-illegal-types(=\w+)?")  # aiter's builds ask for it
# What AMD's device libraries ask about the target.
_TARGET_FACTS = {
    "ISA_version": "i32 9500", "wavefrontsize64": "i8 1", "wavefrontsize_log2": "i32 6", "daz_opt": "i8 0",
    "unsafe_math_opt": "i8 0", "finite_only_opt": "i8 0", "correctly_rounded_sqrt32": "i8 1",
}  # fmt: skip
_LIBCXX_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS HAS_MONOTONIC_CLOCK HAS_TERMINAL HAS_MUSL_LIBC=0 HAS_FILESYSTEM "
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HAS_RANDOM_DEVICE HAS_LOCALIZATION HAS_UNICODE HAS_WIDE_CHARACTERS "
    "PSTL_BACKEND_SERIAL HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"
)


def code_object(unit: Unit) -> Path:
    """The unit's kernels, linked. Raises Rejected for the source's mistakes, and Unsupported for our gaps."""
    tuning = _tuning(unit.flags)
    try:
        try:
            return _code_object(unit, tuning)
        except Failed as failure:
            if not tuning or not diagnostics.concerns_flags(str(failure)):
                raise
            # ROCm's clang may refuse the same flag, or know it and build something else.
            reason = str(failure).splitlines()[0]
            warn(f"gfx950 was checked without the flags {' '.join(tuning)}: {reason}", "gfx950-not-checked")
            return _code_object(unit, [])
    except Failed as failure:
        raise diagnostics.from_compiler(unit, str(failure)) from None


def symbols(unit: Unit) -> list[str]:
    """The mangled names of kernels or variables that `with_names` has added to the unit."""
    listing = _compile(unit, ".ll", _DEVICE, "-S", "-emit-llvm").read_text()
    found = dict(re.findall(r"^@harness_name_(\d+) = .*?@([\w.$]+)", listing, re.MULTILINE))
    return [found[str(index)] for index in range(len(found))]


def with_names(text: str, expressions: Sequence[str]) -> str:
    """Make the compiler instantiate each of these."""
    lines = (f"\n__device__ auto harness_name_{i} = &{name.lstrip('&')};" for i, name in enumerate(expressions))
    return text + "".join(lines)


def library(name: str, units: Sequence[Unit]) -> Path:
    """A shared library of these units, which needs `runtime_library` loaded first."""

    def host_object(unit: Unit) -> Path:
        try:
            if not unit.has_kernels:
                return _compile(unit, ".o", _HOST, "-c")
            embed = ("-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(code_object(unit)))
            return _compile(unit, ".o", _HOST, "-c", f"-cuid={unit.label}", *embed)
        except Failed as failure:
            raise diagnostics.from_compiler(unit, str(failure)) from None

    steps = [partial(host_object, unit) for unit in units]
    if any(unit.with_torch for unit in units):
        steps.append(partial(_own_object, '#include "tensor.cpp"', "-fvisibility=hidden"))
    with compiling(f"{name} for gfx950"), ThreadPoolExecutor() as pool:
        *objects, runtime = pool.map(lambda step: step(), [*steps, runtime_library])
        try:
            return _link(*objects, runtime, options=("-Bsymbolic", "-wrap", "dlopen", "-wrap", "atexit"))
        except Failed as failure:
            raise diagnostics.from_linker(units[0].written_in.name, str(failure)) from None


def runtime_library() -> Path:
    """Our libamdhip64. It has every function that HIP declares, so that one which we lack counts only when called."""
    declared = (_amd_files() / "include/hip/hip_runtime_api.h").read_text() + (INCLUDE / "hip.h").read_text()
    names = set(re.findall(r"^(?:extern \"C\" )?(?:hip\w+|const char\*|int) (_*hip\w+)\(", declared, re.MULTILINE))
    names |= {
        f"__hip{name}" for name in ("RegisterFatBinary", "UnregisterFatBinary", "RegisterFunction", "RegisterVar")
    }
    names -= {"hipGetDeviceProperties", "hipDeviceGetAttribute"}
    text = '#include "amdhip64.cpp"\n' + "".join(f"FORWARD({name})\n" for name in sorted(names))
    return _link(_own_object(text), options=("-soname", SONAME, "-Bsymbolic"))


def _tuning(flags: Sequence[str]) -> list[str]:
    """The flags that shape the kernels' code. Each -mllvm keeps the word after it."""
    kept: list[str] = []
    for before, flag in pairwise(["", *flags]):
        if before == "-mllvm" and _ROCM_OPTIMISATION.fullmatch(flag):
            kept.pop()
            warn(f"gfx950 was checked without -mllvm {flag}, an optimisation of ROCm's own clang", "portability")
        elif before == "-mllvm" or _TUNING.fullmatch(flag):
            kept.append(flag)
    return kept


def _code_object(unit: Unit, tuning: list[str]) -> Path:
    bitcode = (_amd_files() / "lib/ocml.bc", _amd_files() / "lib/ockl.bc", _target_facts())
    libraries = [word for file in bitcode for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(file))]
    language = (*_DEVICE, *(flag for flag in tuning if flag.startswith("-f")))
    flags = ("-S", "-gline-tables-only", f"-cuid={unit.label}", *libraries, *tuning)
    optimised = _compile(unit, ".ll", language, *flags, "-emit-llvm")

    def generate(output: Path) -> None:
        try:
            shutil.copyfile(_generate(optimised.read_text(), tuning), output)
        except Failed:  # only the source can say on which line. With -c the driver would look for an ld.lld.
            _compile(unit, ".o", language, *flags, "-Xclang", "-emit-obj")
            raise

    return ensure(_entry(".co", optimised.name, _remedies_digest()), generate)


def _generate(llvm_ir: str, tuning: list[str]) -> Path:
    """Optimised IR to a code object. The remedies that cost instructions are used only where they prove needed."""
    # LLVM refuses an option that is given twice.
    remedies = () if "disable-machine-sink" in " ".join(tuning) else scaled_mfma.flags(llvm_ir)
    command = (*_FROM_IR, "-O3", *tuning, *remedies, "-Xclang", "-disable-llvm-passes")
    shift_bytes = clang().version.startswith("clang 20.")

    mended = scaled_mfma.mend(llvm_ir, shift_bytes=shift_bytes, pin_variables=False)
    linked = _linked(command, mended)
    if scaled_mfma.has_scalar_scale(padding.instructions(linked)):
        mended = scaled_mfma.mend(llvm_ir, shift_bytes=shift_bytes, pin_variables=True)
        linked = _linked(command, mended)
    writes_back_by_hand = "buffer_wbl2" in llvm_ir
    if not writes_back_by_hand and not wait_states.WaitStates(padding.instructions(linked)).hazards():
        return linked
    assemble = partial(_linked, _FROM_ASSEMBLY)
    assembly = clang().run(*command, "-S", "-o", "-", text=mended)
    if writes_back_by_hand:
        assembly = padding.wait_after_write_backs(assembly)
    return assemble(padding.pad(assembly, assemble) or assembly)


def _linked(command: Sequence[str], text: str) -> Path:
    compiled = ensure(_entry(".o", clang().version, command, text), partial(clang().run, *command, "-o", text=text))
    return ensure(_entry(".co", compiled.name), partial(clang().link, "--no-undefined", compiled, "-o"))


def _compile(unit: Unit, suffix: str, language: Sequence[str], *flags: str) -> Path:
    folders = [f"-I{folder}" for folder in [*unit.include_folders, INCLUDE / "aiter", HERE / "native"]]
    command = (*language, unit.standard, *_system_flags(), *flags, *folders)

    def run(*arguments: str | Path) -> str:
        headers = ("-Xclang", "-fno-validate-pch", "-Xclang", "-include-pch", "-Xclang", _precompiled(unit, language))
        return clang().run(*command, *headers, "-", *arguments, text=unit.code)

    # A header may lie anywhere and have any name, so only the compiler knows which ones the product depends on.
    is_ours = unit.written_in == HERE  # every entry depends on our own sources already
    included = _digests(run("-MM", "-o", "-")) if _INCLUDE.search(unit.code) and not is_ours else []
    return ensure(_entry(suffix, clang().version, command, unit.with_torch, unit.code, included), partial(run, "-o"))


def _digests(rule: str) -> list[tuple[str, str]]:
    """Of the files that a rule for make depends on."""
    names = shlex.split(rule.partition(": ")[2].replace("\\\n", " ").replace("$$", "$").replace("'", "\\'"))
    files = [Path(name) for name in names if Path(name).is_file() and not name.endswith(".pch")]
    return [(str(file), hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]


def _precompiled(unit: Unit, language: Sequence[str]) -> Path:
    """The headers that precede the unit. Reading them takes several times as long as compiling most sources."""
    header = INCLUDE / ("extension.h" if unit.with_torch else "hip.h")
    output = ("-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates")
    command = (*language, unit.standard, *_system_flags(), *output, str(header), "-o")
    return ensure(_entry(".pch", clang(), command), partial(clang().run, *command))


def _own_object(text: str, *flags: str) -> Path:
    try:
        return _compile(Unit(text, False, (), HERE), ".o", _HOST, "-c", *flags)
    except Failed as failure:
        raise Unsupported(f"HIP with {clang().version}, which cannot build our runtime: {failure}") from None


def _link(*inputs: Path, options: Sequence[str]) -> Path:
    """Link against the C++ library that torch has loaded, or else let zig build the one whose headers were used."""

    def make(output: Path) -> None:
        if _has_cpp_library():
            mapped = re.findall(r"/\S*/lib(?:stdc\+\+|gcc_s|m|c)\.so\S*", Path("/proc/self/maps").read_text())
            clang().link("--eh-frame-hdr", *options, *inputs, *sorted(set(mapped)), "-o", output)
        else:
            passed = ",".join(["-Wl", *options])
            command = [toolchain.packaged() or "zig", "c++", "-shared", "-O2", passed, *inputs, "-o", output]
            toolchain.run(command, ZIG_GLOBAL_CACHE_DIR=str(cache_root() / "zig"))

    return ensure(_entry(".so", [file.name for file in inputs], options), make)


@cache
def _system_flags() -> list[str]:
    """Where HIP's headers are, and on a machine without g++ those of C and C++ too."""
    flags, folders = ["-w", "-D__HIP_PLATFORM_AMD__=1", "-DUSE_ROCM=1"], [_amd_files() / "include"]
    if not _has_cpp_library() and (zig := toolchain.packaged()):
        family = platform.machine().removesuffix("_64")
        systems = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
        folders += [zig.parent / "lib" / name for name in (f"libc/include/{system}" for system in systems)]
        flags += ["-nostdlibinc", f"-I{zig.parent}/lib/libcxx/include", "-D__GLIBC_MINOR__=28"]
        flags += [f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS.split()]
    return [*flags, *(f"-isystem{folder}" for folder in folders)]


@cache
def _has_cpp_library() -> bool:
    try:
        clang().run("-x", "c++", "-E", "-", text="#include <cstdlib>")
    except Failed:
        return False
    return True


def _target_facts() -> Path:
    text = "".join(
        f"@__oclc_{name} = linkonce_odr addrspace(4) constant {value}\n" for name, value in _TARGET_FACTS.items()
    )
    command = (*_FROM_IR, "-emit-llvm", "-O0", "-o")
    return ensure(_entry(".bc", clang().version, text), partial(clang().run, *command, text=text))


@cache
def _amd_files() -> Path:
    """HIP's headers and AMD's device libraries, which Triton's wheel carries."""
    if not (spec := importlib.util.find_spec("triton")) or not spec.origin:
        raise Unsupported("HIP without the triton package, which has HIP's headers")
    return Path(spec.origin).parent / "backends" / "amd"


def _entry(suffix: str, *ingredients: object) -> Path:
    return entry("hip", suffix, _headers_digest(), ingredients)


@cache
def _headers_digest() -> str:
    files = [*sorted(HERE.rglob("*")), _amd_files() / "include/hip/hip_version.h"]
    return hashlib.sha256(
        b"".join(file.read_bytes() for file in files if file.suffix in (".h", ".hpp", ".cpp"))
    ).hexdigest()


@cache
def _remedies_digest() -> str:
    """Of the code that decides how the compiler's output is changed."""
    files = [Path(__file__), Path(scaled_mfma.__file__), Path(padding.__file__)]
    files += sorted(Path(wait_states.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
