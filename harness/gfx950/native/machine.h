// The state of waves and workgroups, which Python does not see.
#pragma once

#include "interface.h"

// The C library's functions that the emulator uses.
extern "C" {
void* aligned_alloc(unsigned long, unsigned long);
void* realloc(void*, unsigned long);
void free(void*);
int sched_yield();
int usleep(unsigned);
}
#pragma GCC visibility push(hidden)
#define EXPORT extern "C" __attribute__((visibility("default")))

template <class To, class From>
constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}
template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

constexpr int most_waves = 16;  // in a workgroup
constexpr u64 all_lanes = ~0ull;

// The positions of the set bits of a mask, lowest first, for a range-based `for`.
struct SetBits {
  u64 left;

  SetBits begin() const { return *this; }
  SetBits end() const { return {0}; }
  bool operator!=(SetBits other) const { return left != other.left; }
  u64 operator*() const { return __builtin_ctzll(left); }
  void operator++() { left &= left - 1; }
};

// Loops whose variable is `lane`: over all 64 lanes, and over the lanes of a mask.
#define EACH_LANE for (long lane = 0; lane < lane_count; ++lane)
#define EACH_LANE_OF(mask) for (u64 lane : SetBits{mask})

// As EACH_LANE_OF, for a short body that runs often. Mostly all lanes take part, and then the loop is simpler.
template <class Body>
[[gnu::always_inline]] inline void for_lanes(u64 lanes, Body body) {
  if (lanes != all_lanes) {
    EACH_LANE_OF (lanes) {
      [[clang::always_inline]] body(lane);
    }
    return;
  }
#pragma clang loop unroll_count(4) vectorize(disable)
  EACH_LANE {
    [[clang::always_inline]] body(lane);
  }
}

// One vector register.
struct alignas(64) Row {
  u32 lanes[lane_count];
  u32& operator[](long lane) { return *(lanes + lane); }
  u32 operator[](long lane) const { return *(lanes + lane); }
};

// Under s_set_gpr_idx_on, M0 holds an index and one bit for each operand that it is added to.
constexpr u32 m0_index = 0xFF;
constexpr u32 m0_operands_shift = 12;
constexpr u32 m0_operands = 0xF << m0_operands_shift;

// How far a wave is known to have come. Each number is a Step's time, and holds for all steps up to that one.
struct Progress {
  u32 issued;
  u32 finished[3];   // for each Path
  u32 written_back;  // from its L2, so that the other chiplets can see it
};

struct Tree;

// What happens before a point in a wave: a vector clock. Copies leave out the waves that the launch does not have.
struct VectorClock {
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
  VectorClock* incoming_clock;  // what its wave learns when it finishes, if anything
};

// The operations in flight on one path, oldest first, in a ring.
struct Queue {
  static constexpr u32 capacity = 64;
  InFlight entries[capacity];
  u32 first;
  u32 count;
  Registers destinations;  // of its entries, and maybe of some that have left it

  InFlight& operator[](u32 position) { return entries[(first + position) % capacity]; }

  void clear() {
    first = 0;
    count = 0;
    destinations = {};
  }
};

// For each byte of a memory, the number of its History. The four bytes of a word mostly have the same, kept only once.
struct HistoryNumbers {
  static constexpr u32 split = ~0u;  // as a word's number, says that its bytes have their own

  u32* of_words;
  u32* of_bytes;  // These count only in a word that is split.

  // Splits the words in which some bytes lie, and returns the numbers of those bytes.
  u32* split_at(u64 offset, u32 size) const {
    for (u64 word = offset / 4; word <= (offset + size - 1) / 4; ++word) {
      if (of_words[word] != split) {
        Vector<u32, 4> numbers = of_words[word];
        __builtin_memcpy(of_bytes + 4 * word, &numbers, sizeof(numbers));
        of_words[word] = split;
      }
    }
    return of_bytes + offset;
  }

  // Undoes `split_at` for each word whose bytes have one history.
  void join_at(u64 offset, u32 size) const {
    for (u64 word = offset / 4; word <= (offset + size - 1) / 4; ++word) {
      const u32* numbers = of_bytes + 4 * word;
      if (numbers[0] == numbers[1] && numbers[0] == numbers[2] && numbers[0] == numbers[3]) {
        of_words[word] = numbers[0];
      }
    }
  }
};

struct Workgroup;
struct Histories;

struct Wave {
  enum State { running, yielded, at_barrier, ended };
  static constexpr int scalar_codes = 256;
  static constexpr int poll_slot_bits = 4;

