// Ways in which waves and workgroups pass data. Each kernel is right with `fault` 0. See test_race_idioms.py.
#include <hip/hip_bf16.h>
#include <hip/hip_runtime.h>
#include <torch/extension.h>

constexpr int GROUPS = 5, THREADS = 128, WAVE = 64;
constexpr auto AGENT = __HIP_MEMORY_SCOPE_AGENT, WORKGROUP = __HIP_MEMORY_SCOPE_WORKGROUP;

// `flags` and `out` start as zeros. Each kernel leaves in out[t] the sum of t + g over the workgroups g.
#define KERNEL(name) \
  template <int fault> \
  __global__ void name(int* work, int* flags, int* out)
#define T threadIdx.x
#define G blockIdx.x

template <class Pointer>
__device__ int sum_of(Pointer work) {
  int sum = 0;
  for (int group = 0; group < GROUPS; ++group) sum += work[group * THREADS + T];
  return sum;
}

KERNEL(last_group_reduces) {
  __shared__ bool is_last;
  work[G * THREADS + T] = T + G;  // the partial sum
  if (fault != 1) __threadfence();
  if (fault != 2) __syncthreads();
  if (T == 0) is_last = atomicAdd(flags, 1) == GROUPS - 1;
  if (fault != 3) __syncthreads();
  if (!is_last) return;
  if (fault != 4) __threadfence();
  out[T] = sum_of(work);  // the reduction
  if (T == 0) *flags = 0;
}

KERNEL(one_thread_fences) {
  __shared__ bool is_last;
  work[G * THREADS + T] = T + G;
  __syncthreads();
  constexpr int order = fault == 1 ? __ATOMIC_ACQUIRE : fault == 2 ? __ATOMIC_RELEASE : __ATOMIC_ACQ_REL;
  if (T == 0) is_last = __hip_atomic_fetch_add(flags, 1, order, fault == 3 ? WORKGROUP : AGENT) == GROUPS - 1;
  __syncthreads();
  if (is_last) out[T] = sum_of(work);
}

KERNEL(past_the_caches) {
  __shared__ bool is_last;
  __hip_atomic_store(work + G * THREADS + T, T + G, __ATOMIC_RELAXED, AGENT);
  if (fault != 1) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  __syncthreads();
  if (T == 0) is_last = atomicAdd(flags, 1) == GROUPS - 1;
  __syncthreads();
  if (is_last) out[T] = fault == 2 ? sum_of(work) : sum_of((volatile int*)work);
}

KERNEL(counts_but_ignores_the_count) {
  __shared__ int count;
  work[G * THREADS + T] = T + G;
  __syncthreads();
  if (T == 0) count = __hip_atomic_fetch_add(flags, 1, __ATOMIC_ACQ_REL, AGENT);
  __syncthreads();
  if (count >= 0 && (fault ? G : count) == GROUPS - 1) out[T] = sum_of(work);
}

KERNEL(waits_for_a_count) {
  work[G * THREADS + T] = T + G;
  __syncthreads();
  if (T == 0) __hip_atomic_fetch_add(flags, 1, __ATOMIC_RELEASE, AGENT);
  if (G != (fault == 2 ? GROUPS - 1 : 0)) return;
  while (__hip_atomic_load(flags, __ATOMIC_ACQUIRE, AGENT) < (fault ? GROUPS - 1 : GROUPS)) {}
  out[T] = sum_of(work);
}

// A single workgroup that took every piece would need no fence.
KERNEL(groups_share_a_queue) {
  __shared__ int piece, finished;
  while (true) {
    if (T == 0) piece = atomicAdd(flags, 1);
    __syncthreads();
    if (piece >= GROUPS) return;
    work[piece * THREADS + T] = T + piece;
    __syncthreads();
    if (T == 0) finished = __hip_atomic_fetch_add(flags + 1, 1, fault ? __ATOMIC_RELAXED : __ATOMIC_ACQ_REL, AGENT);
    __syncthreads();
    if (finished == GROUPS - 1) out[T] = sum_of(work);
  }
}

