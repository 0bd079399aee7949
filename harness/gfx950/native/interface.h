// The constants, enums and structs that Python and C++ share. This is their only declaration: interface.py reads this
// file, and makes ctypes structures and Python enums of it.
//
// It therefore has only these forms, and interface.py refuses any other:
//   constexpr TYPE name = INTEGER;
//   enum class Name : TYPE { first, second = INTEGER };   Without `class`, the members are bits.
//   using Name = RESULT (*)(PARAMETERS);
//   struct Name;
//   struct Name { TYPE field; TYPE* pointer; TYPE array[LENGTH]; };
#pragma once

#include "integers.h"

// --- The chip ---

constexpr int lane_count = 64;     // in a wave
constexpr u32 lds_limit = 163840;  // bytes of LDS in a compute unit, which is 160 KiB
constexpr u32 line_bytes = 128;    // in a cache line
constexpr u32 chiplets = 8;        // Each XCD has an L2 cache of its own, and workgroups go round them in turn.

constexpr int vector_registers = 512;  // VGPRs and AGPRs together
constexpr int scalar_registers = 128;  // with VCC, M0 and EXEC

// The operand codes of the special scalar registers.
constexpr int vcc = 106;
constexpr int m0 = 124;
constexpr int exec = 126;
constexpr int scc = 253;

// The upper halves of the flat addresses that lie in LDS and in scratch.
constexpr u32 shared_aperture = 0x10000;
constexpr u32 private_aperture = 0x20000;

// The numbers by which s_getreg and s_setreg name hardware registers.
constexpr u32 hardware_mode = 1;
constexpr u32 hardware_trap_status = 3;
constexpr u32 hardware_xcc_id = 20;

// The bits of the MODE register. The two for denormals are those of float32.
constexpr u32 mode_rounding = 0xF;
constexpr u32 mode_keeps_input_denormals = 0x10;
constexpr u32 mode_keeps_output_denormals = 0x20;
constexpr u32 mode_clamps_nan = 0x100;          // DX10_CLAMP
constexpr u32 mode_ieee = 0x200;                // IEEE
constexpr u32 mode_saturates = 0x800000;        // FP16_OVFL
constexpr u32 mode_skips_vectors = 0x10000000;  // VSKIP

// SDWA's selects are 0 to 3 for the bytes of a register, 4 and 5 for its halves, and 6 for all of it.
constexpr u8 first_half = 4;
constexpr u8 whole_dword = 6;
// SDWA's dst_unused says what becomes of the rest of the destination. At 0 it is cleared.
constexpr u8 unused_sign_extend = 1;
constexpr u8 unused_preserve = 2;

// Registers and memory start with this byte. It is NaN in every float format that has one.
constexpr u8 poison = 0xFF;

// --- The program ---

struct Wave;
struct Instruction;
using Handler = void (*)(Wave&, const Instruction&);

enum class File : u8 { none, scalar, vector, constant, inline_float };
enum class Space : u8 { none, global, flat, scratch, buffer, lds, constant };

// The queues that a memory instruction enters. The first is behind vmcnt, and the other two share lgkmcnt.
enum Counter : u8 { counts_memory = 1, counts_lds = 2, counts_scalar = 4 };

// What a load's value is for, as polling.py finds it in the code.
enum class Purpose : u8 {
  data,
  polls_global,  // Its loop shares LDS or does work, so it is a poll only if it reads global memory.
  polls_anywhere,
  guess,  // It only gives a compare-and-swap loop its next guess, and the loop tries again if that was wrong.
};

// The places of a memory instruction's operands in Instruction::src.
enum class Slot : u8 { address, data, data1, base, offset };

struct Operand {
  u64 value;  // of a constant
  u16 index;  // of the first register. The AGPRs follow the VGPRs.
  File file;
  u8 count;   // of registers
  u8 select;  // SDWA's
  bool negate;
  bool absolute;
  bool sign_extend;
};

// A set of registers, with one bit for each vector register and then one for each scalar register.
constexpr int register_set_words = 10;
struct Registers {
  u64 words[register_set_words];
};

