// Conversions between formats. A source or result of one or two bytes is the part of its register that op_sel names.
#include "lanes.h"

namespace {

template <class To, class From>
To convert(From x) {
  if constexpr (__is_integral(To)) {
    return to_integer<To>(x + 0.0f);
  } else if constexpr (__is_floating_point(To)) {
    return x;
  } else {
    return float(x);
  }
}

// The scale of a scaled conversion. Only its exponent counts. Widening multiplies by it, and narrowing divides.
struct Scale {
  float value;

  float multiply(float x) const { return x * decode_e8m0(f32::exponent(value)); }

  float divide(float x) const {
    u32 byte = f32::exponent(value);
    u32 reciprocal = byte == e8m0_nan ? e8m0_nan : 2 * e8m0_one - byte;
    return x * decode_e8m0(reciprocal);
  }
};

// Stochastic rounding adds the top bits of a random word to those that the narrower format drops, and truncates.
template <class To>
To round_randomly(float x, u32 random, bool saturates) {
  u32 exponent = f32::exponent(x);
  if (exponent == f32::top_exponent) {
    return To(x);
  }
  // `step` is the distance between the narrower format's values around x.
  i32 last_place = i32(max(exponent, To::smallest_normal_exponent)) - f32::bias - To::mantissa;
  double step = __builtin_ldexp(1, last_place);
  double noise = __builtin_ldexp(random, -32);
  double steps = __builtin_floor(__builtin_fabs(x) / step + noise);
  return To(__builtin_copysign(steps * step, x), saturates);
}

// --- FP4 ---

u8 pack_nibbles(FP4 low, FP4 high) { return low.bits | (high.bits << 4); }

template <class Wide>
Pair<Wide> widen_nibbles(u8 a, Scale scale) {
  return {scale.multiply(FP4::decode(a & 0xF)), scale.multiply(FP4::decode(a >> 4))};
}

u8 narrow_to_nibbles(float low, float high, Scale scale) { return pack_nibbles(scale.divide(low), scale.divide(high)); }

template <class Wide>
u8 narrow_pair_to_nibbles(Pair<Wide> a, Scale scale) {
  return narrow_to_nibbles(a.low, a.high, scale);
}

template <class Wide>
u8 narrow_to_nibbles_randomly(Pair<Wide> a, u32 random, Scale scale) {
  FP4 low = round_randomly<FP4>(scale.divide(a.low), random, true);
  FP4 high = round_randomly<FP4>(scale.divide(a.high), next_random(random), true);
  return pack_nibbles(low, high);
}

template <class Wide>
void define_fp4(const char* wide) {
  define("v_cvt_scalef32_pk_*_fp4", lanes<widen_nibbles<Wide>>, wide);
  if constexpr (sizeof(Wide) == 4) {
    define("v_cvt_scalef32_pk_fp4_f32", lanes<narrow_to_nibbles>);
  } else {
    define("v_cvt_scalef32_pk_fp4_*", lanes<narrow_pair_to_nibbles<Wide>>, wide);
  }
  define("v_cvt_scalef32_sr_pk_fp4_*", lanes<narrow_to_nibbles_randomly<Wide>>, wide);
}

// --- FP8 and BF8 ---

template <class T>
u16 two_bytes(float low, float high, Saturates mode) {
  return T(low, mode.value).bits | (T(high, mode.value).bits << 8);
}

template <class T, class Wide>
Pair<Wide> widen_bytes(u16 a, Scale scale) {
  return {scale.multiply(T::decode(a & 0xFF)), scale.multiply(T::decode(a >> 8))};
}

template <class T>
u16 narrow_floats_to_bytes(float low, float high, Scale scale, Saturates mode) {
  return two_bytes<T>(scale.divide(low), scale.divide(high), mode);
}

template <class T, class Wide>
u16 narrow_to_bytes(Pair<Wide> a, Scale scale, Saturates mode) {
  return narrow_floats_to_bytes<T>(a.low, a.high, scale, mode);
}

template <class T, class Wide>
T narrow_randomly(Wide a, u32 random, Scale scale, Saturates mode) {
  return round_randomly<T>(scale.divide(a), random, mode.value);
}

template <class T>
void define_fp8(const char* narrow) {
  define("v_cvt_f32_*", lanes<convert<float, T>>, narrow);
  define("v_cvt_pk_f32_*", lanes<[](u16 a) { return widen_bytes<T, float>(a, {1}); }>, narrow);
  define("v_cvt_pk_*_f32", lanes<two_bytes<T>>, narrow);
  define("v_cvt_sr_*_f32",
         lanes<[](float a, u32 random, Saturates mode) { return round_randomly<T>(a, random, mode.value); }>, narrow);
  define("v_cvt_scalef32_f32_*", lanes<[](T a, Scale scale) { return scale.multiply(a); }>, narrow);
  define("v_cvt_scalef32_f16_*", lanes<[](T a, Scale scale) { return F16(scale.multiply(a)); }>, narrow);
  define("v_cvt_scalef32_pk_f32_*", lanes<widen_bytes<T, float>>, narrow);
  define("v_cvt_scalef32_pk_f16_*", lanes<widen_bytes<T, F16>>, narrow);
  define("v_cvt_scalef32_pk_bf16_*", lanes<widen_bytes<T, BF16>>, narrow);
  define("v_cvt_scalef32_pk_*_f32", lanes<narrow_floats_to_bytes<T>>, narrow);
  define("v_cvt_scalef32_pk_*_f16", lanes<narrow_to_bytes<T, F16>>, narrow);
  define("v_cvt_scalef32_pk_*_bf16", lanes<narrow_to_bytes<T, BF16>>, narrow);
  define("v_cvt_scalef32_sr_*_f32", lanes<narrow_randomly<T, float>>, narrow);
  define("v_cvt_scalef32_sr_*_f16", lanes<narrow_randomly<T, F16>>, narrow);
  define("v_cvt_scalef32_sr_*_bf16", lanes<narrow_randomly<T, BF16>>, narrow);
}

// --- FP6 and BF6 ---
// These instructions convert 32 values at once. They are rare, so they are kept small at the cost of speed.

constexpr int fp6_values = 32;
constexpr int fp6_bits = 6;
using PackedSixes = Words<fp6_values * fp6_bits / 32>;  // The first value is in the lowest bits.

template <class T, int N = fp6_values>
struct Many {
  T values[N];
};

[[gnu::noinline]] PackedSixes pack_sixes(const Many<u8>& codes) {
  PackedSixes packed{};
#pragma nounroll
  for (int bit = 0; bit < fp6_values * fp6_bits; ++bit) {
    u32 value = has_bit(codes.values[bit / fp6_bits], bit % fp6_bits);
    packed.words[bit / 32] |= value << (bit % 32);
  }
  return packed;
}

template <class T, class Wide>
[[gnu::noinline]] Many<Wide> widen_sixes(PackedSixes a, Scale scale) {
  Many<Wide> wide;
#pragma nounroll
  for (int n = 0; n < fp6_values; ++n) {
    int first_bit = n * fp6_bits;
    int last_bit = first_bit + fp6_bits - 1;
    u64 window = a.words[first_bit / 32] | (u64(a.words[last_bit / 32]) << 32);
    wide.values[n] = scale.multiply(T::decode(bit_field(window, first_bit % 32, fp6_bits)));
  }
  return wide;
}

template <class T, class Wide>
[[gnu::noinline]] PackedSixes narrow_to_sixes(Many<Wide> a, Scale scale) {
  Many<u8> codes;
#pragma nounroll
  for (int n = 0; n < fp6_values; ++n) {
    codes.values[n] = T(scale.divide(a.values[n])).bits;
  }
  return pack_sixes(codes);
}

template <class T, class Wide>
[[gnu::noinline]] PackedSixes narrow_to_sixes_randomly(Many<Wide> a, u32 random, Scale scale) {
  Many<u8> codes;
#pragma nounroll
  for (int n = 0; n < fp6_values; ++n) {
    codes.values[n] = round_randomly<T>(scale.divide(a.values[n]), random, true).bits;
    random = next_random(random);
  }
  return pack_sixes(codes);
}

template <class T>
PackedSixes interleave_to_sixes(Many<float, fp6_values / 2> even, Many<float, fp6_values / 2> odd, Scale scale) {
  Many<float> interleaved;
  for (int n = 0; n < fp6_values / 2; ++n) {
    interleaved.values[2 * n] = even.values[n];
    interleaved.values[2 * n + 1] = odd.values[n];
  }
  return narrow_to_sixes<T, float>(interleaved, scale);
}

template <class T>
void define_fp6(const char* narrow) {
  define("v_cvt_scalef32_pk32_f32_*", lanes<widen_sixes<T, float>>, narrow);
  define("v_cvt_scalef32_pk32_f16_*", lanes<widen_sixes<T, F16>>, narrow);
  define("v_cvt_scalef32_pk32_bf16_*", lanes<widen_sixes<T, BF16>>, narrow);
  define("v_cvt_scalef32_pk32_*_f16", lanes<narrow_to_sixes<T, F16>>, narrow);
  define("v_cvt_scalef32_pk32_*_bf16", lanes<narrow_to_sixes<T, BF16>>, narrow);
  define("v_cvt_scalef32_2xpk16_*_f32", lanes<interleave_to_sixes<T>>, narrow);
  define("v_cvt_scalef32_sr_pk32_*_f32", lanes<narrow_to_sixes_randomly<T, float>>, narrow);
  define("v_cvt_scalef32_sr_pk32_*_f16", lanes<narrow_to_sixes_randomly<T, F16>>, narrow);
  define("v_cvt_scalef32_sr_pk32_*_bf16", lanes<narrow_to_sixes_randomly<T, BF16>>, narrow);
}

// --- Other formats ---

F16 toward_zero(float x) {
  F16 nearest = x;
  bool rounded_up = __builtin_fabsf(nearest) > __builtin_fabsf(x);
  return bit_cast<F16>(u16(nearest.bits - rounded_up));
}

// Maps -1 to 1, or for an unsigned T 0 to 1, onto the range of T.
template <class T>
T normalised(float x) {
  float limited = x < -1 ? -1 : x;
  return to_integer<T>(__builtin_rintf(limited * highest<T>));
}

// Shifts two integers to the right, and saturates each to a byte of type T.
template <class T>
u16 shift_to_bytes(i32 a, i32 b, u32 shift) {
  u8 low = saturate<T>(a >> (shift & 31));
  u8 high = saturate<T>(b >> (shift & 31));
  return low | (high << 8);
}

// Rounds x to a byte, and puts that in place of one byte of `word`.
u32 insert_as_byte(float x, u32 position, u32 word) {
  u32 shift = 8 * (position & 3);
  u32 byte = to_integer<u8>(__builtin_rintf(x));
  return (word & ~(0xFFu << shift)) | (byte << shift);
}

}  // namespace

