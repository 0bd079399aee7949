// Puts the traces of one compute unit's waves through a model of its scheduler. Waves issue in order, compete for the
// unit's pipes, and wait at s_waitcnt and s_barrier. Every cycle of every wave is booked to an instruction and a Cause.
#include "lanes.h"

namespace {

constexpr u32 simd_count = 4;
constexpr u32 most_resident_waves = 32;
constexpr u32 most_in_memory = 63;  // that vmcnt can count
constexpr u32 most_in_lds = 15;     // that lgkmcnt can count
constexpr double barrier_release = 4;
constexpr double matrix_holds_vector_unit = 8;
constexpr double lds_queue_cycles = 64;  // of work that may wait for LDS before a wave is held up
constexpr double bytes_per_cycle = 64;   // between the registers and L1
constexpr double never = 1e300;

Traced kind_of(u32 word) { return Traced(word >> trace_kind_shift); }
u32 value_of(u32 word) { return word & ((1u << trace_kind_shift) - 1); }
u32 first_field(u32 word) { return word & ((1u << trace_second_field_shift) - 1); }
u32 second_field(u32 word) { return value_of(word) >> trace_second_field_shift; }

// One execution of an instruction, with the words that describe its accesses.
struct Event {
  u32 position;
  const Cost& cost;
  const u32* begin;
  const u32* end;
};

// The size of an instruction's accesses to global memory or scratch.
struct Traffic {
  double bytes = 0;
  double lines = 0;

  explicit Traffic(const Event& event) {
    for (const u32* word = event.begin; word < event.end; ++word) {
      if (kind_of(*word) == Traced::access) {
        bytes += value_of(*word);
      }
      lines += kind_of(*word) == Traced::line;
    }
  }
};

// An operation that a wave may have to wait for.
struct Pending {
  double done;
  u32 position;
  Cause cause;
};

// The operations behind one counter, oldest first.
struct PendingQueue {
  static constexpr u32 capacity = 64;
  Pending entries[capacity];
  u32 first;
  u32 count;

  void push(Pending pending) { entries[(first + count++) % capacity] = pending; }
  Pending pop() {
    --count;
    return entries[first++ % capacity];
  }
};

struct TimedWave {
  const u32* next;
  const u32* end;
  double time;  // at which it can issue its next instruction
  u32 last_position;
  u32 simd;
  bool at_barrier;
  bool has_ended;
  PendingQueue memory;
  PendingQueue lds;
  Pending scalar_load;
};

// A pipe that serves one operation after another.
struct Pipe {
  double free_at;

  // Queues an operation that is ready at `time`, and returns when it starts.
  double take(double time, double cycles) {
    double start = max(time, free_at);
    free_at = start + cycles;
    return start;
  }
};

class ComputeUnit {
 public:
  explicit ComputeUnit(Replay& given) : replay(given), rates(given.rates), group_size(given.waves_per_workgroup) {}

  void run() {
    u64 places = min(replay.resident_workgroups, replay.workgroup_count);
    places = max<u64>(1, min<u64>(places, most_resident_waves / group_size));
    wave_count = places * group_size;
    for (u32 place = 0; place < places; ++place) {
      start_workgroup(place, 0);
    }
    while (TimedWave* wave = earliest_wave()) {
      if (wave->next == wave->end) {
        end_wave(*wave);
      } else {
        execute(*wave);
      }
    }
  }

 private:
  Replay& replay;
  const Rates& rates;
  u32 group_size;
  u32 wave_count = 0;
  u64 started_workgroups = 0;
  TimedWave waves[most_resident_waves];

  Pipe launcher{};
  Pipe scalar_unit[simd_count]{};
  Pipe vector_unit[simd_count]{};
  Pipe matrix_unit[simd_count]{};
  Pipe lds{};
  Pipe address_unit{};
  Pipe link_to_l2{};
  u64 fetches = 0;
  u64 misses = 0;
  double miss_returns[most_outstanding_misses]{};