struct Instruction {
  Handler run;
  u64 address;
  // A memory instruction has its byte offsets here, and s_waitcnt its vmcnt and lgkmcnt. A branch has its distance in
  // instructions, and then whether its target is an instruction at all.
  i32 offset;
  i32 offset1;
  u16 dpp;     // 1 more than the DPP control, or 0 without DPP
  u16 cycles;  // for which it keeps its wave from issuing another instruction

  bool modified;    // Its sources or its result need more than a plain copy.
  bool packed;      // It has the encoding VOP3P.
  bool keeps_rest;  // A result of one or two bytes leaves the rest of its register as it was.
  bool flushes;     // MODE may flush its float32 denormals.

  // Modifiers, under their names in the ISA guide.
  bool clamp;
  u8 omod;
  u8 dst_unused;
  u8 op_sel;
  u8 op_sel_hi;
  u8 neg_hi;
  u8 row_mask;
  u8 bank_mask;
  bool bound_ctrl;
  u8 cbsz;
  u8 abid;
  u8 blgp;

  u8 counters;         // the bits of Counter
  bool coherent;       // It goes past the L1 and L2 caches.
  bool has_index;      // A buffer instruction has idxen.
  bool to_lds;         // A load puts its data into LDS.
  bool crosses_lanes;  // It may use the registers of inactive lanes.
  Space space;
  bool is_vector;  // VSKIP skips it.
  Purpose purpose;
  bool exchanges;  // An atomic stores its value whatever was there.

  Operand dst;
  Operand carry;  // the second result: a carry, or EXEC for v_cmpx
  Operand src[5];
  Registers touched;  // all that the operands name
};

// --- Memory ---

// How a launch treats a region. Most regions are only read, and then their loads need no history.
enum class Use : u8 {
  untouched,
  only_loaded,
  tracked,
  stored_too_late,  // It was written after loads that were not tracked, so the launch must start again.
  shared_with_host,
};

// What a launch did to a byte. An update is an atomic.
enum Touch : u8 { touch_loaded = 1, touch_stored = 2, touch_updated = 4 };

// Memory that the kernel may use.
struct Region {
  u64 address;
  u64 size;
  u64 margin;           // An address this near to the region is an overrun of it, and not simply wild.
  u8* host;             // where its bytes are in this process
  u32* word_histories;  // These two are the arrays of HistoryNumbers.
  u32* byte_histories;
  u8* touched;       // for each byte, the bits of Touch
  u8* original;      // for each byte that was stored or updated, its value before the launch
  bool* all_loaded;  // for each line, whether all its bytes are known to be marked as loaded
  u8* cached;        // for each line and chiplet, whether that chiplet touched the line
  u32* stamps;       // for each host thread and line, the number of the last access
  u64 first_line;    // the number that its first line has in a trace
  Use use;
};

// --- Counts ---

// What all waves together did at one instruction.
struct Tally {
  u64 executed;
  u64 bytes;
  u64 lines;
  u64 lds_cycles;
  u64 conflicts;
};

// A chain of steps that each wait for the one before. A trip is cold if its workgroup had not touched the lines yet.
struct Chain {
  u64 cycles;
  u64 issue;
  u64 cold_trips;
  u64 warm_trips;
  u64 lds_trips;
};

// --- Traces ---

// A trace is a list of words. Each has its kind in its top two bits, and its value in the others. An instruction's word
// is followed by those that describe its accesses.
enum class Traced : u8 {
  instruction,  // its position in the program
  access,       // to global memory or scratch: its bytes
  line,         // of the cache, that the access touches
  lds,          // the cycles, and above them those that bank conflicts added
};
constexpr u32 trace_kind_shift = 30;
constexpr u32 trace_second_field_shift = 15;
constexpr u32 first_scratch_line = 0x20000000;

// What one wave did, in order.
struct WaveTrace {
  u32* words;
  u64 room;
  u64 count;  // A count above the room means that the rest was left out.
  u64 first_scratch_line;
};

