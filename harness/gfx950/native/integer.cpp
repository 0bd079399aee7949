// Vector instructions on integers and bits. A name that ends in "+clamp" is the form that saturates.
#include "lanes.h"

namespace {

// These return the low 24 bits of a word.
i32 signed24(u32 x) { return i32(x << 8) >> 8; }
u32 unsigned24(u32 x) { return x & 0xFFFFFF; }

template <class T>
void define_comparisons(const char* type) {
  define("v_cmp_f_*", lanes<[](T, T) { return false; }>, type);
  define("v_cmp_t_*", lanes<[](T, T) { return true; }>, type);
  define("v_cmp_eq_*", lanes<[](T a, T b) { return a == b; }>, type);
  define("v_cmp_ne_*", lanes<[](T a, T b) { return a != b; }>, type);
  define("v_cmp_lt_*", lanes<[](T a, T b) { return a < b; }>, type);
  define("v_cmp_le_*", lanes<[](T a, T b) { return a <= b; }>, type);
  define("v_cmp_gt_*", lanes<[](T a, T b) { return a > b; }>, type);
  define("v_cmp_ge_*", lanes<[](T a, T b) { return a >= b; }>, type);
}

// Defines an instruction, and for 16 bits its packed form too.
template <class T, auto f>
void define_with_packed(const char* name, const char* packed_name, const char* type) {
  define(name, lanes<f>, type);
  if constexpr (sizeof(T) == 2) {
    define(packed_name, halves<f>, type);
  }
}

template <class T>
void define_arithmetic(const char* type) {
  define_comparisons<T>(type);
  define_with_packed<T, [](T a, T b) -> T { return a + b; }>("v_add_*", "v_pk_add_*", type);
  define_with_packed<T, [](T a, T b) -> T { return a - b; }>("v_sub_*", "v_pk_sub_*", type);
  define_with_packed<T, [](T a, T b) { return saturate<T>(i64(a) + b); }>("v_add_*+clamp", "v_pk_add_*+clamp", type);
  define_with_packed<T, [](T a, T b) { return saturate<T>(i64(a) - b); }>("v_sub_*+clamp", "v_pk_sub_*+clamp", type);
  define_with_packed<T, min<T>>("v_min_*", "v_pk_min_*", type);
  define_with_packed<T, max<T>>("v_max_*", "v_pk_max_*", type);
  define("v_min3_*", lanes<[](T a, T b, T c) { return min(min(a, b), c); }>, type);
  define("v_max3_*", lanes<[](T a, T b, T c) { return max(max(a, b), c); }>, type);
  define("v_med3_*", lanes<[](T a, T b, T c) { return clamp(c, min(a, b), max(a, b)); }>, type);
  if constexpr (!is_signed<T>) {
    define("v_subrev_*", lanes<[](T a, T b) -> T { return b - a; }>, type);
    define("v_subrev_*+clamp", lanes<[](T a, T b) { return saturate<T>(i64(b) - a); }>, type);
    define_with_packed<T, [](T a, T b) -> T { return u32(a) * b; }>("v_mul_lo_*", "v_pk_mul_lo_*", type);
  }
  if constexpr (sizeof(T) == 2) {
    define_with_packed<T, [](T a, T b, T c) -> T { return a * b + c; }>("v_mad_*", "v_pk_mad_*", type);
    define_with_packed<T, [](T a, T b, T c) { return saturate<T>(i64(a) * b + c); }>("v_mad_*+clamp",
                                                                                     "v_pk_mad_*+clamp", type);
    define("v_mad_legacy_*", lanes<[](T a, T b, T c) -> u32 { return u16(a * b + c); }>, type);
    define("v_mad_{i,u}32_*", lanes<[](T a, T b, u32 c) { return a * b + c; }>, type);
  } else {
    define("v_mul_hi_*", lanes<[](T a, T b) -> T { return (i64(a) * b) >> 32; }>, type);
    define("v_bfe_*", lanes<[](T a, u32 b, u32 c) { return bit_field(a, b & 31, c & 31); }>, type);
  }
}

// Adds to c the products of the parts of two words.
template <class T, int bits>
i64 dot(T a, T b, T c) {
  i64 sum = c;
  for (int from = 0; from < 32; from += bits) {
    sum += i64(bit_field(a, from, bits)) * bit_field(b, from, bits);
  }
  return sum;
}

template <class T, int bits>
void define_dot(const char* name) {
  define("*", lanes<[](T a, T b, T c) -> T { return dot<T, bits>(a, b, c); }>, name);
  define("*+clamp", lanes<[](T a, T b, T c) { return saturate<T>(dot<T, bits>(a, b, c)); }>, name);
}

// Adds to c the absolute differences between the parts of two words. The masked form skips the parts of b that are 0.
template <int bits, bool skips_zeros = false>
u32 sum_of_differences(u32 a, u32 b, u32 c) {
  for (int from = 0; from < 32; from += bits) {
    u32 x = bit_field(a, from, bits);
    u32 y = bit_field(b, from, bits);
    if (!skips_zeros || y) {
      c += max(x, y) - min(x, y);
    }
  }
  return c;
}

// Takes each bit from `yes` where the mask has a 1, and from `no` elsewhere.
u32 select_bits(u32 mask, u32 yes, u32 no) { return (mask & yes) | (~mask & no); }

// Each bit of the result is the table's bit number 4a + 2b + c, for the bits of a, b and c in that place.
template <class T>
T by_truth_table(T a, T b, T c, u32 table) {
  auto entry = [&](int row) { return has_bit(table, row) ? ~0u : 0u; };
  auto by_c = [&](int row) { return select_bits(c, entry(row + 1), entry(row)); };
  auto by_b_and_c = [&](int row) { return select_bits(b, by_c(row + 2), by_c(row)); };
  return select_bits(a, by_b_and_c(4), by_b_and_c(0));
}

// Returns one byte of v_perm_b32. Selectors 0 to 7 name the bytes of b and then of a, and 8 to 11 spread the sign of
// byte 1, 3, 5 or 7. Selector 12 gives 0, and all higher ones give 0xFF.
u32 select_byte(u32 a, u32 b, u32 selector) {
  u32 position = selector < 8 ? selector : 2 * (selector - 8) + 1;
  u32 word = has_bit(position, 2) ? a : b;
  u32 byte = (word >> (8 * (position & 3))) & 0xFF;
  if (selector < 8) {
    return byte;
  }
  if (selector < 12) {
    return has_bit(byte, 7) ? 0xFF : 0;
  }
  return selector == 12 ? 0 : 0xFF;
}

u32 permute_bytes(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
#pragma unroll
  for (int place = 0; place < 32; place += 8) {
    result |= select_byte(a, b, (selectors >> place) & 0xFF) << place;
  }
  return result;
}

// Returns the low word of the 64 bits high:low, after a shift to the right.
u32 funnel_shift(u32 high, u32 low, u32 shift) { return ((u64(high) << 32) | low) >> shift; }

// Adds to `sum` the bits of a mask that belong to lower lanes. The mask is for the 32 lanes from `first_lane` on.
template <int first_lane>
u32 count_lower_lanes(u32 mask, u32 sum, LaneId id) {
  u64 lower_lanes = ~(all_lanes << id.value);
  return __builtin_popcount(mask & (lower_lanes >> first_lane)) + sum;
}

// In these two, the flag is bit 64 of the exact sum.
Flagged<u64> multiply_add_unsigned(u32 a, u32 b, u64 c) {
  u64 sum = u64(a) * b + c;
  return {sum, sum < c};
}

Flagged<i64> multiply_add_signed(i32 a, i32 b, i64 c) {
  i64 product = i64(a) * b;
  i64 sum = product + c;
  i64 sign = (product & c) | ((product | c) & sum);
  return {sum, sign < 0};
}

void define_bits() {
  define("v_mov_b32 v_accvgpr_{read,write,mov}_b32", lanes<[](u32 a) { return a; }>);
  define("v_mov_b64", lanes<[](u64 a) { return a; }>);
  define("v_pk_mov_b32", lanes<[](Pair<u32> a, Pair<u32> b) { return Pair<u32>{a.low, b.low}; }>);
  define("v_cndmask_b32", lanes<[](u32 a, u32 b, bool set) { return set ? b : a; }>);
  define("v_not_b32", lanes<[](u32 a) { return ~a; }>);
  define("v_and_b32", lanes<[](u32 a, u32 b) { return a & b; }>);
  define("v_or_b32", lanes<[](u32 a, u32 b) { return a | b; }>);
  define("v_xor_b32", lanes<[](u32 a, u32 b) { return a ^ b; }>);
  define("v_xnor_b32", lanes<[](u32 a, u32 b) { return ~(a ^ b); }>);
  define("v_or3_b32", lanes<[](u32 a, u32 b, u32 c) { return a | b | c; }>);
  define("v_and_or_b32", lanes<[](u32 a, u32 b, u32 c) { return (a & b) | c; }>);
  define("v_lshl_or_b32", lanes<[](u32 a, u32 b, u32 c) { return (a << (b & 31)) | c; }>);
  define("v_bitop3_b32", lanes<by_truth_table<u32>>);
  define("v_bitop3_b16", lanes<by_truth_table<u16>>);
  define("v_bfi_b32", lanes<select_bits>);
  define("v_bfm_b32", lanes<[](u32 a, u32 b) { return ((1u << (a & 31)) - 1) << (b & 31); }>);
  define("v_bfrev_b32", lanes<[](u32 a) { return __builtin_bitreverse32(a); }>);
  define("v_alignbit_b32", lanes<[](u32 a, u32 b, u32 c) { return funnel_shift(a, b, c & 31); }>);
  define("v_alignbyte_b32", lanes<[](u32 a, u32 b, u32 c) { return funnel_shift(a, b, 8 * (c & 3)); }>);
  define("v_perm_b32", lanes<permute_bytes>);
  define("v_ffbh_u32", lanes<leading_zeros<u32>>);
  define("v_ffbh_i32", lanes<[](i32 a) { return leading_zeros<u32>(a ^ (a >> 31)); }>);
  define("v_ffbl_b32", lanes<trailing_zeros<u32>>);
  define("v_bcnt_u32_b32", lanes<[](u32 a, u32 b) { return __builtin_popcount(a) + b; }>);
  define("v_mbcnt_lo_u32_b32", lanes<count_lower_lanes<0>>);
  define("v_mbcnt_hi_u32_b32", lanes<count_lower_lanes<32>>);
  define("v_prng_b32", lanes<next_random>);
  define_with_packed<u16, [](u16 a, u16 b) -> u16 { return b << (a & 15); }>("v_lshlrev_b16", "v_pk_lshlrev_b16", "");
  define_with_packed<u16, [](u16 a, u16 b) -> u16 { return b >> (a & 15); }>("v_lshrrev_b16", "v_pk_lshrrev_b16", "");
  define_with_packed<u16, [](u16 a, i16 b) -> i16 { return b >> (a & 15); }>("v_ashrrev_i16", "v_pk_ashrrev_i16", "");
  define("v_lshlrev_b32", lanes<[](u32 a, u32 b) { return b << (a & 31); }>);
  define("v_lshrrev_b32", lanes<[](u32 a, u32 b) { return b >> (a & 31); }>);
  define("v_ashrrev_i32", lanes<[](u32 a, i32 b) { return b >> (a & 31); }>);
  define("v_lshlrev_b64", lanes<[](u32 a, u64 b) { return b << (a & 63); }>);
  define("v_lshrrev_b64", lanes<[](u32 a, u64 b) { return b >> (a & 63); }>);
  define("v_ashrrev_i64", lanes<[](u32 a, i64 b) { return b >> (a & 63); }>);
}

void define_wide_and_fused() {
  define("v_add_co_u32", lanes<[](u32 a, u32 b) { return with_carry(u64(a) + b); }>);
  define("v_sub_co_u32", lanes<[](u32 a, u32 b) { return with_carry(u64(a) - b); }>);
  define("v_subrev_co_u32", lanes<[](u32 a, u32 b) { return with_carry(u64(b) - a); }>);
  define("v_addc_co_u32", lanes<[](u32 a, u32 b, bool carry) { return with_carry(u64(a) + b + carry); }>);
  define("v_subb_co_u32", lanes<[](u32 a, u32 b, bool carry) { return with_carry(u64(a) - b - carry); }>);
  define("v_subbrev_co_u32", lanes<[](u32 a, u32 b, bool carry) { return with_carry(u64(b) - a - carry); }>);
  define("v_add3_u32", lanes<[](u32 a, u32 b, u32 c) { return a + b + c; }>);
  define("v_xad_u32", lanes<[](u32 a, u32 b, u32 c) { return (a ^ b) + c; }>);
  define("v_add_lshl_u32", lanes<[](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); }>);
  define("v_lshl_add_u32", lanes<[](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; }>);
  define("v_lshl_add_u64", lanes<[](u64 a, u32 b, u64 c) { return (a << (b & 7)) + c; }>);
  define("v_mul_i32_i24", lanes<[](u32 a, u32 b) { return signed24(a) * signed24(b); }>);
  define("v_mul_u32_u24", lanes<[](u32 a, u32 b) { return unsigned24(a) * unsigned24(b); }>);
  define("v_mul_hi_i32_i24", lanes<[](u32 a, u32 b) -> i32 { return (i64(signed24(a)) * signed24(b)) >> 32; }>);
  define("v_mul_hi_u32_u24", lanes<[](u32 a, u32 b) -> u32 { return (u64(unsigned24(a)) * unsigned24(b)) >> 32; }>);
  define("v_mad_i32_i24", lanes<[](u32 a, u32 b, i32 c) { return signed24(a) * signed24(b) + c; }>);
  define("v_mad_u32_u24", lanes<[](u32 a, u32 b, u32 c) { return unsigned24(a) * unsigned24(b) + c; }>);
  define("v_mad_u64_u32", lanes<multiply_add_unsigned>);
  define("v_mad_i64_i32", lanes<multiply_add_signed>);
  define("v_sad_u8", lanes<sum_of_differences<8>>);
  define("v_sad_u16", lanes<sum_of_differences<16>>);
  define("v_sad_u32", lanes<sum_of_differences<32>>);
  define("v_msad_u8", lanes<sum_of_differences<8, true>>);
  define_dot<i32, 16>("v_dot2{,c}_i32_i16");
  define_dot<u32, 16>("v_dot2_u32_u16");
  define_dot<i32, 8>("v_dot4{,c}_i32_i8");
  define_dot<u32, 8>("v_dot4_u32_u8");
  define_dot<i32, 4>("v_dot8{,c}_i32_i4");
  define_dot<u32, 4>("v_dot8_u32_u4");
}

}  // namespace

void define_integer() {
  define_arithmetic<i16>("i16");
  define_arithmetic<u16>("u16");
  define_arithmetic<i32>("i32");
  define_arithmetic<u32>("u32");
  define_comparisons<i64>("i64");
  define_comparisons<u64>("u64");
  define_bits();
  define_wide_and_fused();
}
