// Runs a launch. Each host thread takes the next workgroup and runs its waves from barrier to barrier. A workgroup that
// polls memory in vain is parked, so that the one that it waits for can run. Workgroups take turns at whatever another
// could observe, and one thread resumes the parked ones, so the outcome is the same on any number of threads.
#include "lanes.h"
#include "order.h"
#include "shared.h"

namespace {

constexpr u32 polls_before_parking = 16;
constexpr u32 polls_for_an_idle_loop = 4;  // A turn of a loop that changes no register counts as this many.
constexpr u32 parked_to_resume_eagerly = 8;
constexpr u32 entries_worth_compacting = 4096;  // in LDS's histories, as thousands of workgroups may be parked
// A launch is deadlocked when both are reached with no change to global memory.
constexpr u32 resumptions_before_deadlock = 1 << 14;
constexpr u32 sweeps_before_deadlock = 4;
constexpr u64 host_line_bytes = 64;

// Atomic accesses to what the host's threads share.
u64 load_shared(const u64& shared) { return __atomic_load_n(&shared, __ATOMIC_ACQUIRE); }
void store_shared(u64& shared, u64 value) { __atomic_store_n(&shared, value, __ATOMIC_RELEASE); }
u64 fetch_add_shared(u64& shared, u64 step) { return __atomic_fetch_add(&shared, step, __ATOMIC_ACQ_REL); }

u64 volume(const u64* sizes) { return sizes[0] * sizes[1] * sizes[2]; }
u64 whole_lines(u64 bytes) { return round_up(bytes, host_line_bytes); }

u64 register_and_scratch_bytes(const Launch& launch) {
  return launch.rows * sizeof(Row) + lane_count * launch.scratch_bytes;
}
u64 execution_bytes(const Launch& launch) { return (launch.program_size + 1) * sizeof(u32); }

// Allocates one block for a workgroup, its waves, their registers and scratch, and LDS with its histories.
// Returns null if the host has no memory for it.
Workgroup* allocate(Launch& launch, HostThread& host_thread) {
  u32 wave_count = launch.shared->wave_count;
  u64 lds = whole_lines(launch.lds_bytes);
  u64 header = whole_lines(sizeof(Workgroup) + sizeof(Histories) + wave_count * sizeof(Wave));
  u64 for_wave = whole_lines(register_and_scratch_bytes(launch) + execution_bytes(launch));
  u64 number_bytes = (lds / 4 + lds) * sizeof(u32);  // for each word, and for each byte
  u8* memory = (u8*)aligned_alloc(host_line_bytes, header + wave_count * for_wave + lds + number_bytes);
  if (!memory) {
    return nullptr;
  }
  Workgroup* group = (Workgroup*)memory;
  *group = {.launch = &launch, .host_thread = &host_thread, .wave_count = wave_count, .lds_used = u32(lds)};
  group->histories = (Histories*)(group + 1);
  *group->histories = {};
  group->waves = (Wave*)(group->histories + 1);
  for (u32 id = 0; id < wave_count; ++id) {
    Wave& wave = group->waves[id];
    wave.id = id;
    wave.group = group;
    wave.v = (Row*)(memory + header + id * for_wave);
    wave.scratch = (u8*)(wave.v + launch.rows);
    wave.executions = (u32*)((u8*)wave.v + register_and_scratch_bytes(launch));
  }
  group->lds = memory + header + wave_count * for_wave;
  u32* numbers = (u32*)(group->lds + lds);
  group->lds_numbers = {numbers, numbers + lds / 4};
  return group;
}

void deallocate(Workgroup* group) {
  if (!group) {
    return;
  }
  group->histories->release(*group->launch);
  free(group);
}

// Registers and scratch start as poison, where the chip leaves what the last kernel wrote.
void set_registers(Wave& wave) {
  const Launch& launch = *wave.group->launch;
  __builtin_memset(wave.v, poison, register_and_scratch_bytes(launch));
  __builtin_memset(wave.s, poison, sizeof(wave.s));
  // The user SGPRs come first, and then those coordinates of the workgroup that the descriptor asks for.
  u32 next = bits_at(launch.rsrc2, 5, 1);            // USER_SGPR_COUNT
  u32 workgroup_axes = bits_at(launch.rsrc2, 9, 7);  // ENABLE_SGPR_WORKGROUP_ID_X, _Y and _Z
  __builtin_memcpy(wave.s, launch.user_registers, next * sizeof(u32));
  u64 id = launch.chosen_count ? launch.chosen_workgroups[wave.group->id] : wave.group->id;
  u64 place[3] = {id % launch.grid[0], id / launch.grid[0] % launch.grid[1], id / launch.grid[0] / launch.grid[1]};
  for (int axis = 0; axis < 3; ++axis) {
    if (has_bit(workgroup_axes, axis)) {
      wave.s[next++] = place[axis];
    }
  }

  u64 threads = volume(launch.block) - wave.id * lane_count;
  wave.s[scc] = 0;
  wave.set_pair(exec, threads < lane_count ? ~(all_lanes << threads) : all_lanes);

  // v0 has the thread's coordinates, in ten bits each.
  u32 width = launch.block[0];
  u32 height = launch.block[1];
  u32 known_axes = bits_at(launch.rsrc2, 12, 11);  // ENABLE_VGPR_WORKITEM_ID
  EACH_LANE {
    u32 thread = wave.id * lane_count + lane;
    u32 y = known_axes > 0 ? thread / width % height : 0;
    u32 z = known_axes > 1 ? thread / width / height : 0;
    wave.v[0][lane] = (thread % width) | (y << 10) | (z << 20);
  }
}

void start_wave(Wave& wave) {
  const Launch& launch = *wave.group->launch;
  wave.state = Wave::running;
  wave.next = launch.program + launch.entry;
  wave.mode = launch.mode;
  wave.indexing = false;
  wave.clock = 0;
  wave.chain = {};
  wave.scalar_loads_done = {};

  wave.pending = {};
  wave.memory_queue.clear();
  wave.lds_queue.clear();
  wave.vector_clock = {.workgroup = wave.group->id};
  wave.scalar_incoming_clock = nullptr;
  wave.cached_scalar_store = nullptr;
  __builtin_memset(wave.executions, 0, execution_bytes(launch));

  wave.backward_branches = 0;
  wave.watched = nullptr;
  __builtin_memset(wave.polled, 0, sizeof(wave.polled));
  set_registers(wave);
}

void start_workgroup(Workgroup& group, u64 id) {
  Launch& launch = *group.launch;
  group.id = id;
  group.first_access = group.host_thread->accesses + 1;
  group.failed = false;
  group.has_turn = false;
  group.last_region = launch.regions;
  __builtin_memset(group.lds, launch.garbage, group.lds_used);
  __builtin_memset(group.lds_numbers.of_words, 0, words_in(group.lds_used) * sizeof(u32));
  group.lds_used = 0;
  group.histories->reset(launch);
  for (u32 index = 0; index < group.wave_count; ++index) {
    start_wave(group.waves[index]);
  }
  start_traces(group);
  if (launch.mode & mode_rounding) {
    report(group.waves[0], *group.waves[0].next, Problem::rounding_mode);
  }
}

// Under s_set_gpr_idx_on, M0 is added to the chosen operands of vector instructions.
void run_indexed(Wave& wave, const Instruction& instruction) {
  Instruction moved = instruction;
  Operand* operands[] = {moved.src, moved.src + 1, moved.src + 2, &moved.dst};
  for (int which = 0; which < 4; ++which) {
    Operand& operand = *operands[which];
    if (operand.file != File::vector || !has_bit(wave.s[m0], m0_operands_shift + which)) {
      continue;
    }
    operand.index += wave.s[m0] & m0_index;
    if (operand.index + operand.count > wave.group->launch->rows) {
      operand.index = 0;
    }
  }
  instruction.run(wave, moved);
}

bool overlap(const Registers& a, const Registers& b) {
  using VectorWords = Vector<u64, vector_registers / 64>;
  VectorWords ours;
  VectorWords theirs;
  __builtin_memcpy(&ours, a.words, sizeof(ours));
  __builtin_memcpy(&theirs, b.words, sizeof(theirs));
  u64 shared = bit_cast<u8>(__builtin_convertvector(ours & theirs, Vector<bool, vector_registers / 64>));
  for (int word = vector_registers / 64; word < register_set_words; ++word) {
    shared |= a.words[word] & b.words[word];
  }
  return shared;
}

// Runs a wave until it ends, yields, reaches a barrier or fails.
void run_wave(Wave& wave) {
  const Instruction* program = wave.group->launch->program;
  Tally* tallies = wave.group->host_thread->tallies;
  do {
    const Instruction& instruction = *wave.next++;
    wave.tally = tallies + (&instruction - program);
    ++wave.tally->executed;
    wave.record(Traced::instruction, &instruction - program);
    wave.chain.cycles += instruction.cycles;
    wave.chain.issue += instruction.cycles;
    if ((wave.mode & mode_skips_vectors) && instruction.is_vector) {
      continue;
    }
    if (overlap(wave.pending, instruction.touched)) {
      check_pending(wave, instruction);
    }
    if (instruction.counters) {
      issue(wave, instruction);
    }
    if (wave.indexing && !instruction.counters) {
      run_indexed(wave, instruction);
    } else {
      instruction.run(wave, instruction);
    }
  } while (wave.state == Wave::running && !wave.group->failed);
}

void pass_barrier(Workgroup& group) {
  share_knowledge(group);
  if (!group.launch->out_of_records) {
    group.histories->settle(group.waves[0].vector_clock, group.lds_numbers, group.lds_used);
  }
  Chain last{};
  for (u32 id = 0; id < group.wave_count; ++id) {
    keep_longer(last, group.waves[id].chain);
  }
  for (u32 id = 0; id < group.wave_count; ++id) {
    Wave& wave = group.waves[id];
    if (wave.state != Wave::at_barrier) {
      continue;
    }
    wave.state = Wave::running;
    wave.chain = last;
  }
}

// Runs a workgroup until it is over or has polled in vain for too long. Returns whether it is over.
// A wave that has ended no longer counts at a barrier.
bool advance(Workgroup& group) {
  const Launch& launch = *group.launch;
  group.polls = 0;
  while (group.polls < polls_before_parking) {
    u32 waiting = 0;
    u32 ended = 0;
    for (u32 turn = 0; turn < group.wave_count; ++turn) {
      Wave& wave = group.waves[launch.backwards ? group.wave_count - 1 - turn : turn];
      if (wave.can_run()) {
        wave.state = Wave::running;
        run_wave(wave);
      }
      if (group.failed || load_shared(launch.failed) < group.id) {
        return true;
      }
      waiting += wave.state == Wave::at_barrier;
      ended += wave.state == Wave::ended;
    }
    if (ended == group.wave_count) {
      count_workgroup(group);
      return true;
    }
    if (waiting + ended == group.wave_count) {
      pass_barrier(group);
    }
  }
  return false;
}

// Sets a waiting workgroup aside until the next sweep.
void park(Workgroup& group) {
  Shared& shared = *group.launch->shared;
  if (group.histories->entries.count > entries_worth_compacting) {
    group.histories->compact(*group.launch, group.lds_numbers, group.lds_used);
  }
  wait_for_turn(group);
  group.launch->waited = true;
  group.next_parked = shared.parked;
  shared.parked = &group;
  fetch_add_shared(shared.parked_count, 1);
}

// Runs a new workgroup until it is over or parked. `spare` is the memory of one that is over, if there is any.
void run_new(Launch& launch, HostThread& host_thread, u64 id, Workgroup*& spare) {
  if (!spare) {
    spare = allocate(launch, host_thread);
  }
  if (!spare) {
    host_thread.findings[0] = {.problem = Problem::out_of_memory, .instruction = launch.program->address};
    host_thread.finding_count = 1;
    store_shared(launch.failed, 0);
    return;
  }
  start_workgroup(*spare, id);
  if (advance(*spare)) {
    return;
  }
  park(*spare);
  spare = nullptr;
}

// Resumes each parked workgroup once. That reverses their order, so a chain of waits in either direction soon ends.
void sweep(Launch& launch) {
  Shared& shared = *launch.shared;
  Workgroup* next = shared.parked;
  shared.parked = nullptr;
  shared.parked_count = 0;
  while (Workgroup* group = next) {
    next = group->next_parked;
    if (launch.failed == no_workgroup && !advance(*group)) {
      park(*group);
    } else {
      deallocate(group);
      ++shared.progress;
    }
  }
}

// Starts as many workgroups as the chip has room for. Returns whether there were any.
bool fill_chip(Launch& launch) {
  Shared& shared = *launch.shared;
  u64 first = min(shared.next_workgroup, shared.workgroup_count);
  u64 count = min(launch.most_resident - shared.parked_count, shared.workgroup_count - first);
  shared.next_workgroup = first + count;
  Workgroup* spare = nullptr;
  for (u64 turn = 0; turn < count && launch.failed == no_workgroup; ++turn) {
    run_new(launch, *launch.host_threads, first + (launch.backwards ? count - 1 - turn : turn), spare);
    // Resuming all after each would take quadratic time at a grid barrier.
    bool one_is_left = first + turn + 2 == shared.workgroup_count;
    if (launch.eager && (shared.parked_count <= parked_to_resume_eagerly || one_is_left)) {
      sweep(launch);
    }
  }
  deallocate(spare);
  return count != 0;
}

// Blames the first wave that can still run in the lowest parked workgroup.
void report_deadlock(Shared& shared) {
  Workgroup* lowest = shared.parked;
  for (Workgroup* group = lowest; group; group = group->next_parked) {
    if (group->id < lowest->id) {
      lowest = group;
    }
  }
  Wave* wave = lowest->waves;
  while (!wave->can_run() && wave + 1 < lowest->waves + lowest->wave_count) {
    ++wave;
  }
  u64 not_started = shared.workgroup_count - shared.next_workgroup;
  report(*wave, *wave->next, Problem::deadlock, 0, 0, not_started);
}

// Keeps the first failure, and the first warning of each kind at each instruction.
void record(Workgroup& group, const Finding& finding) {
  HostThread& host_thread = *group.host_thread;
  if (group.failed) {
    return;
  }
  bool is_warning = finding.problem < Problem::unsupported;
  if (is_warning) {
    for (u64 index = 0; index < host_thread.finding_count; ++index) {
      const Finding& known = host_thread.findings[index];
      if (known.instruction == finding.instruction && known.problem == finding.problem) {
        return;
      }
    }
  }
  u64 room = is_warning ? finding_room - 1 : finding_room;  // The last place is kept for a failure.
  if (host_thread.finding_count < room) {
    host_thread.findings[host_thread.finding_count++] = finding;
  }
  if (is_warning) {
    return;
  }
  group.failed = true;
  __atomic_fetch_min(&group.launch->failed, group.id, __ATOMIC_ACQ_REL);
}

u64 hash_words(const u32* words, u32 count) {
  constexpr u32 scatter = 0x9E3779B9;
  u64 hash = 0;
  for (u32 index = 0; index < count; ++index) {
    u32 folded = words[index] ^ (words[index] >> 16);
    u32 odd_factor = (index * scatter) | 1;
    hash += u64(folded) * odd_factor;
  }
  return hash;
}

using OnDefine = void (*)(const char* names, const char* suffix, Handler);
OnDefine on_define;

}  // namespace

