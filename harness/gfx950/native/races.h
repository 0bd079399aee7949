// Checks one instruction's accesses against the histories of their bytes, and adds them to those histories.
#pragma once

#include "access.h"
#include "histories.h"

class RaceCheck {
 public:
  RaceCheck(Wave&, const Instruction&, const Access&, Action, bool in_lds);

  // Whether the access can carry a flag between workgroups, and so must wait for its workgroup's turn.
  bool needs_turn() const;
  bool polls() const { return step.polls; }

  // Each of these takes one lane's bytes: the numbers of their histories, and the address of the first.
  template <int size>
  [[gnu::always_inline]] void load(u32* numbers, u64 address) {
    if (instruction.purpose != Purpose::guess) {
      note<size>(numbers, address, load_role, 0);
    }
  }

  template <int size>
  [[gnu::always_inline]] void store(u32* numbers, u64 address, const u8* before, Bytes after) {
    Bytes old = after;
    __builtin_memcpy(&old, before, size);
    u32 differing = differing_bytes(old, after);
    note<size>(numbers, address, differing ? Role::replace : Role::store, differing);
  }

  // An atomic that returns the value and leaves it as it is, such as a failed compare-and-swap, only reads a flag.
  void update(u32* numbers, u64 address, u32 size, bool changed) {
    bool only_reads = !changed && step.may_read_flag && step.effect != Effect::exchanges;
    note_bytes(numbers, address, size, only_reads ? Role::poll : Role::update, 0);
  }

 private:
  // Some neighbouring bytes that have one history.
  struct Span {
    u64 address;
    u32 size;
  };

  u64 key(Role role) const { return first_key + u64(role); }

  // Takes the short way where all the bytes have one history. Mostly, this step has been checked against it already.
  template <int size>
  [[gnu::always_inline]] void note(u32* numbers, u64 address, Role role, u32 differing) {
    if (launch.out_of_records) {
      return;
    }
    using Numbers = Vector<u32, size>;
    Numbers found;
    __builtin_memcpy(&found, numbers, size * sizeof(u32));
    u32 first = numbers[0];
    bool are_alike = !__builtin_reduce_or(__builtin_convertvector(found != first, Vector<bool, size>));
    if (!are_alike) {
      return note_bytes(numbers, address, size, role, differing);
    }
    const Memo& checked = records.histories[first].checked;
    bool is_checked = checked.key == key(role);
    if (!is_checked && role == Role::replace) {  // It may have to be judged byte by byte.
      return note_bytes(numbers, address, size, role, differing);
    }
    Numbers result = is_checked ? checked.result : follow(first, role, {address, size});
    __builtin_memcpy(numbers, &result, size * sizeof(u32));
  }

  void note_bytes(u32* numbers, u64 address, u32 size, Role, u32 differing);
  u32 follow(u32 number, Role, Span);
  bool can_repeat(u32 list);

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

  // Replaces the listed bytes among one lane's data. `region` is null for LDS.
  void apply(Bytes& data, u64 address, u32 size, const Region* region) const {
    if (first != last) {
      replace(data, address, size, region);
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
