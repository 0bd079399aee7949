// hip_bf16.h, hip_bfloat16.h and hip_fp16.h. Arithmetic is done in float and rounded to nearest, ties to even.
#pragma once

#define HARNESS_ANYWHERE __host__ __device__ inline __attribute__((always_inline))

namespace harness {

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

// Takes the low bytes of a larger value, and pads a smaller one with zeros.
template <class To, class From>
HARNESS_ANYWHERE To bits_as(const From& from) {
  To to{};
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// Rounds to Native, which is __bf16 or _Float16, and returns the bits.
template <class Native>
HARNESS_ANYWHERE uint16_t narrow(float value) {
#ifdef __HIP_DEVICE_COMPILE__
  return bits_as<uint16_t>(Native(value));
#else
  if constexpr (std::is_same_v<Native, __bf16>) {
    // The host does this by hand, as an older libgcc cannot round to bfloat16.
    constexpr uint16_t quiet_nan = 0x7FC0;
    uint32_t bits = bits_as<uint32_t>(value);
    uint32_t is_odd = (bits >> 16) & 1;
    return value != value ? quiet_nan : (bits + 0x7FFF + is_odd) >> 16;
  } else {
    return bits_as<uint16_t>(_Float16(value));
  }
#endif
}

// The bits of one value and of two, which HIP calls raw.
template <class Native>
struct Raw16 {
  unsigned short x;
};
template <class Native>
struct alignas(4) RawPair16 {
  unsigned short x;
  unsigned short y;
};

// Two values of type T, as __half2 and __hip_bfloat162 are.
template <class T, class Native>
struct alignas(4) Pair16 {
  T x;
  T y;

  Pair16() = default;
  HARNESS_ANYWHERE Pair16(T x, T y) : x(x), y(y) {}
  HARNESS_ANYWHERE Pair16(RawPair16<Native> raw) : x(Raw16<Native>{raw.x}), y(Raw16<Native>{raw.y}) {}
  HARNESS_ANYWHERE Pair16(Vector<Native, 2> native) : Pair16(bits_as<RawPair16<Native>>(native)) {}
  HARNESS_ANYWHERE operator RawPair16<Native>() const { return bits_as<RawPair16<Native>>(*this); }
  HARNESS_ANYWHERE operator Vector<Native, 2>() const { return bits_as<Vector<Native, 2>>(*this); }
  HARNESS_ANYWHERE operator float2() const { return {float(x), float(y)}; }
  HARNESS_ANYWHERE Pair16& operator+=(Pair16 b) {
    *this = *this + b;
    return *this;
  }
  friend HARNESS_ANYWHERE Pair16 operator+(Pair16 a, Pair16 b) { return {a.x + b.x, a.y + b.y}; }
  friend HARNESS_ANYWHERE Pair16 operator-(Pair16 a, Pair16 b) { return {a.x - b.x, a.y - b.y}; }
  friend HARNESS_ANYWHERE Pair16 operator*(Pair16 a, Pair16 b) { return {a.x * b.x, a.y * b.y}; }
};

}  // namespace harness

// The operators are templates, so that an expression that mixes types is left to float's own operators.
#define HARNESS_OPERATOR(Self, op)                                       \
  template <class T, std::enable_if_t<std::is_same_v<T, Self>, int> = 0> \
  friend HARNESS_ANYWHERE Self operator op(T a, T b) {                   \
    return Self(float(a) op float(b));                                   \
  }                                                                      \
  HARNESS_ANYWHERE Self& operator op## = (float b) {                     \
    *this = Self(float(*this) op b);                                     \
    return *this;                                                        \
  }

// The members of a 16-bit float. HIP's types and torch's differ mostly in what they call their bits, and in who may see
// them.
#define HARNESS_FLOAT16(Self, Native, access, bits)                                                   \
  access:                                                                                             \
  unsigned short bits;                                                                                \
                                                                                                      \
 public:                                                                                              \
  Self() = default;                                                                                   \
  HARNESS_ANYWHERE constexpr Self(harness::Raw16<Native> raw) : bits(raw.x) {}                        \
  template <class T, class = decltype(static_cast<float>(std::declval<T>()))>                         \
  HARNESS_ANYWHERE Self(T value) : bits(harness::narrow<Native>(float(value))) {}                     \
  HARNESS_ANYWHERE operator float() const { return harness::bits_as<Native>(bits); }                  \
  HARNESS_ANYWHERE operator harness::Raw16<Native>() const { return {bits}; }                         \
  HARNESS_ANYWHERE Self operator-() const { return harness::Raw16<Native>{uint16_t(bits ^ 0x8000)}; } \
  HARNESS_OPERATOR(Self, +)                                                                           \
  HARNESS_OPERATOR(Self, -)                                                                           \
  HARNESS_OPERATOR(Self, *)                                                                           \
  HARNESS_OPERATOR(Self, /)

