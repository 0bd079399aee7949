// Global memory: every access is held to a region, counted, and checked for races where the region is written.
#include "races.h"
#include "shared.h"

namespace {

bool holds(const Region& region, u64 address, u64 size) {
  u64 offset = address - region.address;
  return offset <= region.size && size <= region.size - offset;
}

// Returns the region that has this address, or that the address lies near. A wild address has none, and stops the
// launch.
Region* region_of(Wave& wave, const Instruction& instruction, u64 address, int lane) {
  Launch& launch = *wave.group->launch;
  for (u64 index = 0; !wave.group->failed; ++index) {
    bool is_past_the_known = index == __atomic_load_n(&launch.region_count, __ATOMIC_ACQUIRE);
    if (is_past_the_known && !launch.find_region(address)) {
      break;
    }
    Region& region = launch.regions[index];
    if (address - region.address + region.margin < region.size + 2 * region.margin) {
      wave.group->last_region = &region;
      return &region;
    }
  }
  report(wave, instruction, Problem::wild_address, lane, address);
  return nullptr;
}

// The first access to a region decides whether it is tracked. A write to one whose loads have gone untracked stops the
// launch, which Python then starts again with that region tracked from the start.
Use settle_use(Workgroup& group, Region& region, bool writes, bool polls) {
  Use use;
  __atomic_load(&region.use, &use, __ATOMIC_ACQUIRE);
  Use first = writes || polls ? Use::tracked : Use::only_loaded;
  if (use == Use::untouched &&
      __atomic_compare_exchange(&region.use, &use, &first, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
    use = first;
  }
  if (use == Use::stored_too_late || (use == Use::only_loaded && writes)) {
    use = Use::stored_too_late;
    __atomic_store(&region.use, &use, __ATOMIC_RELEASE);
    __atomic_store_n(&group.launch->failed, 0, __ATOMIC_RELEASE);
    group.failed = true;
  }
  return use;
}

// Gives each lane the value of the lane before it. Lane 0 keeps its own.
template <int... lane>
Lanes<u32> of_lane_before(const Lanes<u32>& values, Indices<int, lane...>) {
  return __builtin_shufflevector(values, values, max(lane - 1, 0)...);
}

// A kernel walks along many rows at once, which the host's own prefetcher cannot follow.
void prefetch_ahead(const Region& region, const u32* stamps, u64 line) {
  constexpr u64 lines_ahead = 16;
  u64 ahead = line + lines_ahead;
  __builtin_prefetch(region.host + ahead * line_bytes, 0, 2);
  __builtin_prefetch(region.host + ahead * line_bytes + line_bytes / 2, 0, 2);
  __builtin_prefetch(region.cached + ahead * chiplets, 0, 2);
  __builtin_prefetch(stamps + ahead, 0, 2);
}

// Notes if all of a line's bytes have been loaded. Later loads then need not mark them again.
void note_if_all_loaded(const Region& region, u64 line) {
  if ((line + 1) * line_bytes > region.size) {
    return;
  }
  Vector<u8, line_bytes> touched;
  __builtin_memcpy(&touched, region.touched + line * line_bytes, line_bytes);
  if (__builtin_reduce_and(touched) & touch_loaded) {
    region.all_loaded[line] = true;
  }
}

// Counts the cache lines that one instruction touches.
struct LineCounter {
  Wave& wave;
  Workgroup& group = *wave.group;
  u32 stamp = ++group.host_thread->accesses;
  u32 lines = 0;
  u32 new_lines = 0;       // that the workgroup had not touched before
  bool all_loaded = true;  // whether all those lines are known to have been loaded whole

  // Counts the lines of these lanes, which all lie in the region.
  void count(const Region& region, const Access& access, u64 lanes) {
    u64 host_thread = group.host_thread - group.launch->host_threads;
    u32* stamps = region.stamps + host_thread * (region.size / line_bytes + 1);
    Lanes<u64> offsets = bit_cast<Lanes<u64>>(access.address) - region.address;
    Lanes<u32> firsts = __builtin_convertvector(offsets / line_bytes, Lanes<u32>);
    Lanes<u32> lasts = __builtin_convertvector((offsets + (access.size - 1)) / line_bytes, Lanes<u32>);
    // Most lanes lie wholly in the line in which the lane before them ends.
    u64 repeats = mask_of(lasts == of_lane_before(lasts, UpTo<lane_count>())) & mask_of(firsts == lasts) & (lanes << 1);
    Row first_lines = bit_cast<Row>(firsts);
    Row last_lines = bit_cast<Row>(lasts);
    EACH_LANE_OF (lanes & ~repeats) {
      for (u64 line = first_lines[lane]; line <= last_lines[lane]; ++line) {
        count_line(region, stamps, line);
      }
    }
  }

  void count_line(const Region& region, u32* stamps, u64 line) {
    if (stamps[line] == stamp) {
      return;
    }
    ++lines;
    bool is_new = stamps[line] < group.first_access;
    new_lines += is_new;
    if (is_new && stamps[line] && !region.all_loaded[line]) {  // An earlier workgroup has used it.
      note_if_all_loaded(region, line);
    }
    all_loaded &= region.all_loaded[line];
    stamps[line] = stamp;
    prefetch_ahead(region, stamps, line);
    wave.record(Traced::line, (region.first_line + line) % first_scratch_line);
    u8& cached = region.cached[line * chiplets + group.id % chiplets];
    if (!cached) {  // A store would take the host's line away from its other threads.
      cached = true;
    }
  }
};

// Returns the lowest of these lanes, up to the first that does not lie wholly in the region.
u64 leading_lanes_in(const Region& region, const Access& access, u64 lanes) {
  u64 starts_that_fit = region.size < access.size ? 0 : region.size - access.size + 1;
  u64 outside = lanes & mask_of(bit_cast<Lanes<u64>>(access.address) - region.address >= starts_that_fit);
  u64 below_first_outside = (outside & -outside) - 1;
  return lanes & below_first_outside;
}

// Only in a tracked region can a byte have other marks.
void mark_loaded(Region region, const Access& access, u64 lanes) {
  with_size(access.size, [&]<int size>() {
    if (region.use != Use::tracked) {
      return for_lanes(lanes, [&](u64 lane) {
        __builtin_memset(region.touched + (access.address[lane] - region.address), touch_loaded, size);
      });
    }
    EACH_LANE_OF (lanes) {
      u8* touched = region.touched + (access.address[lane] - region.address);
      Bytes marked = bytes_at<size>(touched) | u8(touch_loaded);
      __builtin_memcpy(touched, &marked, size);
    }
  });
}

// Calls `inside` with masks of the lanes that lie wholly in a region, and `outside` with each other lane. In a tracked
// region both hold the lock, so that a byte and its history change together.
template <Action action, class Inside, class Outside>
void each_lane(Wave& wave, const Instruction& instruction, const Access& access, const RaceCheck& check, Inside inside,
               Outside outside) {
  Workgroup& group = *wave.group;
  Lock& lock = group.launch->shared->global_lock;
  if (check.needs_turn()) {
    wait_for_turn(group);
  }
  trace_global(wave, access);
  LineCounter counter{wave};
  u64 left = access.lanes;
  while (left) {
    int lane = __builtin_ctzll(left);
    Region* found = group.last_region;
    if (!holds(*found, access.address[lane], access.size)) {
      found = region_of(wave, instruction, access.address[lane], lane);
    }
    if (!found) {
      return;
    }
    Use use = settle_use(group, *found, action != Action::load, check.polls());
    if (use == Use::stored_too_late) {
      return;
    }
    Region region = *found;
    region.use = use;
    if (use == Use::tracked) {
      lock.lock();
    }
    if (!holds(region, access.address[lane], access.size)) {
      outside(region, lane);
      left &= left - 1;
    }
    u64 run = leading_lanes_in(region, access, left);
    counter.count(region, access, run);
    inside(region, run);
    if (action == Action::load && !counter.all_loaded) {  // This relies on the counter having visited every line.
      mark_loaded(region, access, run);
    }
    left &= ~run;
    if (use == Use::tracked) {
      lock.unlock();
    }
  }
  wave.tally->bytes += access.size * __builtin_popcountll(access.lanes);
  wave.tally->lines += counter.lines;
  group.host_thread->workgroup_lines += counter.new_lines;
  bool returns_data = action == Action::load || instruction.dst.count;
  count_trip(wave, instruction, counter.new_lines && returns_data);
}

// Marks bytes that are about to be written, and keeps their first values so that the launch can be undone.
[[gnu::always_inline]] void touch(const Region& region, u64 offset, u32 size, Touch how) {
  Bytes values = 0;
  Bytes original = 0;
  Bytes touched = 0;
  __builtin_memcpy(&values, region.host + offset, size);
  __builtin_memcpy(&touched, region.touched + offset, size);
  __builtin_memcpy(&original, region.original + offset, size);
  // A vector as a condition is true only where its top bits are set, so the comparison is needed.
  auto was_written = (touched & u8(touch_stored | touch_updated)) != 0;
  original = was_written ? original : values;
  touched |= u8(how);
  __builtin_memcpy(region.original + offset, &original, size);
  __builtin_memcpy(region.touched + offset, &touched, size);
}

// Loads from a region that nothing writes. The region is a copy, so that the compiler may keep it in registers.
template <int size>
void read_untracked(Region region, Access& access, u64 lanes) {
  for_lanes(lanes, [&](u64 lane) {
    __builtin_memcpy(access.data + lane, region.host + (access.address[lane] - region.address), size);
  });
}

// Stores to a region that is shared with the host.
template <int size>
void write_untracked(const Region& region, const Access& access, u64 lanes) {
  EACH_LANE_OF (lanes) {
    __builtin_memcpy(region.host + (access.address[lane] - region.address), access.data + lane, size);
  }
}

TrackedMemory tracked(const Region& region) {
  return {region.address, region.host, {region.word_histories, region.byte_histories}, highest<u64>};
}

}  // namespace

// What is outside a tensor reads as poison.
void read_global(Wave& wave, const Instruction& instruction, Access& access) {
  RaceCheck check(wave, instruction, access, Action::load, false);
  RacyByteReplacer replacer(wave, instruction, false);
  with_size(access.size, [&]<int size>() {
    auto inside = [&](const Region& region, u64 lanes) {
      if (region.use != Use::tracked) {
        return read_untracked<size>(region, access, lanes);
      }
      check.load<size>(tracked(region), access, lanes);
      replacer.apply(access, lanes, &region);
    };
    auto outside = [&](const Region& region, int lane) {
      u64 address = access.address[lane];
      for (int byte = 0; byte < size; ++byte) {
        u64 offset = address + byte - region.address;
        if (offset >= region.size) {
          access.data[lane][byte] = wave.group->launch->garbage;
          continue;
        }
        access.data[lane][byte] = region.host[offset];
        region.touched[offset] |= touch_loaded;
        if (region.use == Use::tracked) {
          check.load_byte(tracked(region), offset);
        }
      }
      replacer.apply(access, 1ull << lane, &region);
      // The compiler widens scalar and atomic loads to whole words.
      bool is_last_word = size == 4 && address % 4 == 0 && holds(region, address, 1);
      if (!is_last_word) {
        report(wave, instruction, Problem::load_outside, lane, address);
      }
    };
    each_lane<Action::load>(wave, instruction, access, check, inside, outside);
  });
}

void write_global(Wave& wave, const Instruction& instruction, const Access& access) {
  RaceCheck check(wave, instruction, access, Action::store, false);
  with_size(access.size, [&]<int size>() {
    auto inside = [&](const Region& region, u64 lanes) {
      if (region.use != Use::tracked) {
        return write_untracked<size>(region, access, lanes);
      }
      EACH_LANE_OF (lanes) {
        touch(region, access.address[lane] - region.address, size, touch_stored);
      }
      check.store<size>(tracked(region), access, lanes);
    };
    auto outside = [&](const Region&, int lane) {
      report(wave, instruction, Problem::store_outside, lane, access.address[lane]);
    };
    each_lane<Action::store>(wave, instruction, access, check, inside, outside);
  });
  __atomic_add_fetch(&wave.group->launch->shared->progress, 1, __ATOMIC_RELAXED);
}

void update_global(Wave& wave, const Instruction& instruction, Access& access, Update update) {
  RaceCheck check(wave, instruction, access, Action::update, false);
  bool changed = false;
  // The compiler makes a 16-bit atomic of a 32-bit one, which may overhang the tensor as long as it changes nothing
  // there. So only the first `size` bytes may be inside.
  auto apply = [&](const Region& region, u64 offset, int lane, u32 size) {
    Bytes word = poison;
    __builtin_memcpy(&word, region.host + offset, size);
    access.data[lane] = word;
    update(wave, instruction, (u8*)&word, lane);
    u32 differing = differing_bytes(word, access.data[lane]);
    bool changes_outside = (differing >> size) != 0;
    if (!size || changes_outside) {
      report(wave, instruction, Problem::store_outside, lane, access.address[lane]);
      return;
    }
    if (region.use == Use::tracked) {
      touch(region, offset, size, touch_updated);
      check.update(tracked(region), offset, size, differing);
    }
    __builtin_memcpy(region.host + offset, &word, size);
    changed |= differing != 0;
  };
  auto inside = [&](const Region& region, u64 lanes) {
    EACH_LANE_OF (lanes) {
      apply(region, access.address[lane] - region.address, lane, access.size);
    }
  };
  auto outside = [&](const Region& region, int lane) {
    u64 offset = access.address[lane] - region.address;
    apply(region, offset, lane, offset < region.size ? region.size - offset : 0);
  };
  each_lane<Action::update>(wave, instruction, access, check, inside, outside);
  if (!changed) {
    return;
  }
  Launch& launch = *wave.group->launch;
  __atomic_add_fetch(&launch.shared->progress, 1, __ATOMIC_RELAXED);
  if (launch.yields_left && is_one_word(access)) {
    yield_after_atomic(wave, true);
  }
}
