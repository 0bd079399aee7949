// Runs a launch. Each host thread takes the next workgroup and runs its waves from barrier to barrier. A workgroup that
// polls memory in vain is parked, so that the one that it waits for can run. Workgroups take turns at whatever another
// could observe, and one thread resumes the parked ones, so the outcome is the same on any number of threads.
#include "lanes.h"
#include "order.h"
#include "shared.h"

namespace {

constexpr u32 polls_before_parking = 16;
constexpr u32 parked_to_resume_eagerly = 8;
constexpr u32 entries_worth_compacting = 4096;  // in LDS's histories, as thousands of workgroups may be parked
// A launch is deadlocked when both are reached with no change to global memory.
constexpr u32 resumptions_before_deadlock = 1 << 14, sweeps_before_deadlock = 4;
constexpr u64 none = ~0ull;

u64 peek(const u64& shared) { return __atomic_load_n(&shared, __ATOMIC_ACQUIRE); }
void publish(u64& shared, u64 value) { __atomic_store_n(&shared, value, __ATOMIC_RELEASE); }
u64 add_to(u64& shared, u64 step) { return __atomic_fetch_add(&shared, step, __ATOMIC_ACQ_REL); }
u64 volume(const u64* sizes) { return sizes[0] * sizes[1] * sizes[2]; }
u64 whole_lines(u64 bytes) { return (bytes + 63) / 64 * 64; }

u64 register_and_scratch_bytes(const Launch& launch) {
  return launch.rows * sizeof(Row) + lane_count * launch.scratch_bytes;
}
u64 execution_bytes(const Launch& launch) { return (launch.program_size + 1) * sizeof(u32); }

// One block of memory has the workgroup, its waves, their registers and scratch, and LDS with its histories.
Workgroup* allocate(Launch& launch, Runner& runner) {
  u32 wave_count = launch.shared->wave_count;
  u64 lds = whole_lines(launch.lds_bytes);
  u64 header = whole_lines(sizeof(Workgroup) + sizeof(Histories) + wave_count * sizeof(Wave));
  u64 for_wave = whole_lines(register_and_scratch_bytes(launch) + execution_bytes(launch));
  u8* memory = (u8*)aligned_alloc(64, header + wave_count * for_wave + lds + lds * sizeof(u32));
  if (!memory) return nullptr;
  Workgroup* group = (Workgroup*)memory;
  *group = {.launch = &launch, .runner = &runner, .wave_count = wave_count, .lds_used = u32(lds)};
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
  group->lds_histories = (u32*)(group->lds + lds);
  return group;
}

void deallocate(Workgroup* group) {
  if (!group) return;
  group->histories->release(*group->launch);
  free(group);
}

// Registers and scratch start as poison, where the chip leaves what the last kernel wrote.
void set_registers(Wave& wave) {
  const Launch& launch = *wave.group->launch;
  __builtin_memset(wave.v, poison, register_and_scratch_bytes(launch));
  __builtin_memset(wave.s, poison, sizeof(wave.s));
  u32 next = launch.rsrc2 >> 1 & 31;
  __builtin_memcpy(wave.s, launch.user_registers, 4 * next);
  u64 id = wave.group->id;
  u64 place[3] = {id % launch.grid[0], id / launch.grid[0] % launch.grid[1], id / launch.grid[0] / launch.grid[1]};
  for (int axis = 0; axis < 3; ++axis)
    if (launch.rsrc2 >> (7 + axis) & 1) wave.s[next++] = place[axis];
  u64 threads = volume(launch.block) - wave.id * lane_count;
  wave.s[scc] = 0;
  wave.set_pair(exec, threads < lane_count ? ~(all_lanes << threads) : all_lanes);
  u32 width = launch.block[0];
  u32 height = launch.block[1];
  u32 known_axes = launch.rsrc2 >> 11 & 3;
  EACH_LANE {
    u32 thread = wave.id * lane_count + lane;
    u32 y = known_axes > 0 ? thread / width % height : 0;
    u32 z = known_axes > 1 ? thread / width / height : 0;
    wave.v[0][lane] = thread % width | y << 10 | z << 20;
  }
}

void start_wave(Wave& wave) {
  const Launch& launch = *wave.group->launch;
  wave.state = Wave::running;
  wave.next = launch.program + launch.entry;
  wave.mode = launch.mode;
  wave.indexing = false;
  wave.clock = 0;
  wave.chain = wave.scalar_loads_done = {};

  wave.pending = {};
  wave.memory_queue.first = wave.memory_queue.count = 0;
  wave.lds_queue.first = wave.lds_queue.count = 0;
  wave.knows = {.workgroup = wave.group->id};
  wave.scalar_news = nullptr;
  wave.cached_scalar_store = nullptr;
  __builtin_memset(wave.executions, 0, execution_bytes(launch));

  wave.branches = 0;
  wave.watched = nullptr;
  __builtin_memset(wave.polled, 0, sizeof(wave.polled));
  set_registers(wave);
}

void start(Workgroup& group, u64 id) {
  Launch& launch = *group.launch;
  group.id = id;
  group.first_access = group.runner->accesses + 1;
  group.failed = false;
  group.has_turn = false;
  group.last_region = launch.regions;
  __builtin_memset(group.lds, launch.garbage, group.lds_used);
  __builtin_memset(group.lds_histories, 0, group.lds_used * sizeof(u32));
  group.lds_used = 0;
  group.histories->reset(launch);
  for (u32 index = 0; index < group.wave_count; ++index) start_wave(group.waves[index]);
  if (launch.mode & mode_rounding) report(group.waves[0], *group.waves[0].next, Problem::rounding_mode);
}

// Under s_set_gpr_idx_on, M0 is added to the chosen operands of vector instructions.
void run_indexed(Wave& wave, const Instruction& instruction) {
  Instruction moved = instruction;
  Operand* operands[] = {moved.src, moved.src + 1, moved.src + 2, &moved.dst};
  for (int which = 0; which < 4; ++which) {
    Operand& operand = *operands[which];
    if (operand.file != File::vector || !(wave.s[m0] >> (12 + which) & 1)) continue;
    operand.index += wave.s[m0] & 0xFF;
    if (operand.index + operand.count > wave.group->launch->rows) operand.index = 0;
  }
  instruction.run(wave, moved);
}

void run_wave(Wave& wave) {
  const Instruction* program = wave.group->launch->program;
  Tally* tallies = wave.group->runner->tallies;
  do {
    const Instruction& instruction = *wave.next++;
    wave.tally = tallies + (&instruction - program);
    ++wave.tally->executed;
    wave.chain.cycles += instruction.cycles;
    wave.chain.issue += instruction.cycles;
    if (wave.mode & mode_skips_vectors && instruction.is_vector) continue;
    u64 early = 0;
    for (int word = 0; word < 10; ++word) early |= wave.pending.words[word] & instruction.touched.words[word];
    if (early) check_pending(wave, instruction);
    if (instruction.counters) issue(wave, instruction);
    if (wave.indexing && !instruction.counters) run_indexed(wave, instruction);
    else instruction.run(wave, instruction);
  } while (wave.state == Wave::running && !wave.group->failed);
}

void pass_barrier(Workgroup& group) {
  share_knowledge(group);
  Chain last{};
  for (u32 id = 0; id < group.wave_count; ++id) extend(last, group.waves[id].chain);
  for (u32 id = 0; id < group.wave_count; ++id) {
    Wave& wave = group.waves[id];
    if (wave.state != Wave::at_barrier) continue;
    wave.state = Wave::running;
    wave.chain = last;
  }
}

// Returns whether the workgroup is over. A wave that has ended no longer counts at a barrier.
bool advance(Workgroup& group) {
  const Launch& launch = *group.launch;
  for (group.polls = 0; group.polls < polls_before_parking;) {
    u32 waiting = 0;
    u32 ended = 0;
    for (u32 turn = 0; turn < group.wave_count; ++turn) {
      Wave& wave = group.waves[launch.backwards ? group.wave_count - 1 - turn : turn];
      if (wave.state <= Wave::yielded) {
        wave.state = Wave::running;
        run_wave(wave);
      }
      if (group.failed || peek(launch.failed) < group.id) return true;
      waiting += wave.state == Wave::at_barrier;
      ended += wave.state == Wave::ended;
    }
    if (ended == group.wave_count) {
      count_workgroup(group);
      return true;
    }
    if (waiting + ended == group.wave_count) pass_barrier(group);
  }
  return false;
}

void park(Workgroup& group) {
  Shared& shared = *group.launch->shared;
  if (group.histories->entries.count > entries_worth_compacting)
    group.histories->compact(*group.launch, group.lds_histories, group.lds_used);
  wait_for_turn(group);
  group.launch->waited = true;
  group.next_parked = shared.parked;
  shared.parked = &group;
  add_to(shared.parked_count, 1);
}

// Runs a new workgroup until it is over or parked. `spare` is the memory of one that is over, if there is any.
void run_new(Launch& launch, Runner& runner, u64 id, Workgroup*& spare) {
  if (!spare) spare = allocate(launch, runner);
  if (!spare) {
    runner.findings[0] = {u64(Problem::out_of_memory), launch.program->address};
    runner.finding_count = 1;
    publish(launch.failed, 0);
    return;
  }
  start(*spare, id);
  if (advance(*spare)) return;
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
    if (launch.failed == none && !advance(*group)) {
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
  u64 first = least(shared.next_workgroup, shared.workgroup_count);
  u64 count = least(launch.most_resident - shared.parked_count, shared.workgroup_count - first);
  shared.next_workgroup = first + count;
  Workgroup* spare = nullptr;
  for (u64 turn = 0; turn < count && launch.failed == none; ++turn) {
    run_new(launch, *launch.runners, first + (launch.backwards ? count - 1 - turn : turn), spare);
    // Resuming all after each would take quadratic time at a grid barrier.
    bool one_is_left = first + turn + 2 == shared.workgroup_count;
    if (launch.eager && (shared.parked_count <= parked_to_resume_eagerly || one_is_left)) sweep(launch);
  }
  deallocate(spare);
  return count;
}

void report_deadlock(Shared& shared) {
  Workgroup* lowest = shared.parked;
  for (Workgroup* group = lowest; group; group = group->next_parked)
    if (group->id < lowest->id) lowest = group;
  Wave* wave = lowest->waves;
  while (wave->state > Wave::yielded && wave + 1 < lowest->waves + lowest->wave_count) ++wave;
  u64 not_started = shared.workgroup_count - shared.next_workgroup;
  report(*wave, *wave->next, Problem::deadlock, 0, 0, not_started);
}

// Keeps the first failure, and the first warning of each kind at each instruction.
void keep(Workgroup& group, const Finding& finding) {
  Runner& runner = *group.runner;
  constexpr u64 room = sizeof(runner.findings) / sizeof(Finding);
  bool fails = finding.problem >= u64(Problem::unsupported);
  if (group.failed) return;
  for (u64 index = 0; !fails && index < runner.finding_count; ++index) {
    const Finding& known = runner.findings[index];
    if (known.instruction == finding.instruction && known.problem == finding.problem) return;
  }
  if (runner.finding_count + !fails < room) runner.findings[runner.finding_count++] = finding;
  if (!fails) return;
  group.failed = true;
  __atomic_fetch_min(&group.launch->failed, group.id, __ATOMIC_ACQ_REL);
}

void (*on_define)(const char*, const char*, Handler);

}  // namespace

void report(Wave& wave, const Instruction& instruction, Problem problem, u64 lane, u64 address, u64 other) {
  keep(*wave.group, {u64(problem), instruction.address, wave.group->id, wave.id, lane, address, other});
}

// Records that ran out of memory may lack the very flag that orders the two accesses.
void report_race(Wave& wave, const Instruction& instruction, const Race& race) {
  if (wave.group->launch->out_of_records) return;
  keep(*wave.group, {u64(Problem::race), instruction.address, wave.group->id, wave.id, .race = race});
}

void jump(Wave& wave, const Instruction& instruction, u64 address) {
  const Launch& launch = *wave.group->launch;
  const Instruction* found = launch.program;
  for (u64 count = launch.program_size; count > 1; count -= count / 2)
    if (found[count / 2].address <= address) found += count / 2;
  if (found->address == address) wave.next = found;
  else report(wave, instruction, Problem::wild_jump, 0, address);
}

// Workgroups use atomics and flags in the order of their numbers. So float sums, and which workgroup reads which flag,
// come out the same on any number of cores.
void wait_for_turn(Workgroup& group) {
  constexpr u32 tries_before_sleeping = 64, sleep_microseconds = 50;
  const Launch& launch = *group.launch;
  for (u64 index = 0; !group.has_turn && index < launch.runner_count; ++index) {
    for (u32 tries = 0; peek(launch.runners[index].current) < group.id; ++tries) {
      if (tries < tries_before_sleeping) sched_yield();
      else usleep(sleep_microseconds);
    }
  }
  group.has_turn = true;
}

void give_way(Wave& wave, bool parks) {
  --wave.group->launch->gives_way;
  if (parks) wave.group->polls = polls_before_parking;
  wave.state = Wave::yielded;
}

// Now and then a looping wave gives way. If another turn of the loop changes none of its registers, it is waiting.
void watch_loop(Wave& wave, const Instruction& branch) {
  Launch& launch = *wave.group->launch;
  if (add_to(launch.loop_watches, 1) >= launch.most_loop_watches) return report(wave, branch, Problem::deadlock);
  u64 snapshot = 0;
  auto add = [&](const u32* words, u32 count) {
    for (u32 index = 0; index < count; ++index)
      snapshot += u64(words[index] ^ words[index] >> 16) * (index * 0x9E3779B9 | 1);
  };
  add(wave.s, 256);
  snapshot *= 3;
  add(wave.v->lanes, launch.rows * lane_count);
  bool again = wave.watched == &branch;
  bool waiting = again && snapshot == wave.snapshot;
  wave.watched = again && !waiting ? nullptr : &branch;
  wave.snapshot = snapshot;
  if (waiting) wave.group->polls += 4;
  wave.state = Wave::yielded;
}

// An instruction that may read a flag, and gets what it got last time from the same place, is waiting.
void note_poll(Wave& wave, const Instruction& instruction, u64 address, u64 value) {
  constexpr u64 scatter = 0x9E3779B97F4A7C15;
  u64 place = (instruction.address * scatter + address) * scatter;
  u64& last = wave.polled[place >> 60];
  if (last == place + value) {
    ++wave.group->polls;
    wave.state = Wave::yielded;
  }
  last = place + value;
}

void define(const char* names, Handler run, const char* suffix) { on_define(names, suffix, run); }

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT void list_instructions(void (*callback)(const char* names, const char* suffix, Handler)) {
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

// A launch is one call of begin_launch, one of run_workgroups for each runner, side by side, and one of finish_launch.
// Returns whether there was memory for it.
EXPORT bool begin_launch(Launch& launch) {
  launch.shared = (Shared*)aligned_alloc(64, whole_lines(sizeof(Shared)));
  if (!launch.shared) return false;
  u32 wave_count = (volume(launch.block) + lane_count - 1) / lane_count;
  *launch.shared = {.workgroup_count = volume(launch.grid), .wave_count = wave_count};
  launch.shared->global.reset(launch);
  return true;
}

// Starts workgroups for as long as the chip would have room even if all that are running had to be parked.
EXPORT void run_workgroups(Launch& launch, Runner& runner) {
  Shared& shared = *launch.shared;
  Workgroup* spare = nullptr;
  while (!launch.backwards && !launch.eager && peek(launch.failed) == none &&
         peek(shared.parked_count) + launch.runner_count <= launch.most_resident) {
    u64 id = add_to(shared.next_workgroup, 1);
    if (id >= shared.workgroup_count) break;
    publish(runner.current, id);
    run_new(launch, runner, id, spare);
  }
  publish(runner.current, none);
  deallocate(spare);
}

// Runs what is left on one thread, and frees the launch's memory.
EXPORT void finish_launch(Launch& launch) {
  Shared& shared = *launch.shared;
  u64 resumptions = 0;
  u64 sweeps = 0;
  while (launch.failed == none) {
    if (fill_chip(launch)) continue;
    if (!shared.parked) break;
    u64 progress = shared.progress;
    sweep(launch);
    resumptions = shared.progress == progress ? resumptions + shared.parked_count : 0;
    sweeps = shared.progress == progress ? sweeps + 1 : 0;
    if (resumptions >= resumptions_before_deadlock && sweeps >= sweeps_before_deadlock) report_deadlock(shared);
  }
  sweep(launch);  // after a failure, this only frees
  shared.global.release(launch);
  shared.trees.release(launch);
  free(launch.shared);
  launch.shared = nullptr;
}