struct __hip_bfloat16 {
  HARNESS_FLOAT16(__hip_bfloat16, __bf16, protected, __x)
};
struct __half {
  HARNESS_FLOAT16(__half, _Float16, protected, __x)
};
struct hip_bfloat16 {
  HARNESS_FLOAT16(hip_bfloat16, __bf16, public, data)
  enum truncate_t { truncate };
  HARNESS_ANYWHERE hip_bfloat16(float value, truncate_t) : data(harness::bits_as<uint32_t>(value) >> 16) {}
  static HARNESS_ANYWHERE hip_bfloat16 round_to_bfloat16(float value) { return value; }
};
using __hip_bfloat162 = harness::Pair16<__hip_bfloat16, __bf16>;
using __hip_bfloat16_raw = harness::Raw16<__bf16>;
using __hip_bfloat162_raw = harness::RawPair16<__bf16>;
using __half2 = harness::Pair16<__half, _Float16>;
using __half_raw = harness::Raw16<_Float16>;
using __half2_raw = harness::RawPair16<_Float16>;
using half = __half;
using half2 = __half2;

// Defines a function of two values, and the one with a 2 after its name that does the same to two pairs.
#define HARNESS_PAIRWISE(name, T, Pair, value)        \
  HARNESS_ANYWHERE T name(T a, T b) { return value; } \
  HARNESS_ANYWHERE Pair name##2(Pair a, Pair b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define HARNESS_COMPARISON(name, T, op) \
  HARNESS_ANYWHERE bool name(T a, T b) { return float(a) op float(b); }

