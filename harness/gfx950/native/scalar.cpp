// The scalar ALU and program control. One that reads its destination has that as its last source.
#include "lanes.h"

namespace {

struct Scc {
  u64 value;
};

// A Flagged result sets SCC, and a bool sets nothing else.
template <auto f>
void scalar(Wave& wave, const Instruction& instruction) {
  auto result = [&]<class... T>(Types<T...>) {
    return [&]<int... N>(Indices<int, N...>) {
      return f(T(__is_same(T, Scc) ? wave.s[scc] : wave.read(instruction.src[N]))...);
    }(UpTo<sizeof...(T)>());
  }(decltype(parameters(+f))());
  if constexpr (__is_same(decltype(result), bool)) wave.s[scc] = result;
  else if constexpr (requires { result.flag; }) wave.write(instruction.dst, result.value), wave.s[scc] = result.flag;
  else wave.write(instruction.dst, result);
}

template <class T>
Flagged<T> tested(T x) {
  return {x, x != 0};
}
Flagged<u32> carried(u64 x) { return {u32(x), x >> 32 != 0}; }
Flagged<i32> overflowed(i64 x) { return {i32(x), x != i32(x)}; }

template <auto f>
void save_exec(Wave& wave, const Instruction& instruction) {
  u64 before = wave.active(), after = f(wave.read(instruction.src[0]), before);
  wave.write(instruction.dst, before), wave.set_pair(exec, after), wave.s[scc] = after != 0;
}

template <auto f>
void write_exec(Wave& wave, const Instruction& instruction) {
  save_exec<f>(wave, instruction), wave.write(instruction.dst, wave.active());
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
  define("s_bitset1_*", scalar<[](u32 a, T old) { return old | T(1) << (a & last); }>, type);
  define("s_bitcmp0_*", scalar<[](T a, u32 b) { return !(a >> (b & last) & 1); }>, type);
  define("s_bitcmp1_*", scalar<[](T a, u32 b) { return bool(a >> (b & last) & 1); }>, type);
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
  define("s_min_*", scalar<[](T a, T b) { return Flagged<T>{least(a, b), a < b}; }>, type);
  define("s_max_*", scalar<[](T a, T b) { return Flagged<T>{greatest(a, b), a >= b}; }>, type);
  define("s_ashr_*", scalar<[](T a, u32 b) { return tested(a >> (b & last)); }>, type);
  define("s_bfe_*", scalar<[](T a, u32 b) { return tested(bit_field(a, b & last, b >> 16 & 127)); }>, type);
}

void define_arithmetic() {
  define("s_movk_i32", scalar<[](u32 a) { return a; }>);
  define("s_cmovk_i32", scalar<[](u32 a, u32 old, Scc set) { return set.value ? a : old; }>);
  define("s_add_u32", scalar<[](u32 a, u32 b) { return carried(u64(a) + b); }>);
  define("s_sub_u32", scalar<[](u32 a, u32 b) { return carried(u64(a) - b); }>);
  define("s_addc_u32", scalar<[](u32 a, u32 b, Scc carry) { return carried(u64(a) + b + carry.value); }>);
  define("s_subb_u32", scalar<[](u32 a, u32 b, Scc carry) { return carried(u64(a) - b - carry.value); }>);
  define("s_add{,k}_i32", scalar<[](i32 a, i32 b) { return overflowed(i64(a) + b); }>);
  define("s_sub_i32", scalar<[](i32 a, i32 b) { return overflowed(i64(a) - b); }>);
  define("s_mul{,k}_i32", scalar<[](u32 a, u32 b) { return a * b; }>);
  define("s_mul_hi_u32", scalar<[](u32 a, u32 b) { return u64(a) * b >> 32; }>);
  define("s_mul_hi_i32", scalar<[](i32 a, i32 b) { return i64(a) * b >> 32; }>);
  define("s_lshl1_add_u32", scalar<[](u32 a, u32 b) { return carried((u64(a) << 1) + b); }>);
  define("s_lshl2_add_u32", scalar<[](u32 a, u32 b) { return carried((u64(a) << 2) + b); }>);
  define("s_lshl3_add_u32", scalar<[](u32 a, u32 b) { return carried((u64(a) << 3) + b); }>);
  define("s_lshl4_add_u32", scalar<[](u32 a, u32 b) { return carried((u64(a) << 4) + b); }>);
  define("s_abs_i32", scalar<[](i32 a) { return tested(greatest(a, -a)); }>);
  define("s_absdiff_i32", scalar<[](i32 a, i32 b) { return tested(greatest(a - b, b - a)); }>);
  define("s_sext_i32_i8", scalar<[](i8 a) { return i32(a); }>);
  define("s_sext_i32_i16", scalar<[](i16 a) { return i32(a); }>);
  define("s_flbit_i32", scalar<[](i32 a) { return leading_zeros<u32>(a ^ a >> 31); }>);
  define("s_flbit_i32_i64", scalar<[](i64 a) { return leading_zeros<u64>(a ^ a >> 63); }>);
  define("s_pack_ll_b32_b16", scalar<[](u32 a, u32 b) { return a & 0xFFFF | b << 16; }>);
  define("s_pack_lh_b32_b16", scalar<[](u32 a, u32 b) { return a & 0xFFFF | b & 0xFFFF0000; }>);
  define("s_pack_hh_b32_b16", scalar<[](u32 a, u32 b) { return a >> 16 | b & 0xFFFF0000; }>);
  define("s_bitreplicate_b64_b32", scalar<[](u32 a) {
           u64 doubled = 0;
           for (int bit = 0; bit < 32; ++bit) doubled |= u64(a >> bit & 1) * 3 << 2 * bit;
           return doubled;
         }>);
}

template <auto taken>
void branch(Wave& wave, const Instruction& instruction) {
  if (!taken(wave)) return;
  if (!instruction.offset1) return report(wave, instruction, Problem::wild_jump);
  wave.next += instruction.offset;
  if (instruction.offset < 0 && (++wave.branches % 1024 == 0 || wave.watched == &instruction))
    watch_loop(wave, instruction);
}

void define_control() {
  define("s_branch", branch<[](Wave&) { return true; }>);
  define("s_cbranch_scc0", branch<[](Wave& wave) { return !wave.s[scc]; }>);
  define("s_cbranch_scc1", branch<[](Wave& wave) { return wave.s[scc]; }>);
  define("s_cbranch_vccz", branch<[](Wave& wave) { return !wave.pair(vcc); }>);
  define("s_cbranch_vccnz", branch<[](Wave& wave) { return wave.pair(vcc); }>);
  define("s_cbranch_execz", branch<[](Wave& wave) { return !wave.active(); }>);
  define("s_cbranch_execnz", branch<[](Wave& wave) { return wave.active(); }>);
  define("s_getpc_b64", [](Wave& wave, const Instruction& i) { wave.write(i.dst, i.address + 4); });
  define("s_{set,swap}pc_b64", [](Wave& wave, const Instruction& i) {
    jump(wave, i, wave.read(i.src[0])), wave.write(i.dst, i.address + 4);
  });
  define("s_call_b64", [](Wave& wave, const Instruction& i) {
    jump(wave, i, i.address + 4 + 4 * i.src[0].value), wave.write(i.dst, i.address + 4);
  });
  define("s_endpgm", [](Wave& wave, const Instruction&) {
    if (wave.cached_scalar_store) report(wave, *wave.cached_scalar_store, Problem::lost_scalar_store);
    wait_for(wave, 0, 0);
    wave.state = Wave::ended;
  });
  define("s_barrier", [](Wave& wave, const Instruction&) { wave.state = Wave::at_barrier; });
  define("s_waitcnt", [](Wave& wave, const Instruction& i) { wait_for(wave, i.offset, i.offset1); });
  define("s_trap s_sethalt", [](Wave& wave, const Instruction& i) {
    constexpr u64 debug_trap = 3;  // which goes on when no debugger is there
    if (i.src[0].value != debug_trap) report(wave, i, Problem::trap);
  });
  define("s_sleep", [](Wave& wave, const Instruction&) {
    if (auto serve = wave.group->launch->serve_host_calls) serve();
    wave.state = Wave::yielded;
  });
  // Priorities and tracing change no result, and no value is ever stale in the instruction or scalar cache.
  define(
      "s_{nop,setprio,wakeup,icache_inv,incperflevel,decperflevel,ttracedata,sendmsg} {v,ds}_nop v_clrexcp "
      "s_dcache_inv{,_vol}",
      [](Wave&, const Instruction&) {});
}

// Only MODE has a state. Of the registers that say where a wave runs, XCC_ID follows the workgroup and the rest are 0.
void define_state() {
  static constexpr u32 mode = 1, xcc_id = 20;
  define("s_getreg_b32", [](Wave& wave, const Instruction& i) {
    u32 field = i.src[0].value, value = (field & 63) == mode     ? wave.mode
                                        : (field & 63) == xcc_id ? wave.group->id % 8
                                                                 : 0;
    wave.write(i.dst, bit_field(value, field >> 6 & 31, (field >> 11 & 31) + 1));
  });
  define("s_setreg{,_imm32}_b32", [](Wave& wave, const Instruction& i) {
    u32 field = i.src[0].value, from = field >> 6 & 31, part = ~0u >> (31 - (field >> 11 & 31)) << from;
    wave.mode = wave.mode & ~part | wave.read(i.src[1]) << from & part;
    if ((field & 63) != mode || wave.mode & mode_rounding) report(wave, i, Problem::unsupported);
  });
  define("s_setvskip", [](Wave& wave, const Instruction& i) {
    bool skips = wave.read(i.src[0]) >> wave.read(i.src[1]) % 32 & 1;
    wave.mode = skips ? wave.mode | mode_skips_vectors : wave.mode & ~mode_skips_vectors;
  });
  define("s_mem{,real}time", [](Wave& wave, const Instruction& i) { wave.write(i.dst, wave.clock += 64); });
  define("s_set_gpr_idx_on", [](Wave& wave, const Instruction& i) {
    wave.s[m0] = wave.s[m0] & ~0xF0FF | wave.read(i.src[0]) & 0xFF | (i.src[1].value & 15) << 12, wave.indexing = true;
  });
  define("s_set_gpr_idx_off", [](Wave& wave, const Instruction&) { wave.indexing = false; });
  define("s_set_gpr_idx_idx",
         [](Wave& wave, const Instruction& i) { wave.s[m0] = wave.s[m0] & ~0xFF | wave.read(i.src[0]) & 0xFF; });
  define("s_set_gpr_idx_mode",
         [](Wave& wave, const Instruction& i) { wave.s[m0] = wave.s[m0] & ~0xF000 | (i.src[0].value & 15) << 12; });
  define("s_movrels_b{32,64}",
         [](Wave& wave, const Instruction& i) { wave.write(i.dst, wave.pair((i.src[0].index + wave.s[m0]) % 128)); });
  define("s_movreld_b{32,64}", [](Wave& wave, const Instruction& i) {
    Operand to = i.dst;
    to.index = (to.index + wave.s[m0]) % 128, wave.write(to, wave.read(i.src[0]));
  });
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
  define_bits<u32>("b32"), define_bits<u64>("b64");
  define_numbers<i32>("i32"), define_numbers<u32>("u32"), define_numbers<i64>("i64"), define_numbers<u64>("u64");
  define_arithmetic(), define_control(), define_state();
}
