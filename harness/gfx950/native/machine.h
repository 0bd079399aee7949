// The emulator's state. It uses no C++ library, so that clang alone builds it. library.py mirrors the shared records.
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
void* realloc(void*, unsigned long);
void free(void*);
int sched_yield();
int usleep(unsigned);
}
#pragma GCC visibility push(hidden)

template <class To, class From>
constexpr To as(const From& from) {
  return __builtin_bit_cast(To, from);
}
template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

constexpr int lane_count = 64, most_waves = 16;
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
// What a load's value is for, as polling.py finds it in the code.
enum class Purpose : u8 { data, polls_global, polls_anywhere, guess };
constexpr u8 whole_dword = 6;  // SDWA: 0-3 are bytes and 4-5 halves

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
  Purpose purpose;
  u8 exchanges;  // an atomic that stores a value whatever was there
  u8 unused[3];
  Operand dst, carry, src[5];
  Registers touched;
};

// How a launch treats a region. Most regions are only read, and then their loads need no history.
enum class Use : u64 {
  untouched,
  only_loaded,
  tracked,
  stored_too_late,  // after loads that were not tracked, so the launch must start again
  shared_with_host,
};
enum Touch : u8 { touch_loaded = 1, touch_stored = 2, touch_updated = 4 };

// Memory that the kernel may use. An address within `margin` of it is outside this region, and not simply wild.
struct Region {
  u64 address, size, margin;
  u8* host;
  u32* histories;  // for each byte, the number of its History
  u8* touched;     // for each byte, the bits of Touch
  u8* original;    // for each byte that was stored or updated, its value before the launch
  u8* cached;      // for each line and chiplet, whether that chiplet touched it
  u32* stamps;     // for each runner and line, the number of the last access
  Use use;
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
  partial_mfma,  // the last of the warnings
  unsupported,
  store_outside,
  lds_store_outside,
  scratch_store_outside,
  wild_address,
  wild_jump,
  missing_wait,
  race,
  lds_unset_flag,
  lost_scalar_store,
  rounding_mode,
  trap,
  deadlock,
  out_of_memory,
};

// The way that an access takes. Each has its own queue, and only what shares a queue can stay in order.
enum class Path : u8 { memory, lds, scalar };
enum class Action : u8 { load, store, update };
// Atomics that combine data, as adds do, may come in any order. An exchange among them loses some or takes too few.
enum class Effect : u8 { other, combines, exchanges };

// One execution of a memory instruction by one wave.
struct Step {
  u32 workgroup;
  u32 time;         // counts the wave's memory instructions
  u32 instruction;  // its position in the program
  u32 execution;    // counts the wave's executions of that instruction
  u8 wave;
  Path path;
  Action action;
  Effect effect;         // of an atomic; `other` if it may be waiting or counting
  bool coherent;         // it goes past the L1 and L2 caches
  bool polls;            // it is part of a loop that waits for the value to change
  bool may_read_flag;    // it polls, is an atomic that returns, or loads a single coherent word
  bool stands_for_more;  // older steps of its wave were dropped to save memory
};

// What two accesses lack to be ordered.
enum class Missing : u8 {
  nothing,
  barrier,
  wait,
  flag,
  barrier_before_flag,
  barrier_after_flag,
  wait_before_flag,
  release,
  acquire,
};

struct Race {
  Step earlier, later;  // as they ran here
  u64 address;
  Missing missing;
  bool in_lds;
};

// Some bytes that a load took part in a race for. They do no harm if the kernel's results do not depend on them.
struct RacyBytes {
  u32 workgroup, instruction, execution;
  u8 wave;
  bool in_lds;
  bool is_flag;  // only the value from before the launch is a fair replacement
  u64 address;   // a multiple of 64
  u64 bytes;     // one bit for each byte from there
};

struct Finding {
  u64 problem, instruction, workgroup, wave, lane, address, other;
  Race race;
};

// One of the host's threads.
struct Runner {
  u64 current;  // the workgroup that it started last
  Tally* tallies;
  Chain longest, total;  // of its workgroups' longest chains
  u64 accesses, steps, workgroup_lines, finding_count;
  Finding findings[32];
  u64 patterns[512][2];  // hashes of LDS addresses, and their cycles
};

struct Shared;

struct Launch {
  const Instruction* program;
  u64 program_size, entry;
  u64 grid[3], block[3], lds_bytes, scratch_bytes, rows, rsrc2, mode, most_resident;
  u64 cold_latency, warm_latency, lds_latency;  // in cycles
  u32 user_registers[32];
  Region* regions;
  u64 region_count;
  bool (*find_region)(u64 address);  // adds one, if the address is in any tensor
  void (*serve_host_calls)();
  Runner* runners;
  u64 runner_count;
  u64 failed;     // the lowest workgroup that failed, or all ones
  u64 backwards;  // whether waves and workgroups start from the highest
  u64 eager;      // whether parked workgroups look at their flags again before all others have started
  u64 gives_way;  // how many more times a wave stops after an atomic that changes a single word
  u64 waited;     // whether any workgroup was parked