// Defines the conversions and the arithmetic of one type, such as __half2float and __hadd.
#define HARNESS_FUNCTIONS(name, T, Pair)                                                                           \
  HARNESS_ANYWHERE float __##name##2float(T a) { return a; }                                                       \
  HARNESS_ANYWHERE T __float2##name(float a) { return a; }                                                         \
  HARNESS_ANYWHERE T __double2##name(double a) { return a; }                                                       \
  HARNESS_ANYWHERE unsigned short __##name##_as_ushort(T a) { return harness::bits_as<unsigned short>(a); }        \
  HARNESS_ANYWHERE short __##name##_as_short(T a) { return harness::bits_as<short>(a); }                           \
  HARNESS_ANYWHERE T __ushort_as_##name(unsigned short a) { return harness::bits_as<T>(a); }                       \
  HARNESS_ANYWHERE T __short_as_##name(short a) { return harness::bits_as<T>(a); }                                 \
  HARNESS_ANYWHERE float2 __##name##22float2(Pair a) { return a; }                                                 \
  HARNESS_ANYWHERE Pair __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                                     \
  HARNESS_ANYWHERE Pair __halves2##name##2(T a, T b) { return {a, b}; }                                            \
  HARNESS_ANYWHERE Pair __##name##2##name##2(T a) { return {a, a}; }                                               \
  HARNESS_ANYWHERE T __low2##name(Pair a) { return a.x; }                                                          \
  HARNESS_ANYWHERE T __high2##name(Pair a) { return a.y; }                                                         \
  HARNESS_ANYWHERE float __low2float(Pair a) { return a.x; }                                                       \
  HARNESS_ANYWHERE float __high2float(Pair a) { return a.y; }                                                      \
  HARNESS_ANYWHERE T __hneg(T a) { return -a; }                                                                    \
  HARNESS_ANYWHERE T __habs(T a) { return __ushort_as_##name(__##name##_as_ushort(a) & 0x7FFF); }                  \
  HARNESS_ANYWHERE T __hfma(T a, T b, T c) { return __builtin_fmaf(a, b, c); }                                     \
  HARNESS_ANYWHERE bool __hisnan(T a) { return __builtin_isnan(float(a)); }                                        \
  HARNESS_ANYWHERE Pair __hneg2(Pair a) { return {-a.x, -a.y}; }                                                   \
  HARNESS_ANYWHERE Pair __habs2(Pair a) { return {__habs(a.x), __habs(a.y)}; }                                     \
  HARNESS_ANYWHERE Pair __hfma2(Pair a, Pair b, Pair c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  HARNESS_PAIRWISE(__hadd, T, Pair, a + b)                                                                         \
  HARNESS_PAIRWISE(__hsub, T, Pair, a - b)                                                                         \
  HARNESS_PAIRWISE(__hmul, T, Pair, (a * b))                                                                       \
  HARNESS_PAIRWISE(__hdiv, T, Pair, a / b)                                                                         \
  HARNESS_PAIRWISE(__hmax, T, Pair, __builtin_fmaxf(a, b))                                                         \
  HARNESS_PAIRWISE(__hmin, T, Pair, __builtin_fminf(a, b))                                                         \
  HARNESS_COMPARISON(__heq, T, ==)                                                                                 \
  HARNESS_COMPARISON(__hne, T, !=)                                                                                 \
  HARNESS_COMPARISON(__hgt, T, >)                                                                                  \
  HARNESS_COMPARISON(__hge, T, >=)                                                                                 \
  HARNESS_COMPARISON(__hlt, T, <)                                                                                  \
  HARNESS_COMPARISON(__hle, T, <=)                                                                                 \
  HARNESS_ANYWHERE T __float2##name##_rn(float a) { return a; }                                                    \
  HARNESS_ANYWHERE Pair __floats2##name##2_rn(float a, float b) { return {a, b}; }                                 \
  HARNESS_ANYWHERE Pair __float2##name##2_rn(float a) { return {a, a}; }                                           \
  HARNESS_ANYWHERE Pair make_##name##2(T a, T b) { return {a, b}; }
HARNESS_FUNCTIONS(bfloat16, __hip_bfloat16, __hip_bfloat162)
HARNESS_FUNCTIONS(half, __half, __half2)
#undef HARNESS_FUNCTIONS

// Defines a shuffle for a type that fits in an int.
#define HARNESS_SHUFFLE(name, T, Operand)                                           \
  HARNESS_DEVICE T name(T value, Operand operand, int width = warpSize) {           \
    return harness::bits_as<T>(name(harness::bits_as<int>(value), operand, width)); \
  }
#define HARNESS_SHUFFLES(T)               \
  HARNESS_SHUFFLE(__shfl, T, int)         \
  HARNESS_SHUFFLE(__shfl_xor, T, int)     \
  HARNESS_SHUFFLE(__shfl_up, T, unsigned) \
  HARNESS_SHUFFLE(__shfl_down, T, unsigned)

// Defines the atomic adds and the shuffles of a type and of its pair. The hardware adds pairs only. For a single value,
// the compiler writes a loop.
#define HARNESS_ATOMICS(T, Pair, Native, kind, Element)                                                                \
  HARNESS_DEVICE Pair unsafeAtomicAdd(Pair* to, Pair value) {                                                          \
    using Both = harness::Vector<Element, 2>;                                                                          \
    return harness::bits_as<Pair>(__builtin_amdgcn_flat_atomic_fadd_##kind((Both*)to, harness::bits_as<Both>(value))); \
  }                                                                                                                    \
  HARNESS_DEVICE T unsafeAtomicAdd(T* to, T value) {                                                                   \
    return __hip_atomic_fetch_add((Native*)to, harness::bits_as<Native>(value), __ATOMIC_RELAXED,                      \
                                  __HIP_MEMORY_SCOPE_AGENT);                                                           \
  }                                                                                                                    \
  HARNESS_DEVICE T atomicAdd(T* to, T value) { return unsafeAtomicAdd(to, value); }                                    \
  HARNESS_DEVICE Pair atomicAdd(Pair* to, Pair value) { return unsafeAtomicAdd(to, value); }                           \
  HARNESS_SHUFFLES(T)                                                                                                  \
  HARNESS_SHUFFLES(Pair)
HARNESS_ATOMICS(__hip_bfloat16, __hip_bfloat162, __bf16, v2bf16, short)
HARNESS_ATOMICS(__half, __half2, _Float16, v2f16, _Float16)
