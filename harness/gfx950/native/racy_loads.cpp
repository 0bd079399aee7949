// A load that races does no harm if its value is masked away. So its bytes are listed, and Python runs the launch again
// with other values in their place, to see whether the results change.
#include "races.h"
#include "shared.h"

namespace {

constexpr u64 chunk_bytes = 64;  // that one RacyBytes covers

// Returns the key by which Launch::replaced is sorted.
u128 rank(u32 workgroup, u32 wave, u32 instruction, u32 execution) {
  return (u128(workgroup) << 96) | (u128(wave) << 64) | (u64(instruction) << 32) | execution;
}
u128 rank(const RacyBytes& racy) { return rank(racy.workgroup, racy.wave, racy.instruction, racy.execution); }

// Adds to Launch::racy. Bytes of the same load and chunk as a recent item are merged into that item.
void add_to_list(Launch& launch, const RacyBytes& racy) {
  constexpr u64 recent = 8;  // A store can meet several loads in each lane.
  u64 listed = min(launch.racy_count, launch.racy_room);
  for (u64 index = listed - min(listed, recent); index < listed; ++index) {
    RacyBytes& known = launch.racy[index];
    bool same_kind = known.in_lds == racy.in_lds && known.is_flag == racy.is_flag;
    if (known.address != racy.address || rank(known) != rank(racy) || !same_kind) {
      continue;
    }
    known.bytes |= racy.bytes;
    return;
  }
  if (launch.racy_count < launch.racy_room) {
    launch.racy[launch.racy_count] = racy;
  }
  ++launch.racy_count;
}

}  // namespace

bool note_racy_load(Launch& launch, const Step& load, const Race& race, u32 size, bool is_flag) {
  if (launch.out_of_records || launch.replaced_count || launch.racy_count > launch.racy_room) {
    return false;
  }
  launch.shared->racy_lock.lock();
  Race& first = launch.races[load.instruction];
  if (first.missing == Missing::nothing || race.later.workgroup < first.later.workgroup) {
    first = race;
  }
  RacyBytes racy{
      .workgroup = load.workgroup,
      .instruction = load.instruction,
      .execution = load.execution,
      .wave = load.wave,
      .in_lds = race.in_lds,
      .is_flag = is_flag,
      .address = race.address / chunk_bytes * chunk_bytes,
  };
  u128 span = ((u128(1) << size) - 1) << (race.address % chunk_bytes);  // It may reach into the next chunk.
  for (u128 bytes = span; bytes; bytes >>= chunk_bytes) {
    racy.bytes = bytes;
    add_to_list(launch, racy);
    racy.address += chunk_bytes;
  }
  launch.shared->racy_lock.unlock();
  return true;
}

// Sets `first` and `last` by bisection.
void RacyByteReplacer::find(Wave& wave, const Instruction& instruction) {
  u32 position = &instruction - launch.program;
  u128 wanted = rank(wave.group->id, wave.id, position, wave.executions[position]);
  const RacyBytes* end = launch.replaced + launch.replaced_count;
  first = launch.replaced;
  u64 count = launch.replaced_count;
  while (count) {
    if (rank(first[count / 2]) < wanted) {
      first += count / 2 + 1;
      count -= count / 2 + 1;
    } else {
      count /= 2;
    }
  }
  last = first;
  while (last != end && rank(*last) == wanted) {
    ++last;
  }
}

void RacyByteReplacer::replace(Bytes& data, u64 address, u32 size, const Region* region) const {
  for (const RacyBytes* racy = first; racy != last; ++racy) {
    if (racy->in_lds != in_lds || address + size <= racy->address || address >= racy->address + chunk_bytes) {
      continue;
    }
    for (u32 byte = 0; byte < size; ++byte) {
      u64 bit = address + byte - racy->address;
      if (bit >= chunk_bytes || !has_bit(racy->bytes, bit)) {
        continue;
      }
      u64 offset = region ? address + byte - region->address : 0;
      if (!racy->is_flag) {
        data[byte] = launch.replacement_byte;
      } else if (region->touched[offset] & (touch_stored | touch_updated)) {
        data[byte] = region->original[offset];
      }
    }
  }
}