void report(Wave& wave, const Instruction& instruction, Problem problem, u64 lane, u64 address, u64 other) {
  record(*wave.group, {
                          .problem = problem,
                          .instruction = instruction.address,
                          .workgroup = wave.group->id,
                          .wave = wave.id,
                          .lane = lane,
                          .address = address,
                          .other = other,
                      });
}

// Records that ran out of memory may lack the very flag that orders the two accesses.
void report_race(Wave& wave, const Instruction& instruction, const Race& race) {
  if (wave.group->launch->out_of_records) {
    return;
  }
  record(*wave.group, {
                          .problem = Problem::race,
                          .instruction = instruction.address,
                          .workgroup = wave.group->id,
                          .wave = wave.id,
                          .race = race,
                      });
}

// Finds the instruction at an address by bisection, and makes it the wave's next.
void jump(Wave& wave, const Instruction& instruction, u64 address) {
  const Launch& launch = *wave.group->launch;
  const Instruction* found = launch.program;
  for (u64 count = launch.program_size; count > 1; count -= count / 2) {
    if (found[count / 2].address <= address) {
      found += count / 2;
    }
  }
  if (found->address == address) {
    wave.next = found;
  } else {
    report(wave, instruction, Problem::wild_jump, 0, address);
  }
}

// Workgroups use atomics and flags in the order of their numbers. So float sums, and which workgroup reads which flag,
// come out the same on any number of cores.
void wait_for_turn(Workgroup& group) {
  const Launch& launch = *group.launch;
  for (u64 index = 0; !group.has_turn && index < launch.host_thread_count; ++index) {
    for (u32 tries = 0; load_shared(launch.host_threads[index].current) < group.id; ++tries) {
      give_way(tries);
    }
  }
  group.has_turn = true;
}

