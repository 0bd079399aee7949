// Number formats and bit fields. Every branch here is one that the compiler can turn into a select, so that a loop over
// lanes is still vectorised.
#pragma once

#include "machine.h"

template <class T>
constexpr T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
constexpr T max(T a, T b) {
  return a > b ? a : b;
}
template <class T>
constexpr T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

constexpr u64 round_up(u64 x, u64 step) { return (x + step - 1) / step * step; }

constexpr u64 words_in(u64 bytes) { return (bytes + 3) / 4; }

template <class T>
constexpr bool has_bit(T word, int position) {
  return (word >> position) & 1;
}

// Returns the bits from `high` down to `low`, as the ISA guide's word[high:low] does.
constexpr u32 bits_at(u32 word, int high, int low) { return (word >> low) & (~0u >> (31 - (high - low))); }

// Returns `count` bits from bit `from` on. If T is signed, the highest of them is extended.
template <class T>
T bit_field(T x, u32 from, u32 count) {
  constexpr u32 width = 8 * sizeof(T);
  u32 spare = width - clamp(count, 1u, width);
  return count ? T((x >> from) << spare) >> spare : 0;
}

// These two return -1 for 0, as the chip does.
template <class T>
i32 leading_zeros(T x) {
  return x ? __builtin_clzg(x) : -1;
}
template <class T>
i32 trailing_zeros(T x) {
  return x ? __builtin_ctzg(x) : -1;
}

// Returns the next value of the shift register behind v_prng_b32.
inline u32 next_random(u32 x) {
  constexpr u32 taps = 197;
  return (x << 1) ^ ((x >> 31) * taps);
}

template <class T>
constexpr bool is_signed = T(-1) < T(0);
template <class T>
constexpr T highest = T(all_lanes >> (64 - 8 * sizeof(T) + is_signed<T>));
template <class T>
constexpr T lowest = T(~highest<T>);
template <class T>
T saturate(i64 x) {
  return clamp<i64>(x, lowest<T>, highest<T>);
}

// Converts a float to an integer. It rounds towards zero, saturates, and gives 0 for NaN.
template <class T, class F>
T to_integer(F x) {
  bool fits = x > F(lowest<T>) && x < F(highest<T>);
  T converted = T(fits ? x : 0);  // Converting a value that does not fit would be undefined.
  T saturated = 0;
  if (x > 0) {
    saturated = highest<T>;
  } else if (x < 0) {
    saturated = lowest<T>;
  }
  return fits ? converted : saturated;
}

template <class T>
struct Pair {
  T low;
  T high;
};

// A result, with the carry or condition that goes beside it.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

// Returns the low 32 bits of a sum or difference, and whether it carried or borrowed.
inline Flagged<u32> with_carry(u64 x) { return {u32(x), (x >> 32) != 0}; }

// The layout of float32.
namespace f32 {
constexpr int mantissa = 23;
constexpr int bias = 127;
constexpr u32 top_exponent = 255;  // of infinity and NaN
constexpr u32 sign = 0x80000000;
constexpr u32 infinity = 0x7F800000;
constexpr u32 quiet_nan = 0x7FC00000;

// Returns the biased exponent.
inline u32 exponent(float x) { return (bit_cast<u32>(x) >> mantissa) & top_exponent; }
}  // namespace f32

// The layout of float64.
namespace f64 {
constexpr int mantissa = 52;
constexpr int bias = 1023;

// Returns 2^exponent, which must be a normal number.
inline double power_of_two(i64 exponent) { return bit_cast<double>(u64(exponent + bias) << mantissa); }
}  // namespace f64

// What a value becomes that is too large for a format.
enum class Overflow { infinity, nan, saturate };

// A float of E exponent and M mantissa bits. Conversion rounds to nearest, ties to even.
template <class Storage, int E, int M, Overflow overflow>
struct SmallFloat {
  static constexpr int mantissa = M;
  static constexpr int bias = (1 << (E - 1)) - 1;
  static constexpr bool is_bfloat16 = E == 8;
  static constexpr int dropped_bits = f32::mantissa - M;
  static constexpr u32 smallest_normal_exponent = f32::bias + 1 - bias;  // as a float32 has it