  // --- Waves and workgroups ---

  void start_workgroup(u32 place, double time) {
    const u64* starts = replay.starts + started_workgroups++ * group_size;
    for (u32 id = 0; id < group_size; ++id) {
      u32 slot = place * group_size + id;
      waves[slot] = {.next = replay.words + starts[id],
                     .end = replay.words + starts[id + 1],
                     .time = launcher.take(time, rates.wave_start),
                     .simd = slot % simd_count};
    }
  }

  TimedWave* earliest_wave() {
    TimedWave* earliest = nullptr;
    double time = never;
    for (u32 slot = 0; slot < wave_count; ++slot) {
      TimedWave& wave = waves[slot];
      if (wave.time < time && !wave.at_barrier && !wave.has_ended) {
        earliest = &wave;
        time = wave.time;
      }
    }
    return earliest;
  }

  // A wave ends when its stores are acknowledged. The last one makes room for the next workgroup.
  void end_wave(TimedWave& wave) {
    drain(wave, wave.memory, 0);
    wave.has_ended = true;
    replay.cycles = max(replay.cycles, wave.time);
    pass_barrier_if_all_wait(wave);

    u32 place = (&wave - waves) / group_size;
    double last_end = 0;
    for (u32 slot = place * group_size; slot < (place + 1) * group_size; ++slot) {
      if (!waves[slot].has_ended) {
        return;
      }
      last_end = max(last_end, waves[slot].time);
    }
    if (started_workgroups < replay.workgroup_count) {
      start_workgroup(place, last_end);
    }
  }

  void pass_barrier_if_all_wait(const TimedWave& member) {
    TimedWave* group = waves + (&member - waves) / group_size * group_size;
    double last_arrival = 0;
    for (TimedWave* wave = group; wave < group + group_size; ++wave) {
      if (wave->at_barrier) {
        last_arrival = max(last_arrival, wave->time);
      } else if (!wave->has_ended) {
        return;
      }
    }
    for (TimedWave* wave = group; wave < group + group_size; ++wave) {
      if (wave->at_barrier) {
        wave->at_barrier = false;
        hold(*wave, last_arrival + barrier_release, wave->last_position, Cause::barrier);
      }
    }
  }

  // --- Waiting ---

  // Keeps a wave from issuing until `time`, and books the delay to an instruction.
  void hold(TimedWave& wave, double time, u32 position, Cause cause) {
    if (time > wave.time) {
      replay.spent[u64(position) * cause_count + u32(cause)] += time - wave.time;
      wave.time = time;
    }
  }

  void wait_for(TimedWave& wave, const Pending& pending) { hold(wave, pending.done, pending.position, pending.cause); }

  void drain(TimedWave& wave, PendingQueue& queue, u32 left) {
    while (queue.count > left) {
      wait_for(wave, queue.pop());
    }
  }

  // The instruction cache starts empty. The first wave that reaches a line of code has it fetched for all.
  void fetch_code(TimedWave& wave, const Event& event) {
    double& arrives = replay.code_arrives[event.cost.code_line];
    if (!arrives) {
      arrives = wave.time + rates.code_fetch;
    }
    hold(wave, arrives, event.position, Cause::code);
  }

  // --- Instructions ---

  Event next_event(TimedWave& wave) {
    u32 position = value_of(*wave.next++);
    const u32* begin = wave.next;
    while (wave.next < wave.end && kind_of(*wave.next) != Traced::instruction) {
      ++wave.next;
    }
    return {position, replay.costs[position], begin, wave.next};
  }