// Lets the other waves see what an atomic has just changed. With `parks`, the other workgroups get to see it too.
void yield_after_atomic(Wave& wave, bool parks) {
  --wave.group->launch->yields_left;
  if (parks) {
    wave.group->polls = polls_before_parking;
  }
  wave.state = Wave::yielded;
}

// Now and then a looping wave gives way. If another turn of the loop changes none of its registers, it is waiting.
void watch_loop(Wave& wave, const Instruction& branch) {
  Launch& launch = *wave.group->launch;
  if (fetch_add_shared(launch.loop_watches, 1) >= launch.most_loop_watches) {
    report(wave, branch, Problem::deadlock);
    return;
  }
  u64 snapshot = 3 * hash_words(wave.s, Wave::scalar_codes) + hash_words(wave.v->lanes, launch.rows * lane_count);
  bool again = wave.watched == &branch;
  bool waiting = again && snapshot == wave.snapshot;
  wave.watched = again && !waiting ? nullptr : &branch;
  wave.snapshot = snapshot;
  if (waiting) {
    wave.group->polls += polls_for_an_idle_loop;
  }
  wave.state = Wave::yielded;
}

// An instruction that may read a flag, and gets what it got last time from the same place, is waiting.
void note_poll(Wave& wave, const Instruction& instruction, u64 address, u64 value) {
  constexpr u64 scatter = 0x9E3779B97F4A7C15;
  u64 place = (instruction.address * scatter + address) * scatter;
  u64& last = wave.polled[place >> (64 - Wave::poll_slot_bits)];
  if (last == place + value) {
    ++wave.group->polls;
    wave.state = Wave::yielded;
  }
  last = place + value;
}

