// One memory instruction's worth of addresses and data, on its way between the registers and one kind of memory.
#pragma once

#include "lanes.h"

// The data of one lane. No access is wider.
using Bytes = Vector<u8, 16>;

// Returns a mask with one bit for each byte in which the two differ.
inline u32 differing_bytes(Bytes a, Bytes b) {
  return bit_cast<u16>(__builtin_convertvector(a != b, Vector<bool, 16>));
}

// Returns so many bytes from memory, followed by zeros.
template <int size>
Bytes bytes_at(const u8* at) {
  Bytes data = 0;
  __builtin_memcpy(&data, at, size);
  return data;
}

struct Access {
  alignas(64) Bytes data[lane_count];
  u64 address[lane_count];
  u64 lanes;  // a mask of those that take part
  u32 size;   // bytes for each lane
};

// Whether all lanes name the same few bytes, as they do for a flag.
inline bool is_one_word(const Access& access) {
  if (!access.lanes || access.size > 8) {
    return false;
  }
  u64 first = access.address[__builtin_ctzll(access.lanes)];
  EACH_LANE_OF (access.lanes) {
    if (access.address[lane] != first) {
      return false;
    }
  }
  return true;
}

// Applies one lane's atomic operation to the value at `at`, which has the access's size.
using Update = void (*)(Wave&, const Instruction&, u8* at, int lane);

// global.cpp
void read_global(Wave&, const Instruction&, Access&);
void write_global(Wave&, const Instruction&, const Access&);
void update_global(Wave&, const Instruction&, Access&, Update);

// lds.cpp
void read_lds(Wave&, const Instruction&, Access&);
void write_lds(Wave&, const Instruction&, const Access&);
void update_lds(Wave&, const Instruction&, Access&, Update);

// trace.cpp
void trace_global(Wave&, const Access&);
void trace_scratch(Wave&, const Access&);

// counts.cpp
void count_lds(Wave&, const Access&, Action);
void count_trip(Wave&, const Instruction&, bool cold);

// Calls f with the size as a constant, which makes each lane's copy one instruction.
template <class F>
[[gnu::always_inline]] inline void with_size(u32 size, const F& f) {
  switch (size) {
    case 1:
      return f.template operator()<1>();
    case 2:
      return f.template operator()<2>();
    case 4:
      return f.template operator()<4>();
    case 8:
      return f.template operator()<8>();
    case 12:
      return f.template operator()<12>();
    default:
      return f.template operator()<16>();
  }
}
