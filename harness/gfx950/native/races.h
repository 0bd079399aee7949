// Checks one instruction's accesses against the histories of their bytes, and adds them to those histories.
#pragma once

#include "access.h"
#include "histories.h"

// LDS, or a region whose accesses are checked.
struct TrackedMemory {
  u64 address;
  u8* bytes;
  HistoryNumbers numbers;
  u64 address_mask;  // the bits of an address that count

  u64 offset_of(const Access& access, u64 lane) const { return (access.address[lane] & address_mask) - address; }
};

class RaceCheck {
 public:
  RaceCheck(Wave&, const Instruction&, const Access&, Action, bool in_lds);

  // Whether the access can carry a flag between workgroups, and so must wait for its workgroup's turn.
  bool needs_turn() const;
  bool polls() const { return step.polls; }

  // Each of these checks some lanes of the access, which all lie in the memory, and moves their data.
  template <int size>
  [[gnu::always_inline]] void load(const TrackedMemory& memory, Access& access, u64 lanes) {
    if (instruction.purpose != Purpose::guess) {
      note_lanes<size>(memory, access, lanes, [role = load_role](u64, u64) { return Deed{role, 0}; });
    }
    for_lanes(lanes, [&access, memory](u64 lane) {
      access.data[lane] = bytes_at<size>(memory.bytes + memory.offset_of(access, lane));
    });
  }

  template <int size>
  [[gnu::always_inline]] void store(const TrackedMemory& memory, const Access& access, u64 lanes) {
    note_lanes<size>(memory, access, lanes, [&access, bytes = memory.bytes](u64 lane, u64 offset) {
      u32 differing = differing_bytes(bytes_at<size>(bytes + offset), access.data[lane]) & ((1 << size) - 1);
      __builtin_memcpy(bytes + offset, access.data + lane, size);
      return Deed{differing ? Role::replace : Role::store, differing};
    });
  }

  void load_byte(const TrackedMemory& memory, u64 offset) {
    if (instruction.purpose != Purpose::guess) {
      note_bytes(memory, offset, 1, {load_role, 0});
    }
  }

  // An atomic that returns the value and leaves it as it is, such as a failed compare-and-swap, only reads a flag.
  void update(const TrackedMemory& memory, u64 offset, u32 size, bool changed) {
    bool only_reads = !changed && step.may_read_flag && step.effect != Effect::exchanges;
    note_bytes(memory, offset, size, {only_reads ? Role::poll : Role::update, 0});
  }

 private:
  // Some neighbouring bytes that have one history.
  struct Span {
    u64 address;
    u32 size;
  };

  // What one lane does to its bytes.
  struct Deed {
    Role role;
    u32 differing;  // a bit for each byte that a store changes
  };

  static constexpr u32 no_history = HistoryNumbers::split - 1;

  u64 key(Role role) const { return first_key + u64(role); }

  // Notes each lane in turn. Mostly, its bytes have the one history that those of the lane before it had.
  // A lane of whole words goes by their numbers, and a narrower one by those of its bytes.
  // A lane that differs from the last one takes a remembered result, or is checked whole, or is checked byte by byte.
  // `last_found` holds only real numbers or `no_history`, so a word that is `split` never takes the last result.
  template <int size, class Do>
  [[gnu::always_inline]] void note_lanes(const TrackedMemory& tracked, const Access& access, u64 lanes, Do do_lane) {
    constexpr bool in_words = size >= 4;
    constexpr int count = in_words ? size / 4 : size;
    using Numbers = Vector<u32, count>;
    const TrackedMemory memory = tracked;  // The compiler can keep this copy in registers.
    Numbers last_found = no_history;
    Numbers last_result = 0;
    Role last_role = load_role;
    for_lanes(lanes, [&](u64 lane) {
      u64 offset = memory.offset_of(access, lane);
      Deed deed = do_lane(lane, offset);
      u32* numbers = in_words ? memory.numbers.of_words + offset / 4 : memory.numbers.split_at(offset, size);
      bool is_aligned = !in_words || offset % 4 == 0;
      Numbers found = 0;
      __builtin_memcpy(&found, numbers, count * sizeof(u32));
      if (!is_aligned || deed.role != last_role || !are_equal<count>(found, last_found)) [[unlikely]] {
        u32 number = numbers[0];
        bool are_alike = is_aligned && number != HistoryNumbers::split && are_equal<count>(found, number);
        u32 result = are_alike ? known_result(number, deed.role) : no_history;
        if (result == no_history) {
          last_found = no_history;
          if (!are_alike || launch.out_of_records || judges_each_byte(number, deed.role)) {
            return note_bytes(tracked, offset, size, deed);
          }
          last_result = follow(number, deed.role, {memory.address + offset, size});
        } else {
          last_found = found;
          last_result = result;
          last_role = deed.role;
        }
      }
      __builtin_memcpy(numbers, &last_result, count * sizeof(u32));
    });
  }