// --- Replaying traces ---

// The part of a compute unit that an instruction needs.
enum class Unit : u8 { scalar, vector, matrix, lds, load, store, atomic, scalar_load, wait, barrier };

// What a wave spends its time on.
enum class Cause : u8 { code, instructions, busy_simd, memory, memory_queue, spills, atomics, lds, barrier };
constexpr int cause_count = 9;

// What one instruction of a program costs. All times in a replay are in cycles.
struct Cost {
  Unit unit;
  u8 counters;     // the bits of Counter
  u8 memory_left;  // the vmcnt of an s_waitcnt
  u8 lds_left;     // its lgkmcnt
  bool is_spill;
  bool skips_l1;
  // With these three a replay asks what the kernel would take without a flaw.
  bool is_left_out;
  bool has_no_conflicts;
  bool is_coalesced;
  u16 holds_wave;
  u16 holds_unit;
  u32 code_line;
};

// What a compute unit gets from the chip during one launch. timing/chip.py says what each of these is.
struct Rates {
  double wave_start;
  double taken_branch;
  double code_fetch;
  double lds_latency;
  double scalar_latency;
  double l1_latency;
  double l2_latency;
  double atomic_latency;
  double spill_latency;
  double store_latency;
  double line_lookup;
  double address_queue;
  double l2_line;
  double spill_line;
  double stored_line;
  double atomic_line;
  double smallest_write;  // in bytes
  u64 l1_lines;
  u64 most_misses;
};

// Where a line is, as far as one compute unit can tell.
struct CachedLine {
  double first_latency;  // These two are for its first fetch, which may miss in L2.
  double first_cycles;
  double arrives;
  u64 fetch;  // the number of the fetch that last brought it into L1, or 0 if there was none
};

constexpr int most_outstanding_misses = 512;

// One compute unit's workgroups, to be put through the scheduler.
struct Replay {
  const Cost* costs;
  const u32* words;   // the traces of all waves, one after another, with the lines numbered from 0
  const u64* starts;  // of each wave's words, and last their end
  u64 workgroup_count;
  u64 waves_per_workgroup;
  u64 resident_workgroups;
  Rates rates;

  CachedLine* lines;     // one for each line
  double* code_arrives;  // zeros, one for each line of code

  double* spent;         // for each instruction and Cause, the cycles of all waves
  double cycles;         // until the last wave has ended
  double matrix_cycles;  // for which the matrix units were busy, on average
};

// --- Findings ---

