// MFMA: D = A * B + C on `blocks` squares of `side`. Lane l holds a part of row l % side of A and of column l % side
// of B, in block l / side % blocks. The chip's order of summing is not published. Here each run of 32 products is
// summed in float32, which for FP4 is exact, and the total is rounded once.
#include "fp4.h"

namespace {

constexpr int scale_block = 32;  // the values along K that share a scale
constexpr int max_values = 32;   // that one lane holds of an operand

// The formats that CBSZ and BLGP name in an f8f6f4 instruction.
enum Format { format_fp8, format_bf8, format_fp6, format_bf6, format_fp4 };

// The number of sums that the inner loop works on at once.
#ifdef __AVX512F__
constexpr int accumulator_floats = 128;  // eight of the host's registers, which keeps its multipliers busy
#else
constexpr int accumulator_floats = 64;
#endif

// What the lanes hold of one operand: their n-th values.
template <class Real>
struct Fragment {
  using Sum = Real;  // of a run of products
  static constexpr int scale_shift = 0;
  alignas(64) Real values[max_values][lane_count];

  // Reads `count` values of type T for each lane. A value of 6 or 64 bits may lie in two registers.
  template <class T, int bits = 8 * sizeof(T)>
  void decode(const Row* rows, int count) {
    for (int n = 0; n < count; ++n) {
      const Row& low = rows[n * bits / 32];
      const Row& high = rows[(n * bits + bits - 1) / 32];
      u32 shift = n * bits % 32;
      EACH_LANE_AT_ONCE {
        u32 word = low[lane] >> shift;
        if constexpr (bits == 6) {
          word |= (high[lane] << 1) << (31 - shift);  // One shift by 32 would be undefined.
        }
        if constexpr (bits == 64) {
          values[n][lane] = bit_cast<double>(word | (u64(high[lane]) << 32));
        } else if constexpr (bits == 32) {
          values[n][lane] = bit_cast<float>(word);
        } else if constexpr (__is_same(T, i8)) {
          values[n][lane] = i8(word);
        } else {
          values[n][lane] = T::decode(word & ((1 << bits) - 1));
        }
      }
    }
  }

  // The `count` values that a lane has in eight registers are two runs, one from each half of K. This makes them one.
  template <int count = 32>
  void join_runs(int side) {
    constexpr int run = count / 2;
    Fragment given = *this;
    int half_depth = run * lane_count / side;
    for (int n = 0; n < count; ++n) {
      EACH_LANE {
        int k = lane / side * count + n;
        int given_n = k / half_depth * run + k % run;
        int given_lane = k % half_depth / run * side + lane % side;
        values[n][lane] = given.values[given_n][given_lane];
      }
    }
  }

  void decode_format(int format, const Row* rows, int side) {
    switch (format) {
      case format_fp8:
        decode<FP8>(rows, max_values);
        join_runs(side);
        break;
      case format_bf8:
        decode<BF8>(rows, max_values);
        join_runs(side);
        break;
      case format_fp6:
        decode<FP6, 6>(rows, max_values);
        break;
      case format_bf6:
        decode<BF6, 6>(rows, max_values);
        break;
      case format_fp4:
      default:
        decode<FP4, 4>(rows, max_values);
    }
  }