void define(const char* names, Handler run, const char* suffix) { on_define(names, suffix, run); }

// Calls back with each definition, so that Python can look handlers up by name.
EXPORT void list_instructions(OnDefine callback) {
  on_define = callback;
  define("unsupported", [](Wave& wave, const Instruction& i) { report(wave, i, Problem::unsupported); });
  define("end_of_code", [](Wave& wave, const Instruction& i) { report(wave, i, Problem::wild_jump); });
  define_scalar();
  define_integer();
  define_float();
  define_conversions();
  define_cross_lane();
  define_matrix();
  define_memory();
  define_fences();
}

// A launch is one call of begin_launch, one of run_workgroups for each host thread, side by side, and one of
// finish_launch. Returns whether there was memory for the launch.
EXPORT bool begin_launch(Launch& launch) {
  launch.shared = (Shared*)aligned_alloc(host_line_bytes, whole_lines(sizeof(Shared)));
  if (!launch.shared) {
    return false;
  }
  u32 wave_count = (volume(launch.block) + lane_count - 1) / lane_count;
  u64 workgroup_count = launch.chosen_count ? launch.chosen_count : volume(launch.grid);
  *launch.shared = {.workgroup_count = workgroup_count, .wave_count = wave_count};
  launch.shared->global.reset(launch);
  return true;
}

