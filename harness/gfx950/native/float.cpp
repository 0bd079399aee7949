// Vector instructions on floats. An instruction that accumulates has its destination as its last source. The chip's
// exp, log, rcp, rsq, sqrt, sin and cos may be off by one in the last place, and these are not.
#include "lanes.h"

namespace {

// --- Formats ---

// What the instructions need to know of F16, float and double. `Real` is the type in which arithmetic is done, and
// `Exponent` that of ldexp's and frexp's exponent. The fields for division are those of v_div_scale in the ISA guide.
template <class T>
struct Format;

template <>
struct Format<F16> {
  using Real = float;
  using Bits = u16;
  using Exponent = i16;
  static constexpr int mantissa = F16::mantissa;
};

template <>
struct Format<float> {
  using Real = float;
  using Bits = u32;
  using Exponent = i32;
  static constexpr int mantissa = f32::mantissa;
  static constexpr int bias = f32::bias;
  static constexpr int division_shift = 64;
  static constexpr int huge_quotient_gap = 96;
  static constexpr int tiny_numerator_exponent = 23;
};

template <>
struct Format<double> {
  using Real = double;
  using Bits = u64;
  using Exponent = i32;
  static constexpr int mantissa = f64::mantissa;
  static constexpr int bias = f64::bias;
  static constexpr int division_shift = 128;
  static constexpr int huge_quotient_gap = 768;
  static constexpr int tiny_numerator_exponent = 53;
};

template <class T>
using Real = Format<T>::Real;
template <class T>
constexpr Real<T> not_a_number = __builtin_nanf("");
template <class T>
constexpr int sign_bit = 8 * sizeof(T) - 1;

template <class T>
auto bits_of(T x) {
  return bit_cast<typename Format<T>::Bits>(x);
}

// Returns the biased exponent, which is 0 for zeros and denormals.
template <class T>
int exponent_of(T x) {
  return bit_field(bits_of(x), Format<T>::mantissa, sign_bit<T> - Format<T>::mantissa);
}

template <class T>
bool is_negative(T x) {
  return has_bit(bits_of(x), sign_bit<T>);
}

template <class T>
bool is_nan(T x) {
  return x != x;
}

template <class T>
bool is_signalling(T x) {
  return is_nan(x) && !has_bit(bits_of(x), Format<T>::mantissa - 1);
}

template <class T>
bool is_finite(T x) {
  return x - x == 0;
}

// Tests x against the mask of v_cmp_class. Bits 0 and 1 are for signalling and quiet NaN. Bits 2 to 5 are for negative
// infinities, normals, denormals and zeros, and bits 6 to 9 for the positive ones in the opposite order.
template <class T>
bool is_in_class(T x, u32 classes) {
  enum Size { zero, denormal, normal, infinite };
  Size size = infinite;
  if (x == 0) {
    size = zero;
  } else if (exponent_of(x) == 0) {
    size = denormal;
  } else if (is_finite(x)) {
    size = normal;
  }

  int bit = is_negative(x) ? 5 - size : 6 + size;
  if (is_nan(x)) {
    bit = is_signalling(x) ? 0 : 1;
  }
  return has_bit(classes, bit);
}

// --- Minima and maxima ---

// Returns the maximum or the minimum. It passes over a quiet NaN, and takes -0 as less than +0.
template <class T, bool is_max>
T extreme(T a, T b) {
  bool a_is_beyond = is_max ? a > b : a < b;
  bool a_wins = a == b ? is_negative(a) != is_max : a_is_beyond;
  Real<T> chosen = is_nan(b) || a_wins ? a : b;
  return is_signalling(a) || is_signalling(b) ? not_a_number<T> : chosen;
}

template <class T, bool is_max>
T extreme3(T a, T b, T c) {
  return extreme<T, is_max>(extreme<T, is_max>(a, b), c);
}

template <class T, bool is_max>
T extreme3_or_nan(T a, T b, T c) {
  bool has_nan = is_nan(a) || is_nan(b) || is_nan(c);
  return has_nan ? T(not_a_number<T>) : extreme3<T, is_max>(a, b, c);
}

// If there is a NaN among the three, the result is their minimum.
template <class T>
T median(T a, T b, T c) {
  bool has_nan = is_nan(a) || is_nan(b) || is_nan(c);
  T low = extreme<T, false>(a, b);
  T high = extreme<T, true>(a, b);
  T first = has_nan ? low : high;
  T second = has_nan ? c : extreme<T, true>(low, c);
  return extreme<T, false>(first, second);
}

// --- Arithmetic ---

// Returns a * b + c, rounded once.
template <class T>
T fused(T a, T b, T c) {
  if constexpr (sizeof(T) == 2) {
    return narrow_to_odd(double(a) * b + c);
  } else {
    return __builtin_elementwise_fma(a, b, c);
  }
}

template <class T>
float dot2(Pair<T> a, Pair<T> b, float c) {
  return double(a.low) * b.low + double(a.high) * b.high + c;
}

// Applies f as the transcendental unit does, which takes and gives no denormal float32.
template <class T, auto f>
T transcendental(T x) {
  if constexpr (sizeof(T) == 4) {
    return flush_denormal(f(flush_denormal(x)));
  } else {
    return f(Real<T>(x));
  }
}

// v_sin and v_cos take their angle in turns.
template <class T>
double radians(T turns) {
  constexpr double two_pi = 6.283185307179586;
  return two_pi * (turns - __builtin_rint(turns));
}

// Returns x - floor(x), which stays below 1 even where it would round to 1.
template <class T>
T fraction(T x) {
  constexpr Real<T> below_one = 1 - Real<T>(0.5) / (1ull << Format<T>::mantissa);
  Real<T> part = x - __builtin_elementwise_floor(Real<T>(x));
  return part > below_one ? below_one : part;
}

// Returns x * 2^exponent.
template <class T>
T load_exponent(T x, typename Format<T>::Exponent exponent) {
  if constexpr (sizeof(T) == 8) {
    return __builtin_ldexp(x, exponent);
  } else {
    constexpr i32 beyond_float32 = 400;  // Any float32 overflows or underflows by then, and the product fits a double.
    return x * f64::power_of_two(clamp<i32>(exponent, -beyond_float32, beyond_float32));
  }
}

// These two return the parts that frexp gives. An infinity or a NaN is its own mantissa, and has the exponent 0.
template <class T>
T frexp_mantissa(T x) {
  int exponent = 0;
  return is_finite(x) ? Real<T>(__builtin_frexp(x, &exponent)) : Real<T>(x);
}

template <class T>
Format<T>::Exponent frexp_exponent(T x) {
  int exponent = 0;
  if (is_finite(x)) {
    __builtin_frexp(x, &exponent);
  }
  return exponent;
}

// --- Division ---
// Division is a sequence: div_scale moves the operands away from the ends of the range, div_fmas moves the quotient
// back, and div_fixup sees to zeros, infinities and NaN.

// x is the numerator or the denominator. The flag says that div_fmas must scale the quotient.
template <class T>
Flagged<T> scale_for_division(T x, T denominator, T numerator) {
  T up = __builtin_ldexp(x, Format<T>::division_shift);
  T down = __builtin_ldexp(x, -Format<T>::division_shift);
  int gap = exponent_of(numerator) - exponent_of(denominator);
  bool huge_denominator = exponent_of(1 / denominator) == 0;
  bool tiny_quotient = exponent_of(numerator / denominator) == 0;
  if (numerator == 0 || denominator == 0) {
    return {not_a_number<T>, false};
  }
  if (gap >= Format<T>::huge_quotient_gap) {
    return {x == denominator ? up : x, true};
  }
  if (exponent_of(denominator) == 0) {
    return {up, false};
  }
  if (huge_denominator && tiny_quotient) {
    return {x == denominator ? down : x, true};
  }
  if (huge_denominator) {
    return {down, false};
  }
  if (tiny_quotient) {
    return {x == numerator ? up : x, true};
  }
  if (exponent_of(numerator) <= Format<T>::tiny_numerator_exponent) {
    return {up, false};
  }
  return {x, false};
}

template <class T>
T fused_and_unscaled(T a, T b, T c, bool scaled) {
  if (!scaled) {
    return fused(a, b, c);
  }
  int shift = exponent_of(c) > Format<T>::bias ? Format<T>::division_shift : -Format<T>::division_shift;
  if constexpr (sizeof(T) == 4) {
    return __builtin_ldexp(double(a) * b + c, shift);
  } else {
    return __builtin_ldexp(fused(a, b, c), shift);
  }
}

template <class T>
T fix_quotient(T quotient, T denominator, T numerator) {
  Real<T> exact = numerator / denominator;
  bool ordinary = is_finite(exact) && exact != 0;
  return ordinary ? __builtin_elementwise_copysign(Real<T>(quotient), exact) : exact;
}

// --- Names ---

template <class T>
void define_comparisons(const char* type) {
  define("v_cmp_f_*", lanes<[](T, T) { return false; }>, type);
  define("v_cmp_tru_*", lanes<[](T, T) { return true; }>, type);
  define("v_cmp_eq_*", lanes<[](T a, T b) { return a == b; }>, type);
  define("v_cmp_lt_*", lanes<[](T a, T b) { return a < b; }>, type);
  define("v_cmp_le_*", lanes<[](T a, T b) { return a <= b; }>, type);
  define("v_cmp_gt_*", lanes<[](T a, T b) { return a > b; }>, type);
  define("v_cmp_ge_*", lanes<[](T a, T b) { return a >= b; }>, type);
  define("v_cmp_lg_*", lanes<[](T a, T b) { return a < b || a > b; }>, type);
  define("v_cmp_o_*", lanes<[](T a, T b) { return !is_nan(a) && !is_nan(b); }>, type);
  define("v_cmp_neq_*", lanes<[](T a, T b) { return !(a == b); }>, type);
  define("v_cmp_nlt_*", lanes<[](T a, T b) { return !(a < b); }>, type);
  define("v_cmp_nle_*", lanes<[](T a, T b) { return !(a <= b); }>, type);
  define("v_cmp_ngt_*", lanes<[](T a, T b) { return !(a > b); }>, type);
  define("v_cmp_nge_*", lanes<[](T a, T b) { return !(a >= b); }>, type);
  define("v_cmp_nlg_*", lanes<[](T a, T b) { return !(a < b || a > b); }>, type);
  define("v_cmp_u_*", lanes<[](T a, T b) { return is_nan(a) || is_nan(b); }>, type);
  define("v_cmp_class_*", lanes<is_in_class<T>>, type);
}

template <class T>
void define_arithmetic(const char* type) {
  using R = Real<T>;
  constexpr auto add = [](T a, T b) -> T { return a + b; };
  constexpr auto multiply = [](T a, T b) -> T { return a * b; };
  define_comparisons<T>(type);
  define("v_add_*", lanes<add>, type);
  define("v_mul_*", lanes<multiply>, type);
  define("v_fma{,c,mk,ak}_*", lanes<fused<T>>, type);
  define("v_min_*", lanes<extreme<T, false>>, type);
  define("v_max_*", lanes<extreme<T, true>>, type);
  define("v_trunc_*", lanes<[](T a) -> T { return __builtin_elementwise_trunc(R(a)); }>, type);
  define("v_floor_*", lanes<[](T a) -> T { return __builtin_elementwise_floor(R(a)); }>, type);
  define("v_ceil_*", lanes<[](T a) -> T { return __builtin_elementwise_ceil(R(a)); }>, type);
  define("v_rndne_*", lanes<[](T a) -> T { return __builtin_elementwise_rint(R(a)); }>, type);
  define("v_fract_*", lanes<fraction<T>>, type);
  define("v_ldexp_*", lanes<load_exponent<T>>, type);
  define("v_frexp_mant_*", lanes<frexp_mantissa<T>>, type);
  define("v_frexp_exp_i{16,32}_*", lanes<frexp_exponent<T>>, type);
  define("v_rcp{,_iflag}_*", lanes<transcendental<T, [](R a) { return 1 / a; }>>, type);
  define("v_sqrt_*", lanes<transcendental<T, [](R a) { return __builtin_elementwise_sqrt(a); }>>, type);
  define("v_rsq_*", lanes<transcendental<T, [](R a) -> R { return 1 / __builtin_sqrt(a); }>>, type);
  define("v_div_fixup_*", lanes<fix_quotient<T>>, type);
  if constexpr (sizeof(T) > 2) {
    define("v_div_scale_*", lanes<scale_for_division<T>>, type);
    define("v_div_fmas_*", lanes<fused_and_unscaled<T>>, type);
  }
  if constexpr (sizeof(T) < 8) {
    define("v_sub_*", lanes<[](T a, T b) -> T { return a - b; }>, type);
    define("v_subrev_*", lanes<[](T a, T b) -> T { return b - a; }>, type);
    define("v_min3_*", lanes<extreme3<T, false>>, type);
    define("v_max3_*", lanes<extreme3<T, true>>, type);
    define("v_med3_*", lanes<median<T>>, type);
    define("v_exp_*", lanes<transcendental<T, [](R a) { return __builtin_exp2f(a); }>>, type);
    define("v_log_*", lanes<transcendental<T, [](R a) { return __builtin_log2f(a); }>>, type);
    define("v_sin_*", lanes<[](T a) -> T { return __builtin_sin(radians(a)); }>, type);
    define("v_cos_*", lanes<[](T a) -> T { return __builtin_cos(radians(a)); }>, type);
    define("v_pk_add_*", halves<add>, type);
    define("v_pk_mul_*", halves<multiply>, type);
    define("v_pk_fma{,c}_*", halves<fused<T>>, type);
  }
}

}  // namespace

