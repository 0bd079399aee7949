// What has been done to each byte of LDS or of global memory. Bytes that were treated alike share one History, so a
// byte costs only that History's number, and an instruction is checked once for each History that it meets.
#pragma once

#include "storage.h"

// What a step does to some bytes.
enum class Role : u8 {
  load,
  poll,    // reads a flag
  store,   // leaves the value that is there, or else clashes with the store that put it there
  update,  // an atomic
  replace  // stores a new value
};
constexpr u64 keys_for_each_step = 8;  // one for each role
constexpr int entry_roles = 4;         // an entry that replaces is filed as a store

// The result of the step that last came by, which its other lanes can reuse.
struct Memo {
  u64 key;
  u32 result;
};

// A step in the life of one value. With the entries before it, it lists the store that put the value there and all
// that came since. Entry 0 is the empty list. Later entries have higher numbers.
struct Entry {
  Step step;
  Role role;
  u32 previous;                 // the entry before this one
  u32 latest[entry_roles];      // with each role, up to and including this entry
  u32 latest_exchange;          // likewise, among the updates
  const Race* clash;            // between two stores in the list, of different values
  const VectorClock* released;  // what a wave learns by reading the value as a flag
  u64 cleared;                  // the key of the last step that had nothing to report of this list
  Memo appended;                // the list that the last step made by adding itself to this one
  Memo replaced;                // the history that the last store of a new value made of this list
};

// The lists of entries that a byte's next access is checked against. A store that follows all of the present list
// follows the older lists too. Two kinds of store need not follow it, and `past` and `last_read` are kept for those.
struct History {
  u32 present;    // the list of the value that is there now
  u32 past;       // the list of the value before, for a store that repeats the present value
  u32 last_read;  // the latest older list in which the value was read, for a store that clashes with another
  Memo checked;   // of a step that has nothing to report for more bytes with this history
};

// The histories of one memory. It starts zeroed, and is ready after `reset`.
struct Histories {
  List<Entry> entries;
  List<History> histories;  // number 0 is that of an untouched byte
  Arena arena;              // for what entries and waves point to
  u64 steps;                // counts the steps, to give each its own keys
  u32 compact_at;           // the number of entries at which those of LDS are compacted
  u32 settle_at;            // the number of entries below which `settle` does not try again after a failure

  u64 new_key() { return ++steps * keys_for_each_step; }
  u32 latest(u32 list, Role role) { return entries[list].latest[int(role)]; }
  // Returns the entry before this one that has the same role.
  u32 before(u32 entry) { return latest(entries[entry].previous, entries[entry].role); }

  // Returns whether there is room for one more entry and one more history.
  bool reserve(Launch& launch) { return entries.reserve(launch, 1) && histories.reserve(launch, 1); }
  // Returns the list with this step added. There must be room.
  u32 append(u32 list, const Step& step, Role role) {
    u32 number = entries.count++;
    const Entry& last = entries[list];
    Entry& entry = entries[number];
    entry = {.step = step, .role = role, .previous = list, .clash = last.clash, .released = last.released};
    __builtin_memcpy(entry.latest, last.latest, sizeof(entry.latest));
    entry.latest[int(role)] = number;
    entry.latest_exchange = step.effect == Effect::exchanges ? number : last.latest_exchange;
    return number;
  }
  // Returns the number of a new history. There must be room.
  u32 add_history(u32 present, u32 past, u32 last_read) { return histories.add({present, past, last_read, {}}); }

  void reset(Launch&);
  void release(Launch&);
  // Drops all that no byte of LDS refers to, and all but the latest loads and atomics of each wave.
  void compact(Launch&, HistoryNumbers, u32 bytes);
  // After a barrier, gives all the stored bytes of LDS one history, if no later access can conflict with any entry.
  void settle(const VectorClock& known_to_all, HistoryNumbers, u32 bytes);
};

// A loop over the entries of a list that have a role, latest first.
#define EACH_ENTRY(entry, histories, list, role) \
  for (u32 entry = (histories).latest(list, role); entry; entry = (histories).before(entry))
