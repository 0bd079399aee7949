// The emulator's state. It uses no C++ library, so that clang alone builds it. native.py mirrors the shared records.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

extern "C" {
void* aligned_alloc(unsigned long, unsigned long);
void free(void*);
int sched_yield();
}
#pragma GCC visibility push(hidden)

template <class To, class From>
constexpr To as(const From& from) {
  return __builtin_bit_cast(To, from);
}
template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

constexpr int lane_count = 64;
constexpr u64 all_lanes = ~0ull;
constexpr u8 poison = 0xFF;  // NaN in every float format that has one
constexpr u32 lds_limit = 160 * 1024, line_bytes = 128, chiplets = 8;
constexpr u32 shared_aperture = 0x10000, private_aperture = 0x20000;  // the upper half of a flat address
// Bits of the MODE register.
constexpr u32 mode_rounding = 15, mode_keeps_input_denormals = 1 << 4, mode_keeps_output_denormals = 1 << 5;
constexpr u32 mode_clamps_nan = 1 << 8, mode_skips_vectors = 1 << 28;
constexpr int vcc = 106, m0 = 124, exec = 126, scc = 253;

#define EACH_LANE for (long lane = 0; lane < lane_count; ++lane)
#define EACH_LANE_OF(mask) for (u64 left = (mask), lane; left && (lane = __builtin_ctzll(left), true); left &= left - 1)

// One vector register.
struct alignas(64) Row {
  u32 lanes[lane_count];
  u32& operator[](long lane) { return *(lanes + lane); }
  u32 operator[](long lane) const { return *(lanes + lane); }
};

// --- Shared with Python ---

struct Wave;
struct Instruction;
using Handler = void (*)(Wave&, const Instruction&);

enum class File : u8 { none, scalar, vector, constant, inline_float };
enum class Space : u8 { none, global, flat, scratch, buffer, lds, constant };
enum Counter : u8 { counts_memory = 1, counts_lds = 2, counts_scalar = 4 };  // the last two share lgkmcnt
constexpr u8 whole_dword = 6;                                                // SDWA: 0-3 are bytes and 4-5 halves

struct Operand {
  u64 value;
  u16 index;  // AGPRs follow the VGPRs
  File file;
  u8 count, select, negate, absolute, sign_extend;
};

// One bit for each of 512 vector registers, and then for each scalar one.
struct Registers {
  u64 words[10];
};

// A memory instruction's sources are its address, data, second data, base and scalar offset.
struct Instruction {
  Handler run;
  u64 address;
  i32 offset, offset1;  // a branch's offset counts instructions
  u16 dpp;              // 1 more than the control, or 0
  u16 cycles;           // for which it keeps its wave from issuing another
  u8 modified, packed, keeps_rest, flushes, clamp, omod, dst_unused, op_sel, op_sel_hi, neg_hi;
  u8 row_mask, bank_mask, bound_ctrl, cbsz, abid, blgp, counters, coherent, has_index, to_lds, crosses_lanes;
  Space space;
  u8 is_vector;  // and so skipped under VSKIP
  u8 unused[5];
  Operand dst, carry, src[5];
  Registers touched;
};

// Memory that the kernel may use. An address within `margin` of it is outside this region, and not simply wild.
struct Region {
  u64 address, size, margin;
  u8* host;
  u32* writers;  // for each byte, 1 more than the workgroup that stored it
  u8* loaded;    // for each byte, whether anything loaded it
  u8* cached;    // for each line and chiplet, whether that chiplet touched it
  u32* stamps;   // for each runner and line, the number of the last access
  u64 written, lock;
};

// What all waves together did at one instruction.
struct Tally {
  u64 executed, bytes, lines, lds_cycles, conflicts;
};

// A chain of steps that each wait for the one before. A trip is cold if its workgroup had not touched the lines yet.
struct Chain {
  u64 cycles, issue, cold_trips, warm_trips, lds_trips;
};

enum class Problem : u32 {
  load_outside,
  lds_load_outside,
  scratch_load_outside,
  load_race,
  partial_mfma,  // warnings
  unsupported,
  store_outside,
  lds_store_outside,
  scratch_store_outside,
  wild_address,
  wild_jump,
  missing_wait,
  lds_missing_wait,
  lds_read_race,
  lds_write_race,
  store_race,
  rounding_mode,
  trap,
  deadlock,
  out_of_memory,
};