  // The check of races: what it is told, and what it finds.
  u64 has_global_flags, has_lds_flags;  // whether the code can order its waves by flags or atomics there
  u64 may_refill_early;                 // see accepted.py
  u64 may_skip_write_back_wait;         // whether the code may lack the wait after buffer_wbl2 that LLVM leaves out
  u64 record_budget;                    // the bytes that its records may still take
  u64 out_of_records;
  u64 read_a_flag;  // in which case another order of waves may give other races
  Race* races;      // for each load of the program, the first race that it took part in
  RacyBytes* racy;
  u64 racy_count, racy_room;  // a count above the room means that some were left out
  const RacyBytes* spoiled;   // sorted; these loads get `spoil_with` in place of those bytes
  u64 spoiled_count, spoil_with;
  u64 loop_watches, most_loop_watches;  // a spoiled count of turns could keep a loop going for hours

  u64 garbage;            // the byte that LDS starts with and that lies outside tensors, which is poison in most runs
  bool* reads_fresh_lds;  // for each instruction, whether it has read bytes of LDS that nothing had stored

  Shared* shared;
};

// --- Private ---

// How far a wave is known to have come. Each number is a Step's time, and holds for all steps up to that one.
struct Progress {
  u32 issued;
  u32 finished[3];   // for each Path
  u32 written_back;  // from its L2, so that the other chiplets can see it
};

struct Tree;

// What happens before a point in a wave: a vector clock. Copies leave out the waves that the launch does not have.
struct Knowledge {
  u64 workgroup;
  const Tree* others;    // the other workgroups that it has heard from, through flags
  const Tree* acquired;  // the part of that which it had heard when its caches were last invalidated
  Progress waves[most_waves];
};

// A memory operation that no s_waitcnt has covered yet.
struct InFlight {
  const Instruction* instruction;
  u64 lanes;
  Chain done;
  u32 time;
  Knowledge* news;  // what its wave learns when it finishes, if anything
};

struct Queue {
  InFlight entries[64];
  u32 first, count;
  InFlight& operator[](u32 position) { return entries[(first + position) % 64]; }
};

struct Workgroup;
struct Histories;

struct Wave {
  enum State { running, yielded, at_barrier, ended } state;
  Row* v;
  const Instruction* next;
  Workgroup* group;
  Registers pending;
  u64 enabled;  // the lanes that the current instruction writes
  u32 s[256];
  u32 id, mode, indexing, branches;
  u64 polled[16], clock, snapshot;
  const Instruction* watched;  // the branch at which the snapshot was taken
  Chain chain, scalar_loads_done;
  Tally* tally;  // the current instruction's
  u8* scratch;
  InFlight* issued;                      // the current instruction's entry
  const Instruction* scalar_loads[128];  // the last one into each register
  Queue memory_queue, lds_queue;
  Knowledge knows;
  Knowledge* scalar_news;                  // as InFlight::news, for all scalar operations
  const Instruction* cached_scalar_store;  // the first since the last s_dcache_wb
  u32* executions;                         // for each memory instruction of the program

  Progress& progress() { return knows.waves[id]; }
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
  u8* lds;
  u32* lds_histories;  // for each byte, the number of its History in `histories`
  Histories* histories;
  Wave* waves;
  Region* last_region;
};

// scheduler.cpp
void report(Wave&, const Instruction&, Problem, u64 lane = 0, u64 address = 0, u64 other = 0);
void report_race(Wave&, const Instruction&, const Race&);
void jump(Wave&, const Instruction&, u64 address);
void wait_for_turn(Workgroup&);
void give_way(Wave&, bool parks);
void watch_loop(Wave&, const Instruction&);
void note_poll(Wave&, const Instruction&, u64 address, u64 value);

// waits.cpp
void issue(Wave&, const Instruction&);
void check_pending(Wave&, const Instruction&);
void wait_for(Wave&, u32 memory_left, u32 lds_left);

// counts.cpp
void extend(Chain&, const Chain& other);  // to the longer of the two
void count_workgroup(Workgroup&);

// Gives `run` these names. Spaces part them, a{b,c} stands for ab and ac, and * for the suffix.
void define(const char* names, Handler run, const char* suffix = "");
void define_scalar(), define_integer(), define_float(), define_conversions(), define_cross_lane(), define_matrix();
void define_memory(), define_fences();
