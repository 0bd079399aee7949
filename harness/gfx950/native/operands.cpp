// What happens to a vector instruction's sources and result on their way: DPP, SDWA, op_sel, signs, omod and clamp.
#include "lanes.h"

int dpp_source(u32 control, int lane) {
  int row = lane & ~15, column = lane & 15, step = control & 15;
  if (control < 0x100) return lane & ~3 | control >> 2 * (lane & 3) & 3;  // quad_perm
  switch (control >> 4) {
    case 0x10: return column + step < 16 ? lane + step : -1;  // row_shl
    case 0x11: return column >= step ? lane - step : -1;      // row_shr
    case 0x12: return row | (column - step) & 15;             // row_ror
    case 0x15: return row | step;                             // row_newbcast
  }
  switch (control) {
    case 0x130: return lane < 63 ? lane + 1 : -1;  // wave_shl
    case 0x134: return (lane + 1) & 63;            // wave_rol
    case 0x138: return lane - 1;                   // wave_shr
    case 0x13C: return (lane - 1) & 63;            // wave_ror
    case 0x140: return lane ^ 15;                  // row_mirror
    case 0x141: return lane ^ 7;                   // row_half_mirror
    case 0x142: return row - 1;                    // row_bcast:15
    case 0x143: return lane < 32 ? -1 : 31;        // row_bcast:31
  }
  return -1;
}

namespace {

// A lane whose source is missing or inactive reads 0 under bound_ctrl, and otherwise is not written.
void move_across_lanes(Wave& wave, const Instruction& instruction, int rows, Row* buffer) {
  const Row* from = wave.v + instruction.src[0].index;
  u64 active = wave.active(), written = 0;
  EACH_LANE {
    int source = dpp_source(instruction.dpp - 1, lane);
    bool valid = source >= 0 && active >> source & 1;
    for (int row = 0; row < rows; ++row) buffer[row][lane] = valid ? from[row][source] : 0;
    u64 unmasked = instruction.row_mask >> lane / 16 & instruction.bank_mask >> lane / 4 % 4 & 1;
    written |= (unmasked & (valid || instruction.bound_ctrl)) << lane;
  }
  wave.enabled &= written;
}

u32 select_shift(u8 select) { return select < 4 ? 8 * select : 16 * (select - 4); }
u32 select_width(u8 select) { return select < 4 ? 8 : 16; }

void arrange_halves(const Instruction& instruction, int index, Shape shape, Row* buffer) {
  u32 low = instruction.op_sel >> index & 1, high = instruction.op_sel_hi >> index & 1;
  u32 low_sign = u32(instruction.src[index].negate) << 31, high_sign = u32(instruction.neg_hi >> index) << 31;
  if (shape.bytes == 8) {
    Row first = buffer[low], second = buffer[high];
    EACH_LANE buffer[0][lane] = first[lane] ^ low_sign, buffer[1][lane] = second[lane] ^ high_sign;
  } else {
    u32 signs = low_sign >> 16 | high_sign;
    EACH_LANE buffer[0][lane] = (buffer[0][lane] >> 16 * low & 0xFFFF | buffer[0][lane] >> 16 * high << 16) ^ signs;
  }
}

template <class T>
void scale_and_clamp(const Wave& wave, const Instruction& instruction, Row* result, int rows) {
  double factor = instruction.omod == 3 ? 0.5 : 1 << instruction.omod;
  auto finish = [&](T value) -> T {
    double x = value * factor;
    if (!instruction.clamp || (x != x && !(wave.mode & mode_clamps_nan))) return x;
    return x > 0 ? least(x, 1.0) : 0;
  };
  EACH_LANE {
    if constexpr (sizeof(T) == 8) put(result, lane, finish(View<T>{result}[lane]));
    else if constexpr (sizeof(T) == 4)
      for (int row = 0; row < rows; ++row) put(result + row, lane, finish(as<T>(result[row][lane])));
    else
      put(result, lane, Pair<T>{finish(as<Pair<T>>(result[0][lane]).low), finish(as<Pair<T>>(result[0][lane]).high)});
  }
}

void flush_rows(const Instruction& instruction, Shape shape, Row* rows) {
  if (!instruction.flushes || shape.kind != Kind::real || shape.element_bytes != 4) return;
  for (int row = 0; row < shape.rows(); ++row) EACH_LANE put(rows + row, lane, flush_denormal(as<float>(rows[row][lane])));
}

}  // namespace

