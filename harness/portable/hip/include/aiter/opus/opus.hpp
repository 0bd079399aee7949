// The corner of aiter's opus library that FP4 GEMMs use. A real copy on the include path is taken instead.
#pragma once

namespace harness {
constexpr int fp4_format = 4;  // as an MFMA's CBSZ and BLGP name it
}

namespace opus {

struct fp4_t {
  uint8_t value;
};
using fp32_t = float;
using fp32x4_t = harness::Vector<float, 4>;
using fp32x16_t = harness::Vector<float, 16>;
using i32x4_t = harness::Vector<int, 4>;
using i32x8_t = harness::Vector<int, 8>;

// The scaled MFMAs of M x N x K. They take the lowest byte of each scale.
template <class A, class B, class C, int M, int N, int K>
struct mfma;

template <>
struct mfma<fp4_t, fp4_t, fp32_t, 32, 32, 64> {
  template <class A, class B>
  HARNESS_DEVICE fp32x16_t operator()(const A& a, const B& b, fp32x16_t c, int scale_a, int scale_b) const {
    return __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a, b, c, harness::fp4_format, harness::fp4_format, 0,
                                                           scale_a, 0, scale_b);
  }
};

template <>
struct mfma<fp4_t, fp4_t, fp32_t, 16, 16, 128> {
  template <class A, class B>
  HARNESS_DEVICE fp32x4_t operator()(const A& a, const B& b, fp32x4_t c, int scale_a, int scale_b) const {
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, c, harness::fp4_format, harness::fp4_format, 0,
                                                            scale_a, 0, scale_b);
  }
};

}  // namespace opus
