// Happens-before: what each wave knows of the progress of all waves, and how barriers, flags and fences add to that.
#pragma once

#include "storage.h"

// Adds what `from` knows to `into`.
void merge_clock(Launch&, VectorClock& into, const VectorClock& from);

// Returns a lasting copy, or null if the budget is spent.
VectorClock* remember(Launch&, Arena&, const VectorClock&);

// The wave will learn this once the instruction that it has just issued on `path` has finished.
void merge_clock_when_finished(Wave&, Path, const VectorClock&);

// At a barrier, every wave learns what the others know.
void share_knowledge(Workgroup&);

inline bool has_finished(const Step& step, const Progress& progress) {
  return step.time <= progress.finished[int(step.path)];
}

// Within a workgroup, accesses to global memory go through one L1 cache in the order of their issue. Those to LDS stay
// in order only within a wave and a path, so a load into LDS can overtake a ds_read.
inline Missing missing_within_workgroup(const Step& earlier, const Step& later, const Progress& progress, bool in_lds) {
  if (earlier.time > progress.issued) {
    return Missing::barrier;
  }
  if (has_finished(earlier, progress)) {
    return Missing::nothing;
  }
  bool same_wave = earlier.wave == later.wave;
  if (earlier.path == Path::scalar) {
    // Compilers store to what a scalar load has yet to read, so the chip must keep these two in order.
    return same_wave && earlier.action == Action::load ? Missing::nothing : Missing::wait;
  }
  return earlier.path == later.path && (same_wave || !in_lds) ? Missing::nothing : Missing::wait;
}

Missing missing_across_workgroups(const Launch&, const Step& earlier, const Step& later, const VectorClock&);

// Returns what is missing for `earlier` to happen before `later`, whose wave has this knowledge.
inline Missing missing_between(const Launch& launch, const Step& earlier, const Step& later,
                               const VectorClock& vector_clock, bool in_lds) {
  if (earlier.workgroup != later.workgroup) {
    return missing_across_workgroups(launch, earlier, later, vector_clock);
  }
  return missing_within_workgroup(earlier, later, vector_clock.waves[earlier.wave], in_lds);
}

// Whether the step had finished, as far as the wave knew, when the wave's caches were last invalidated.
bool was_acquired(const Launch&, const Step&, const VectorClock&);
