// Dot products of FP4 values in the host's byte arithmetic, which is several times as fast as its floats.
// Twice an FP4 value is an integer from -12 to 12, so the sums are exact, as they are in float32.
#pragma once

#include "lanes.h"

#ifdef __AVX2__
#define HAS_BYTE_PRODUCTS

#ifdef __AVX512BW__
constexpr int host_words = 16;  // of 32 bits, in one of the host's vectors
#define HOST_INSTRUCTION(name) __builtin_ia32_##name##512
#else
constexpr int host_words = 8;
#define HOST_INSTRUCTION(name) __builtin_ia32_##name##256
#endif

// The 32 FP4 values that each lane holds of one operand, doubled, with four bytes in each word.
class Fp4Bytes {
 public:
  using Sum = i32;
  static constexpr int scale_shift = -1;  // The scales are halved, which undoes the doubling.

  // The host multiplies signed bytes by unsigned ones. So A keeps its signs, and the values of B are all raised.
  void decode_a(const Row* rows) {
    decode<0>(rows);
    for (int lane = 0; lane < lane_count; lane += host_words) {
      auto raises = [](int) { return bit_cast<Words>(Bytes(raise)); };
      Words sums = -dot(0, raises, [&](int quad) { return words_at(quads[quad], lane); });
      __builtin_memcpy(correction.lanes + lane, &sums, sizeof(sums));
    }
  }

  void decode_b(const Row* rows) { decode<raise>(rows); }

  // Returns the dot products of one lane of A with `count` lanes of B, from `b_first` on.
  template <int count>
  [[gnu::always_inline]] static Vector<i32, count> products(const Fp4Bytes& a, int a_lane, const Fp4Bytes& b,
                                                            int b_first) {
    Words sums[count / host_words];
    for (int part = 0; part < count / host_words; ++part) {
      auto of_a = [&](int quad) { return Words(a.quads[quad][a_lane]); };
      auto of_b = [&](int quad) { return words_at(b.quads[quad], b_first + part * host_words); };
      sums[part] = dot(a.correction[a_lane], of_b, of_a);
    }
    return bit_cast<Vector<i32, count>>(sums);
  }

 private:
  using Bytes = Vector<char, 4 * host_words>;
  using Halves = Vector<short, 2 * host_words>;
  using Words = Vector<i32, host_words>;

  static constexpr int quad_count = 8;
  static constexpr char raise = 12;
  static constexpr char doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

  Row quads[quad_count];
  Row correction;  // for each lane of A, minus what the raise of B adds to a dot product

  static Words words_at(const Row& row, int lane) { return *(const Words*)(row.lanes + lane); }

  // The even values of a register go into one quad and the odd ones into the next. Their order does not change a sum.
  template <char added>
  void decode(const Row* rows) {
    Bytes table;
#pragma unroll
    for (u32 index = 0; index < sizeof(Bytes); ++index) {
      table[index] = doubled[index % 16] + added;
    }
#pragma unroll
    for (int quad = 0; quad < quad_count; ++quad) {
      for (int lane = 0; lane < lane_count; lane += host_words) {
        Words codes = (words_at(rows[quad / 2], lane) >> (4 * (quad % 2))) & 0x0F0F0F0F;
        Bytes values = HOST_INSTRUCTION(pshufb)(table, bit_cast<Bytes>(codes));
        __builtin_memcpy(quads[quad].lanes + lane, &values, sizeof(values));
      }
    }
  }

  // Multiplies unsigned bytes by signed ones, and adds the products in each word, over all quads, to `start`.
  template <class Unsigned, class Signed>
  [[gnu::always_inline]] static Words dot(Words start, Unsigned unsigned_quad, Signed signed_quad) {
#ifdef __AVX512VNNI__
    Words sums = start;
#pragma unroll
    for (int quad = 0; quad < quad_count; ++quad) {
      sums = HOST_INSTRUCTION(vpdpbusd)(sums, unsigned_quad(quad), signed_quad(quad));
    }
    return sums;
#else
    Halves sums = 0;  // None can overflow.
#pragma unroll
    for (int quad = 0; quad < quad_count; ++quad) {
      sums +=
          Halves(HOST_INSTRUCTION(pmaddubsw)(bit_cast<Bytes>(unsigned_quad(quad)), bit_cast<Bytes>(signed_quad(quad))));
    }
    return start + Words(HOST_INSTRUCTION(pmaddwd)(sums, Halves(1)));
#endif
  }
};

#endif
