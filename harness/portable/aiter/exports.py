"""Which of aiter's modules hold which names, and where each name is implemented when no checkout supplies it."""

# Maps a name in one of aiter's modules to "module:name", or to a whole module. A leading dot means this package.
Exports = dict[str, str]


def _from(module: str, *names: str, **renamed: str) -> Exports:
    """Return exports that come from one module. Each keyword is a name of aiter's, and its value is that module's."""
    exports = {name: f"{module}:{name}" for name in names}
    for name, original in renamed.items():
        exports[name] = f"{module}:{original}"
    return exports


# The compiled functions that we have, by the module that aiter builds from C++.
COMPILED = {
    "module_gemm_a4w4_asm": _from(".asm_gemm", "gemm_a4w4_asm"),
    "module_gemm_a4w4_blockscale": _from(".ck_gemm", "gemm_a4w4_blockscale"),
    "module_gemm_a4w4_blockscale_tune": _from(".ck_gemm", "gemm_a4w4_blockscale_tune"),
    "module_gemm_common": _from(".tuning_table", "get_padded_m"),
    "module_quant": _from(".standin.quantisers", "dynamic_per_group_scaled_quant_fp4"),
}
# Newer commits call these through ctypes, with other names and conventions.
COMPILED_FOR_CTYPES = {
    "module_gemm_a4w4_asm": _from(".asm_gemm", gemm_a4w4_asm="gemm_a4w4_asm_for_ctypes"),
    "module_gemm_common": _from(".tuning_table", getPaddedM="get_padded_m"),
}

_UTILITIES = {"dtypes": "aiter.utility.dtypes", "fp4_utils": "aiter.utility.fp4_utils"}
_ENUMS = _from(".dtypes", "QuantType", "ActivationType")
_CHIP = _from(".state", "get_cu_num", get_gfx="get_arch")
_QUANTISERS = COMPILED["module_quant"] | _from(
    ".standin.quantisers", "get_triton_quant", "get_hip_quant", "per_1x32_f4_quant_triton", "per_1x32_f4_quant_hip"
)
_QUANT_OP = _from(".standin.kernels.quantise", "_mxfp4_quant_op")
_A4W4 = (
    _from(".routed_gemm", "gemm_a4w4")
    | _from(".tuning_table", "get_GEMM_config", "AITER_CONFIGS")
    | _CHIP
    | COMPILED["module_gemm_a4w4_asm"]
    | COMPILED["module_gemm_a4w4_blockscale"]
    | COMPILED["module_gemm_a4w4_blockscale_tune"]
    | COMPILED["module_gemm_common"]
)

MODULES: dict[str, Exports] = {
    "aiter": (
        _UTILITIES
        | _ENUMS
        | _from("aiter.ops.quant", *_QUANTISERS)
        | _from("aiter.ops.gemm_op_a4w4", *_A4W4)
        | _from(".jit", "logger")
        | {"core": "aiter.jit.core"}
    ),
    "aiter.jit.core": (
        _from(".tuning_table", "AITER_CONFIGS")
        | _from(".jit", "compile_ops", "get_module", "get_asm_dir", "logger", "torch_compile_guard")
        | _from(
            ".jit", AITER_ROOT_DIR="constants.root", AITER_META_DIR="constants.root", AITER_CSRC_DIR="constants.csrc"
        )
        | _from(".jit", AITER_ASM_DIR="constants.hsa", AITER_CONFIG_GEMM_A4W4="constants.tuned_table")
        | _from(".jit", AITER_LOG_TUNED_CONFIG="constants.logs_tuned_config")
        | _CHIP
    ),
    **{f"aiter.jit.{module}": names for module, names in COMPILED.items()},
    "aiter.jit.utils.chip_info": _CHIP,
    "aiter.jit.utils.cpp_extension": {},
    "aiter.jit.utils.torch_guard": _from(".jit", "torch_compile_guard"),
    "aiter.ops.enum": _ENUMS,
    "aiter.ops.gemm_op_a4w4": _A4W4,
    "aiter.ops.gemm_op_common": COMPILED["module_gemm_common"],
    "aiter.ops.quant": _UTILITIES | _ENUMS | _QUANTISERS,
    "aiter.ops.shuffle": _from(".standin.layouts", "shuffle_weight"),
    "aiter.ops.triton._triton_kernels.quant.quant": _QUANT_OP,
    "aiter.ops.triton.gemm.basic.gemm_a16wfp4": _from(".standin.triton_gemm", "gemm_a16wfp4_preshuffle"),
    "aiter.ops.triton.gemm.basic.gemm_afp4wfp4": _from(".standin.triton_gemm", "gemm_afp4wfp4"),
    "aiter.ops.triton.quant": _QUANT_OP | _from(".standin.quantisers", "dynamic_mxfp4_quant"),
    "aiter.utility.dtypes": _from(
        ".dtypes", "fp4x2", "fp8_e8m0", "fp8", "bf16", "fp16", "fp32", "i8", "i16", "i32", "u32"
    ),
    "aiter.utility.fp4_utils": (
        _from(".standin.layouts", "e8m0_shuffle")
        | _from(".standin.quantisers", _dynamic_mxfp4_quant_kernel_asm_layout="asm_layout_kernel")
    ),
}


def _add_parent_packages() -> None:
    for module in list(MODULES):
        parent = module.rpartition(".")[0]
        while parent:
            MODULES.setdefault(parent, {})
            parent = parent.rpartition(".")[0]


_add_parent_packages()
