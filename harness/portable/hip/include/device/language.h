// What a clang from ROCm declares by itself: HIP's keywords, and the C library for kernels, on top of AMD's ocml.
// It precedes <cmath>, which then brings these overloads into namespace std as well.
#pragma once
#define __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__ 1

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define HARNESS_DEVICE __device__ inline __attribute__((always_inline))

// Defines one overload of a function, which calls ocml's function of the same name with this suffix.
#define HARNESS_OCML(suffix, name, Result, parameters, arguments)   \
  extern "C" __device__ Result __ocml_##name##_##suffix parameters; \
  HARNESS_DEVICE Result name parameters { return __ocml_##name##_##suffix arguments; }

// Defines `name` for float and double, and `namef` for float. `Result` and `parameters` are macros that take the type.
#define HARNESS_MATH(name, Result, parameters, arguments)                           \
  HARNESS_OCML(f32, name, Result(float), parameters(float), arguments)              \
  HARNESS_OCML(f64, name, Result(double), parameters(double), arguments)            \
  HARNESS_DEVICE Result(float) name##f parameters(float) { return name arguments; } \
  namespace std {                                                                   \
  using ::name;                                                                     \
  }
#define HARNESS_RETURNS_SAME(T) T
#define HARNESS_RETURNS_INT(T) int
#define HARNESS_TAKES_ONE(T) (T x)
#define HARNESS_TAKES_TWO(T) (T x, T y)
#define HARNESS_TAKES_THREE(T) (T x, T y, T z)
#define HARNESS_TAKES_EXPONENT(T) (T x, int y)
#define HARNESS_UNARY(name) HARNESS_MATH(name, HARNESS_RETURNS_SAME, HARNESS_TAKES_ONE, (x))
#define HARNESS_BINARY(name) HARNESS_MATH(name, HARNESS_RETURNS_SAME, HARNESS_TAKES_TWO, (x, y))

HARNESS_UNARY(acos)
HARNESS_UNARY(acosh)
HARNESS_UNARY(asin)
HARNESS_UNARY(asinh)
HARNESS_UNARY(atan)
HARNESS_UNARY(atanh)
HARNESS_UNARY(cbrt)
HARNESS_UNARY(ceil)
HARNESS_UNARY(cos)
HARNESS_UNARY(cosh)
HARNESS_UNARY(cospi)
HARNESS_UNARY(erf)
HARNESS_UNARY(erfc)
HARNESS_UNARY(erfinv)
HARNESS_UNARY(exp)
HARNESS_UNARY(exp10)
HARNESS_UNARY(exp2)
HARNESS_UNARY(expm1)
HARNESS_UNARY(fabs)
HARNESS_UNARY(floor)
HARNESS_UNARY(lgamma)
HARNESS_UNARY(log)
HARNESS_UNARY(log10)
HARNESS_UNARY(log1p)
HARNESS_UNARY(log2)
HARNESS_UNARY(logb)
HARNESS_UNARY(nearbyint)
HARNESS_UNARY(rcbrt)
HARNESS_UNARY(rint)
HARNESS_UNARY(round)
HARNESS_UNARY(rsqrt)
HARNESS_UNARY(sin)
HARNESS_UNARY(sinh)
HARNESS_UNARY(sinpi)
HARNESS_UNARY(sqrt)
HARNESS_UNARY(tan)
HARNESS_UNARY(tanh)
HARNESS_UNARY(tgamma)
HARNESS_UNARY(trunc)

HARNESS_BINARY(atan2)
HARNESS_BINARY(copysign)
HARNESS_BINARY(fdim)
HARNESS_BINARY(fmax)
HARNESS_BINARY(fmin)
HARNESS_BINARY(fmod)
HARNESS_BINARY(hypot)
HARNESS_BINARY(nextafter)
HARNESS_BINARY(pow)
HARNESS_BINARY(remainder)

HARNESS_MATH(fma, HARNESS_RETURNS_SAME, HARNESS_TAKES_THREE, (x, y, z))
HARNESS_MATH(ldexp, HARNESS_RETURNS_SAME, HARNESS_TAKES_EXPONENT, (x, y))
HARNESS_MATH(scalbn, HARNESS_RETURNS_SAME, HARNESS_TAKES_EXPONENT, (x, y))
HARNESS_MATH(ilogb, HARNESS_RETURNS_INT, HARNESS_TAKES_ONE, (x))

// Defines an intrinsic such as __expf, which is faster and less exact than expf.
#define HARNESS_NATIVE(name)                                     \
  extern "C" __device__ float __ocml_native_##name##_f32(float); \
  HARNESS_DEVICE float __##name##f(float x) { return __ocml_native_##name##_f32(x); }
HARNESS_NATIVE(exp)
HARNESS_NATIVE(exp2)
HARNESS_NATIVE(exp10)
HARNESS_NATIVE(log)
HARNESS_NATIVE(log2)
HARNESS_NATIVE(log10)
HARNESS_NATIVE(sin)
HARNESS_NATIVE(cos)

HARNESS_DEVICE float __fadd_rn(float x, float y) { return x + y; }
HARNESS_DEVICE float __fsub_rn(float x, float y) { return x - y; }
HARNESS_DEVICE float __fmul_rn(float x, float y) { return x * y; }
HARNESS_DEVICE float __fdiv_rn(float x, float y) { return x / y; }
HARNESS_DEVICE float __fdividef(float x, float y) { return x / y; }
HARNESS_DEVICE float fdividef(float x, float y) { return x / y; }
HARNESS_DEVICE float __powf(float x, float y) { return powf(x, y); }
HARNESS_DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
HARNESS_DEVICE float __frcp_rn(float x) { return 1 / x; }
HARNESS_DEVICE float __fsqrt_rn(float x) { return __builtin_amdgcn_sqrtf(x); }
HARNESS_DEVICE float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }
HARNESS_DEVICE float __saturatef(float x) {
  if (x < 0) {
    return 0;
  }
  return x > 1 ? 1 : x;
}