  // Returns the values at depth k, for all rows of all blocks, which are `width` lanes.
  template <int depth, int width>
  const Real* at(int k) const {
    constexpr int count = depth * width / lane_count;
    return values[k % count] + k / count * width;
  }
};

// Returns the scale bytes of A, for `which` = 0, or those of B. In a VGPR, op_sel and op_sel_hi name the byte. An SGPR
// or a constant gives bits 30:23, which are a float's exponent. An instruction without scales multiplies by 1.
[[gnu::always_inline]] Lanes<u32> scale_bytes(Wave& wave, const Instruction& instruction, int which) {
  const Operand& operand = instruction.src[3 + which];  // The scales follow A, B and C.
  if (operand.file == File::none) {
    return e8m0_one;
  }
  if (operand.file != File::vector) {
    return (u32(wave.read(operand)) >> f32::mantissa) & 0xFF;
  }
  u32 position = has_bit(instruction.op_sel, which) + 2 * has_bit(instruction.op_sel_hi, which);
  return (bit_cast<Lanes<u32>>(wave.v[operand.index]) >> (8 * position)) & 0xFF;
}

// The scale of each lane's values, in the type in which the scaled runs are added up.
template <class Total>
struct Scales {
  alignas(64) Total of_a[lane_count];
  alignas(64) Total of_b[lane_count];

  [[gnu::always_inline]] Scales(const Lanes<u32>& a_bytes, const Lanes<u32>& b_bytes, int shift) {
    decode(a_bytes, shift, of_a);
    decode(b_bytes, shift, of_b);
  }

  // A float is only asked for where `are_close` holds.
  [[gnu::always_inline]] static void decode(const Lanes<u32>& bytes, int shift, Total* scales) {
    if constexpr (sizeof(Total) == 4) {
      Lanes<u32> bits = (bytes + u32(shift)) << f32::mantissa;
      __builtin_memcpy(scales, &bits, sizeof(bits));
    } else {
      constexpr u32 upper_half_of_nan = bit_cast<u64>(__builtin_nan("")) >> 32;
      Lanes<u32> exponents = bytes + u32(f64::bias - e8m0_one + shift);
      Lanes<u32> upper_halves = bytes == e8m0_nan ? upper_half_of_nan : exponents << (f64::mantissa - 32);
      Lanes<u64> bits = __builtin_convertvector(upper_halves, Lanes<u64>) << 32;
      __builtin_memcpy(scales, &bits, sizeof(bits));
    }
  }
};

#ifdef HAS_BYTE_PRODUCTS
// Whether one factor's scales are moderate, and at most 2^4 apart. If both factors' are, the runs of an FP4 product
// add up exactly in float32: their sum takes 15 bits, and the scales add at most 8.
[[gnu::always_inline]] bool are_close(const Lanes<u32>& bytes) {
  constexpr u32 most_steps = 2;      // from the first lane's scale
  constexpr u32 most_exponent = 48;  // of that scale, which keeps every product far from both ends of float32
  u32 first = bytes[0];
  bool is_moderate = first - (e8m0_one - most_exponent) <= 2 * most_exponent;
  return is_moderate && !mask_of(bytes - (first - most_steps) > 2 * most_steps);
}
#endif

// Returns the lane of B that `lane` reads under a BLGP pattern other than 0.
int broadcast_lane(int pattern, int lane) {
  if (pattern < 3) {
    return lane % 32 + 32 * (pattern - 1);  // All read one half of the wave.
  }
  if (pattern == 3) {
    return (lane + 16) % lane_count;  // The lanes rotate.
  }
  return lane % 16 + 16 * (pattern - 4);  // All read one quarter of the wave.
}

void warn_of_idle_lanes(Wave& wave, const Instruction& instruction) {
  if (wave.active() != all_lanes && wave.active()) {
    report(wave, instruction, Problem::partial_mfma);
  }
}

// One dense MFMA, on operands that are decoded already. Sum is the type of the elements of C and D, and Total the one
// in which the runs along K are added up.
template <class Sum, int side, int depth, int blocks, bool scaled, class Real, class Total = double>
class Product {
 public:
  template <class Factor>
  static void run(Wave& wave, const Instruction& instruction, const Factor& a, const Factor& b,
                  const Scales<Total>* scales = nullptr) {
    warn_of_idle_lanes(wave, instruction);
    Row sums[registers];
    read_addend(wave, instruction.src[2], sums);
    for (int block = 0; block < blocks; ++block) {
      int a_first = block_of_a(instruction, block) * side;
      for (int top = 0; top < side; top += rows_at_once) {
        Totals totals[rows_at_once] = {};
        multiply_rows(a, b, scales, a_first, block * side, top, totals);
#pragma unroll
        for (int r = 0; r < rows_at_once; ++r) {
          add_row(instruction, block, top + r, totals[r], sums);
        }
      }
    }
    // The result is written whatever EXEC says.
    for (int row = 0; row < registers; ++row) {
      wave.v[instruction.dst.index + row] = sums[row];
    }
  }

