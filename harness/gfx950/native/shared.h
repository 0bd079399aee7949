// The state that all of a launch's host threads share, and that Python does not see.
#pragma once

#include "histories.h"

struct Shared {
  u64 workgroup_count;
  u32 wave_count;  // in each workgroup
  u64 next_workgroup;

  Workgroup* parked;  // those that wait for another, the latest first
  u64 parked_count;
  u64 progress;  // counts the changes to global memory

  Lock global_lock;  // for the regions that are tracked, and for `global`
  Histories global;
  Arena trees;  // of order.cpp
  Lock racy_lock;
};
