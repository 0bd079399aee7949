// The rules are those of the gfx942 memory model in LLVM's AMDGPU usage guide, applied to machine code.
#include "order.h"

#include "shared.h"

// VectorClock of other workgroups, by the digits of their numbers. A tree never changes, so copies share their
// branches, and a counter that thousands of workgroups add to costs a few nodes for each. Only the workgroup that has
// the turn makes new nodes, as no other has read a flag yet.
struct Tree {
  static constexpr u32 digit_bits = 3;
  static constexpr u32 width = 1 << digit_bits;
  const void* branches[width];  // trees, or VectorClock at the lowest level
};

namespace {

u32 wave_count(const Launch& launch) { return launch.shared->wave_count; }

// Returns the branch that leads to a workgroup from a node at this level. The leaves are at level 0.
u32 digit(u64 workgroup, u32 level) { return (workgroup >> (Tree::digit_bits * (level - 1))) % Tree::width; }

u32 tree_height(const Launch& launch) {
  u32 bits = 64 - __builtin_clzll(launch.shared->workgroup_count | 1);
  return (bits + Tree::digit_bits - 1) / Tree::digit_bits;
}

// Takes the later of each pair of times. Returns whether `into` changed.
bool catch_up(const Launch& launch, VectorClock& into, const VectorClock& from) {
  bool changed = false;
  u32* ours = (u32*)into.waves;
  const u32* theirs = (const u32*)from.waves;
  u32 times = wave_count(launch) * sizeof(Progress) / sizeof(u32);
  for (u32 index = 0; index < times; ++index) {
    changed |= theirs[index] > ours[index];
    ours[index] = max(ours[index], theirs[index]);
  }
  return changed;
}

u32 size_of_clock(const Launch& launch) {
  return sizeof(VectorClock) - (most_waves - wave_count(launch)) * sizeof(Progress);
}

// Returns what the tree knows of a workgroup, or null.
const VectorClock* find(const Launch& launch, const Tree* tree, u64 workgroup) {
  const void* node = tree;
  for (u32 level = tree_height(launch); level && node; --level) {
    node = ((const Tree*)node)->branches[digit(workgroup, level)];
  }
  return (const VectorClock*)node;
}

const VectorClock* join_leaves(Launch& launch, const VectorClock* first, const VectorClock* second) {
  VectorClock both;
  __builtin_memcpy(&both, first, size_of_clock(launch));
  if (!catch_up(launch, both, *second)) {
    return first;
  }
  if (!__builtin_memcmp(both.waves, second->waves, wave_count(launch) * sizeof(Progress))) {
    return second;
  }
  return remember(launch, launch.shared->trees, both);
}

// Returns a node that knows all that the two know. Where one of them already does, that one is returned.
const void* join_nodes(Launch& launch, const void* first, const void* second, u32 level) {
  if (!first || first == second) {
    return second;
  }
  if (!second) {
    return first;
  }
  if (!level) {
    return join_leaves(launch, (const VectorClock*)first, (const VectorClock*)second);
  }
  Tree both;
  for (u32 index = 0; index < Tree::width; ++index) {
    const void* ours = ((const Tree*)first)->branches[index];
    const void* theirs = ((const Tree*)second)->branches[index];
    both.branches[index] = join_nodes(launch, ours, theirs, level - 1);
  }
  if (!__builtin_memcmp(&both, second, sizeof(Tree))) {
    return second;
  }
  if (!__builtin_memcmp(&both, first, sizeof(Tree))) {
    return first;
  }
  return launch.shared->trees.copy(launch, both);
}

const Tree* join(Launch& launch, const Tree* first, const Tree* second) {
  return (const Tree*)join_nodes(launch, first, second, tree_height(launch));
}

// Returns a node that also knows what the leaf knows. The leaf must last as long as the launch.
const void* with_leaf(Launch& launch, const void* node, const VectorClock* leaf, u32 level) {
  if (!level) {
    return join_nodes(launch, node, leaf, 0);
  }
  Tree changed = node ? *(const Tree*)node : Tree{};
  const void*& branch = changed.branches[digit(leaf->workgroup, level)];
  const void* before = branch;
  branch = with_leaf(launch, before, leaf, level - 1);
  return branch == before ? node : launch.shared->trees.copy(launch, changed);
}

const Tree* with_workgroup(Launch& launch, const Tree* tree, const VectorClock* leaf) {
  return (const Tree*)with_leaf(launch, tree, leaf, tree_height(launch));
}

// Returns what another workgroup's step lacks to have reached the memory that all chiplets share.
Missing missing_to_be_visible(const Step& step, const VectorClock* theirs) {
  if (!theirs) {
    return Missing::flag;
  }
  const Progress& progress = theirs->waves[step.wave];
  if (step.time > progress.issued) {
    return Missing::barrier_before_flag;
  }
  if (step.action == Action::store && !step.coherent && step.time > progress.written_back) {
    return Missing::release;
  }
  return has_finished(step, progress) ? Missing::nothing : Missing::wait_before_flag;
}

// Whether the wave's queue holds anything but fences, which are the only instructions there that have no operands.
bool waits_for_an_access(Wave& wave) {
  for (u32 position = 0; position < wave.memory_queue.count; ++position) {
    for (const Operand& source : wave.memory_queue[position].instruction->src) {
      if (source.count) {
        return true;
      }
    }
  }
  return false;
}

// buffer_wbl2 sc1 finishes after everything that the workgroup is known to have issued, and writes it back.
void write_back(Wave& wave, const Instruction& instruction) {
  Launch& launch = *wave.group->launch;
  if (!instruction.coherent || !launch.has_global_flags) {
    return;
  }
  VectorClock after = wave.vector_clock;
  for (Progress& progress : after.waves) {
    progress.finished[int(Path::memory)] = progress.issued;
    progress.written_back = progress.issued;
  }
  // LLVM leaves out the wait that follows where the wave has no access outstanding. The source is right all the same.
  if (!launch.may_skip_write_back_wait || waits_for_an_access(wave)) {
    merge_clock_when_finished(wave, Path::memory, after);
  } else {
    merge_clock(launch, wave.vector_clock, after);
  }
}

// buffer_inv sc1 drops what the caches hold, so plain loads now see all that the wave knows to be written back.
void invalidate(Wave& wave, const Instruction& instruction) {
  Launch& launch = *wave.group->launch;
  if (!instruction.coherent || !wave.group->has_turn || !launch.has_global_flags) {
    return;
  }
  if (const VectorClock* own = remember(launch, launch.shared->trees, wave.vector_clock)) {
    wave.vector_clock.acquired = with_workgroup(launch, wave.vector_clock.others, own);
  }
}

}  // namespace