// findings.py has the words for each. Those before `unsupported` are warnings, and the others stop the launch.
enum class Problem : u32 {
  load_outside,
  lds_load_outside,
  scratch_load_outside,
  partial_mfma,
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

// The way that an access takes. Each has its own queue, and only accesses that share a queue can stay in order.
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
  Effect effect;         // of an atomic. It is `other` if the atomic may be waiting or counting.
  bool coherent;         // It goes past the L1 and L2 caches.
  bool polls;            // It is part of a loop that waits for the value to change.
  bool may_read_flag;    // It polls, is an atomic that returns a value, or loads a single coherent word.
  bool stands_for_more;  // Older steps of its wave were dropped to save memory.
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

// Two accesses that race, in the order in which the emulator ran them.
struct Race {
  Step earlier;
  Step later;
  u64 address;
  Missing missing;
  bool in_lds;
};

// Some bytes that one load read in a race. They do no harm if the kernel's results do not depend on them.
struct RacyBytes {
  u32 workgroup;
  u32 instruction;
  u32 execution;
  u8 wave;
  bool in_lds;
  bool is_flag;  // Only the value from before the launch is a fair replacement for a flag.
  u64 address;   // a multiple of 64
  u64 bytes;     // one bit for each byte from that address on
};

struct Finding {
  Problem problem;
  u64 instruction;  // its address
  u64 workgroup;
  u64 wave;
  u64 lane;
  u64 address;  // that the lane used
  u64 other;    // for a missing wait, the load's position; for a deadlock, the number of workgroups that never started
  Race race;
};

// --- A launch ---

// The cycles that LDS needs for a pattern of addresses, which is known by its hash.
struct BankPattern {
  u64 hash;
  u64 cycles;
};

constexpr u64 finding_room = 32;
constexpr u64 bank_pattern_room = 512;
constexpr u64 no_workgroup = 0xFFFFFFFFFFFFFFFF;

// The state and the results of one of the host's threads.
struct HostThread {
  u64 current;     // the workgroup that it started last
  Tally* tallies;  // one for each instruction
  Chain longest;   // among its workgroups
  Chain total;     // the sum of each workgroup's longest chain
  u64 accesses;    // counts its accesses to global memory, for Region::stamps
  u64 steps;       // counts its race checks in global memory, to give each a key
  u64 workgroup_lines;
  u64 finding_count;
  Finding findings[finding_room];
  BankPattern bank_patterns[bank_pattern_room];
};

// Adds a region if the address is in any tensor, and returns whether there now is one for it.
using FindRegion = bool (*)(u64);
using ServeHostCalls = void (*)();

constexpr int most_user_registers = 32;

struct Shared;

struct Launch {
  // The kernel.
  const Instruction* program;
  u64 program_size;
  u64 entry;          // the position of the first instruction to run
  u64 grid[3];        // in workgroups
  u64 block[3];       // in threads
  u64 lds_bytes;      // for each workgroup
  u64 scratch_bytes;  // for each lane
  u64 rows;           // the number of vector registers
  u64 rsrc2;          // COMPUTE_PGM_RSRC2 of the kernel's descriptor
  u64 mode;           // the first value of the MODE register
  u64 most_resident;  // the number of workgroups that fit on the chip at once
  u32 user_registers[most_user_registers];

  // If only some workgroups of the grid are to run, their numbers in the grid. Otherwise the count is 0.
  const u64* chosen_workgroups;
  u64 chosen_count;

  // The cycles for a trip to memory, to L2 and to LDS.
  u64 cold_latency;
  u64 warm_latency;
  u64 lds_latency;

  // The workgroups whose waves are traced, and one trace for each of those waves.
  const u64* traced_workgroups;
  u64 traced_count;
  WaveTrace* traces;

  // The host.
  Region* regions;
  u64 region_count;
  FindRegion find_region;
  ServeHostCalls serve_host_calls;  // null if the kernel does not print
  HostThread* host_threads;
  u64 host_thread_count;

  // The schedule.
  u64 failed;       // the lowest workgroup that failed, or no_workgroup
  u64 yields_left;  // how many more times a wave stops after an atomic that changes a single word
  bool backwards;   // Waves and workgroups start from the highest.
  bool eager;       // Parked workgroups look at their flags again before all others have started.
  bool waited;      // Some workgroup was parked.

  // What the race check is told.
  bool has_global_flags;          // The code can order its waves by flags or atomics in global memory.
  bool has_lds_flags;             // The code can do so in LDS.
  bool may_refill_early;          // See accepted.py.
  bool may_skip_write_back_wait;  // The code may lack the wait after buffer_wbl2 that LLVM leaves out.
  u64 record_budget;              // the bytes that the check's records may still take

  // What the race check finds.
  bool out_of_records;
  bool read_a_flag;  // In that case, another order of waves may give other races.
  Race* races;       // for each load of the program, the first race that it took part in
  RacyBytes* racy;
  u64 racy_count;  // A count above racy_room means that some were left out.
  u64 racy_room;

  // A run that tries other values for racy bytes.
  const RacyBytes* replaced;  // sorted by workgroup, wave, instruction and execution
  u64 replaced_count;
  u64 replacement_byte;
  u64 loop_watches;       // counts the calls of watch_loop
  u64 most_loop_watches;  // A replaced count of turns could keep a loop going for hours.

  u64 garbage;            // the byte that LDS starts with and that lies outside tensors, which is poison in most runs
  bool* reads_fresh_lds;  // for each instruction, whether it has read bytes of LDS that nothing had stored

  Shared* shared;
};