void define_conversions() {
  define("v_cvt_f32_i32", lanes<convert<float, i32>>);
  define("v_cvt_i32_f32", lanes<convert<i32, float>>);
  define("v_cvt_f32_u32", lanes<convert<float, u32>>);
  define("v_cvt_u32_f32", lanes<convert<u32, float>>);
  define("v_cvt_f64_i32", lanes<convert<double, i32>>);
  define("v_cvt_i32_f64", lanes<convert<i32, double>>);
  define("v_cvt_f64_u32", lanes<convert<double, u32>>);
  define("v_cvt_u32_f64", lanes<convert<u32, double>>);
  define("v_cvt_f16_i16", lanes<convert<F16, i16>>);
  define("v_cvt_i16_f16", lanes<convert<i16, F16>>);
  define("v_cvt_f16_u16", lanes<convert<F16, u16>>);
  define("v_cvt_u16_f16", lanes<convert<u16, F16>>);
  define("v_cvt_f32_f64", lanes<convert<float, double>>);
  define("v_cvt_f64_f32", lanes<convert<double, float>>);
  define("v_cvt_f32_f16", lanes<convert<float, F16>>);
  define("v_cvt_f32_bf16", lanes<convert<float, BF16>>);
  define("v_cvt_f16_f32", lanes<[](float a, Saturates mode) { return F16(a, mode.value); }>);
  define("v_cvt_f32_ubyte0", lanes<[](u32 a) -> float { return bits_at(a, 7, 0); }>);
  define("v_cvt_f32_ubyte1", lanes<[](u32 a) -> float { return bits_at(a, 15, 8); }>);
  define("v_cvt_f32_ubyte2", lanes<[](u32 a) -> float { return bits_at(a, 23, 16); }>);
  define("v_cvt_f32_ubyte3", lanes<[](u32 a) -> float { return bits_at(a, 31, 24); }>);
  define("v_cvt_off_f32_i4", lanes<[](i32 a) { return bit_field(a, 0, 4) / 16.0f; }>);
  define("v_cvt_flr_i32_f32", lanes<[](float a) { return to_integer<i32>(__builtin_floorf(a)); }>);
  define("v_cvt_rpi_i32_f32", lanes<[](float a) { return to_integer<i32>(__builtin_floorf(a + 0.5f)); }>);
  define("v_cvt_pk_f16_f32", lanes<[](float a, float b) { return Pair<F16>{a, b}; }>);
  define("v_cvt_pk_bf16_f32", lanes<[](float a, float b) { return Pair<BF16>{a, b}; }>);
  define("v_cvt_pkrtz_f16_f32", lanes<[](float a, float b) { return Pair<F16>{toward_zero(a), toward_zero(b)}; }>);
  define("v_cvt_sr_f16_f32", lanes<[](float a, u32 random) { return round_randomly<F16>(a, random, false); }>);
  define("v_cvt_sr_bf16_f32", lanes<[](float a, u32 random) { return round_randomly<BF16>(a, random, false); }>);
  define("v_pack_b32_f16", lanes<[](F16 a, F16 b) { return Pair<F16>{a, b}; }>);
  define("v_cvt_pk_i16_i32", lanes<[](i32 a, i32 b) { return Pair<i16>{saturate<i16>(a), saturate<i16>(b)}; }>);
  define("v_cvt_pk_u16_u32", lanes<[](u32 a, u32 b) { return Pair<u16>{saturate<u16>(a), saturate<u16>(b)}; }>);
  define("v_cvt_pknorm_i16_f32",
         lanes<[](float a, float b) { return Pair<i16>{normalised<i16>(a), normalised<i16>(b)}; }>);
  define("v_cvt_pknorm_u16_f32",
         lanes<[](float a, float b) { return Pair<u16>{normalised<u16>(a), normalised<u16>(b)}; }>);
  define("v_cvt_pk_u8_f32", lanes<insert_as_byte>);
  define("v_sat_pk_u8_i16", lanes<[](Pair<i16> a) { return shift_to_bytes<u8>(a.low, a.high, 0); }>);
  define("v_ashr_pk_i8_i32", lanes<shift_to_bytes<i8>>);
  define("v_ashr_pk_u8_i32", lanes<shift_to_bytes<u8>>);
  define_fp4<float>("f32");
  define_fp4<F16>("f16");
  define_fp4<BF16>("bf16");
  define_fp8<FP8>("fp8");
  define_fp8<BF8>("bf8");
  define_fp6<FP6>("fp6");
  define_fp6<BF6>("bf6");
}