HARNESS_DEVICE float frexpf(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
HARNESS_DEVICE double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
HARNESS_DEVICE float modff(float x, float* whole) {
  *whole = truncf(x);
  return x - *whole;
}
HARNESS_DEVICE void sincosf(float x, float* sine, float* cosine) {
  *sine = sinf(x);
  *cosine = cosf(x);
}
HARNESS_DEVICE long lrintf(float x) { return rintf(x); }
HARNESS_DEVICE long lroundf(float x) { return roundf(x); }
HARNESS_DEVICE long long llrintf(float x) { return rintf(x); }
HARNESS_DEVICE long long llroundf(float x) { return roundf(x); }
HARNESS_DEVICE int abs(int x) { return __builtin_abs(x); }
HARNESS_DEVICE long labs(long x) { return __builtin_labs(x); }
HARNESS_DEVICE long long llabs(long long x) { return __builtin_llabs(x); }

// min and max are ordinary functions, as in HIP, so that they win over std::min and over a source's own templates.
#define HARNESS_INTEGER_EXTREMES(T)                                 \
  __host__ HARNESS_DEVICE T min(T a, T b) { return a < b ? a : b; } \
  __host__ HARNESS_DEVICE T max(T a, T b) { return a > b ? a : b; }
HARNESS_INTEGER_EXTREMES(int)
HARNESS_INTEGER_EXTREMES(unsigned int)
HARNESS_INTEGER_EXTREMES(long)
HARNESS_INTEGER_EXTREMES(unsigned long)
HARNESS_INTEGER_EXTREMES(long long)
HARNESS_INTEGER_EXTREMES(unsigned long long)
__host__ HARNESS_DEVICE float min(float a, float b) { return __builtin_fminf(a, b); }
__host__ HARNESS_DEVICE float max(float a, float b) { return __builtin_fmaxf(a, b); }
__host__ HARNESS_DEVICE double min(double a, double b) { return __builtin_fmin(a, b); }
__host__ HARNESS_DEVICE double max(double a, double b) { return __builtin_fmax(a, b); }

#include <type_traits>

// Two numbers of different types are compared in the type of their sum.
template <class A, class B>
using harness_mixed =
    std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B> && !std::is_same_v<A, B>, decltype(A() + B())>;
template <class A, class B, class T = harness_mixed<A, B>>
__host__ HARNESS_DEVICE T min(A a, B b) {
  return min(T(a), T(b));
}
template <class A, class B, class T = harness_mixed<A, B>>
__host__ HARNESS_DEVICE T max(A a, B b) {
  return max(T(a), T(b));
}

// ROCm 7's clang has this builtin, and LLVM's only from 21.
#if __clang_major__ < 21
__device__ void harness_buffer_load_lds(__amdgpu_buffer_rsrc_t, __attribute__((address_space(3))) void*, int, int, int,
                                        int, int) __asm("llvm.amdgcn.raw.ptr.buffer.load.lds");
#define __builtin_amdgcn_raw_ptr_buffer_load_lds(buffer, to, ...) \
  harness_buffer_load_lds(buffer, (__attribute__((address_space(3))) void*)(to), __VA_ARGS__)
#endif

extern "C" __device__ int printf(const char*, ...);
HARNESS_DEVICE void* operator new(__SIZE_TYPE__, void* place) noexcept { return place; }
