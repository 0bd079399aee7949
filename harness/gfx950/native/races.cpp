// Which accesses to the same bytes conflict. order.cpp says whether two that conflict are ordered.
#include "races.h"

#include "order.h"
#include "shared.h"

namespace {

Path path_of(const Instruction& instruction, bool in_lds) {
  if (instruction.space == Space::constant) {
    return Path::scalar;
  }
  return in_lds && !instruction.to_lds ? Path::lds : Path::memory;
}

bool is_poll(const Instruction& instruction, bool in_lds) {
  return instruction.purpose == Purpose::polls_anywhere || (instruction.purpose == Purpose::polls_global && !in_lds);
}

Effect effect_of(const Instruction& atomic, const Step& step) {
  if (step.polls) {
    return Effect::other;
  }
  if (atomic.exchanges) {
    return Effect::exchanges;
  }
  return step.may_read_flag ? Effect::other : Effect::combines;
}

// Each host thread has keys of its own, so that a load needs no lock to get one.
u64 key_in_global_memory(const Workgroup& group) {
  u64 host_thread = group.host_thread - group.launch->host_threads;
  return (++group.host_thread->steps * group.launch->host_thread_count + host_thread) * keys_for_each_step;
}

}  // namespace

RaceCheck::RaceCheck(Wave& wave, const Instruction& instruction, const Access& access, Action action, bool in_lds)
    : wave(wave),
      launch(*wave.group->launch),
      instruction(instruction),
      records(in_lds ? *wave.group->histories : launch.shared->global),
      in_lds(in_lds) {
  u32 position = &instruction - launch.program;
  step = {
      .workgroup = u32(wave.group->id),
      .time = wave.progress().issued,
      .instruction = position,
      .execution = wave.executions[position],
      .wave = u8(wave.id),
      .path = path_of(instruction, in_lds),
      .action = action,
      .coherent = !in_lds && (instruction.coherent || action == Action::update),
      .polls = is_poll(instruction, in_lds),
  };
  // Many lanes in a compare-and-swap loop are adding up data. The order in which they come proves nothing.
  if (action == Action::update) {
    step.may_read_flag = instruction.dst.count && (instruction.purpose != Purpose::guess || is_one_word(access));
    step.effect = effect_of(instruction, step);
  }
  if (action == Action::load) {
    step.may_read_flag = step.polls || (step.coherent && is_one_word(access));
  }
  // A poll that the L1 cache can answer is filed with the loads, which atomics are checked against.
  load_role = step.polls && (in_lds || step.coherent) ? Role::poll : Role::load;
  first_key = in_lds ? records.new_key() : key_in_global_memory(*wave.group);
  if (in_lds && records.entries.count > records.compact_at) {
    records.compact(launch, wave.group->lds_numbers, wave.group->lds_used);
  }
}

bool RaceCheck::needs_turn() const {
  if (step.action == Action::update) {
    return true;
  }
  return launch.has_global_flags && (step.may_read_flag || (step.action == Action::store && step.coherent));
}

// Checks each run of bytes that have the same history.
void RaceCheck::note_bytes(const TrackedMemory& memory, u64 offset, u32 size, Deed deed) {
  auto [role, differing] = deed;
  u32* numbers = memory.numbers.split_at(offset, size);
  u32 byte = 0;
  while (byte < size && !launch.out_of_records) {
    u32 number = numbers[byte];
    Memo checked = records.histories[number].checked;
    u32 end = byte + 1;
    while (end < size && numbers[end] == number) {
      ++end;
    }
    u32 result = checked.result;
    if (checked.key != key(role)) {
      Role role_here = role;
      if (judges_each_byte(number, role)) {
        end = byte + 1;
        role_here = has_bit(differing, byte) ? Role::replace : Role::store;
      }
      result = follow(number, role_here, {memory.address + offset + byte, end - byte});
    }
    for (; byte < end; ++byte) {
      numbers[byte] = result;
    }
  }
  memory.numbers.join_at(offset, size);
}

// Unordered stores may overlap with equal bytes and differ elsewhere. Then each byte is judged by itself.
[[gnu::flatten]] bool RaceCheck::overlaps_a_store(u32 number) {
  u32 present = records.histories[number].present;
  return can_repeat(present) && unordered_write(present, Role::store);
}