void merge_clock(Launch& launch, VectorClock& into, const VectorClock& from) {
  into.others = join(launch, into.others, from.others);
  if (from.workgroup == into.workgroup) {
    catch_up(launch, into, from);
    into.acquired = join(launch, into.acquired, from.acquired);
    return;
  }
  into.others = with_workgroup(launch, into.others, &from);
  if (const VectorClock* own = find(launch, from.others, into.workgroup)) {
    catch_up(launch, into, *own);
  }
}

VectorClock* remember(Launch& launch, Arena& arena, const VectorClock& clock) {
  return arena.copy(launch, clock, size_of_clock(launch));
}

void merge_clock_when_finished(Wave& wave, Path path, const VectorClock& added) {
  Launch& launch = *wave.group->launch;
  Queue& queue = path == Path::lds ? wave.lds_queue : wave.memory_queue;
  VectorClock*& incoming_clock =
      path == Path::scalar ? wave.scalar_incoming_clock : queue[queue.count - 1].incoming_clock;
  if (!incoming_clock) {
    incoming_clock = remember(launch, wave.group->histories->arena, wave.vector_clock);
  }
  if (incoming_clock) {
    merge_clock(launch, *incoming_clock, added);
  }
}

void share_knowledge(Workgroup& group) {
  VectorClock& all = group.waves[0].vector_clock;
  for (u32 id = 1; id < group.wave_count; ++id) {
    merge_clock(*group.launch, all, group.waves[id].vector_clock);
  }
  for (u32 id = 1; id < group.wave_count; ++id) {
    group.waves[id].vector_clock = all;
  }
}

Missing missing_across_workgroups(const Launch& launch, const Step& earlier, const Step& later,
                                  const VectorClock& vector_clock) {
  Missing missing = missing_to_be_visible(earlier, find(launch, vector_clock.others, earlier.workgroup));
  bool may_be_stale = later.action == Action::load && !later.coherent;
  if (missing == Missing::nothing && may_be_stale && !was_acquired(launch, earlier, vector_clock)) {
    return Missing::acquire;
  }
  return missing;
}

bool was_acquired(const Launch& launch, const Step& step, const VectorClock& vector_clock) {
  return missing_to_be_visible(step, find(launch, vector_clock.acquired, step.workgroup)) == Missing::nothing;
}

void define_fences() {
  define("buffer_wbl2", write_back);
  define("buffer_inv", invalidate);
  define("s_dcache_wb{,_vol}", [](Wave& wave, const Instruction&) { wave.cached_scalar_store = nullptr; });
}
