// Instructions that move values between lanes.
#include "lanes.h"

namespace {

// Returns one lane's value of a vector operand, or the value of any other.
u32 lane_of(Wave& wave, const Operand& operand, u32 lane) {
  return operand.file == File::vector ? wave.v[operand.index][lane] : wave.read(operand);
}

// Each lane takes the value of lane `source(lane)`, or 0 if that one is inactive.
template <class F>
void gather(Wave& wave, const Instruction& instruction, const Operand& values, F source) {
  u64 active = wave.active();
  Row result;
  EACH_LANE {
    u32 from = source(lane) % lane_count;
    result[lane] = has_bit(active, from) ? wave.v[values.index][from] : 0;
  }
  write_row(wave.v[instruction.dst.index], result, active);
}

// Returns the lane that `lane` reads in a ds_swizzle_b32. No value leaves its half of the wave.
u32 swizzle_source(u32 pattern, u32 lane) {
  constexpr u32 fft_mode = 0xE000;
  constexpr u32 rotate_mode = 0xC000;
  constexpr u32 quad_mode = 0x8000;
  u32 half = lane & 32;
  u32 mask = bits_at(pattern, 4, 0);
  u32 kept = lane & mask;
  if (pattern >= fft_mode) {
    u32 reversed = __builtin_bitreverse8(lane & 31) >> 3;
    return half | kept | (reversed >> __builtin_popcount(mask));
  }
  if (pattern >= rotate_mode) {
    u32 step = bits_at(pattern, 9, 5);
    u32 rotated = has_bit(pattern, 10) ? lane - step : lane + step;
    return half | kept | (rotated & ~mask & 31);
  }
  if (pattern & quad_mode) {
    return dpp_source(bits_at(pattern, 7, 0), lane);
  }
  u32 or_mask = bits_at(pattern, 9, 5);
  u32 xor_mask = bits_at(pattern, 14, 10);
  return half | ((kept | or_mask) ^ xor_mask);
}

// Exchanges the upper `size` lanes of each 2 * `size` in the destination with the lower ones of the source.
template <int size>
void swap_lanes(Wave& wave, const Instruction& instruction) {
  Row& first = wave.v[instruction.dst.index];
  Row& second = wave.v[instruction.src[0].index];
  Row new_first;
  Row new_second;
  EACH_LANE {
    bool is_upper = lane & size;
    new_first[lane] = is_upper ? second[lane ^ size] : first[lane];
    new_second[lane] = is_upper ? second[lane] : first[lane ^ size];
  }
  write_row(first, new_first, wave.active());
  write_row(second, new_second, wave.active());
}

void read_first_lane(Wave& wave, const Instruction& instruction) {
  u32 lane = wave.active() ? trailing_zeros(wave.active()) : 0;
  wave.write(instruction.dst, lane_of(wave, instruction.src[0], lane));
}

void read_lane(Wave& wave, const Instruction& instruction) {
  u32 lane = wave.read(instruction.src[1]) % lane_count;
  wave.write(instruction.dst, lane_of(wave, instruction.src[0], lane));
}

void write_lane(Wave& wave, const Instruction& instruction) {
  u32 lane = wave.read(instruction.src[1]) % lane_count;
  wave.v[instruction.dst.index][lane] = wave.read(instruction.src[0]);
}

void swap_registers(Wave& wave, const Instruction& instruction) {
  Row& first = wave.v[instruction.dst.index];
  Row& second = wave.v[instruction.src[0].index];
  Row old_first = first;
  write_row(first, second, wave.active());
  write_row(second, old_first, wave.active());
}

void swizzle(Wave& wave, const Instruction& instruction) {
  gather(wave, instruction, instruction.src[0], [&](int lane) { return swizzle_source(instruction.offset, lane); });
}

// Returns the lane that a lane's address names in a permute. Addresses count bytes.
u32 addressed_lane(Wave& wave, const Instruction& instruction, int lane) {
  u32 address = wave.v[instruction.src[0].index][lane] + instruction.offset;
  return address / 4 % lane_count;
}

// Each lane reads from the lane that it names.
void permute_backward(Wave& wave, const Instruction& instruction) {
  gather(wave, instruction, instruction.src[1], [&](int lane) { return addressed_lane(wave, instruction, lane); });
}

// Each lane writes to the lane that it names. A lane that none names gets 0.
void permute_forward(Wave& wave, const Instruction& instruction) {
  Row result{};
  EACH_LANE_OF (wave.active()) {
    result[addressed_lane(wave, instruction, lane)] = wave.v[instruction.src[1].index][lane];
  }
  write_row(wave.v[instruction.dst.index], result, wave.active());
}

}  // namespace

void define_cross_lane() {
  define("v_readfirstlane_b32", read_first_lane);
  define("v_readlane_b32", read_lane);
  define("v_writelane_b32", write_lane);
  define("v_swap_b32", swap_registers);
  define("v_permlane16_swap_b32", swap_lanes<16>);
  define("v_permlane32_swap_b32", swap_lanes<32>);
  define("ds_swizzle_b32", swizzle);
  define("ds_bpermute_b32", permute_backward);
  define("ds_permute_b32", permute_forward);
}