// Checks the step against a history, and returns the history with the step in it.
[[gnu::flatten]] u32 RaceCheck::follow(u32 number, Role asked, Span span) {
  if (!records.reserve(launch)) {
    return number;
  }
  const History& history = records.histories[number];  // It stays where it is, as there is room for one more.
  if (history.checked.key == key(asked)) {
    return history.checked.result;
  }
  Role role = asked == Role::store && !can_repeat(history.present) ? Role::replace : asked;
  new_clash = nullptr;
  bool clean = check(role == Role::store ? history.past : history.present, role, span);
  if (new_clash) {
    check_store(history.last_read, span);
  }
  if (step.may_read_flag) {
    acquire(history.present);
  }
  if (in_lds && step.action != Action::store && !records.latest(history.present, Role::store)) {
    __atomic_store_n(launch.reads_fresh_lds + step.instruction, true, __ATOMIC_RELAXED);
  }
  if (step.action != Action::load && in_lds && role != Role::poll && records.latest(history.present, Role::poll)) {
    wave.group->polls = 0;  // The waves that poll this flag have something new to see.
  }

  Role filed = role == Role::replace ? Role::store : role;
  u32 result;
  if (role == Role::replace && !new_clash) {
    result = replace(history);
  } else {
    result = records.add_history(append(history.present, filed), history.past, history.last_read);
  }
  // Other lanes of this step that name the same bytes add nothing.
  records.histories[result].checked = {key(filed), result};
  if (clean) {
    records.histories[number].checked = {key(asked), result};
  }
  return result;
}

// Whether the present value is one that stores put there, so that one more store of it changes nothing.
bool RaceCheck::can_repeat(u32 list) {
  return records.latest(list, Role::store) && !records.latest(list, Role::update) && !records.entries[list].clash;
}

// Applies the rule for a role. Many histories share a list, which is checked only once if there is nothing to report.
bool RaceCheck::check(u32 list, Role role, Span span) {
  u64 rule = key(role == Role::replace ? Role::store : role);
  if (records.entries[list].cleared == rule) {
    return true;
  }
  bool clean = false;
  switch (role) {
    case Role::load:
      clean = step.polls ? check_poll(list, span) : check_load(list, span);
      break;
    case Role::poll:
      clean = check_poll(list, span);
      break;
    case Role::update:
      clean = check_update(list, span);
      break;
    case Role::store:
    case Role::replace:
      clean = check_store(list, span);
      break;
  }
  if (clean) {
    records.entries[list].cleared = rule;
  }
  return clean;
}

// --- The rules ---

// A load that races is only listed. Further runs show whether its value matters.
bool RaceCheck::check_load(u32 list, Span span) {
  if (const Race* clash = records.entries[list].clash) {
    Race race = *clash;
    race.address = span.address;
    return !note_racy_load(launch, step, race, span.size, false);
  }
  u32 write = unseen_write(list);
  if (!write) {
    return true;
  }
  bool is_flag = is_racy_flag(records.entries[write].step, step);
  return !note_racy_load(launch, step, race_with(write, span), span.size, is_flag);
}

// A flag may be read while it is written, but only if the write can reach the reader.
[[gnu::noinline]] bool RaceCheck::check_poll(u32 list, Span span) {
  if (const Race* clash = records.entries[list].clash) {
    report_race(wave, instruction, *clash);
    return false;
  }
  u32 store = records.latest(list, Role::store);
  if (in_lds && step.polls && !store && !records.latest(list, Role::update)) {
    report(wave, instruction, Problem::lds_unset_flag, 0, span.address);
    return false;
  }
  if (!in_lds && !step.coherent) {
    EACH_ENTRY (update, records, list, Role::update) {
      if (!signals(records.entries[update].step, step) && !follows_write(list, update)) {
        return fail(update, span);
      }
    }
  }
  if (!store || reads_as_flag(store) || follows_a_store(list)) {
    return true;
  }
  return fail(store, span);
}

// Atomics conflict with loads and stores. Among themselves, only an exchange conflicts with those that combine data.
[[gnu::noinline]] bool RaceCheck::check_update(u32 list, Span span) {
  EACH_ENTRY (store, records, list, Role::store) {
    if (!reads_as_flag(store) && !follows_write(list, store)) {
      return fail(store, span);
    }
  }
  if (u32 update = unordered_across_exchange(list)) {
    return fail(update, span);
  }
  return check_against_reads(list, Role::load, span);
}

