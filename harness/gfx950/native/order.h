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

// Returns what is missing for `earlier` to happen before `later`, whose wave has this knowledge.
Missing missing_between(const Launch&, const Step& earlier, const Step& later, const VectorClock&, bool in_lds);

// Whether the step had finished, as far as the wave knew, when the wave's caches were last invalidated.
bool was_acquired(const Launch&, const Step&, const VectorClock&);
