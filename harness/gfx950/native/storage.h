// Memory for the records of the race check, and a lock. All records of a launch draw on one budget.
#pragma once

#include "numbers.h"

// Takes bytes from the launch's budget. Once that has failed, the rest of the launch goes unchecked and says so.
inline bool charge(Launch& launch, u64 bytes) {
  if (i64(__atomic_sub_fetch(&launch.record_budget, bytes, __ATOMIC_RELAXED)) >= 0) {
    return true;
  }
  launch.out_of_records = true;
  return false;
}

inline void refund(Launch& launch, u64 bytes) { __atomic_add_fetch(&launch.record_budget, bytes, __ATOMIC_RELAXED); }

// An array that grows. A zeroed List is empty.
template <class T>
struct List {
  T* items;
  u32 count;
  u32 capacity;

  T& operator[](u32 index) { return items[index]; }

  // Returns whether `more` items now fit. References to items do not survive it.
  bool reserve(Launch& launch, u32 more) { return count + more <= capacity || grow(launch, more); }

  [[gnu::noinline]] bool grow(Launch& launch, u32 more) {
    constexpr u32 smallest_growth = 64;
    u32 wanted = max(count + more, capacity + capacity / 2 + smallest_growth);
    if (!charge(launch, u64(wanted - capacity) * sizeof(T))) {
      return false;
    }
    T* moved = (T*)realloc(items, u64(wanted) * sizeof(T));
    if (!moved) {
      launch.out_of_records = true;
      return false;
    }
    items = moved;
    capacity = wanted;
    return true;
  }

  // Appends an item and returns its index. There must be room.
  u32 add(const T& item) {
    items[count] = item;
    return count++;
  }

  void release(Launch& launch) {
    refund(launch, u64(capacity) * sizeof(T));
    free(items);
    *this = {};
  }
};

// Small objects that never move and are freed together. A zeroed Arena is empty.
struct Arena {
  struct Block {
    Block* previous;
    u8 bytes[16 * 1024 - sizeof(Block*)];
  };
  Block* block;
  u32 used;

  // Copies the first `size` bytes of an object. Returns null if the budget is spent.
  template <class T>
  T* copy(Launch& launch, const T& object, u32 size = sizeof(T)) {
    bool fits = block && used + size <= sizeof(block->bytes);
    if (!fits && !add_block(launch)) {
      return nullptr;
    }
    T* place = (T*)(block->bytes + used);
    used += round_up(size, alignof(u64));
    __builtin_memcpy(place, &object, size);
    return place;
  }

  bool add_block(Launch& launch) {
    Block* fresh = charge(launch, sizeof(Block)) ? (Block*)aligned_alloc(64, sizeof(Block)) : nullptr;
    if (!fresh) {
      launch.out_of_records = true;
      return false;
    }
    fresh->previous = block;
    block = fresh;
    used = 0;
    return true;
  }

  void release(Launch& launch) {
    while (Block* last = block) {
      block = last->previous;
      refund(launch, sizeof(Block));
      free(last);
    }
  }
};

// Lets another of the host's threads get on. One that takes long, as in a page fault, is not waited for in a busy loop.
inline void give_way(u32 tries) {
  constexpr u32 tries_before_sleeping = 64;
  constexpr u32 sleep_microseconds = 50;
  if (tries < tries_before_sleeping) {
    sched_yield();
  } else {
    usleep(sleep_microseconds);
  }
}

// A spin lock.
struct Lock {
  bool taken;

  void lock() {
    for (u32 tries = 0; __atomic_exchange_n(&taken, true, __ATOMIC_ACQUIRE); ++tries) {
      give_way(tries);
    }
  }
  void unlock() { __atomic_store_n(&taken, false, __ATOMIC_RELEASE); }
};