// In LDS, which nobody reads after the launch, two stores do harm only if a load follows. So their clash is only noted.
bool RaceCheck::check_store(u32 list, Span span) {
  if (u32 update = unordered_write(list, Role::update)) {
    return fail(update, span);
  }
  u32 store = unordered_write(list, Role::store);
  if (store && !in_lds) {
    return fail(store, span);
  }
  if (store && !new_clash) {
    new_clash = records.arena.copy(launch, race_with(store, span));
  }
  bool clear_of_loads = check_against_reads(list, Role::load, span);
  bool clear_of_polls = check_against_reads(list, Role::poll, span);
  return clear_of_loads && clear_of_polls && !store;
}

// Checks a write against the earlier loads or polls in the list.
bool RaceCheck::check_against_reads(u32 list, Role role, Span span) {
  bool clean = true;
  EACH_ENTRY (entry, records, list, role) {
    const Step& read = records.entries[entry].step;
    bool is_flag = role == Role::poll || read.polls;
    if (is_flag && signals(step, read)) {
      continue;
    }
    Missing lacks = missing(entry);
    if (lacks == Missing::nothing) {
      continue;
    }
    if (lacks == Missing::wait && in_lds && instruction.to_lds && launch.may_refill_early) {
      continue;
    }
    if (is_flag || read.stands_for_more) {
      return fail(entry, span);
    }
    if (note_racy_load(launch, read, race_with(entry, span), span.size, is_racy_flag(step, read))) {
      clean = false;
    }
  }
  return clean;
}

// Returns a store or an update in the list that does not happen before this step, or 0.
u32 RaceCheck::unordered_write(u32 list, Role role) {
  EACH_ENTRY (write, records, list, role) {
    if (!follows_write(list, write)) {
      return write;
    }
  }
  return 0;
}

// Returns a write that a load needs to have seen and might not have, or 0. Of the stores of one value, any will do.
u32 RaceCheck::unseen_write(u32 list) {
  if (u32 update = unordered_write(list, Role::update)) {
    return update;
  }
  return follows_a_store(list) ? 0 : records.latest(list, Role::store);
}

// Returns an atomic that this one conflicts with and does not follow, or 0. The atomics before the latest exchange have
// already been checked against that exchange.
u32 RaceCheck::unordered_across_exchange(u32 list) {
  u32 exchange = records.entries[list].latest_exchange;
  if (step.effect == Effect::combines) {
    return exchange && !follows_write(list, exchange) ? exchange : 0;
  }
  if (step.effect != Effect::exchanges) {
    return 0;
  }
  for (u32 update = records.latest(list, Role::update); update > exchange; update = records.before(update)) {
    if (records.entries[update].step.effect == Effect::combines && !follows_write(list, update)) {
      return update;
    }
  }
  return 0;
}

// --- Order ---

// Returns what is missing for an entry's step to happen before this one.
Missing RaceCheck::missing(u32 entry) {
  return missing_between(launch, records.entries[entry].step, step, wave.vector_clock, in_lds);
}

// A write that a wave has read as a flag is done, whether or not its own wave has waited for it.
bool RaceCheck::follows_write(u32 list, u32 entry) {
  if (missing(entry) == Missing::nothing) {
    return true;
  }
  const Step& write = records.entries[entry].step;
  return (write.coherent || write.workgroup == step.workgroup) && entry <= latest_flag_read(list);
}

bool RaceCheck::follows_a_store(u32 list) {
  EACH_ENTRY (store, records, list, Role::store) {
    if (follows_write(list, store)) {
      return true;
    }
  }
  return false;
}

// Returns the latest read of these bytes as a flag that happens before this step, or 0.
[[gnu::noinline]] u32 RaceCheck::latest_flag_read(u32 list) {
  if (flag_read.list == list) {
    return flag_read.entry;
  }
  bool may_be_stale = !in_lds && step.action == Action::load && !step.coherent;
  u32 entry = list;
  for (; entry; entry = records.entries[entry].previous) {
    const Step& read = records.entries[entry].step;
    if (!read.may_read_flag || missing(entry) != Missing::nothing) {
      continue;
    }
    if (!may_be_stale || !read.coherent || was_acquired(launch, read, wave.vector_clock)) {
      break;
    }
  }
  flag_read = {list, entry};
  return entry;
}