  State state;
  Row* v;  // the vector registers
  const Instruction* next;
  Workgroup* group;
  Registers pending;    // those that a load in flight will write
  u64 enabled;          // the lanes that the current instruction writes
  u32 s[scalar_codes];  // the scalar registers and SCC, by their operand codes
  u32 id;               // within its workgroup
  u32 mode;             // the MODE register
  bool indexing;        // s_set_gpr_idx_on is in force.

  // These tell whether the wave is waiting.
  u32 backward_branches;
  u64 polled[1 << poll_slot_bits];  // hashes of the latest polls and their values
  u64 snapshot;                     // a hash of the registers
  const Instruction* watched;       // the branch at which the snapshot was taken

  u64 clock;  // for s_memtime
  Chain chain;
  Chain scalar_loads_done;
  Tally* tally;      // the current instruction's
  WaveTrace* trace;  // null for most waves
  u8* scratch;

  // These follow its memory instructions.
  InFlight* issued;                                   // the current instruction's entry
  const Instruction* scalar_loads[scalar_registers];  // the last load into each register
  Queue memory_queue;
  Queue lds_queue;
  VectorClock vector_clock;
  VectorClock* scalar_incoming_clock;      // as InFlight::incoming_clock, for all scalar operations
  const Instruction* cached_scalar_store;  // the first since the last s_dcache_wb
  u32* executions;                         // for each memory instruction of the program

  // Adds a word to the wave's trace, if it has one.
  void record(Traced kind, u32 value) {
    if (!trace) {
      return;
    }
    if (trace->count < trace->room) {
      trace->words[trace->count] = (u32(kind) << trace_kind_shift) | value;
    }
    ++trace->count;
  }

  bool can_run() const { return state == running || state == yielded; }
  Progress& progress() { return vector_clock.waves[id]; }
  u64 active() const { return pair(exec); }

  // These read and write two neighbouring scalar registers as one value.
  u64 pair(int index) const { return s[index] | (u64(s[index + 1]) << 32); }
  void set_pair(int index, u64 value) {
    s[index] = value;
    s[index + 1] = value >> 32;
  }

  // Returns the value of a scalar operand or of a constant.
  u64 read(const Operand& operand) const {
    if (operand.file != File::scalar) {
      return operand.value;
    }
    return operand.count > 1 ? pair(operand.index) : s[operand.index];
  }

  // Sets a scalar operand. Does nothing if the instruction has no such operand.
  void write(const Operand& operand, u64 value) {
    if (operand.file != File::scalar) {
      return;
    }
    if (operand.count > 1) {
      set_pair(operand.index, value);
    } else {
      s[operand.index] = value;
    }
  }
};

struct Workgroup {
  Launch* launch;
  HostThread* host_thread;
  Workgroup* next_parked;
  u64 id;
  u32 wave_count;
  u32 polls;         // counts its waves' polls in vain since it was last resumed
  u32 lds_used;      // the end of the highest access to LDS
  u32 first_access;  // the stamp of its first access to global memory
  bool failed;
  bool has_turn;  // All lower workgroups are over or parked. See wait_for_turn.
  u8* lds;
  HistoryNumbers lds_numbers;  // in `histories`
  Histories* histories;
  Wave* waves;
  Region* last_region;  // the first to try for the next access
};

// scheduler.cpp
void report(Wave&, const Instruction&, Problem, u64 lane = 0, u64 address = 0, u64 other = 0);
void report_race(Wave&, const Instruction&, const Race&);
void jump(Wave&, const Instruction&, u64 address);
void wait_for_turn(Workgroup&);
void yield_after_atomic(Wave&, bool parks);
void watch_loop(Wave&, const Instruction&);
void note_poll(Wave&, const Instruction&, u64 address, u64 value);

// waits.cpp
void issue(Wave&, const Instruction&);
void check_pending(Wave&, const Instruction&);
void wait_for(Wave&, u32 memory_left, u32 lds_left);

// trace.cpp
void start_traces(Workgroup&);

// counts.cpp
void keep_longer(Chain&, const Chain& other);
void count_workgroup(Workgroup&);

// Makes `run` the handler of the instructions with these names. The names are parted by spaces. In a name, a{b,c}
// stands for ab and ac, and * stands for the suffix.
void define(const char* names, Handler run, const char* suffix = "");

// Each of these defines the instructions of one file.
void define_scalar();
void define_integer();
void define_float();
void define_conversions();
void define_cross_lane();
void define_matrix();
void define_memory();
void define_fences();
