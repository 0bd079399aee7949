// s_waitcnt. A load's data is in its register at once here, so what keeps a kernel honest is this record of the
// operations that the chip might not have finished. Memory and LDS each finish in order, and scalar loads in any.
#include "access.h"
#include "order.h"

namespace {

constexpr u32 most_in_memory = 63, most_in_lds = 15;  // what the counters can hold; beyond that a wave stalls

int first_bit(const Operand& operand) { return operand.index + (operand.file == File::scalar ? 512 : 0); }

void mark(Registers& registers, const Operand& operand) {
  int first = first_bit(operand);
  u128 bits = ((u128(1) << operand.count) - 1) << first % 64;
  registers.words[first / 64] |= bits;
  if (bits >> 64) registers.words[first / 64 + 1] |= bits >> 64;
}

bool overlap(const Operand& a, const Operand& b) {
  return a.file == b.file && a.index < b.index + b.count && b.index < a.index + a.count;
}

void retire_oldest(Wave& wave, Queue& queue) {
  const InFlight& entry = queue[0];
  Path path = &queue == &wave.lds_queue ? Path::lds : Path::memory;
  wave.progress().finished[int(path)] = greatest(wave.progress().finished[int(path)], entry.time);
  if (entry.news) learn(*wave.group->launch, wave.knows, *entry.news);
  extend(wave.chain, entry.done);
  ++queue.first;
  --queue.count;
}

void retire_scalars(Wave& wave) {
  wave.pending.words[8] = 0;
  wave.pending.words[9] = 0;
  extend(wave.chain, wave.scalar_loads_done);
  if (!wave.cached_scalar_store) wave.progress().finished[int(Path::scalar)] = wave.progress().issued;
  if (wave.scalar_news) learn(*wave.group->launch, wave.knows, *wave.scalar_news);
  wave.scalar_news = nullptr;
}

void recount(Wave& wave) {
  for (int word = 0; word < 8; ++word) wave.pending.words[word] = 0;
  for (Queue* queue : (Queue*[]){&wave.memory_queue, &wave.lds_queue})
    for (u32 position = 0; position < queue->count; ++position) mark(wave.pending, (*queue)[position].instruction->dst);
}

void enter(Wave& wave, const Instruction& instruction, Queue& queue, u32 most) {
  if (queue.count == most) retire_oldest(wave, queue);
  InFlight& entry = queue[queue.count++];
  entry = {.instruction = &instruction, .lanes = wave.active(), .time = wave.progress().issued};
  wave.issued = &entry;
}

}  // namespace

void issue(Wave& wave, const Instruction& instruction) {
  ++wave.progress().issued;
  ++wave.executions[&instruction - wave.group->launch->program];
  if (instruction.counters & counts_memory) enter(wave, instruction, wave.memory_queue, most_in_memory);
  if (instruction.counters & counts_lds) enter(wave, instruction, wave.lds_queue, most_in_lds);
  mark(wave.pending, instruction.dst);
  count_trip(wave, instruction, false);
  if (instruction.counters & counts_scalar)
    for (int word = 0; word < instruction.dst.count; ++word)
      wave.scalar_loads[instruction.dst.index + word] = &instruction;
}

void wait_for(Wave& wave, u32 memory_left, u32 lds_left) {
  while (wave.memory_queue.count > memory_left) retire_oldest(wave, wave.memory_queue);
  while (wave.lds_queue.count > lds_left) retire_oldest(wave, wave.lds_queue);
  if (!lds_left) retire_scalars(wave);
  recount(wave);
}

// The instruction names a register that may be pending. That is harmless if the load was for other lanes, or if this
// is a later load into it that finishes in order.
void check_pending(Wave& wave, const Instruction& instruction) {
  const Instruction* program = wave.group->launch->program;
  for (int word : (int[]){8, 9})
    if (u64 both = wave.pending.words[word] & instruction.touched.words[word])
      return report(wave, instruction, Problem::missing_wait, 0, 0,
                    wave.scalar_loads[64 * (word - 8) + __builtin_ctzll(both)] - program);
  for (Queue* queue : (Queue*[]){&wave.memory_queue, &wave.lds_queue}) {
    for (u32 position = 0; position < queue->count; ++position) {
      const Instruction& load = *(*queue)[position].instruction;
      u64 lanes = (*queue)[position].lanes & (instruction.crosses_lanes ? all_lanes : wave.active());
      bool early = overlap(load.dst, instruction.dst) && !(load.counters & instruction.counters);
      for (const Operand& source : instruction.src) early |= overlap(load.dst, source);
      if (early && lanes && load.dst.count)
        return report(wave, instruction, Problem::missing_wait, __builtin_ctzll(lanes), 0, &load - program);
    }
  }
}
