// What happens to a vector instruction's sources and result on their way: DPP, SDWA, op_sel, signs, omod and clamp.
#include "lanes.h"

int dpp_source(u32 control, int lane) {
  constexpr int no_lane = -1;
  constexpr u32 first_row_control = 0x100;
  if (control < first_row_control) {  // quad_perm has two bits for each lane of a quad.
    int chosen = (control >> (2 * (lane & 3))) & 3;
    return (lane & ~3) | chosen;
  }
  int row = lane & ~15;  // the first of its 16 lanes
  int column = lane & 15;
  int step = control & 15;
  switch (control - step) {
    case 0x100:  // row_shl
      return column + step < 16 ? lane + step : no_lane;
    case 0x110:  // row_shr
      return column >= step ? lane - step : no_lane;
    case 0x120:  // row_ror
      return row | ((column - step) & 15);
    case 0x150:  // row_newbcast
      return row | step;
  }
  switch (control) {
    case 0x130:  // wave_shl
      return lane < 63 ? lane + 1 : no_lane;
    case 0x134:  // wave_rol
      return (lane + 1) & 63;
    case 0x138:  // wave_shr
      return lane - 1;
    case 0x13C:  // wave_ror
      return (lane - 1) & 63;
    case 0x140:  // row_mirror
      return lane ^ 15;
    case 0x141:  // row_half_mirror
      return lane ^ 7;
    case 0x142:  // row_bcast:15
      return row - 1;
    case 0x143:  // row_bcast:31
      return lane < 32 ? no_lane : 31;
  }
  return no_lane;
}

namespace {

// What dpp_source gives for every control and lane.
struct DppSources {
  static constexpr u32 controls = 1 << 9;
  i8 lanes[controls][lane_count];
  bool stays_in_row[controls];

