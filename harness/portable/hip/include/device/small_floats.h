// The FP4 and FP8 conversions of hip_fp4.h, hip_fp8.h and hip_ext_ocp.h, for kernels. As in ROCm, they ignore the
// rounding mode.
#pragma once

using __hip_fp4_storage_t = uint8_t;
using __hip_fp4x2_storage_t = uint8_t;
using __hip_fp4x4_storage_t = uint16_t;
using __hip_fp8_storage_t = uint8_t;
using __hip_fp8x2_storage_t = uint16_t;
using __hip_fp8x4_storage_t = uint32_t;
using __amd_fp4x2_storage_t = uint8_t;
using __amd_fp4x8_storage_t = uint32_t;
using __amd_fp8_storage_t = uint8_t;
using __amd_fp8x2_storage_t = uint16_t;
using __amd_fp8x8_storage_t = harness::Vector<uint8_t, 8>;
using __amd_bf16_storage_t = __bf16;
using __amd_fp16_storage_t = _Float16;
using __amd_scale_t = int8_t;

enum __hip_fp4_interpretation_t { __HIP_E2M1 };
enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2 };
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
enum __amd_fp4_interpretation_t { __AMD_OCP_E2M1 };
enum hipRoundMode { hipRoundNearest, hipRoundZero, hipRoundPosInf, hipRoundMinInf };

HARNESS_ANYWHERE uint8_t __amd_extract_fp4(uint8_t pair, size_t index) { return index ? pair >> 4 : pair & 15; }
HARNESS_ANYWHERE uint8_t __amd_create_fp4x2(uint8_t low, uint8_t high) { return low | (high << 4); }
HARNESS_DEVICE float __amd_scale_to_float(__amd_scale_t exponent) { return ldexpf(1, exponent); }

// Defines the scaled conversions between FP4 and vectors of T. Every 16-bit value is exact in float, so one pair of
// instructions serves all three types.
#define HARNESS_SCALED_FP4(name, T)                                                                                   \
  using __amd_##name##x2_storage_t = harness::Vector<T, 2>;                                                           \
  using __amd_##name##x8_storage_t = harness::Vector<T, 8>;                                                           \
  using __amd_##name##x16_storage_t = harness::Vector<T, 16>;                                                         \
  using __amd_##name##x32_storage_t = harness::Vector<T, 32>;                                                         \
  HARNESS_DEVICE uint8_t __amd_cvt_##name##x2_to_fp4x2_scale(harness::Vector<T, 2> in, __amd_fp4_interpretation_t,    \
                                                             __amd_scale_t by) {                                      \
    return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, in[0], in[1], __amd_scale_to_float(by), 0);                    \
  }                                                                                                                   \
  HARNESS_DEVICE auto __amd_cvt_fp4x2_to_##name##x2_scale(uint8_t in, __amd_fp4_interpretation_t, __amd_scale_t by) { \
    return __builtin_convertvector(__builtin_amdgcn_cvt_scalef32_pk_f32_fp4(in, __amd_scale_to_float(by), 0),         \
                                   harness::Vector<T, 2>);                                                            \
  }                                                                                                                   \
  HARNESS_DEVICE uint32_t __amd_cvt_##name##x8_to_fp4x8_scale(harness::Vector<T, 8> in,                               \
                                                              __amd_fp4_interpretation_t format, __amd_scale_t by) {  \
    uint32_t out = 0;                                                                                                 \
    for (int i = 0; i < 8; i += 2) {                                                                                  \
      harness::Vector<T, 2> pair{in[i], in[i + 1]};                                                                   \
      out |= __amd_cvt_##name##x2_to_fp4x2_scale(pair, format, by) << (4 * i);                                        \
    }                                                                                                                 \
    return out;                                                                                                       \
  }                                                                                                                   \
  HARNESS_DEVICE auto __amd_cvt_fp4x8_to_##name##x8_scale(uint32_t in, __amd_fp4_interpretation_t format,             \
                                                          __amd_scale_t by) {                                         \
    harness::Vector<T, 8> out;                                                                                        \
    for (int i = 0; i < 8; ++i) {                                                                                     \
      out[i] = __amd_cvt_fp4x2_to_##name##x2_scale(in >> (4 * i), format, by)[0];                                     \
    }                                                                                                                 \
    return out;                                                                                                       \
  }