  template <int count>
  static bool are_equal(Vector<u32, count> first, Vector<u32, count> second) {
    return !__builtin_reduce_or(first ^ second);
  }

  // Returns the result of this step on a history that it has been checked against already, or else no_history.
  u32 known_result(u32 number, Role role) const {
    if (launch.out_of_records) {
      return no_history;
    }
    const Memo& checked = records.histories[number].checked;
    return checked.key == key(role) ? checked.result : no_history;
  }

  bool judges_each_byte(u32 number, Role role) { return role == Role::replace && overlaps_a_store(number); }
  bool overlaps_a_store(u32 number);
  void note_bytes(const TrackedMemory&, u64 offset, u32 size, Deed);
  u32 follow(u32 number, Role, Span);
  bool can_repeat(u32 list);

  bool check(u32 list, Role, Span);

  // The rules. Each returns whether other bytes with the same list need no check of their own.
  bool check_load(u32 list, Span);
  bool check_poll(u32 list, Span);
  bool check_update(u32 list, Span);
  bool check_store(u32 list, Span);
  bool check_against_reads(u32 list, Role, Span);
  u32 unordered_write(u32 list, Role);
  u32 unseen_write(u32 list);
  u32 unordered_across_exchange(u32 list);

  Missing missing(u32 entry);
  bool follows_write(u32 list, u32 entry);
  bool follows_a_store(u32 list);
  u32 latest_flag_read(u32 list);
  bool signals(const Step& write, const Step& read) const;
  bool reads_as_flag(u32 store);
  bool is_racy_flag(const Step& write, const Step& read) const;

  void acquire(u32 list);
  const VectorClock* release(const VectorClock* earlier);
  u32 append(u32 list, Role);
  u32 replace(const History&);

  Race race_with(u32 entry, Span);
  bool fail(u32 entry, Span);

  Wave& wave;
  Launch& launch;
  const Instruction& instruction;
  Histories& records;
  bool in_lds;
  Step step;
  Role load_role;
  u64 first_key;
  struct {
    u32 list;
    u32 entry;
  } flag_read = {};                          // the last answer of latest_flag_read
  const Race* new_clash = nullptr;           // a clash that check_store has just found
  const VectorClock* own_release = nullptr;  // made when it is first needed
};

// racy_loads.cpp

// Lists bytes that a load reads in a race. It is left to a second run to show whether they matter.
// Returns whether the list is still being kept.
bool note_racy_load(Launch&, const Step& load, const Race&, u32 size, bool is_flag);

// In such a second run, replaces the listed bytes among those that an instruction loads.
class RacyByteReplacer {
 public:
  RacyByteReplacer(Wave& wave, const Instruction& instruction, bool in_lds)
      : launch(*wave.group->launch), in_lds(in_lds) {
    if (launch.replaced_count) {
      find(wave, instruction);
    }
  }

  // Replaces the listed bytes among the data of these lanes. `region` is null for LDS.
  void apply(Access& access, u64 lanes, const Region* region) const {
    if (first == last) {
      return;
    }
    EACH_LANE_OF (lanes) {
      replace(access.data[lane], in_lds ? u32(access.address[lane]) : access.address[lane], access.size, region);
    }
  }

 private:
  void find(Wave&, const Instruction&);
  void replace(Bytes& data, u64 address, u32 size, const Region*) const;

  const Launch& launch;
  bool in_lds;
  // The part of Launch::replaced that is for this execution of the instruction.
  const RacyBytes* first = nullptr;
  const RacyBytes* last = nullptr;
};
