// The state that all of a launch's host threads share, and that Python does not see.
#pragma once

#include "histories.h"

struct Shared {
  u64 workgroup_count;
  u32 wave_count;  // in each workgroup
  u64 next_workgroup;

  Workgroup* parked;  // a list of the workgroups that wait for another, the latest first
  u64 parked_count;
  u64 progress;  // counts the changes to global memory

  Lock global_lock;  // for the regions that are tracked, and for `global`
  Histories global;
  Arena trees;     // for the trees of knowledge in order.cpp
  Lock racy_lock;  // for Launch::racy and Launch::races
};
