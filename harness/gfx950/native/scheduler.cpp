// Runs a launch. Each host thread takes the next workgroup and runs its waves from barrier to barrier. A workgroup that
// polls memory in vain is parked, so that the one that it waits for can run.
#include "lanes.h"

namespace {

constexpr u32 polls_before_parking = 16, parkings_before_deadlock = 1 << 14;
constexpr u64 none = ~0ull;

template <class T>
T peek(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
}
void publish(u64& shared, u64 value) { __atomic_store_n(&shared, value, __ATOMIC_RELEASE); }
u64 add_to(u64& shared, u64 step) { return __atomic_fetch_add(&shared, step, __ATOMIC_ACQ_REL); }
u64 volume(const u64* sizes) { return sizes[0] * sizes[1] * sizes[2]; }
u64 whole_lines(u64 bytes) { return (bytes + 63) / 64 * 64; }

// One block of memory has the workgroup, its waves, their registers and scratch, and LDS with its two records.
Workgroup* allocate(Launch& launch, Runner& runner) {
  u64 waves = (volume(launch.block) + lane_count - 1) / lane_count, lds = whole_lines(launch.lds_bytes + 16);
  u64 for_wave = launch.rows * sizeof(Row) + lane_count * launch.scratch_bytes;
  u64 header = whole_lines(sizeof(Workgroup) + waves * sizeof(Wave));
  u8* memory = (u8*)aligned_alloc(64, header + waves * for_wave + 3 * lds);
  if (!memory) return nullptr;
  Workgroup& group = *(Workgroup*)memory;
  group.launch = &launch, group.runner = &runner, group.wave_count = waves, group.waves = (Wave*)(&group + 1);
  for (u32 id = 0; id < waves; ++id) {
    Wave& wave = group.waves[id];
    wave.id = id, wave.group = &group, wave.v = (Row*)(memory + header + id * for_wave),
    wave.scratch = (u8*)(wave.v + launch.rows);
  }
  group.lds = memory + header + waves * for_wave, group.lds_writers = group.lds + lds,
  group.lds_readers = group.lds + 2 * lds;
  group.lds_used = lds;
  return &group;
}

// Registers, scratch and LDS start as poison, where the chip leaves what the last kernel wrote.
void start(Workgroup& group, u64 id) {
  const Launch& launch = *group.launch;
  group.first_access = group.runner->accesses + 1;
  group.id = id, group.polls = 0, group.failed = group.has_turn = group.acquired = false,
  group.last_region = launch.regions;
  __builtin_memset(group.lds, poison, group.lds_used);
  __builtin_memset(group.lds_writers, 0, group.lds_used), __builtin_memset(group.lds_readers, 0, group.lds_used);
  group.lds_used = 0;
  u64 place[3] = {id % launch.grid[0], id / launch.grid[0] % launch.grid[1], id / launch.grid[0] / launch.grid[1]};
  u32 width = launch.block[0], height = launch.block[1], known_axes = launch.rsrc2 >> 11 & 3;
  for (u32 index = 0; index < group.wave_count; ++index) {
    Wave& wave = group.waves[index];
    wave.state = Wave::running, wave.next = launch.program + launch.entry, wave.pending = {};
    wave.chain = wave.scalar_loads_done = {}, wave.watched = nullptr;
    wave.mode = launch.mode;
    wave.indexing = wave.branches = wave.used_lds_atomic = wave.clock = 0;
    wave.memory_queue.count = wave.memory_queue.first = wave.lds_queue.count = wave.lds_queue.first = 0;
    __builtin_memset(wave.polled, 0, sizeof(wave.polled));
    __builtin_memset(wave.v, poison, launch.rows * sizeof(Row) + lane_count * launch.scratch_bytes);
    __builtin_memset(wave.s, poison, sizeof(wave.s));
    u32 next = launch.rsrc2 >> 1 & 31;
    __builtin_memcpy(wave.s, launch.user_registers, 4 * next);
    for (int axis = 0; axis < 3; ++axis)
      if (launch.rsrc2 >> (7 + axis) & 1) wave.s[next++] = place[axis];
    u64 threads = volume(launch.block) - index * lane_count;
    wave.s[scc] = 0, wave.set_pair(exec, threads < lane_count ? ~(all_lanes << threads) : all_lanes);
    EACH_LANE {
      u32 thread = index * lane_count + lane, y = thread / width % height, z = thread / width / height;
      wave.v[0][lane] = thread % width | (known_axes > 0) * y << 10 | (known_axes > 1) * z << 20;
    }
  }
  if (launch.mode & mode_rounding) report(group.waves[0], *group.waves[0].next, Problem::rounding_mode);
}

// Under s_set_gpr_idx_on, M0 is added to the chosen operands of vector instructions.
void run_indexed(Wave& wave, const Instruction& instruction) {
  Instruction moved = instruction;
  Operand* operands[] = {moved.src, moved.src + 1, moved.src + 2, &moved.dst};
  for (int which = 0; which < 4 && !instruction.counters; ++which) {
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
    wave.tally = tallies + (&instruction - program), ++wave.tally->executed;
    wave.chain.cycles += instruction.cycles, wave.chain.issue += instruction.cycles;
    if (wave.mode & mode_skips_vectors && instruction.is_vector) continue;
    u64 early = 0;
    for (int word = 0; word < 10; ++word) early |= wave.pending.words[word] & instruction.touched.words[word];
    if (early) check_pending(wave, instruction);
    if (instruction.counters) issue(wave, instruction);
    if (wave.indexing) run_indexed(wave, instruction);
    else instruction.run(wave, instruction);
  } while (wave.state == Wave::running && !wave.group->failed);
}

// Returns whether the workgroup is over. A wave that has ended no longer counts at a barrier.
bool advance(Workgroup& group) {
  for (group.polls = 0; group.polls < polls_before_parking;) {
    u32 waiting = 0, ended = 0;
    for (Wave* wave = group.waves; wave < group.waves + group.wave_count; ++wave) {
      if (wave->state <= Wave::yielded) wave->state = Wave::running, run_wave(*wave);
      if (group.failed || peek(group.launch->failed) < group.id) return true;
      waiting += wave->state == Wave::at_barrier, ended += wave->state == Wave::ended;
    }
    if (ended == group.wave_count) return count_workgroup(group), true;
    if (waiting + ended < group.wave_count) continue;
    forget_lds_accesses(group);
    Chain last{};
    for (Wave* wave = group.waves; wave < group.waves + group.wave_count; ++wave) extend(last, wave->chain);
    for (Wave* wave = group.waves; wave < group.waves + group.wave_count; ++wave)
      if (wave->state == Wave::at_barrier) wave->state = Wave::running, wave->chain = last;
  }
  return false;
}

bool all_are_stuck(const Launch& launch) {
  for (u64 index = 0; index < launch.runner_count; ++index) {
    u64 stuck_at = peek(launch.runners[index].stuck_at);
    if (stuck_at != none && stuck_at != peek(launch.progress)) return false;
  }
  return true;
}

void report_deadlock(Workgroup& group) {
  Wave* wave = group.waves;
  while (wave->state > Wave::yielded && wave + 1 < group.waves + group.wave_count) ++wave;
  report(*wave, *wave->next, Problem::deadlock);
}

void (*on_define)(const char*, const char*, Handler);

}  // namespace