KERNEL(waves_share_a_queue) {
  __shared__ int next;
  __shared__ volatile int staged[THREADS];
  if (T == 0) next = 0;
  __syncthreads();
  while (true) {
    int piece = __builtin_amdgcn_readfirstlane(T % WAVE ? 0 : atomicAdd(&next, 1));
    if (piece >= THREADS / WAVE) return;
    int column = piece * WAVE + T % WAVE, slot = fault ? T % WAVE : T;
    staged[slot] = column + G;
    atomicAdd(out + column, staged[slot]);
  }
}

KERNEL(spin_lock) {
  if (T == 0) {
    while (atomicCAS(flags, 0, 1)) __builtin_amdgcn_s_sleep(1);
    if (fault != 1) __threadfence();
  }
  __syncthreads();
  out[T] += T + G;
  if (fault != 2) __syncthreads();
  if (T == 0) __hip_atomic_store(flags, 0, fault == 3 ? __ATOMIC_RELAXED : __ATOMIC_RELEASE, AGENT);
}

KERNEL(stream_k) {
  int sum = T + G;
  if (G > 0) {
    work[G * THREADS + T] = sum;
    __syncthreads();
    if (T == 0 && fault == 1) {
      __threadfence();
      flags[G] = 1;
    } else if (T == 0) {
      __hip_atomic_store(flags + G, 1, __ATOMIC_RELEASE, AGENT);
    }
    return;
  }
#pragma nounroll
  for (int group = 1; group < GROUPS; ++group) {
    int* flag = flags + (fault == 2 ? 1 : group);
    while (!__hip_atomic_load(flag, fault == 3 ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE, AGENT)) continue;
    sum += work[group * THREADS + T];
  }
  out[T] = sum;
  __syncthreads();
  if (T < GROUPS) flags[T] = 0;
}

KERNEL(polls_all_flags) {
  work[G * THREADS + T] = T + G;
  __threadfence();
  __syncthreads();
  if (T == 0) ((volatile int*)flags)[G] = 1;
  for (int arrived = 0; arrived < GROUPS - fault;) {
    arrived = 0;
    for (int group = 0; group < gridDim.x; ++group) arrived += ((volatile int*)flags)[group];
  }
  __threadfence();
  out[T] = sum_of(work);  // by every workgroup, with the same values
}

KERNEL(reports_a_long_wait) {
  work[G * THREADS + T] = T + G;
  __threadfence();
  __syncthreads();
  if (T == 0) atomicExch(flags + G, 1);
  if (G) return;
  for (int turns = 0; T < GROUPS - fault && !((volatile int*)flags)[T]; ++turns)
    if (turns == 100000) flags[GROUPS + T] = 1;
  __syncthreads();
  __threadfence();
  out[T] = sum_of(work);
}

KERNEL(grid_barriers) {
#pragma nounroll
  for (int turn = 0; turn < GROUPS; ++turn) {
    if (G == turn) out[T] += T + G;
    __syncthreads();
    if (T == 0) {
      const int phase = __hip_atomic_load(flags + 1, __ATOMIC_RELAXED, AGENT);
      if (__hip_atomic_fetch_add(flags, 1, __ATOMIC_ACQ_REL, AGENT) == GROUPS - 1) {
        *flags = 0;
        __hip_atomic_store(flags + 1, !phase, __ATOMIC_RELEASE, AGENT);
      } else {
        while (__hip_atomic_load(flags + 1, __ATOMIC_ACQUIRE, AGENT) == phase) __builtin_amdgcn_s_sleep(1);
      }
    }
    if (fault != 1) __syncthreads();
  }
}

KERNEL(looks_at_a_flag_once) {
  if (G == 0) {
    work[T] = GROUPS * T;
    __syncthreads();
    if (T == 0) __hip_atomic_store(flags, 1, fault ? __ATOMIC_RELAXED : __ATOMIC_RELEASE, AGENT);
  } else if (G == 1) {
    const bool is_ready = __hip_atomic_load(flags, __ATOMIC_ACQUIRE, AGENT);
    out[T] = (is_ready ? work[T] : GROUPS * T) + GROUPS * (GROUPS - 1) / 2;
  }
}

KERNEL(atomic_adds) {
  if (fault == 1 && G == 0) out[T] = 0;
  atomicAdd(out + T, T + G);
  if (fault == 2 && G == GROUPS - 1) work[T] = out[T];
}

