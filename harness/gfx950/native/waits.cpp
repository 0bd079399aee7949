// s_waitcnt. A load's data is in its register at once here, so a missing wait is found from this record of the
// operations that the chip might not have finished. Memory and LDS each finish in order, and scalar loads in any.
#include "access.h"
#include "order.h"

namespace {

// The most operations that vmcnt and lgkmcnt can count. A wave that issues another stalls until the oldest is done.
constexpr u32 most_in_memory = 63;
constexpr u32 most_in_lds = 15;

constexpr int first_scalar_word = vector_registers / 64;  // of Registers
static_assert(64 * register_set_words == vector_registers + scalar_registers);

// Adds an operand's registers to a set.
void mark(Registers& registers, const Operand& operand) {
  int first = operand.index + (operand.file == File::scalar ? vector_registers : 0);
  u128 bits = ((u128(1) << operand.count) - 1) << (first % 64);
  registers.words[first / 64] |= bits;
  if (bits >> 64) {
    registers.words[first / 64 + 1] |= bits >> 64;
  }
}

bool overlap(const Operand& a, const Operand& b) {
  return a.file == b.file && a.index < b.index + b.count && b.index < a.index + a.count;
}

void retire_oldest(Wave& wave, Queue& queue) {
  const InFlight& entry = queue[0];
  Path path = &queue == &wave.lds_queue ? Path::lds : Path::memory;
  wave.progress().finished[int(path)] = max(wave.progress().finished[int(path)], entry.time);
  if (entry.incoming_clock) {
    merge_clock(*wave.group->launch, wave.vector_clock, *entry.incoming_clock);
  }
  keep_longer(wave.chain, entry.done);
  ++queue.first;
  --queue.count;
}

void retire_scalars(Wave& wave) {
  for (int word = first_scalar_word; word < register_set_words; ++word) {
    wave.pending.words[word] = 0;
  }
  keep_longer(wave.chain, wave.scalar_loads_done);
  if (!wave.cached_scalar_store) {
    wave.progress().finished[int(Path::scalar)] = wave.progress().issued;
  }
  if (wave.scalar_incoming_clock) {
    merge_clock(*wave.group->launch, wave.vector_clock, *wave.scalar_incoming_clock);
  }
  wave.scalar_incoming_clock = nullptr;
}

// Finishes all but this many of a queue's operations.
void retire_all_but(Wave& wave, Queue& queue, u32 left) {
  if (queue.count <= left) {
    return;
  }
  while (queue.count > left) {
    retire_oldest(wave, queue);
  }
  queue.destinations = {};
  for (u32 position = 0; position < queue.count; ++position) {
    mark(queue.destinations, queue[position].instruction->dst);
  }
}

// Reports the first load in the queue whose result the instruction uses. Returns whether there was one. A load for
// other lanes is harmless, and so is a later load into the same register that finishes in order.
bool report_early_use(Wave& wave, const Instruction& instruction, Queue& queue) {
  for (u32 position = 0; position < queue.count; ++position) {
    const Instruction& load = *queue[position].instruction;
    u64 lanes = queue[position].lanes & (instruction.crosses_lanes ? all_lanes : wave.active());
    bool early = overlap(load.dst, instruction.dst) && !(load.counters & instruction.counters);
    for (const Operand& source : instruction.src) {
      early |= overlap(load.dst, source);
    }
    if (early && lanes && load.dst.count) {
      report(wave, instruction, Problem::missing_wait, __builtin_ctzll(lanes), 0, &load - wave.group->launch->program);
      return true;
    }
  }
  return false;
}

void enqueue(Wave& wave, const Instruction& instruction, Queue& queue, u32 most) {
  if (queue.count == most) {
    retire_oldest(wave, queue);
  }
  InFlight& entry = queue[queue.count++];
  entry = {.instruction = &instruction, .lanes = wave.active(), .time = wave.progress().issued};
  wave.issued = &entry;
  mark(queue.destinations, instruction.dst);
}

}  // namespace

// Notes that a memory instruction is in flight.
void issue(Wave& wave, const Instruction& instruction) {
  ++wave.progress().issued;
  ++wave.executions[&instruction - wave.group->launch->program];
  if (instruction.counters & counts_memory) {
    enqueue(wave, instruction, wave.memory_queue, most_in_memory);
  }
  if (instruction.counters & counts_lds) {
    enqueue(wave, instruction, wave.lds_queue, most_in_lds);
  }
  mark(wave.pending, instruction.dst);
  count_trip(wave, instruction, false);
  if (instruction.counters & counts_scalar) {
    for (int word = 0; word < instruction.dst.count; ++word) {
      wave.scalar_loads[instruction.dst.index + word] = &instruction;
    }
  }
}

// Finishes all but this many of the operations in each queue. Scalar loads are sure to be done only at lgkmcnt(0).
void wait_for(Wave& wave, u32 memory_left, u32 lds_left) {
  retire_all_but(wave, wave.memory_queue, memory_left);
  retire_all_but(wave, wave.lds_queue, lds_left);
  if (!lds_left) {
    retire_scalars(wave);
  }
  for (int word = 0; word < first_scalar_word; ++word) {
    wave.pending.words[word] = wave.memory_queue.destinations.words[word] | wave.lds_queue.destinations.words[word];
  }
}

// Checks an instruction that names a pending register.
void check_pending(Wave& wave, const Instruction& instruction) {
  for (int word = first_scalar_word; word < register_set_words; ++word) {
    if (u64 both = wave.pending.words[word] & instruction.touched.words[word]) {
      const Instruction* load = wave.scalar_loads[64 * (word - first_scalar_word) + __builtin_ctzll(both)];
      report(wave, instruction, Problem::missing_wait, 0, 0, load - wave.group->launch->program);
      return;
    }
  }
  if (!report_early_use(wave, instruction, wave.memory_queue)) {
    report_early_use(wave, instruction, wave.lds_queue);
  }
}