 private:
  static constexpr bool is_float64 = sizeof(Sum) == 8;
  static constexpr int words = sizeof(Sum) / 4;
  static constexpr int width = side * blocks;
  static constexpr int registers = side * width / lane_count * words;
  static constexpr int run_length = min(depth, scale_block);
  static constexpr int rows_at_once = min(side, accumulator_floats / side);
  using Columns = Vector<Real, side>;
  using Totals = Vector<Total, side>;

  static void read_addend(Wave& wave, const Operand& addend, Row* sums) {
    for (int row = 0; row < registers; ++row) {
      if (addend.file == File::vector) {
        sums[row] = wave.v[addend.index + row];
      } else {
        EACH_LANE {
          sums[row][lane] = wave.read(addend) >> (32 * (row % words));
        }
      }
    }
  }

  // Returns the block whose A a block uses. Each group of 2^CBSZ blocks shares the one that ABID names.
  static int block_of_a(const Instruction& instruction, int block) {
    int group_mask = scaled || is_float64 ? 0 : (1 << instruction.cbsz) - 1;
    return ((block & ~group_mask) | (instruction.abid & group_mask)) % blocks;
  }

  // Sums one run along K, from depth `start` on, for `rows_at_once` rows. The rows and columns start at these lanes.
  [[gnu::always_inline]] static void sum_run(const Fragment<Real>& a, const Fragment<Real>& b, int a_first, int b_first,
                                             int start, Columns* partial) {
#pragma unroll
    for (int k = 0; k < run_length; ++k) {
      Columns columns;
      __builtin_memcpy(&columns, b.template at<depth, width>(start + k) + b_first, sizeof(columns));
      const Real* rows = a.template at<depth, width>(start + k) + a_first;
#pragma unroll
      for (int r = 0; r < rows_at_once; ++r) {
        partial[r] = __builtin_elementwise_fma(Columns(rows[r]), columns, partial[r]);
      }
    }
  }

#ifdef HAS_BYTE_PRODUCTS
  [[gnu::always_inline]] static void sum_run(const Fp4Bytes& a, const Fp4Bytes& b, int a_first, int b_first, int start,
                                             Vector<i32, side>* partial) {
    int lanes_before = start / run_length * side;
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      partial[r] = Fp4Bytes::products<side>(a, lanes_before + a_first + r, b, lanes_before + b_first);
    }
  }
#endif

  // Adds `rows_at_once` rows of A * B to `totals`, from row `top` on. The two blocks start at these lanes.
  template <class Factor>
  [[gnu::always_inline]] static void multiply_rows(const Factor& a, const Factor& b, const Scales<Total>* scales,
                                                   int a_first, int b_first, int top, Totals* totals) {
    for (int start = 0; start < depth; start += run_length) {
      Vector<typename Factor::Sum, side> partial[rows_at_once] = {};
      sum_run(a, b, a_first + top, b_first, start, partial);
#pragma unroll
      for (int r = 0; r < rows_at_once; ++r) {
        Totals sum = __builtin_convertvector(partial[r], Totals);
        if constexpr (scaled) {
          int first_scale = start / run_length * side;
          Totals column_scales;
          __builtin_memcpy(&column_scales, scales->of_b + first_scale, sizeof(column_scales));
          // Scales are powers of two, so the products are exact, and fusing them with the sum changes nothing.
          totals[r] =
              __builtin_elementwise_fma(sum * column_scales, Totals(scales->of_a[first_scale + top + r]), totals[r]);
        } else {
          totals[r] += sum;
        }
      }
    }
  }