void define_float() {
  define_arithmetic<F16>("f16");
  define_arithmetic<float>("f32");
  define_arithmetic<double>("f64");
  define("v_minimum3_f32", lanes<extreme3_or_nan<float, false>>);
  define("v_maximum3_f32", lanes<extreme3_or_nan<float, true>>);
  define("v_pk_min_f16", halves<extreme<F16, false>>);
  define("v_pk_max_f16", halves<extreme<F16, true>>);
  define("v_pk_minimum3_f16", halves<extreme3_or_nan<F16, false>>);
  define("v_pk_maximum3_f16", halves<extreme3_or_nan<F16, true>>);
  define("v_mul_legacy_f32", lanes<[](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }>);
  define("v_mad_f16 v_ma{c,dmk,dak}_f16", lanes<[](F16 a, F16 b, F16 c) -> F16 { return F16(a * b) + c; }>);
  define("v_fma_mix_f32", lanes<[](Mixed a, Mixed b, Mixed c) { return fused(a.value, b.value, c.value); }>);
  define("v_fma_mix{lo,hi}_f16",
         lanes<[](Mixed a, Mixed b, Mixed c) -> F16 { return fused(a.value, b.value, c.value); }>);
  define("v_dot2{,c}_f32_f16", lanes<dot2<F16>>);
  define("v_dot2{,c}_f32_bf16", lanes<dot2<BF16>>);
}
