// The scalar ALU and program control. An instruction that reads its destination has that as its last source.
#include "lanes.h"

namespace {

// A parameter of this type gets SCC, and uses no source.
struct Scc {
  u64 value;
};

template <class T>
T read_source(Wave& wave, const Instruction& instruction, int index) {
  if constexpr (__is_same(T, Scc)) {
    return {wave.s[scc]};
  } else {
    return T(wave.read(instruction.src[index]));
  }
}

template <auto f, class... T, int... N>
auto call_with_sources(Wave& wave, const Instruction& instruction, Types<T...>, Indices<int, N...>) {
  return f(read_source<T>(wave, instruction, N)...);
}

// The handler of a scalar instruction that computes `f`. A bool goes to SCC, and a Flagged result sets both SCC and
// the destination.
template <auto f>
void scalar(Wave& wave, const Instruction& instruction) {
  auto result = call_with_sources<f>(wave, instruction, Parameters<f>(), typename Parameters<f>::Positions());
  if constexpr (__is_same(decltype(result), bool)) {
    wave.s[scc] = result;
  } else if constexpr (requires { result.flag; }) {
    wave.write(instruction.dst, result.value);
    wave.s[scc] = result.flag;
  } else {
    wave.write(instruction.dst, result);
  }
}

// --- Arithmetic ---

// Returns a result that sets SCC if it is not zero.
template <class T>
Flagged<T> tested(T x) {
  return {x, x != 0};
}

// Returns the low 32 bits of a signed result, and whether it overflowed.
Flagged<i32> with_overflow(i64 x) { return {i32(x), x != i32(x)}; }

// Repeats each bit.
u64 replicate_bits(u32 x) {
  u64 doubled = 0;
  for (int bit = 0; bit < 32; ++bit) {
    if (has_bit(x, bit)) {
      doubled |= u64(0b11) << (2 * bit);
    }
  }
  return doubled;
}

// Sets EXEC to f(source, EXEC), and the destination to the old EXEC.
template <auto f>
void save_exec(Wave& wave, const Instruction& instruction) {
  u64 before = wave.active();
  u64 after = f(wave.read(instruction.src[0]), before);
  wave.write(instruction.dst, before);
  wave.set_pair(exec, after);
  wave.s[scc] = after != 0;
}

// Sets both EXEC and the destination to f(source, EXEC).
template <auto f>
void write_exec(Wave& wave, const Instruction& instruction) {
  save_exec<f>(wave, instruction);
  wave.write(instruction.dst, wave.active());
}

template <auto f>
void define_logic(const char* name) {
  define("s_*_b32", scalar<[](u32 a, u32 b) { return tested<u32>(f(a, b)); }>, name);
  define("s_*_b64", scalar<[](u64 a, u64 b) { return tested(f(a, b)); }>, name);
  define("s_*_saveexec_b64", save_exec<f>, name);
  define("s_*_wrexec_b64", write_exec<f>, name);
}

template <class T>
void define_bits(const char* type) {
  constexpr u32 last = 8 * sizeof(T) - 1;
  define("s_mov_*", scalar<[](T a) { return a; }>, type);
  define("s_cmov_*", scalar<[](T a, T old, Scc set) { return set.value ? a : old; }>, type);
  define("s_cselect_*", scalar<[](T a, T b, Scc set) { return set.value ? a : b; }>, type);
  define("s_not_*", scalar<[](T a) { return tested(~a); }>, type);
  define("s_lshl_*", scalar<[](T a, u32 b) { return tested(a << (b & last)); }>, type);
  define("s_lshr_*", scalar<[](T a, u32 b) { return tested(a >> (b & last)); }>, type);
  define("s_bfm_*", scalar<[](u32 a, u32 b) { return ((T(1) << (a & last)) - 1) << (b & last); }>, type);
  define("s_brev_*", scalar<[](T a) { return T(__builtin_bitreverse64(a) >> (63 - last)); }>, type);
  define("s_bcnt0_i32_*", scalar<[](T a) { return tested(__builtin_popcountg(T(~a))); }>, type);
  define("s_bcnt1_i32_*", scalar<[](T a) { return tested(__builtin_popcountg(a)); }>, type);
  define("s_ff0_i32_*", scalar<[](T a) { return trailing_zeros<T>(~a); }>, type);
  define("s_ff1_i32_*", scalar<trailing_zeros<T>>, type);
  define("s_flbit_i32_*", scalar<leading_zeros<T>>, type);
  define("s_bitset0_*", scalar<[](u32 a, T old) { return old & ~(T(1) << (a & last)); }>, type);
  define("s_bitset1_*", scalar<[](u32 a, T old) { return old | (T(1) << (a & last)); }>, type);
  define("s_bitcmp0_*", scalar<[](T a, u32 b) { return !has_bit(a, b & last); }>, type);
  define("s_bitcmp1_*", scalar<[](T a, u32 b) { return has_bit(a, b & last); }>, type);
}

template <class T>
void define_numbers(const char* type) {
  constexpr u32 last = 8 * sizeof(T) - 1;
  define("s_cmp{,k}_eq_*", scalar<[](T a, T b) { return a == b; }>, type);
  define("s_cmp{,k}_lg_*", scalar<[](T a, T b) { return a != b; }>, type);
  define("s_cmp{,k}_gt_*", scalar<[](T a, T b) { return a > b; }>, type);
  define("s_cmp{,k}_ge_*", scalar<[](T a, T b) { return a >= b; }>, type);
  define("s_cmp{,k}_lt_*", scalar<[](T a, T b) { return a < b; }>, type);
  define("s_cmp{,k}_le_*", scalar<[](T a, T b) { return a <= b; }>, type);
  define("s_min_*", scalar<[](T a, T b) { return Flagged<T>{min(a, b), a < b}; }>, type);
  define("s_max_*", scalar<[](T a, T b) { return Flagged<T>{max(a, b), a >= b}; }>, type);
  define("s_ashr_*", scalar<[](T a, u32 b) { return tested(a >> (b & last)); }>, type);
  define("s_bfe_*", scalar<[](T a, u32 b) { return tested(bit_field(a, b & last, bits_at(b, 22, 16))); }>, type);
}

void define_arithmetic() {
  define("s_movk_i32", scalar<[](u32 a) { return a; }>);
  define("s_cmovk_i32", scalar<[](u32 a, u32 old, Scc set) { return set.value ? a : old; }>);
  define("s_add_u32", scalar<[](u32 a, u32 b) { return with_carry(u64(a) + b); }>);
  define("s_sub_u32", scalar<[](u32 a, u32 b) { return with_carry(u64(a) - b); }>);
  define("s_addc_u32", scalar<[](u32 a, u32 b, Scc carry) { return with_carry(u64(a) + b + carry.value); }>);
  define("s_subb_u32", scalar<[](u32 a, u32 b, Scc carry) { return with_carry(u64(a) - b - carry.value); }>);
  define("s_add{,k}_i32", scalar<[](i32 a, i32 b) { return with_overflow(i64(a) + b); }>);
  define("s_sub_i32", scalar<[](i32 a, i32 b) { return with_overflow(i64(a) - b); }>);
  define("s_mul{,k}_i32", scalar<[](u32 a, u32 b) { return a * b; }>);
  define("s_mul_hi_u32", scalar<[](u32 a, u32 b) { return (u64(a) * b) >> 32; }>);
  define("s_mul_hi_i32", scalar<[](i32 a, i32 b) { return (i64(a) * b) >> 32; }>);
  define("s_lshl1_add_u32", scalar<[](u32 a, u32 b) { return with_carry((u64(a) << 1) + b); }>);
  define("s_lshl2_add_u32", scalar<[](u32 a, u32 b) { return with_carry((u64(a) << 2) + b); }>);
  define("s_lshl3_add_u32", scalar<[](u32 a, u32 b) { return with_carry((u64(a) << 3) + b); }>);
  define("s_lshl4_add_u32", scalar<[](u32 a, u32 b) { return with_carry((u64(a) << 4) + b); }>);
  define("s_abs_i32", scalar<[](i32 a) { return tested(max(a, -a)); }>);
  define("s_absdiff_i32", scalar<[](i32 a, i32 b) { return tested(max(a - b, b - a)); }>);
  define("s_sext_i32_i8", scalar<[](i8 a) { return i32(a); }>);
  define("s_sext_i32_i16", scalar<[](i16 a) { return i32(a); }>);
  define("s_flbit_i32", scalar<[](i32 a) { return leading_zeros<u32>(a ^ (a >> 31)); }>);
  define("s_flbit_i32_i64", scalar<[](i64 a) { return leading_zeros<u64>(a ^ (a >> 63)); }>);
  define("s_pack_ll_b32_b16", scalar<[](u32 a, u32 b) { return (a & 0xFFFF) | (b << 16); }>);
  define("s_pack_lh_b32_b16", scalar<[](u32 a, u32 b) { return (a & 0xFFFF) | (b & 0xFFFF0000); }>);
  define("s_pack_hh_b32_b16", scalar<[](u32 a, u32 b) { return (a >> 16) | (b & 0xFFFF0000); }>);
  define("s_bitreplicate_b64_b32", scalar<replicate_bits>);
}

// --- Program control ---

template <auto taken>
void branch(Wave& wave, const Instruction& instruction) {
  constexpr u32 turns_between_watches = 1024;
  if (!taken(wave)) {
    return;
  }
  bool has_target = instruction.offset1;
  if (!has_target) {
    report(wave, instruction, Problem::wild_jump);
    return;
  }
  wave.next += instruction.offset;
  if (instruction.offset >= 0) {
    return;
  }
  ++wave.backward_branches;
  if (wave.backward_branches % turns_between_watches == 0 || wave.watched == &instruction) {
    watch_loop(wave, instruction);
  }
}

// Returns the address after an instruction of one word.
u64 next_address(const Instruction& instruction) { return instruction.address + 4; }

void get_pc(Wave& wave, const Instruction& instruction) { wave.write(instruction.dst, next_address(instruction)); }

// s_setpc_b64 is the same without a destination.
void swap_pc(Wave& wave, const Instruction& instruction) {
  jump(wave, instruction, wave.read(instruction.src[0]));
  get_pc(wave, instruction);
}

void call(Wave& wave, const Instruction& instruction) {
  u64 words = instruction.src[0].value;
  jump(wave, instruction, next_address(instruction) + 4 * words);
  get_pc(wave, instruction);
}

void end_program(Wave& wave, const Instruction&) {
  if (wave.cached_scalar_store) {
    report(wave, *wave.cached_scalar_store, Problem::lost_scalar_store);
  }
  wait_for(wave, 0, 0);
  wave.state = Wave::ended;
}

void barrier(Wave& wave, const Instruction&) { wave.state = Wave::at_barrier; }

void wait_count(Wave& wave, const Instruction& instruction) { wait_for(wave, instruction.offset, instruction.offset1); }

void trap(Wave& wave, const Instruction& instruction) {
  constexpr u64 debug_trap = 3;  // After this one, a wave goes on if no debugger is there.
  if (instruction.src[0].value != debug_trap) {
    report(wave, instruction, Problem::trap);
  }
}

// A wave that has called printf sleeps until the host has answered.
void sleep(Wave& wave, const Instruction&) {
  if (ServeHostCalls serve = wave.group->launch->serve_host_calls) {
    serve();
  }
  wave.state = Wave::yielded;
}

void do_nothing(Wave&, const Instruction&) {}

void define_control() {
  define("s_branch", branch<[](Wave&) { return true; }>);
  define("s_cbranch_scc0", branch<[](Wave& wave) { return !wave.s[scc]; }>);
  define("s_cbranch_scc1", branch<[](Wave& wave) { return wave.s[scc]; }>);
  define("s_cbranch_vccz", branch<[](Wave& wave) { return !wave.pair(vcc); }>);
  define("s_cbranch_vccnz", branch<[](Wave& wave) { return wave.pair(vcc); }>);
  define("s_cbranch_execz", branch<[](Wave& wave) { return !wave.active(); }>);
  define("s_cbranch_execnz", branch<[](Wave& wave) { return wave.active(); }>);
  define("s_getpc_b64", get_pc);
  define("s_{set,swap}pc_b64", swap_pc);
  define("s_call_b64", call);
  define("s_endpgm", end_program);
  define("s_barrier", barrier);
  define("s_waitcnt", wait_count);
  define("s_trap s_sethalt", trap);
  define("s_sleep", sleep);
  define("{s,v,ds}_nop", do_nothing);
  // Priorities and tracing change no result.
  define("s_{setprio,wakeup,incperflevel,decperflevel,ttracedata,sendmsg} v_clrexcp", do_nothing);
  // No value is ever stale in the instruction cache or the scalar cache.
  define("s_icache_inv s_dcache_inv{,_vol}", do_nothing);
}

// --- Hardware registers and indexing ---

// The bits of a hardware register that s_getreg or s_setreg names.
struct HardwareField {
  u32 number;
  u32 first_bit;
  u32 width;