  // Adds one row of a block's product to the registers. Rows go round the groups of `side` lanes, four at a time, or
  // with float64 one at a time.
  [[gnu::always_inline]] static void add_row(const Instruction& instruction, int block, int row, const Totals& totals,
                                             Row* sums) {
    constexpr int height = is_float64 ? 1 : 4;
    constexpr int groups = lane_count / side;
    int turn = is_float64 && blocks > 1 ? row * blocks + block : (block * side + row) / height;
    Row* to = sums + (turn / groups * height + row % height) * words;
    long first_lane = turn % groups * side;
    if constexpr (is_float64) {
      // Here BLGP's three bits negate A, B and C.
      double product_sign = has_bit(instruction.blgp, 0) != has_bit(instruction.blgp, 1) ? -1 : 1;
      double addend_sign = has_bit(instruction.blgp, 2) ? -1 : 1;
      for (long column = 0; column < side; ++column) {
        long lane = first_lane + column;
        put(to, lane, product_sign * totals[column] + addend_sign * View<double>{to}[lane]);
      }
    } else {
      using Sums = Vector<Sum, side>;
      Sums row_sums;
      __builtin_memcpy(&row_sums, to->lanes + first_lane, sizeof(row_sums));
      if constexpr (__is_integral(Sum)) {
        row_sums += __builtin_convertvector(totals, Sums);
      } else {
        row_sums = __builtin_convertvector(totals + __builtin_convertvector(row_sums, Totals), Sums);
      }
      __builtin_memcpy(to->lanes + first_lane, &row_sums, sizeof(row_sums));
    }
  }
};

// The handler of a dense MFMA whose factors have the types A and B.
template <class Sum, int side, int depth, int blocks, class A, class B = A>
void mfma(Wave& wave, const Instruction& instruction) {
  using Real = decltype(Sum() + 0.0f);  // double for float64, and otherwise float
  constexpr int count = depth * side * blocks / lane_count;
  Fragment<Real> a;
  Fragment<Real> b;
  a.template decode<A>(wave.v + instruction.src[0].index, count);
  b.template decode<B>(wave.v + instruction.src[1].index, count);
  if (sizeof(Sum) == 4 && instruction.blgp) {
    for (int n = 0; n < count; ++n) {
      float moved[lane_count];
      EACH_LANE {
        moved[lane] = b.values[n][broadcast_lane(instruction.blgp, lane)];
      }
      EACH_LANE {
        b.values[n][lane] = moved[lane];
      }
    }
  }
  Product<Sum, side, depth, blocks, false, Real>::run(wave, instruction, a, b);
}

template <class Total, int side, int depth, class Factor>
[[gnu::always_inline]] void multiply_scaled(Wave& wave, const Instruction& instruction, const Factor& a,
                                            const Factor& b, const Lanes<u32>& a_bytes, const Lanes<u32>& b_bytes) {
  Scales<Total> scales(a_bytes, b_bytes, Factor::scale_shift);
  Product<float, side, depth, 1, true, float, Total>::run(wave, instruction, a, b, &scales);
}