void fetch(Wave& wave, const Instruction& instruction, int index, Shape shape, Row* buffer) {
  const Operand& operand = instruction.src[index];
  int rows = shape.rows();
  bool half_of_mixed = shape.kind == Kind::mixed && instruction.op_sel_hi >> index & 1;
  if (shape.kind == Kind::mask) {
    u64 bits = wave.read(operand);
    EACH_LANE buffer[0][lane] = u32(lane < 32 ? bits : bits >> 32) >> lane % 32 & 1;
    return;
  }
  if (operand.file != File::vector) {
    u64 value = wave.read(operand);
    if (operand.file == File::inline_float) {
      if (shape.kind == Kind::f16 || half_of_mixed) value = F16(as<float>(u32(value))).bits;
      if (shape.kind == Kind::bf16) value = BF16(as<float>(u32(value))).bits;
    }
    for (int row = 0; row < rows; ++row) {
      u32 word = rows == 2 ? value >> 32 * row : value;
      EACH_LANE buffer[row][lane] = word;
    }
  } else if (instruction.dpp && index == 0) {
    move_across_lanes(wave, instruction, rows, buffer);
  } else {
    for (int row = 0; row < rows; ++row) buffer[row] = wave.v[operand.index + row];
  }
  if (!instruction.modified) return;

  if (!(wave.mode & mode_keeps_input_denormals)) flush_rows(instruction, shape, buffer);
  if (instruction.packed && shape.bytes == 2 * shape.element_bytes) {
    return arrange_halves(instruction, index, shape, buffer);
  }
  u32 half = instruction.op_sel >> index & 1;
  if (operand.select < whole_dword) {
    u32 up = 32 - select_shift(operand.select) - select_width(operand.select), down = 32 - select_width(operand.select);
    if (operand.sign_extend) EACH_LANE buffer[0][lane] = i32(buffer[0][lane] << up) >> down;
    else EACH_LANE buffer[0][lane] = buffer[0][lane] << up >> down;
  } else if (shape.bytes < 4) {
    u32 shift = shape.bytes == 1 ? 8 * (instruction.op_sel & 3) : 16 * half;
    EACH_LANE buffer[0][lane] >>= shift;
  } else if (half_of_mixed) {
    EACH_LANE put(buffer, lane, F16::decode(buffer[0][lane] >> 16 * half & 0xFFFF));
  }
  if (operand.absolute | operand.negate) {
    u32 sign = shape.element_bytes != 2 ? 0x80000000 : shape.bytes == 2 ? 0x8000 : 0x80008000;
    u32 keep = ~(sign * operand.absolute), flip = sign * operand.negate;
    EACH_LANE buffer[rows - 1][lane] = buffer[rows - 1][lane] & keep ^ flip;
  }
}

void write_row(Row& to, const Row& from, u64 lanes) {
  using Lanes = Vector<u32, lane_count>;
  Lanes chosen = -__builtin_convertvector(as<Vector<bool, lane_count>>(lanes), Lanes);
  to = as<Row>(as<Lanes>(from) & chosen | as<Lanes>(to) & ~chosen);
}

void commit(Wave& wave, const Instruction& instruction, Shape shape, Row* result) {
  Row* to = wave.v + instruction.dst.index;
  if (instruction.clamp | instruction.omod) {
    if (shape.kind == Kind::f16) scale_and_clamp<F16>(wave, instruction, result, 1);
    else if (shape.kind != Kind::real) return report(wave, instruction, Problem::unsupported);
    else if (shape.element_bytes == 8) scale_and_clamp<double>(wave, instruction, result, 2);
    else scale_and_clamp<float>(wave, instruction, result, shape.rows());
  }
  if (!(wave.mode & mode_keeps_output_denormals)) flush_rows(instruction, shape, result);
  u8 select = instruction.dst.select, unused = instruction.dst_unused;
  constexpr u8 extend = 1, preserve = 2;
  if (shape.bytes < 4 && instruction.keeps_rest)
    select = shape.bytes == 1 ? instruction.op_sel >> 2 : 4 + (instruction.op_sel >> 3), unused = preserve;
  if (select < whole_dword) {
    u32 shift = select_shift(select), spare = 32 - select_width(select), part = ~0u >> spare << shift;
    u32 kept = unused == preserve ? ~part : 0, taken = unused == extend ? ~0u : part;
    EACH_LANE result[0][lane] = (i32(result[0][lane] << spare) >> spare << shift) & taken | to[0][lane] & kept;
  }
  for (int row = 0; row < shape.rows(); ++row) {
    if (wave.enabled == all_lanes) to[row] = result[row];
    else write_row(to[row], result[row], wave.enabled);
  }
}

void commit_flags(Wave& wave, const Instruction& instruction, const Row& flags, bool is_compare) {
  auto set = __builtin_convertvector(as<Vector<u32, lane_count>>(flags), Vector<bool, lane_count>);
  u64 mask = as<u64>(set) & wave.enabled;
  if (is_compare) wave.write(instruction.dst, mask);
  wave.write(instruction.carry, mask);  // for v_cmpx, EXEC
}