  void execute(TimedWave& wave) {
    Event event = next_event(wave);
    const Cost& cost = event.cost;
    bool has_jumped = wave.last_position && event.position != wave.last_position + 1;
    if (has_jumped) {
      hold(wave, wave.time + rates.taken_branch, wave.last_position, Cause::instructions);
    }
    wave.last_position = event.position;
    if (cost.is_left_out) {
      // It keeps its place in the queue, so that the counts of later waits mean what they did.
      enqueue(wave, event, wave.time, Cause::memory);
      return;
    }
    fetch_code(wave, event);
    issue(wave, event);
    hold(wave, wave.time + cost.holds_wave, event.position, cost.is_spill ? Cause::spills : Cause::instructions);
    if (cost.unit == Unit::barrier) {
      wave.at_barrier = true;
      pass_barrier_if_all_wait(wave);
    }
  }

  void issue(TimedWave& wave, const Event& event) {
    const Cost& cost = event.cost;
    switch (cost.unit) {
      case Unit::scalar:
        return use(wave, event, scalar_unit[wave.simd]);
      case Unit::vector:
        return use(wave, event, vector_unit[wave.simd]);
      case Unit::matrix:
        use(wave, event, matrix_unit[wave.simd]);
        vector_unit[wave.simd].take(wave.time, matrix_holds_vector_unit);
        replay.matrix_cycles += double(cost.holds_unit) / simd_count;
        return;
      case Unit::lds:
        return access_lds(wave, event);
      case Unit::load:
      case Unit::store:
      case Unit::atomic:
        return access_memory(wave, event);
      case Unit::scalar_load:
        return load_scalars(wave, event);
      case Unit::wait:
        drain(wave, wave.memory, cost.memory_left);
        drain(wave, wave.lds, cost.lds_left);
        if (!cost.lds_left) {
          wait_for(wave, wave.scalar_load);
        }
        return;
      case Unit::barrier:
        return;
    }
  }

  void use(TimedWave& wave, const Event& event, Pipe& pipe) {
    hold(wave, pipe.take(wave.time, event.cost.holds_unit), event.position, Cause::busy_simd);
  }

  // Notes an operation behind the counters that it counts on. A wave stalls while a counter is full.
  void enqueue(TimedWave& wave, const Event& event, double done, Cause cause) {
    if (event.cost.counters & counts_memory) {
      drain(wave, wave.memory, most_in_memory - 1);
      wave.memory.push({done, event.position, cause});
    }
    if (event.cost.counters & counts_lds) {
      drain(wave, wave.lds, most_in_lds - 1);
      wave.lds.push({done, event.position, cause});
    }
  }

  // --- LDS ---

  // Returns the cycles for which an instruction's accesses keep LDS busy.
  double lds_cycles(const Event& event) const {
    double cycles = 0;
    for (const u32* word = event.begin; word < event.end; ++word) {
      if (kind_of(*word) == Traced::lds) {
        cycles += first_field(*word) - (event.cost.has_no_conflicts ? second_field(*word) : 0);
      }
    }
    return cycles;
  }

  void access_lds(TimedWave& wave, const Event& event) {
    double start = lds.take(wave.time, max<double>(lds_cycles(event), event.cost.holds_unit));
    hold(wave, start - lds_queue_cycles, event.position, Cause::lds);
    enqueue(wave, event, lds.free_at + rates.lds_latency, Cause::lds);
  }

  // --- Memory ---

  void load_scalars(TimedWave& wave, const Event& event) {
    double done = wave.time + rates.scalar_latency;
    for (const u32* word = event.begin; word < event.end; ++word) {
      if (kind_of(*word) != Traced::line) {
        continue;
      }
      CachedLine& line = replay.lines[value_of(*word)];
      if (!line.fetch) {
        line.arrives = wave.time + line.first_latency;
        line.fetch = ++fetches;
      }
      done = max(done, line.arrives);
    }
    if (done > wave.scalar_load.done) {
      wave.scalar_load = {done, event.position, Cause::memory};
    }
  }