// The handler of an f8f6f4 MFMA. Here CBSZ and BLGP are the formats of A and B.
template <int side, int depth>
void scaled_mfma(Wave& wave, const Instruction& instruction) {
  const Row* a_rows = wave.v + instruction.src[0].index;
  const Row* b_rows = wave.v + instruction.src[1].index;
  Lanes<u32> a_scales = scale_bytes(wave, instruction, 0);
  Lanes<u32> b_scales = scale_bytes(wave, instruction, 1);
#ifdef HAS_BYTE_PRODUCTS
  if (instruction.cbsz == format_fp4 && instruction.blgp == format_fp4) {
    Fp4Bytes a;
    Fp4Bytes b;
    a.decode_a(a_rows);
    b.decode_b(b_rows);
    if (are_close(a_scales) && are_close(b_scales)) {
      return multiply_scaled<float, side, depth>(wave, instruction, a, b, a_scales, b_scales);
    }
    return multiply_scaled<double, side, depth>(wave, instruction, a, b, a_scales, b_scales);
  }
#endif
  Fragment<float> a;
  Fragment<float> b;
  a.decode_format(instruction.cbsz, a_rows, side);
  b.decode_format(instruction.blgp, b_rows, side);
  multiply_scaled<double, side, depth>(wave, instruction, a, b, a_scales, b_scales);
}

// D += A * B, where A keeps two of every four values along K. `indices` has two bits for each value that a lane keeps,
// which give its place among the four. The other values of B are never multiplied, so they may be NaN.
template <class Sum>
void multiply_sparse(Row* sums, int side, int depth, const Fragment<float>& a, const Fragment<float>& b,
                     const Row& indices) {
  int groups = lane_count / side;
  int kept_by_lane = depth / groups / 2;
  for (int row = 0; row < side; ++row) {
    constexpr int longest_side = 32;
    double totals[longest_side] = {};
    for (int group = 0; group < groups; ++group) {
      int first_lane = group * side;
      for (int n = 0; n < kept_by_lane; ++n) {
        int place = (indices[first_lane + row] >> (2 * n)) & 3;
        double factor = a.values[n][first_lane + row];
        const float* columns = b.values[n / 2 * 4 + place] + first_lane;
        for (int column = 0; column < side; ++column) {
          totals[column] += factor * columns[column];
        }
      }
    }
    // Rows go round the groups of lanes, four at a time.
    Row& to = sums[row / 4 / groups * 4 + row % 4];
    for (int column = 0; column < side; ++column) {
      u32& sum = to[row / 4 % groups * side + column];
      if constexpr (__is_integral(Sum)) {
        sum += i32(totals[column]);
      } else {
        sum = bit_cast<u32>(float(totals[column] + bit_cast<float>(sum)));
      }
    }
  }
}

// The handler of a sparse MFMA.
template <class Sum, int side, int depth, class A, class B>
void sparse_mfma(Wave& wave, const Instruction& instruction) {
  constexpr int count = depth * side / lane_count;  // a lane's values of B, and its bits of indices
  for (int source = 0; source < 3; ++source) {
    if (instruction.src[source].file != File::vector) {
      report(wave, instruction, Problem::unsupported);
      return;
    }
  }
  warn_of_idle_lanes(wave, instruction);

  Fragment<float> a;
  Fragment<float> b;
  a.decode<A>(wave.v + instruction.src[0].index, count / 2);
  b.decode<B>(wave.v + instruction.src[1].index, count);
  if constexpr (count * sizeof(B) == 32) {
    b.join_runs<count>(side);
  }

  // Where the register holds several sets of indices, ABID chooses one, unless CBSZ is set.
  int set = (instruction.cbsz & 3) ? 0 : instruction.abid % (32 / count);
  Row indices = wave.v[instruction.src[2].index];
  EACH_LANE {
    indices[lane] >>= set * count;
  }
  multiply_sparse<Sum>(wave.v + instruction.dst.index, side, depth, a, b, indices);
}

// --- Names ---

template <class Sum, class T>
void define_by_blocks(const char* type) {
  define("v_mfma_{f,i}32_32x32x4_2b_*", mfma<Sum, 32, 4, 2, T>, type);
  define("v_mfma_{f,i}32_16x16x4_4b_*", mfma<Sum, 16, 4, 4, T>, type);
  define("v_mfma_{f,i}32_4x4x4_16b_*", mfma<Sum, 4, 4, 16, T>, type);
}

