// Records what the waves of a few workgroups do, so that replay.cpp can work out how long the chip would take.
#include "access.h"

namespace {

constexpr u32 scratch_word_bytes = 4;
constexpr u32 lines_per_scratch_word = lane_count * scratch_word_bytes / line_bytes;

void record_access(Wave& wave, const Access& access) {
  wave.record(Traced::access, access.size * __builtin_popcountll(access.lanes));
}

}  // namespace

// Gives the workgroup's waves their traces, if it is among those that are traced.
void start_traces(Workgroup& group) {
  const Launch& launch = *group.launch;
  WaveTrace* first = nullptr;
  for (u64 index = 0; index < launch.traced_count; ++index) {
    if (launch.traced_workgroups[index] == group.id) {
      first = launch.traces + index * group.wave_count;
    }
  }
  for (u32 id = 0; id < group.wave_count; ++id) {
    group.waves[id].trace = first ? first + id : nullptr;
  }
}

// The lines follow as the access is carried out.
void trace_global(Wave& wave, const Access& access) {
  if (wave.trace) {
    record_access(wave, access);
  }
}

// The chip interleaves the lanes' words, so each word of a wave fills whole lines.
void trace_scratch(Wave& wave, const Access& access) {
  if (!wave.trace) {
    return;
  }
  record_access(wave, access);
  u32 words = (access.size + scratch_word_bytes - 1) / scratch_word_bytes;
  u64 address = min<u64>(u32(access.address[__builtin_ctzll(access.lanes)]), wave.group->launch->scratch_bytes);
  u64 first = wave.trace->first_scratch_line + address / scratch_word_bytes * lines_per_scratch_word;
  for (u32 line = 0; line < words * lines_per_scratch_word; ++line) {
    wave.record(Traced::line, first_scratch_line + (first + line) % first_scratch_line);
  }
}