struct Finding {
  u64 problem, instruction, workgroup, wave, lane, address, other;
};

// One of the host's threads.
struct Runner {
  u64 current;   // the workgroup that it started last
  u64 stuck_at;  // Launch::progress, once its workgroups have polled for long without any
  Tally* tallies;
  Chain longest, total;  // of its workgroups' longest chains
  u64 accesses, workgroup_lines, finding_count;
  Finding findings[32];
  u64 patterns[512][2];  // hashes of LDS addresses, and their cycles
};

struct Launch {
  const Instruction* program;
  u64 program_size, entry;
  u64 grid[3], block[3], lds_bytes, scratch_bytes, rows, rsrc2, mode, most_resident, checks_lds;
  u64 cold_latency, warm_latency, lds_latency;  // in cycles
  u32 user_registers[32];
  Region* regions;
  u64 region_count;
  bool (*find_region)(u64 address);  // adds one, if the address is in any tensor
  void (*serve_host_calls)();
  Runner* runners;
  u64 runner_count, next_workgroup, parked, progress, failed;
};

// --- Private ---

// A memory operation that no s_waitcnt has covered yet.
struct InFlight {
  const Instruction* instruction;
  u64 lanes, lds_lanes;
  Chain done;
  u32 lds_bytes, lds_addresses[2][lane_count], lds_parts;  // what it writes to LDS
};

struct Queue {
  InFlight entries[64];
  u32 first, count;
  InFlight& operator[](u32 position) { return entries[(first + position) % 64]; }
};

struct Workgroup;

struct Wave {
  enum State { running, yielded, at_barrier, ended } state;
  Row* v;
  const Instruction* next;
  Workgroup* group;
  Registers pending;
  u64 enabled;  // the lanes that the current instruction writes
  u32 s[256];
  u32 id, mode, indexing, branches;
  bool used_lds_atomic;
  u64 polled[4], clock, snapshot;
  const Instruction* watched;  // the branch at which the snapshot was taken
  Chain chain, scalar_loads_done;
  Tally* tally;  // the current instruction's
  u8* scratch;
  InFlight* issued;                      // the current instruction's entry
  const Instruction* scalar_loads[128];  // the last one into each register
  Queue memory_queue, lds_queue;

  u64 pair(int index) const { return s[index] | u64(s[index + 1]) << 32; }
  void set_pair(int index, u64 value) { s[index] = value, s[index + 1] = value >> 32; }
  u64 active() const { return pair(exec); }

  u64 read(const Operand& operand) const {
    return operand.file != File::scalar ? operand.value : operand.count > 1 ? pair(operand.index) : s[operand.index];
  }
  void write(const Operand& operand, u64 value) {
    if (operand.file != File::scalar) return;
    if (operand.count > 1) set_pair(operand.index, value);
    else s[operand.index] = value;
  }
};

struct Workgroup {
  Launch* launch;
  Runner* runner;
  Workgroup* next_parked;
  u64 id;
  u32 wave_count, polls, lds_used, first_access;
  bool failed, has_turn;
  bool acquired;                        // it read with an atomic or past the caches, so it may have waited for another
  u8 *lds, *lds_writers, *lds_readers;  // for each byte, who touched it since the last barrier
  Wave* waves;
  Region* last_region;
};

// scheduler.cpp
void report(Wave&, const Instruction&, Problem, u64 lane = 0, u64 address = 0, u64 other = 0);
void jump(Wave&, const Instruction&, u64 address);
void wait_for_turn(Workgroup&);
void watch_loop(Wave&, const Instruction&);
void note_poll(Wave&, const Instruction&, u64 signature);
void note_progress(Workgroup&);

// waits.cpp
void issue(Wave&, const Instruction&);
void check_pending(Wave&, const Instruction&);
void wait_for(Wave&, u32 memory_left, u32 lds_left);

// counts.cpp
void extend(Chain&, const Chain& other);  // to the longer of the two
void count_workgroup(Workgroup&);

// lds.cpp
void land_in_lds(Wave&, const InFlight&);
void forget_lds_accesses(Workgroup&);

// Gives `run` these names. Spaces part them, a{b,c} stands for ab and ac, and * for the suffix.
void define(const char* names, Handler run, const char* suffix = "");
void define_scalar(), define_integer(), define_float(), define_conversions(), define_cross_lane(), define_matrix();
void define_memory();