  DppSources() {
    for (u32 control = 0; control < controls; ++control) {
      stays_in_row[control] = true;
      EACH_LANE {
        int source = dpp_source(control, lane);
        lanes[control][lane] = source;
        stays_in_row[control] &= source < 0 || source / 16 == lane / 16;
      }
    }
  }
};
const DppSources dpp_sources;

// Returns the lowest bit, and the number of bits, that an SDWA select names.
u32 select_shift(u8 select) { return select < first_half ? 8 * select : 16 * (select - first_half); }
u32 select_width(u8 select) { return select < first_half ? 8 : 16; }

// Flushes float32 denormals to zero, in an instruction that MODE can ask that of.
void flush_rows(const Instruction& instruction, Shape shape, Row* rows) {
  if (!instruction.flushes || shape.kind != Kind::real || shape.element_bytes != 4) {
    return;
  }
  for (int row = 0; row < shape.rows(); ++row) {
    EACH_LANE {
      put(rows + row, lane, flush_denormal(bit_cast<float>(rows[row][lane])));
    }
  }
}

// --- Sources ---

// Gives each lane its bit of a mask.
void spread_mask(u64 mask, Row& to) {
  EACH_LANE {
    u32 half = lane < 32 ? mask : mask >> 32;
    to[lane] = (half >> (lane % 32)) & 1;
  }
}

// Gives all lanes a scalar or a constant. An inline float takes the format that the instruction reads.
void broadcast(Wave& wave, const Operand& operand, Shape shape, bool is_half_of_mixed, Row* buffer) {
  u64 value = wave.read(operand);
  if (operand.file == File::inline_float) {
    float number = bit_cast<float>(u32(value));
    if (shape.kind == Kind::f16 || is_half_of_mixed) {
      value = F16(number).bits;
    } else if (shape.kind == Kind::bf16) {
      value = BF16(number).bits;
    }
  }
  for (int row = 0; row < shape.rows(); ++row) {
    u32 word = shape.rows() == 2 ? value >> (32 * row) : value;
    EACH_LANE {
      buffer[row][lane] = word;
    }
  }
}

// Returns the lanes that DPP's masks let through. A row has 16 lanes, and a bank is four lanes of every row.
u64 unmasked_lanes(const Instruction& instruction) {
  constexpr u64 first_row = 0xFFFF;
  constexpr u64 first_bank = 0x000F000F000F000F;
  u64 in_rows = 0;
  u64 in_banks = 0;
  for (int index = 0; index < 4; ++index) {
    in_rows |= has_bit(instruction.row_mask, index) ? first_row << (16 * index) : 0;
    in_banks |= has_bit(instruction.bank_mask, index) ? first_bank << (4 * index) : 0;
  }
  return in_rows & in_banks;
}

// Gives each lane the value of another in its row of 16, which the low bits of its source name.
Row permute_within_rows(const Row& from, const i8* sources) {
  constexpr int row_lanes = 16;
  Row moved;
  for (int first = 0; first < lane_count; first += row_lanes) {
#ifdef __AVX512F__
    using Values = Vector<i32, row_lanes>;
    Vector<i8, row_lanes> indices;
    __builtin_memcpy(&indices, sources + first, sizeof(indices));
    *(Values*)(moved.lanes + first) =
        __builtin_ia32_permvarsi512(*(const Values*)(from.lanes + first), __builtin_convertvector(indices, Values));
#else
    for (int lane = first; lane < first + row_lanes; ++lane) {
      moved[lane] = from[first + (sources[lane] & (row_lanes - 1))];
    }
#endif
  }
  return moved;
}

// Applies DPP. A lane whose source is missing or inactive reads 0 under bound_ctrl, and otherwise is not written.
void move_across_lanes(Wave& wave, const Instruction& instruction, int rows, Row* buffer) {
  const Row* from = wave.v + instruction.src[0].index;
  const i8* sources = dpp_sources.lanes[instruction.dpp - 1];
  u64 active = wave.active();
  Lanes<i8> source_lanes;
  __builtin_memcpy(&source_lanes, sources, sizeof(source_lanes));
  u64 valid = mask_of(source_lanes >= 0);
  if (active != all_lanes) {
    EACH_LANE_OF (valid) {
      valid &= ~(u64(!has_bit(active, sources[lane])) << lane);
    }
  }
  for (int row = 0; row < rows; ++row) {
    buffer[row] = {};
    if (dpp_sources.stays_in_row[instruction.dpp - 1]) {
      write_row(buffer[row], permute_within_rows(from[row], sources), valid);
      continue;
    }
    EACH_LANE_OF (valid) {
      buffer[row][lane] = from[row][sources[lane]];
    }
  }
  wave.enabled &= unmasked_lanes(instruction) & (instruction.bound_ctrl ? all_lanes : valid);
}

// Applies op_sel, op_sel_hi, neg_lo and neg_hi to a packed source.
void arrange_halves(const Instruction& instruction, int index, Shape shape, Row* buffer) {
  u32 low_from = has_bit(instruction.op_sel, index);
  u32 high_from = has_bit(instruction.op_sel_hi, index);
  u32 low_sign = instruction.src[index].negate ? f32::sign : 0;
  u32 high_sign = has_bit(instruction.neg_hi, index) ? f32::sign : 0;
  if (shape.bytes == 8) {
    Row low = buffer[low_from];
    Row high = buffer[high_from];
    EACH_LANE {
      buffer[0][lane] = low[lane] ^ low_sign;
      buffer[1][lane] = high[lane] ^ high_sign;
    }
  } else {
    u32 signs = (low_sign >> 16) | high_sign;
    EACH_LANE {
      u32 low = (buffer[0][lane] >> (16 * low_from)) & 0xFFFF;
      u32 high = buffer[0][lane] >> (16 * high_from);
      buffer[0][lane] = (low | (high << 16)) ^ signs;
    }
  }
}

// Moves the byte or half that SDWA selects to the bottom, and extends it.
void extract_selected(const Operand& operand, Row& row) {
  u32 down = 32 - select_width(operand.select);
  u32 up = down - select_shift(operand.select);
  if (operand.sign_extend) {
    EACH_LANE {
      row[lane] = i32(row[lane] << up) >> down;
    }
  } else {
    EACH_LANE {
      row[lane] = (row[lane] << up) >> down;
    }
  }
}

// Applies abs and neg to the register that has the sign.
void apply_signs(const Operand& operand, Shape shape, Row& row) {
  u32 sign = f32::sign;
  if (shape.element_bytes == 2) {
    sign = shape.bytes == 2 ? 0x8000 : 0x80008000;
  }
  u32 cleared = operand.absolute ? sign : 0;
  u32 flipped = operand.negate ? sign : 0;
  EACH_LANE {
    row[lane] = (row[lane] & ~cleared) ^ flipped;
  }
}

// --- Results ---

// Applies omod and clamp to a result whose elements are of type T.
template <class T>
void scale_and_clamp(const Wave& wave, const Instruction& instruction, Row* result, int rows) {
  constexpr double omod_factors[] = {1, 2, 4, 0.5};
  double factor = omod_factors[instruction.omod];
  auto finish = [&](T value) -> T {
    double x = value * factor;
    bool stays_nan = __builtin_isnan(x) && !(wave.mode & mode_clamps_nan);
    if (!instruction.clamp || stays_nan) {
      return x;
    }
    return x > 0 ? min(x, 1.0) : 0;
  };
  EACH_LANE {
    if constexpr (sizeof(T) == 8) {
      put(result, lane, finish(View<T>{result}[lane]));
    } else if constexpr (sizeof(T) == 4) {
      for (int row = 0; row < rows; ++row) {
        put(result + row, lane, finish(bit_cast<T>(result[row][lane])));
      }
    } else {
      Pair<T> pair = bit_cast<Pair<T>>(result[0][lane]);
      put(result, lane, Pair<T>{finish(pair.low), finish(pair.high)});
    }
  }
}

// Moves a result to the byte or half that `select` names. `unused` says what the rest of the register gets.
void insert_selected(u8 select, u8 unused, const Row& destination, Row& result) {
  u32 shift = select_shift(select);
  u32 spare = 32 - select_width(select);
  u32 part = (~0u >> spare) << shift;
  u32 kept = unused == unused_preserve ? ~part : 0;
  u32 taken = unused == unused_sign_extend ? ~0u : part;
  EACH_LANE {
    u32 extended = i32(result[lane] << spare) >> spare;
    result[lane] = ((extended << shift) & taken) | (destination[lane] & kept);
  }
}

}  // namespace