  HardwareField(u32 selector)
      : number(bits_at(selector, 5, 0)), first_bit(bits_at(selector, 10, 6)), width(bits_at(selector, 15, 11) + 1) {}
};

// Only MODE has a state. Of the registers that say where a wave runs, XCC_ID follows the workgroup and the rest are 0.
void get_register(Wave& wave, const Instruction& instruction) {
  HardwareField field(instruction.src[0].value);
  u32 value = 0;
  if (field.number == hardware_mode) {
    value = wave.mode;
  } else if (field.number == hardware_xcc_id) {
    value = wave.group->id % chiplets;
  }
  wave.write(instruction.dst, bit_field(value, field.first_bit, field.width));
}

void set_register(Wave& wave, const Instruction& instruction) {
  HardwareField field(instruction.src[0].value);
  u32 mask = (~0u >> (32 - field.width)) << field.first_bit;
  u32 value = wave.read(instruction.src[1]) << field.first_bit;
  wave.mode = (wave.mode & ~mask) | (value & mask);
  if (field.number != hardware_mode || (wave.mode & mode_rounding)) {
    report(wave, instruction, Problem::unsupported);
  }
}

void set_vskip(Wave& wave, const Instruction& instruction) {
  u32 bit = wave.read(instruction.src[1]) % 32;
  if (has_bit(wave.read(instruction.src[0]), bit)) {
    wave.mode |= mode_skips_vectors;
  } else {
    wave.mode &= ~mode_skips_vectors;
  }
}

// The clock moves only when it is read, so that every run gives the same.
void read_clock(Wave& wave, const Instruction& instruction) {
  constexpr u64 ticks_for_each_read = 64;
  wave.clock += ticks_for_each_read;
  wave.write(instruction.dst, wave.clock);
}

void set_index(Wave& wave, const Instruction& instruction) {
  wave.s[m0] = (wave.s[m0] & ~m0_index) | (wave.read(instruction.src[0]) & m0_index);
}

void choose_indexed_operands(Wave& wave, u32 operands) {
  wave.s[m0] = (wave.s[m0] & ~m0_operands) | ((operands << m0_operands_shift) & m0_operands);
}

void set_index_mode(Wave& wave, const Instruction& instruction) {
  choose_indexed_operands(wave, instruction.src[0].value);
}

void start_indexing(Wave& wave, const Instruction& instruction) {
  set_index(wave, instruction);
  choose_indexed_operands(wave, instruction.src[1].value);
  wave.indexing = true;
}

void stop_indexing(Wave& wave, const Instruction&) { wave.indexing = false; }

void move_from_relative(Wave& wave, const Instruction& instruction) {
  u32 from = (instruction.src[0].index + wave.s[m0]) % scalar_registers;
  wave.write(instruction.dst, wave.pair(from));
}

void move_to_relative(Wave& wave, const Instruction& instruction) {
  Operand to = instruction.dst;
  to.index = (to.index + wave.s[m0]) % scalar_registers;
  wave.write(to, wave.read(instruction.src[0]));
}

void define_state() {
  define("s_getreg_b32", get_register);
  define("s_setreg{,_imm32}_b32", set_register);
  define("s_setvskip", set_vskip);
  define("s_mem{,real}time", read_clock);
  define("s_set_gpr_idx_on", start_indexing);
  define("s_set_gpr_idx_off", stop_indexing);
  define("s_set_gpr_idx_idx", set_index);
  define("s_set_gpr_idx_mode", set_index_mode);
  define("s_movrels_b{32,64}", move_from_relative);
  define("s_movreld_b{32,64}", move_to_relative);
}

}  // namespace

void define_scalar() {
  define_logic<[](u64 a, u64 b) { return a & b; }>("and");
  define_logic<[](u64 a, u64 b) { return a | b; }>("or");
  define_logic<[](u64 a, u64 b) { return a ^ b; }>("xor");
  define_logic<[](u64 a, u64 b) { return ~a & b; }>("andn1");
  define_logic<[](u64 a, u64 b) { return a & ~b; }>("andn2");
  define_logic<[](u64 a, u64 b) { return ~a | b; }>("orn1");
  define_logic<[](u64 a, u64 b) { return a | ~b; }>("orn2");
  define_logic<[](u64 a, u64 b) { return ~(a & b); }>("nand");
  define_logic<[](u64 a, u64 b) { return ~(a | b); }>("nor");
  define_logic<[](u64 a, u64 b) { return ~(a ^ b); }>("xnor");
  define_bits<u32>("b32");
  define_bits<u64>("b64");
  define_numbers<i32>("i32");
  define_numbers<u32>("u32");
  define_numbers<i64>("i64");
  define_numbers<u64>("u64");
  define_arithmetic();
  define_control();
  define_state();
}