  // Returns the cycles for which an instruction keeps the address unit busy.
  double address_cycles(const Cost& cost, const Traffic& traffic) const {
    double lines = cost.is_coalesced ? traffic.bytes / line_bytes : traffic.lines;
    return max<double>(cost.holds_unit, max(traffic.bytes / bytes_per_cycle, lines * rates.line_lookup));
  }

  // Returns what a write to one of an instruction's lines costs, as a share of a write to all of the line.
  double written_share(const Cost& cost, const Traffic& traffic) const {
    double bytes = traffic.bytes / max(traffic.lines, 1.0);
    if (!cost.is_coalesced) {
      bytes = max(bytes, rates.smallest_write);
    }
    return min(bytes / line_bytes, 1.0);
  }

  void access_memory(TimedWave& wave, const Event& event) {
    const Cost& cost = event.cost;
    Traffic traffic(event);
    bool is_load = cost.unit == Unit::load;
    double share = written_share(cost, traffic);
    double start = address_unit.take(wave.time, address_cycles(cost, traffic));
    double done = address_unit.free_at + (is_load ? rates.l1_latency : 0);
    for (const u32* word = event.begin; word < event.end; ++word) {
      if (kind_of(*word) == Traced::line) {
        CachedLine& line = replay.lines[value_of(*word)];
        done = max(done, is_load ? load_line(line, cost, start) : write_line(line, cost, start, share));
      }
    }
    lds.take(wave.time, lds_cycles(event));  // A load into LDS takes its cycles there too.

    Cause when_queueing = Cause::memory_queue;
    Cause when_waiting = Cause::memory;
    if (cost.is_spill || cost.unit == Unit::atomic) {
      when_queueing = cost.is_spill ? Cause::spills : Cause::atomics;
      when_waiting = when_queueing;
    }
    hold(wave, start - rates.address_queue, event.position, when_queueing);
    enqueue(wave, event, done, when_waiting);
  }

  // Returns when a line that is asked for at `time` arrives. L1 drops the line that was fetched longest ago.
  double load_line(CachedLine& line, const Cost& cost, double time) {
    bool is_new = !line.fetch;
    if (!is_new && cost.is_coalesced) {
      return line.arrives;  // A coalesced load would have used all of the line the first time.
    }
    bool is_in_l1 = !is_new && fetches - line.fetch < rates.l1_lines;
    if (is_in_l1 && (!cost.skips_l1 || line.arrives > time)) {
      return line.arrives;
    }
    if (cost.is_spill) {
      line.arrives = request_from_l2(time, rates.spill_line, rates.spill_latency);
    } else if (is_new) {
      line.arrives = request_from_l2(time, line.first_cycles, line.first_latency);
    } else {
      line.arrives = max(line.arrives, request_from_l2(time, rates.l2_line, rates.l2_latency));
    }
    line.fetch = ++fetches;
    return line.arrives;
  }

  // Returns when a store or an atomic is acknowledged. Both go through to L2, and a spill also stays in L1.
  double write_line(CachedLine& line, const Cost& cost, double time, double share_of_line) {
    if (cost.is_spill) {
      line.arrives = time;
      line.fetch = ++fetches;
      return request_from_l2(time, rates.spill_line, rates.store_latency);
    }
    if (cost.unit == Unit::atomic) {
      return request_from_l2(time, share_of_line * rates.atomic_line, rates.atomic_latency);
    }
    return request_from_l2(time, share_of_line * rates.stored_line, rates.store_latency);
  }

  // Returns when L2 answers. With too many requests outstanding, the address unit stops until the oldest is back.
  double request_from_l2(double time, double cycles, double latency) {
    double& oldest_return = miss_returns[misses++ % rates.most_misses];
    double start = link_to_l2.take(max(time, oldest_return), cycles);
    address_unit.free_at = max(address_unit.free_at, oldest_return);
    oldest_return = start + cycles + latency;
    return oldest_return;
  }
};

}  // namespace

EXPORT void replay_traces(Replay& replay) { ComputeUnit(replay).run(); }