void fetch(Wave& wave, const Instruction& instruction, int index, Shape shape, Row* buffer) {
  const Operand& operand = instruction.src[index];
  int rows = shape.rows();
  bool is_half_of_mixed = shape.kind == Kind::mixed && has_bit(instruction.op_sel_hi, index);
  if (shape.kind == Kind::mask) {
    spread_mask(wave.read(operand), buffer[0]);
    return;
  }
  if (operand.file != File::vector) {
    broadcast(wave, operand, shape, is_half_of_mixed, buffer);
  } else if (instruction.dpp && index == 0) {
    move_across_lanes(wave, instruction, rows, buffer);
  } else {
    for (int row = 0; row < rows; ++row) {
      buffer[row] = wave.v[operand.index + row];
    }
  }
  if (!instruction.modified) {
    return;
  }

  if (!(wave.mode & mode_keeps_input_denormals)) {
    flush_rows(instruction, shape, buffer);
  }
  if (instruction.packed && shape.bytes == 2 * shape.element_bytes) {
    arrange_halves(instruction, index, shape, buffer);
    return;
  }
  u32 half_shift = has_bit(instruction.op_sel, index) ? 16 : 0;
  if (operand.select < whole_dword) {
    extract_selected(operand, buffer[0]);
  } else if (shape.bytes < 4) {
    u32 shift = shape.bytes == 1 ? 8 * bits_at(instruction.op_sel, 1, 0) : half_shift;
    EACH_LANE {
      buffer[0][lane] >>= shift;
    }
  } else if (is_half_of_mixed) {
    EACH_LANE {
      put(buffer, lane, F16::decode((buffer[0][lane] >> half_shift) & 0xFFFF));
    }
  }
  if (operand.absolute || operand.negate) {
    apply_signs(operand, shape, buffer[rows - 1]);
  }
}

void write_row(Row& to, const Row& from, u64 lanes) {
  Lanes<u32> chosen = -__builtin_convertvector(bit_cast<Lanes<bool>>(lanes), Lanes<u32>);  // all ones, or 0
  to = bit_cast<Row>((bit_cast<Lanes<u32>>(from) & chosen) | (bit_cast<Lanes<u32>>(to) & ~chosen));
}

void commit(Wave& wave, const Instruction& instruction, Shape shape, Row* result) {
  Row* to = wave.v + instruction.dst.index;
  if (instruction.clamp || instruction.omod) {
    if (shape.kind == Kind::f16) {
      scale_and_clamp<F16>(wave, instruction, result, 1);
    } else if (shape.kind != Kind::real) {
      report(wave, instruction, Problem::unsupported);
      return;
    } else if (shape.element_bytes == 8) {
      scale_and_clamp<double>(wave, instruction, result, 2);
    } else {
      scale_and_clamp<float>(wave, instruction, result, shape.rows());
    }
  }
  if (!(wave.mode & mode_keeps_output_denormals)) {
    flush_rows(instruction, shape, result);
  }

  if (shape.bytes < 4 && instruction.keeps_rest) {
    // The top two bits of op_sel name the destination's byte, or the top bit its half.
    u8 select = shape.bytes == 1 ? bits_at(instruction.op_sel, 3, 2) : first_half + has_bit(instruction.op_sel, 3);
    insert_selected(select, unused_preserve, to[0], result[0]);
  } else if (instruction.dst.select < whole_dword) {
    insert_selected(instruction.dst.select, instruction.dst_unused, to[0], result[0]);
  }
  for (int row = 0; row < shape.rows(); ++row) {
    if (wave.enabled == all_lanes) {
      to[row] = result[row];
    } else {
      write_row(to[row], result[row], wave.enabled);
    }
  }
}

void commit_flags(Wave& wave, const Instruction& instruction, const Row& flags, bool is_compare) {
  u64 mask = mask_of(bit_cast<Lanes<u32>>(flags)) & wave.enabled;
  if (is_compare) {
    wave.write(instruction.dst, mask);
  }
  wave.write(instruction.carry, mask);  // For v_cmpx, this is EXEC.
}