HARNESS_SCALED_FP4(float, float)
HARNESS_SCALED_FP4(bf16, __bf16)
HARNESS_SCALED_FP4(fp16, _Float16)

// Defines the conversions to FP4 without a scale, from one value and from two. Their bits are read as a Value.
#define HARNESS_TO_FP4(name, One, Two, Value)                                                                        \
  HARNESS_DEVICE uint8_t __hip_cvt_##name##2_to_fp4x2(Two in, __hip_fp4_interpretation_t, hipRoundMode) {            \
    return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, harness::bits_as<Value>(in.x), harness::bits_as<Value>(in.y), \
                                                    1, 0);                                                           \
  }                                                                                                                  \
  HARNESS_DEVICE uint8_t __hip_cvt_##name##_to_fp4(One in, __hip_fp4_interpretation_t, hipRoundMode) {               \
    return __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, harness::bits_as<Value>(in), 0, 1, 0);                        \
  }
HARNESS_TO_FP4(float, float, float2, float)
HARNESS_TO_FP4(bfloat16raw, __hip_bfloat16_raw, __hip_bfloat162_raw, __bf16)
HARNESS_TO_FP4(halfraw, __half_raw, __half2_raw, _Float16)

HARNESS_DEVICE __half2_raw __hip_cvt_fp4x2_to_halfraw2(uint8_t in, __hip_fp4_interpretation_t) {
  return harness::bits_as<__half2_raw>(__builtin_amdgcn_cvt_scalef32_pk_f16_fp4(in, 1, 0));
}
HARNESS_DEVICE __half_raw __hip_cvt_fp4_to_halfraw(uint8_t in, __hip_fp4_interpretation_t format) {
  return {__hip_cvt_fp4x2_to_halfraw2(in, format).x};
}

struct __hip_fp4_e2m1 {
  uint8_t __x;
  __hip_fp4_e2m1() = default;
  HARNESS_DEVICE explicit __hip_fp4_e2m1(float in) : __x(__hip_cvt_float_to_fp4(in, {}, {})) {}
  HARNESS_DEVICE operator float() const { return __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(__x, 1, 0)[0]; }
};
struct __hip_fp4x2_e2m1 {
  uint8_t __x;
  __hip_fp4x2_e2m1() = default;
  HARNESS_DEVICE explicit __hip_fp4x2_e2m1(float2 in) : __x(__hip_cvt_float2_to_fp4x2(in, {}, {})) {}
  HARNESS_DEVICE operator float2() const {
    return harness::bits_as<float2>(__builtin_amdgcn_cvt_scalef32_pk_f32_fp4(__x, 1, 0));
  }
};

HARNESS_DEVICE uint8_t __hip_cvt_float_to_fp8(float in, __hip_saturation_t saturate,
                                              __hip_fp8_interpretation_t format) {
  constexpr float largest_e4m3 = 448;
  constexpr float largest_e5m2 = 57344;
  const float largest = format == __HIP_E4M3 ? largest_e4m3 : largest_e5m2;
  if (saturate && __builtin_isfinite(in)) {
    in = __builtin_amdgcn_fmed3f(in, largest, -largest);
  }
  return format == __HIP_E4M3 ? __builtin_amdgcn_cvt_pk_fp8_f32(in, in, 0, false)
                              : __builtin_amdgcn_cvt_pk_bf8_f32(in, in, 0, false);
}

// Defines an FP8 type. `kind` is its name in the builtins.
#define HARNESS_FP8(Name, format, kind)                                                         \
  struct Name {                                                                                 \
    uint8_t __x;                                                                                \
    Name() = default;                                                                           \
    HARNESS_DEVICE Name(float in) : __x(__hip_cvt_float_to_fp8(in, __HIP_SATFINITE, format)) {} \
    HARNESS_DEVICE operator float() const { return __builtin_amdgcn_cvt_f32_##kind(__x, 0); }   \
  };
HARNESS_FP8(__hip_fp8_e4m3, __HIP_E4M3, fp8)
HARNESS_FP8(__hip_fp8_e5m2, __HIP_E5M2, bf8)