template <class Sum, class A, class B = A>
void define_deep(const char* types) {
  define("v_mfma_{f,i}32_32x32x16_*", mfma<Sum, 32, 16, 1, A, B>, types);
  define("v_mfma_{f,i}32_16x16x32_*", mfma<Sum, 16, 32, 1, A, B>, types);
}

template <class T>
void define_halves(const char* type) {
  define_by_blocks<float, T>(type);
  define_deep<float, T>(type);
  define("v_mfma_f32_32x32x8_*", mfma<float, 32, 8, 1, T>, type);
  define("v_mfma_f32_16x16x16_*", mfma<float, 16, 16, 1, T>, type);
}

template <class T>
void define_sparse_halves(const char* type) {
  define("v_smfmac_f32_16x16x32_*", sparse_mfma<float, 16, 32, T, T>, type);
  define("v_smfmac_f32_16x16x64_*", sparse_mfma<float, 16, 64, T, T>, type);
  define("v_smfmac_f32_32x32x16_*", sparse_mfma<float, 32, 16, T, T>, type);
  define("v_smfmac_f32_32x32x32_*", sparse_mfma<float, 32, 32, T, T>, type);
}

template <class Sum, class A, class B>
void define_sparse_bytes(const char* types) {
  define("v_smfmac_{f,i}32_16x16x64_*", sparse_mfma<Sum, 16, 64, A, B>, types);
  define("v_smfmac_{f,i}32_16x16x128_*", sparse_mfma<Sum, 16, 128, A, B>, types);
  define("v_smfmac_{f,i}32_32x32x32_*", sparse_mfma<Sum, 32, 32, A, B>, types);
  define("v_smfmac_{f,i}32_32x32x64_*", sparse_mfma<Sum, 32, 64, A, B>, types);
}

void define_sparse() {
  define_sparse_halves<F16>("f16");
  define_sparse_halves<BF16>("bf16");
  define_sparse_bytes<i32, i8, i8>("i8");
  define_sparse_bytes<float, FP8, FP8>("fp8_fp8");
  define_sparse_bytes<float, FP8, BF8>("fp8_bf8");
  define_sparse_bytes<float, BF8, FP8>("bf8_fp8");
  define_sparse_bytes<float, BF8, BF8>("bf8_bf8");
}

}  // namespace

void define_matrix() {
  define_sparse();
  define("v_mfma{,_scale}_f32_16x16x128_f8f6f4", scaled_mfma<16, 128>);
  define("v_mfma{,_scale}_f32_32x32x64_f8f6f4", scaled_mfma<32, 64>);
  define_halves<F16>("f16");
  define_halves<BF16>("bf16");
  define_deep<float, FP8, FP8>("fp8_fp8");
  define_deep<float, FP8, BF8>("fp8_bf8");
  define_deep<float, BF8, FP8>("bf8_fp8");
  define_deep<float, BF8, BF8>("bf8_bf8");
  define_by_blocks<i32, i8>("i8");
  define_deep<i32, i8>("i8");
  define("v_mfma_i32_32x32x32_i8", mfma<i32, 32, 32, 1, i8>);
  define("v_mfma_i32_16x16x64_i8", mfma<i32, 16, 64, 1, i8>);
  define("v_mfma_f32_32x32x1_2b_f32", mfma<float, 32, 1, 2, float>);
  define("v_mfma_f32_16x16x1_4b_f32", mfma<float, 16, 1, 4, float>);
  define("v_mfma_f32_4x4x1_16b_f32", mfma<float, 4, 1, 16, float>);
  define("v_mfma_f32_32x32x2_f32", mfma<float, 32, 2, 1, float>);
  define("v_mfma_f32_16x16x4_f32", mfma<float, 16, 4, 1, float>);
  define("v_mfma_f64_16x16x4_f64", mfma<double, 16, 4, 1, double>);
  define("v_mfma_f64_4x4x4_4b_f64", mfma<double, 4, 4, 4, double>);
}