  // Codes without their sign.
  static constexpr u32 magnitude_mask = (1u << (E + M)) - 1;
  static constexpr u32 infinity = (magnitude_mask >> M) << M;
  static constexpr u32 quiet_nan = infinity | (1 << (M - 1));
  static constexpr u32 overflowed = overflow == Overflow::infinity ? infinity : magnitude_mask;
  static constexpr u32 largest = overflow == Overflow::saturate ? overflowed : overflowed - 1;

  Storage bits;

  SmallFloat() = default;

  // With `saturates`, a finite value that is too large becomes the largest finite one.
  SmallFloat(float x, bool saturates = false) {
    u32 magnitude = bit_cast<u32>(x) & ~f32::sign;
    bool stays_finite = saturates && magnitude < f32::infinity;
    u32 code = min(round(magnitude), stays_finite ? largest : overflowed);
    if constexpr (overflow == Overflow::infinity) {
      code = magnitude > f32::infinity ? quiet_nan : code;
    }
    u32 sign = bit_cast<u32>(x) >> 31;
    bits = code | (sign << (E + M));
  }

  // Returns the code that is nearest to the bits of a positive float32. It may lie beyond `largest`.
  static u32 round(u32 magnitude) {
    if constexpr (is_bfloat16) {
      u32 is_odd = (magnitude >> 16) & 1;
      return (magnitude + 0x7FFF + is_odd) >> 16;
    } else {
      constexpr u32 surely_too_large = u32(f32::bias + bias + 3) << f32::mantissa;
      u32 limited = min(magnitude, surely_too_large);
      u32 exponent = max(limited >> f32::mantissa, smallest_normal_exponent);
      // Adding a number whose last place is this format's does the rounding.
      u32 rounder = (exponent + dropped_bits) << f32::mantissa;
      u32 steps = bit_cast<u32>(bit_cast<float>(limited) + bit_cast<float>(rounder)) - rounder;
      return steps + ((exponent - smallest_normal_exponent) << M);
    }
  }

  static float decode(u32 code) {
    if constexpr (is_bfloat16) {
      return bit_cast<float>(code << 16);
    }
    constexpr float smallest_denormal = bit_cast<float>((smallest_normal_exponent - M) << f32::mantissa);
    u32 magnitude = code & magnitude_mask;
    u32 as_normal = (magnitude << dropped_bits) + ((f32::bias - bias) << f32::mantissa);
    bool is_normal = magnitude >> M;
    u32 wide = is_normal ? as_normal : bit_cast<u32>(float(i32(magnitude)) * smallest_denormal);
    if constexpr (overflow != Overflow::saturate) {
      wide = magnitude > largest ? f32::infinity | (magnitude << dropped_bits) : wide;
    }
    u32 sign = code >> (E + M);
    return bit_cast<float>(wide | (sign << 31));
  }

  operator float() const { return decode(bits); }
};

using F16 = SmallFloat<u16, 5, 10, Overflow::infinity>;
using BF16 = SmallFloat<u16, 8, 7, Overflow::infinity>;
using FP8 = SmallFloat<u8, 4, 3, Overflow::nan>;
using BF8 = SmallFloat<u8, 5, 2, Overflow::infinity>;
using FP6 = SmallFloat<u8, 2, 3, Overflow::saturate>;
using BF6 = SmallFloat<u8, 3, 2, Overflow::saturate>;
using FP4 = SmallFloat<u8, 2, 1, Overflow::saturate>;

constexpr u32 e8m0_one = 127;
constexpr u32 e8m0_nan = 255;

// Returns the value of an E8M0 scale, which is 2^(byte - 127).
inline float decode_e8m0(u32 byte) {
  constexpr u32 smallest = 1 << (f32::mantissa - 1);  // 2^-127 is a denormal.
  u32 bits = byte ? byte << f32::mantissa : smallest;
  return bit_cast<float>(byte == e8m0_nan ? f32::quiet_nan : bits);
}

inline float flush_denormal(float x) { return f32::exponent(x) ? x : bit_cast<float>(bit_cast<u32>(x) & f32::sign); }

// Rounds to odd, so that a second rounding to a narrower format gives what one rounding would.
inline float narrow_to_odd(double x) {
  float nearest = x;
  bool rounded_up = __builtin_fabs(nearest) > __builtin_fabs(x);
  u32 truncated = bit_cast<u32>(nearest) - rounded_up;
  return nearest == x || __builtin_isnan(x) ? nearest : bit_cast<float>(truncated | 1);
}