KERNEL(compare_and_swap_adds) {
  if (fault && G == 0) ((volatile int*)out)[T] = 0;
  int found = out[T], expected;
  do {
    expected = found;
    found = atomicCAS(out + T, expected, expected + T + G);
  } while (found != expected);
}

KERNEL(narrow_atomics_then_converts) {
  __shared__ bool is_last;
  __hip_bfloat16* sums = (__hip_bfloat16*)(flags + 1);
  atomicAdd(sums + T, __float2bfloat16(G));
  __threadfence();
  __syncthreads();
  if (T == 0) is_last = atomicAdd(flags, 1) == GROUPS - 1;
  __syncthreads();
  if (!is_last) return;
  if (!fault) __threadfence();
  out[T] = GROUPS * T + int(__bfloat162float(sums[T]));
}

KERNEL(every_group_computes_the_same) {
  if (!fault || G == 0) work[T] = GROUPS * T;
  __syncthreads();
  atomicAdd(out + (T ^ WAVE), work[T ^ WAVE] / GROUPS + G);
}

KERNEL(masks_a_neighbours_value) {
  __shared__ int tile[THREADS];
  tile[T] = T + G;
  asm volatile("" ::: "memory");
  int neighbour = tile[(T + 1) % THREADS];
  asm volatile("" : "+v"(neighbour));
  atomicAdd(out + T, fault || T % WAVE < WAVE - 1 ? neighbour - 1 : T + G);
}

KERNEL(dumps_unused_values) {
  __shared__ int tile[WAVE + 1];
  tile[T % 2 ? WAVE : T / 2] = T + G;
  __syncthreads();
  atomicAdd(out + T, fault ? tile[WAVE] : tile[T / 2] + T % 2);
}

// Its loops are as idle as a waiting one, and they branch on what they read, but that does not end them.
KERNEL(scans_a_table) {
  __shared__ int table[THREADS];
  table[T] = T;
  if (!fault) __syncthreads();
  int sum = 0;
#pragma nounroll
  for (int turn = T; turn < blockDim.x; turn += WAVE) {
#pragma nounroll
    for (int at = 0; at < blockDim.x; ++at)
      if (((volatile int*)table)[at] == (T ^ WAVE)) sum = work[0] + 1 + (at ^ WAVE);
  }
  atomicAdd(out + T, sum + G);
}

// One wave passes values to the other through a slot in LDS.
template <int fault, class Wait, class Signal>
__device__ void hand_over(int* out, Wait wait, Signal signal) {
  __shared__ int slot[WAVE], counts[2];
  if (T < 2 && fault != 1) counts[T] = 0;
  __syncthreads();
  if (G > 0) return;
  int sum = 0;
#pragma nounroll
  for (int turn = 0; turn < gridDim.x; ++turn) {
    if (T < WAVE) {
      wait(counts + 1, turn);
      if (fault == 3) signal(counts, turn + 1);
      slot[T] = T + turn;
      if (fault != 3) signal(counts, turn + 1);
    } else {
      wait(counts, turn + 1);
      if (fault == 2) signal(counts + 1, turn + 1);
      sum += slot[T - WAVE];
      if (fault != 2) signal(counts + 1, turn + 1);
    }
  }
  if (T < WAVE) return;
  out[T - WAVE] = sum;
  out[T] = sum + GROUPS * WAVE;
}

KERNEL(atomic_flags_in_lds) {
  auto wait = [](int* flag, int value) {
    while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, WORKGROUP) < value) __builtin_amdgcn_s_sleep(1);
  };
  auto signal = [](int* flag, int value) { __hip_atomic_store(flag, value, __ATOMIC_RELEASE, WORKGROUP); };
  hand_over<fault>(out, wait, signal);
}

KERNEL(volatile_flags_in_lds) {
  auto wait = [](volatile int* flag, int value) {
    for (int tries = 0; *flag < value && tries < 1 << 30; ++tries) continue;
    __threadfence_block();
  };
  hand_over<fault>(out, wait, [](volatile int* flag, int value) {
    __threadfence_block();
    if (T % WAVE == 0) *flag = value;
  });
}

