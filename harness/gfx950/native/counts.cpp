// What a launch would cost the chip: LDS bank conflicts, and the longest chain of waits in each workgroup.
#include "access.h"

namespace {

// How LDS serves one kind of access, as measured on an MI350X.
struct Service {
  u32 period;  // the bytes after which the banks repeat
  u32 group_count;
  u64 groups[8];  // the masks of the lanes that are served in one cycle
};

// Returns the same lanes in the upper half of the wave.
constexpr u64 high(u64 lanes) { return lanes << 32; }

constexpr Service narrow{128, 2, {0xFFFFFFFF, high(0xFFFFFFFF)}};
constexpr Service read_b64{256, 2, {0xFFFFFFFF, high(0xFFFFFFFF)}};
constexpr Service read_b96{
    128,
    8,
    {0xF0000F, 0xF00F0, 0xF0000F00, 0x0F00F000, high(0xF0000F), high(0xF00F0), high(0xF0000F00), high(0x0F00F000)}};
constexpr Service read_b128{256, 4, {0x0FF0F00F, 0xF00F0FF0, high(0x0FF0F00F), high(0xF00F0FF0)}};
constexpr Service write_b64{128, 4, {0xFFFF, 0xFFFF0000, high(0xFFFF), high(0xFFFF0000)}};
constexpr Service write_b128{
    128, 8, {0xFF, 0xFF00, 0xFF0000, 0xFF000000, high(0xFF), high(0xFF00), high(0xFF0000), high(0xFF000000)}};
constexpr u64 longest_period = 256;

const Service& service_for(u32 size, Action action) {
  if (size <= 4) {
    return narrow;
  }
  if (action != Action::load) {
    return size == 8 ? write_b64 : write_b128;
  }
  if (size == 8) {
    return read_b64;
  }
  return size == 12 ? read_b96 : read_b128;
}

// Returns log2 of the size of a word, which is the part of LDS that one lane's access takes up: 4, 8 or 16 bytes.
u32 word_shift(u32 size) {
  if (size <= 4) {
    return 2;
  }
  return size <= 8 ? 3 : 4;
}

// Returns the cycles for one group of lanes, which is the most different words that they ask of one bank.
// Atomics take turns on the same word too.
u32 cycles_for_group(const Access& access, u64 lanes, u32 period, bool is_atomic) {
  constexpr int most_banks = 32;
  constexpr int most_lanes = 32;
  u32 shift = word_shift(access.size);
  u32 bank_mask = (period >> shift) - 1;
  u32 asked[most_banks][most_lanes];
  u8 counts[most_banks] = {};
  u32 cycles = 1;
  EACH_LANE_OF (lanes) {
    u32 word = u32(access.address[lane]) >> shift;
    u32 bank = word & bank_mask;
    u32 place = 0;
    while (place < counts[bank] && (is_atomic || asked[bank][place] != word)) {
      ++place;
    }
    if (place == counts[bank]) {
      asked[bank][place] = word;
      ++counts[bank];
      cycles = max(cycles, place + 1);
    }
  }
  return cycles;
}

// Scrambles the bits of a number, for hashing.
constexpr u64 mix(u64 x) {
  x = (x ^ (x >> 31)) * 0x9E3779B97F4A7C15;
  return ((x ^ (x >> 29)) * 0xBF58476D1CE4E5B9) ^ (x >> 32);
}

// Returns a hash of all that decides an access's cycles. Moving the addresses by whole periods changes nothing.
u64 hash_pattern(const Access& access, Action action) {
  u64 hash = mix(access.lanes ^ mix(access.size * 4 + u32(action)));
  u64 origin = access.address[0] / longest_period * longest_period;
#pragma unroll
  EACH_LANE {
    hash += (access.address[lane] - origin) * mix(lane + 1);
  }
  return hash;
}

}  // namespace

// Counts the cycles and bank conflicts of an access to LDS. A kernel repeats few patterns, so they are cached.
void count_lds(Wave& wave, const Access& access, Action action) {
  const Service& service = service_for(access.size, action);
  u64 hash = hash_pattern(access, action);
  BankPattern& pattern = wave.group->host_thread->bank_patterns[mix(hash) % bank_pattern_room];
  if (pattern.hash != hash) {
    pattern = {.hash = hash, .cycles = 0};
    for (u32 group = 0; group < service.group_count; ++group) {
      pattern.cycles +=
          cycles_for_group(access, access.lanes & service.groups[group], service.period, action == Action::update);
    }
  }
  wave.tally->lds_cycles += pattern.cycles;
  u64 conflicts = pattern.cycles - service.group_count;
  wave.tally->conflicts += conflicts;
  wave.record(Traced::lds, pattern.cycles | (conflicts << trace_second_field_shift));
}

// Notes when the current memory instruction will be done.
void count_trip(Wave& wave, const Instruction& instruction, bool cold) {
  const Launch& launch = *wave.group->launch;
  Chain done = wave.chain;
  if (instruction.counters == counts_lds) {
    ++done.lds_trips;
    done.cycles += launch.lds_latency;
  } else if (cold) {
    ++done.cold_trips;
    done.cycles += launch.cold_latency;
  } else {
    ++done.warm_trips;
    done.cycles += launch.warm_latency;
  }
  keep_longer(instruction.counters == counts_scalar ? wave.scalar_loads_done : wave.issued->done, done);
}

// Makes `chain` the longer of the two. Ties in cycles are broken by the other fields, so that no order matters.
void keep_longer(Chain& chain, const Chain& other) {
  auto rank = [](const Chain& x) {
    return (u128(x.cycles) << 80) | (u128(x.issue) << 40) | (x.cold_trips << 20) | x.warm_trips;
  };
  if (rank(other) > rank(chain)) {
    chain = other;
  }
}

// Adds the longest chain of a workgroup that has ended to its host thread's counts.
void count_workgroup(Workgroup& group) {
  Chain longest{};
  for (u32 id = 0; id < group.wave_count; ++id) {
    keep_longer(longest, group.waves[id].chain);
  }
  keep_longer(group.host_thread->longest, longest);

  Chain& total = group.host_thread->total;
  total.cycles += longest.cycles;
  total.issue += longest.issue;
  total.cold_trips += longest.cold_trips;
  total.warm_trips += longest.warm_trips;
  total.lds_trips += longest.lds_trips;
}
