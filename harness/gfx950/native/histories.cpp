// Adds to the lists of accesses, and compacts those of LDS, which a long loop would otherwise let grow without end.
#include "histories.h"

namespace {

constexpr u32 first_compaction = 1 << 15;  // entries
constexpr int effects = int(Effect::exchanges) + 1;

// Adds an entry to the end of a list, and returns its number.
u32 link(List<Entry>& entries, u32 list, Entry entry) {
  entry.previous = list;
  __builtin_memcpy(entry.latest, entries[list].latest, sizeof(entry.latest));
  entry.latest[int(entry.role)] = entries.count;
  entry.latest_exchange = entry.step.effect == Effect::exchanges ? entries.count : entries[list].latest_exchange;
  entry.appended = {};
  entry.replaced = {};
  return entries.add(entry);
}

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
      moved.result = link(fresh.entries, moved.result, kept[--kept.count]);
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

}  // namespace

u32 Histories::append(u32 list, const Step& step, Role role) {
  Entry entry = entries[list];
  entry.step = step;
  entry.role = role;
  return link(entries, list, entry);
}

void Histories::reset(Launch& launch) {
  entries.count = 0;
  histories.count = 0;
  arena.release(launch);
  compact_at = first_compaction;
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

void Histories::compact(Launch& launch, u32* numbers, u32 count) {
  Compaction compaction(launch, *this);
  for (u32 index = 0; index < count && !launch.out_of_records; ++index) {
    numbers[index] = compaction.move_history(numbers[index]);
  }
  compaction.finish();
}