KERNEL(uniform_flags_in_lds) {
  auto wait = [](int* flag, int value) {
    for (int tries = 0; tries < 1 << 30; ++tries) {
      if (__builtin_amdgcn_readfirstlane(__hip_atomic_load(flag, __ATOMIC_ACQUIRE, WORKGROUP)) >= value) break;
      __builtin_amdgcn_s_sleep(1);
    }
  };
  auto signal = [](int* flag, int value) { __hip_atomic_exchange(flag, value, __ATOMIC_RELEASE, WORKGROUP); };
  hand_over<fault>(out, wait, signal);
}

KERNEL(counters_in_lds) {
  auto wait = [](int* flag, int value) {
    if (__hip_atomic_load(flag, __ATOMIC_RELAXED, WORKGROUP) < value) {
      do __builtin_amdgcn_s_sleep(2);
      while (__hip_atomic_load(flag, __ATOMIC_RELAXED, WORKGROUP) < value);
    }
    __threadfence_block();
  };
  hand_over<fault>(out, wait, [](int* flag, int) {
    __threadfence_block();
    if (T % WAVE == 0) atomicAdd(flag, 1);
  });
}

KERNEL(lock_in_lds) {
  __shared__ int lock, sums[WAVE];
  if (T == 0) lock = 0;
  if (T < WAVE) sums[T] = 0;
  __syncthreads();
  if (T % WAVE == 0 && (!fault || T == 0))
    while (atomicCAS(&lock, 0, 1)) continue;
  __threadfence_block();
  sums[T % WAVE] += T + 1;
  __threadfence_block();
  if (T % WAVE == 0) __hip_atomic_store(&lock, 0, __ATOMIC_RELEASE, WORKGROUP);
  __syncthreads();
  atomicAdd(out + T, (sums[T % WAVE] - WAVE) / 2 - 1 + T / WAVE * WAVE + G);
}

KERNEL(last_wave_reduces) {
  __shared__ int count, tile[THREADS];
  if (T == 0) count = 0;
  if (fault != 1) __syncthreads();
  tile[T] = T + G;
  __threadfence_block();
  const int before = __builtin_amdgcn_readfirstlane(T % WAVE == 0 ? atomicAdd(&count, 1) : 0);
  __threadfence_block();
  if (fault == 2 ? before < 0 || T < WAVE : before == 0) return;
  for (int at = T % WAVE; at < THREADS; at += WAVE) atomicAdd(out + at, tile[at]);
}

// Offers the kernel with each fault up to `last`, under its name followed by that number.
#define OFFER(name, last)                                                                                        \
  [&]<int... fault>(std::integer_sequence<int, fault...>) {                                                     \
    (offer<name<fault>>(m, #name + std::to_string(fault)), ...);                                                \
  }(std::make_integer_sequence<int, last + 1>())

template <auto kernel, class Module>
void offer(Module& m, const std::string& name) {
  m.def(name.c_str(), [](at::Tensor work, at::Tensor flags, at::Tensor out) {
    kernel<<<GROUPS, THREADS>>>(work.data_ptr<int>(), flags.data_ptr<int>(), out.data_ptr<int>());
  });
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  OFFER(last_group_reduces, 4);
  OFFER(one_thread_fences, 3);
  OFFER(past_the_caches, 2);
  OFFER(counts_but_ignores_the_count, 1);
  OFFER(waits_for_a_count, 2);
  OFFER(groups_share_a_queue, 1);
  OFFER(waves_share_a_queue, 1);
  OFFER(spin_lock, 3);
  OFFER(stream_k, 3);
  OFFER(polls_all_flags, 1);
  OFFER(reports_a_long_wait, 1);
  OFFER(grid_barriers, 1);
  OFFER(looks_at_a_flag_once, 1);
  OFFER(atomic_adds, 2);
  OFFER(compare_and_swap_adds, 1);
  OFFER(narrow_atomics_then_converts, 1);
  OFFER(every_group_computes_the_same, 1);
  OFFER(masks_a_neighbours_value, 1);
  OFFER(dumps_unused_values, 1);
  OFFER(scans_a_table, 1);
  OFFER(atomic_flags_in_lds, 3);
  OFFER(volatile_flags_in_lds, 3);
  OFFER(uniform_flags_in_lds, 3);
  OFFER(counters_in_lds, 3);
  OFFER(lock_in_lds, 1);
  OFFER(last_wave_reduces, 2);
}