// Keeps the first failure, and the first warning of each kind at each instruction.
void report(Wave& wave, const Instruction& instruction, Problem problem, u64 lane, u64 address, u64 other) {
  Workgroup& group = *wave.group;
  Runner& runner = *group.runner;
  constexpr u64 room = sizeof(runner.findings) / sizeof(Finding);
  bool fails = problem >= Problem::unsupported;
  if (group.failed) return;
  for (u64 index = 0; !fails && index < runner.finding_count; ++index)
    if (runner.findings[index].instruction == instruction.address && runner.findings[index].problem == u64(problem))
      return;
  if (runner.finding_count + !fails < room)
    runner.findings[runner.finding_count++] = {u64(problem), instruction.address, group.id, wave.id, lane, address,
                                               other};
  if (fails) group.failed = true, __atomic_fetch_min(&group.launch->failed, group.id, __ATOMIC_ACQ_REL);
}

void jump(Wave& wave, const Instruction& instruction, u64 address) {
  const Launch& launch = *wave.group->launch;
  const Instruction* found = launch.program;
  for (u64 count = launch.program_size; count > 1; count -= count / 2)
    if (found[count / 2].address <= address) found += count / 2;
  if (found->address == address) wave.next = found;
  else report(wave, instruction, Problem::wild_jump, 0, address);
}