// Starts workgroups for as long as the chip would have room even if all that are running had to be parked.
EXPORT void run_workgroups(Launch& launch, HostThread& host_thread) {
  Shared& shared = *launch.shared;
  Workgroup* spare = nullptr;
  while (!launch.backwards && !launch.eager && load_shared(launch.failed) == no_workgroup &&
         load_shared(shared.parked_count) + launch.host_thread_count <= launch.most_resident) {
    u64 id = fetch_add_shared(shared.next_workgroup, 1);
    if (id >= shared.workgroup_count) {
      break;
    }
    store_shared(host_thread.current, id);
    run_new(launch, host_thread, id, spare);
  }
  store_shared(host_thread.current, no_workgroup);
  deallocate(spare);
}

// Runs what is left on one thread, and frees the launch's memory.
EXPORT void finish_launch(Launch& launch) {
  Shared& shared = *launch.shared;
  u64 resumptions = 0;
  u64 sweeps = 0;
  while (launch.failed == no_workgroup) {
    if (fill_chip(launch)) {
      continue;
    }
    if (!shared.parked) {
      break;
    }
    u64 progress = shared.progress;
    sweep(launch);
    if (shared.progress == progress) {
      resumptions += shared.parked_count;
      ++sweeps;
    } else {
      resumptions = 0;
      sweeps = 0;
    }
    if (resumptions >= resumptions_before_deadlock && sweeps >= sweeps_before_deadlock) {
      report_deadlock(shared);
    }
  }
  sweep(launch);  // After a failure, this only frees the parked workgroups.
  shared.global.release(launch);
  shared.trees.release(launch);
  free(launch.shared);
  launch.shared = nullptr;
}
