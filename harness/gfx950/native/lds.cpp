// LDS: every access is held to the workgroup's share of it, and checked for races.
#include "races.h"

namespace {

// Returns the lanes that lie within the workgroup's LDS, and reports the others.
u64 lanes_inside(Wave& wave, const Instruction& instruction, const Access& access, Problem problem) {
  u64 size = wave.group->launch->lds_bytes;
  Lanes<u32> addresses = __builtin_convertvector(bit_cast<Lanes<u64>>(access.address), Lanes<u32>);
  u32 starts_that_fit = size < access.size ? 0 : size - access.size + 1;
  auto fits = addresses < starts_that_fit;
  u64 inside = mask_of(fits);
  u32 end = __builtin_reduce_max(fits ? addresses + access.size : 0);
  wave.group->lds_used = max(wave.group->lds_used, end);
  EACH_LANE_OF (access.lanes & ~inside) {
    u32 address = access.address[lane];
    // Compilers mask a load into LDS by aiming it past the end of the chip's LDS.
    if (!instruction.to_lds || address < lds_limit) {
      report(wave, instruction, problem, lane, address);
    }
  }
  return access.lanes & inside;
}

TrackedMemory lds_of(const Workgroup& group) { return {0, group.lds, group.lds_numbers, highest<u32>}; }

}  // namespace

void read_lds(Wave& wave, const Instruction& instruction, Access& access) {
  const Workgroup& group = *wave.group;
  u64 inside = lanes_inside(wave, instruction, access, Problem::lds_load_outside);
  count_lds(wave, access, Action::load);
  EACH_LANE_OF (access.lanes & ~inside) {
    access.data[lane] = poison;
  }
  RaceCheck check(wave, instruction, access, Action::load, true);
  with_size(access.size, [&]<int size>() { check.load<size>(lds_of(group), access, inside); });
  RacyByteReplacer(wave, instruction, true).apply(access, inside, nullptr);
}

void write_lds(Wave& wave, const Instruction& instruction, const Access& access) {
  const Workgroup& group = *wave.group;
  u64 inside = lanes_inside(wave, instruction, access, Problem::lds_store_outside);
  count_lds(wave, access, Action::store);
  RaceCheck check(wave, instruction, access, Action::store, true);
  with_size(access.size, [&]<int size>() { check.store<size>(lds_of(group), access, inside); });
}

void update_lds(Wave& wave, const Instruction& instruction, Access& access, Update update) {
  const Workgroup& group = *wave.group;
  u64 inside = lanes_inside(wave, instruction, access, Problem::lds_store_outside);
  count_lds(wave, access, Action::update);
  RaceCheck check(wave, instruction, access, Action::update, true);
  bool any_changed = false;
  EACH_LANE_OF (inside) {
    u32 address = access.address[lane];
    u8* at = group.lds + address;
    __builtin_memcpy(access.data + lane, at, access.size);
    update(wave, instruction, at, lane);
    bool changed = __builtin_memcmp(access.data + lane, at, access.size);
    check.update(lds_of(group), address, access.size, changed);
    any_changed |= changed;
  }
  if (group.launch->yields_left && any_changed && instruction.dst.count && is_one_word(access)) {
    yield_after_atomic(wave, false);
  }
}