// Workgroups use atomics in the order of their numbers, so that float sums come out the same on any number of cores.
void wait_for_turn(Workgroup& group) {
  const Launch& launch = *group.launch;
  for (u64 index = 0; !group.has_turn && index < launch.runner_count; ++index)
    while (peek(launch.runners[index].current) < group.id) sched_yield();
  group.has_turn = true;
}

// Now and then a looping wave gives way. If another turn of the loop changes none of its registers, it is waiting.
void watch_loop(Wave& wave, const Instruction& branch) {
  u64 snapshot = 0;
  auto add = [&](const u32* words, u32 count) {
    for (u32 index = 0; index < count; ++index)
      snapshot += u64(words[index] ^ words[index] >> 16) * (index * 0x9E3779B9 | 1);
  };
  add(wave.s, 256), snapshot *= 3, add(wave.v->lanes, wave.group->launch->rows * lane_count);
  bool again = wave.watched == &branch, waiting = again && snapshot == wave.snapshot;
  wave.watched = again && !waiting ? nullptr : &branch, wave.snapshot = snapshot, wave.group->polls += 4 * waiting;
  wave.state = Wave::yielded;
}

// An instruction that reads past the caches, and gets what it got last time from the same place, is waiting.
void note_poll(Wave& wave, const Instruction& instruction, u64 signature) {
  u64& last = wave.polled[instruction.address / 4 % 4];
  signature += instruction.address << 32;
  if (last == signature) ++wave.group->polls, wave.state = Wave::yielded;
  last = signature;
}

void note_progress(Workgroup& group) {
  if (peek(group.launch->parked)) add_to(group.launch->progress, 1);
}

void define(const char* names, Handler run, const char* suffix) { on_define(names, suffix, run); }

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT void list_instructions(void (*callback)(const char* names, const char* suffix, Handler)) {
  on_define = callback;
  define("unsupported", [](Wave& wave, const Instruction& i) { report(wave, i, Problem::unsupported); });
  define("end_of_code", [](Wave& wave, const Instruction& i) { report(wave, i, Problem::wild_jump); });
  define_scalar(), define_integer(), define_float(), define_conversions(), define_cross_lane(), define_matrix(),
      define_memory();
}

EXPORT void run_workgroups(Launch& launch, Runner& runner) {
  Workgroup *spare = nullptr, *first_parked = nullptr, *last_parked = nullptr;
  u64 seen_progress = 0, fruitless = 0, total = volume(launch.grid);
  auto run = [&](Workgroup* group) {
    if (advance(*group)) {
      free(spare), spare = group, note_progress(*group);
    } else {
      group->has_turn = true, group->next_parked = nullptr, add_to(launch.parked, 1);
      (first_parked ? last_parked->next_parked : first_parked) = group, last_parked = group;
    }
  };
  while (peek(launch.failed) == none) {
    bool has_room = peek(launch.parked) < launch.most_resident && peek(launch.next_workgroup) < total;
    if (u64 id = has_room ? add_to(launch.next_workgroup, 1) : none; id < total) {
      Workgroup* group = spare ? spare : allocate(launch, runner);
      if (!group) {
        runner.findings[0] = {u64(Problem::out_of_memory), launch.program->address}, runner.finding_count = 1;
        publish(launch.failed, 0);
        break;
      }
      publish(runner.current, id), spare = nullptr, start(*group, id), run(group), fruitless = 0;
      if (!first_parked) continue;
    }
    publish(runner.current, none);
    if (!first_parked) break;
    Workgroup* resumed = first_parked;
    first_parked = resumed->next_parked, run(resumed), add_to(launch.parked, -1);
    if (u64 progress = peek(launch.progress); progress != seen_progress) seen_progress = progress, fruitless = 0;
    if (++fruitless < parkings_before_deadlock || !first_parked) continue;
    publish(runner.stuck_at, seen_progress), sched_yield();
    if (all_are_stuck(launch)) report_deadlock(*first_parked);
  }
  publish(runner.current, none), publish(runner.stuck_at, none), free(spare);
  while (Workgroup* group = first_parked) first_parked = group->next_parked, free(group);
}