// Whether a read sees a write without any fence.
bool RaceCheck::signals(const Step& write, const Step& read) const {
  bool share_a_cache = write.workgroup == read.workgroup && write.path != Path::scalar && read.path != Path::scalar;
  return share_a_cache || (write.coherent && read.coherent);
}

// Whether this step may take its order from the store, as from the one that opens a lock. Outside a waiting loop, a
// store that only lacks its wait is not excused, as no other order of the waves would show that fault.
bool RaceCheck::reads_as_flag(u32 store) {
  if (!step.may_read_flag || !signals(records.entries[store].step, step)) {
    return false;
  }
  if (step.polls) {
    return true;
  }
  Missing lacks = missing(store);
  return lacks != Missing::wait && lacks != Missing::wait_before_flag;
}

// A single coherent word that is read outside a waiting loop may still be a flag.
bool RaceCheck::is_racy_flag(const Step& write, const Step& read) const {
  return read.may_read_flag && write.coherent && read.coherent;
}

// Lets the wave learn what the latest write released, if this step can read that write as a flag.
[[gnu::noinline]] void RaceCheck::acquire(u32 list) {
  launch.read_a_flag = true;
  const VectorClock* released = records.entries[list].released;
  u32 write = max(records.latest(list, Role::store), records.latest(list, Role::update));
  if (released && signals(records.entries[write].step, step)) {
    merge_clock_when_finished(wave, step.path, *released);
  }
}

// Returns what a reader of this step's write learns. An atomic passes on what the write before it released.
const VectorClock* RaceCheck::release(const VectorClock* earlier) {
  if (!(in_lds ? launch.has_lds_flags : launch.has_global_flags)) {
    return nullptr;
  }
  if (!own_release) {
    VectorClock* own = remember(launch, records.arena, wave.vector_clock);
    // LDS serves a wave in order, so whoever sees this write has missed none before it.
    if (own && step.path == Path::lds) {
      own->waves[step.wave].finished[int(Path::lds)] = step.time;
    }
    own_release = own;
  }
  if (!earlier || !own_release) {
    return own_release;
  }
  VectorClock* both = remember(launch, records.arena, *own_release);
  if (both) {
    merge_clock(launch, *both, *earlier);
  }
  return both;
}

// --- Records ---

// Returns the list with this step added.
u32 RaceCheck::append(u32 list, Role role) {
  Memo appended = records.entries[list].appended;
  if (appended.key == key(role) && !new_clash) {
    return appended.result;
  }
  u32 number = records.append(list, step, role);
  Entry& entry = records.entries[number];
  if (role == Role::store) {
    entry.released = release(nullptr);
  }
  if (role == Role::update) {
    entry.released = release(entry.released);
  }
  if (new_clash) {
    entry.clash = new_clash;
  } else {
    records.entries[list].appended = {key(role), number};
  }
  return number;
}

// Returns the history of a new value. Histories with the same present list become one again here, if it was read.
u32 RaceCheck::replace(const History& old) {
  u32 list = old.present;
  bool was_read =
      records.latest(list, Role::load) || records.latest(list, Role::poll) || records.latest(list, Role::update);
  if (!was_read) {
    return records.add_history(append(0, Role::store), list, old.last_read);
  }
  if (records.entries[list].replaced.key != first_key) {
    u32 number = records.add_history(append(0, Role::store), list, list);
    records.entries[list].replaced = {first_key, number};
  }
  return records.entries[list].replaced.result;
}

// Describes the race with an entry. If another wave of this workgroup has read the flag, a barrier is what is missing.
[[gnu::noinline]] Race RaceCheck::race_with(u32 entry, Span span) {
  Race race{records.entries[entry].step, step, span.address, missing(entry), in_lds};
  for (u32 id = 0; race.missing == Missing::flag && id < wave.group->wave_count; ++id) {
    Missing for_neighbour = missing_between(launch, race.earlier, step, wave.group->waves[id].vector_clock, in_lds);
    if (for_neighbour == Missing::nothing || for_neighbour == Missing::acquire) {
      race.missing = Missing::barrier_after_flag;
    }
  }
  return race;
}

// Reports the race with an entry. Returns false, which a rule then returns.
[[gnu::noinline]] bool RaceCheck::fail(u32 entry, Span span) {
  report_race(wave, instruction, race_with(entry, span));
  return false;
}
