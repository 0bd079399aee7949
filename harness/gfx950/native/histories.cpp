// Compacts the lists of accesses to LDS, which a long loop would otherwise let grow without end.
#include "histories.h"

#include "order.h"

namespace {

constexpr u32 first_compaction = 1 << 15;         // entries
constexpr u32 bytes_settled_for_an_entry = 1024;  // A pass over their numbers costs about as much as an entry.
constexpr int effects = int(Effect::exchanges) + 1;

// Moves what is still in use to new lists. The old records' memos say where each has gone.
class Compaction {
 public:
  Compaction(Launch& launch, Histories& old) : launch(launch), old(old), key(old.new_key()) { fresh.reset(launch); }

  // Returns the history's new number.
  u32 move_history(u32 number) {
    History& history = old.histories[number];
    if (!number) {
      return 0;
    }
    if (history.checked.key == key) {
      return history.checked.result;
    }
    u32 present = move_list(history.present);
    u32 past = move_list(history.past);
    u32 last_read = move_list(history.last_read);
    if (!fresh.reserve(launch)) {
      return 0;
    }
    history.checked = {key, fresh.add_history(present, past, last_read)};
    return history.checked.result;
  }

  void finish() {
    kept.release(launch);
    old.entries.release(launch);
    old.histories.release(launch);
    old.entries = fresh.entries;
    old.histories = fresh.histories;
    old.compact_at = max(first_compaction, 4 * old.entries.count);
    old.settle_at = 0;
  }

 private:
  u32 move_list(u32 list) {
    Memo& moved = old.entries[list].appended;
    if (!list) {
      return 0;
    }
    if (moved.key == key) {
      return moved.result;
    }
    if (!choose_entries(list) || !fresh.entries.reserve(launch, kept.count)) {
      return 0;
    }
    moved = {key, 0};
    while (kept.count) {
      const Entry& entry = kept[--kept.count];
      moved.result = fresh.append(moved.result, entry.step, entry.role);
      fresh.entries[moved.result].clash = entry.clash;
      fresh.entries[moved.result].released = entry.released;
    }
    return moved.result;
  }

  // Fills `kept`, latest first. What follows a wave's latest load or atomic follows its older ones too. Two of each
  // kind are kept, so that a race with only the latest is still known byte for byte.
  bool choose_entries(u32 list) {
    constexpr u32 kept_of_each_kind = 2;
    struct Kind {
      u32 count;
      u32 oldest;  // its index in `kept`
    };
    Kind kinds[most_waves][entry_roles][2][effects] = {};
    for (u32 number = list; number; number = old.entries[number].previous) {
      const Entry& entry = old.entries[number];
      Kind& kind = kinds[entry.step.wave][int(entry.role)][entry.step.may_read_flag][int(entry.step.effect)];
      if (entry.role != Role::store && ++kind.count > kept_of_each_kind) {
        kept[kind.oldest].step.stands_for_more = true;
        continue;
      }
      if (!kept.reserve(launch, 1)) {
        return false;
      }
      kind.oldest = kept.add(entry);
    }
    return true;
  }

  Launch& launch;
  Histories& old;
  u64 key;
  Histories fresh{};
  List<Entry> kept{};
};

// Replaces the number of each of the first bytes by what a function gives for it.
template <class NewNumber>
void renumber(HistoryNumbers numbers, u32 bytes, NewNumber new_number) {
  u32 split_words = 0;
  for (u64 word = 0; word < words_in(bytes); ++word) {
    u32 number = numbers.of_words[word];
    split_words += number == HistoryNumbers::split;
    numbers.of_words[word] = number == HistoryNumbers::split ? number : new_number(number);
  }
  for (u64 word = 0; split_words; ++word) {
    if (numbers.of_words[word] != HistoryNumbers::split) {
      continue;
    }
    for (u64 byte = 4 * word; byte < 4 * word + 4; ++byte) {
      numbers.of_bytes[byte] = new_number(numbers.of_bytes[byte]);
    }
    numbers.join_at(4 * word, 4);
    --split_words;
  }
}

// Whether an entry says nothing to any later access but that its bytes have been stored.
bool is_settled(const Entry& entry, const VectorClock& known_to_all) {
  bool is_plain = (entry.role == Role::load || entry.role == Role::store) && !entry.clash && !entry.released;
  return is_plain && entry.latest[int(Role::store)] && has_finished(entry.step, known_to_all.waves[entry.step.wave]);
}

}  // namespace

void Histories::reset(Launch& launch) {
  entries.count = 0;
  histories.count = 0;
  arena.release(launch);
  compact_at = first_compaction;
  settle_at = 0;
  if (!reserve(launch)) {
    return;
  }
  entries.add({});
  histories.add({});
}

void Histories::release(Launch& launch) {
  entries.release(launch);
  histories.release(launch);
  arena.release(launch);
}

void Histories::compact(Launch& launch, HistoryNumbers numbers, u32 bytes) {
  Compaction compaction(launch, *this);
  renumber(numbers, bytes,
           [&](u32 number) { return launch.out_of_records ? number : compaction.move_history(number); });
  compaction.finish();
}

// Without this, the histories multiply with each wave that reads what several others wrote.
void Histories::settle(const VectorClock& known_to_all, HistoryNumbers numbers, u32 bytes) {
  constexpr u32 kept = 2;  // of the entries and of the histories: the empty one, and that of a stored byte
  if (entries.count <= max(settle_at, kept + bytes / bytes_settled_for_an_entry)) {
    return;
  }
  for (u32 number = entries.count - 1; number; --number) {
    if (!is_settled(entries[number], known_to_all)) {
      settle_at = 2 * entries.count - number;  // The next look waits for as many new entries as this one has read.
      return;
    }
  }
  // Any store can stand for all of them, because a settled step is never reported as part of a race.
  Step store = entries[1].step;  // Entry 1 starts a list, and every list has a store.
  entries.count = 1;
  histories.count = 1;
  settle_at = 0;
  u32 stored = add_history(append(0, store, Role::store), 0, 0);
  renumber(numbers, bytes, [=](u32 number) { return number ? stored : 0; });
}
