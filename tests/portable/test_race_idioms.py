"""The usual ways of passing data between waves and workgroups pass, as compilers emit them, and their faults fail."""

from functools import partial

import pytest
import torch
import triton
import triton.language as tl

from harness.portable import observe
from harness.portable.observe import KernelFault
from tests.portable import triton_worker
from tests.portable.hip_loading import SOURCES, line_of, load, load_inline
from tests.portable.triton_worker import in_worker

GROUPS = 5
THREADS = 128
SUMS = [sum(thread + group for group in range(GROUPS)) for thread in range(THREADS)]

# What the emulator's messages say of each kind of fault.
BARRIER = "is a barrier missing"
WAIT = "s_waitcnt vmcnt is missing"
FLAG = "a flag or an atomic is missing"
RELEASE = "a release is missing"
ACQUIRE = "an acquire is missing"
UNSET = "flag in LDS that has no first value"

# For each kernel of synchronising.hip, what the message says of its faults, from the first on.
HIP_FAULTS = {
    "last_group_reduces": [RELEASE, BARRIER, BARRIER, ACQUIRE],
    "one_thread_fences": [RELEASE, ACQUIRE, RELEASE],
    "past_the_caches": [WAIT, ACQUIRE],
    "counts_but_ignores_the_count": [f"{FLAG}.*the highest waves and workgroups start first"],
    "waits_for_a_count": [f"{FLAG}.*ends as early as it can", f"{FLAG}.*start first, if a waiting loop"],
    "groups_share_a_queue": [RELEASE],
    "waves_share_a_queue": [BARRIER],
    "spin_lock": [ACQUIRE, BARRIER, RELEASE],
    "stream_k": ["flag between workgroups must go past the caches", FLAG, ACQUIRE],
    "polls_all_flags": [BARRIER],
    "reports_a_long_wait": [FLAG],
    "grid_barriers": [f"Only another wave has read the flag.*{BARRIER}"],
    "looks_at_a_flag_once": [RELEASE],
    "atomic_adds": [FLAG, FLAG],
    "compare_and_swap_adds": [FLAG],
    "narrow_atomics_then_converts": [ACQUIRE],
    "every_group_computes_the_same": [FLAG],
    "masks_a_neighbours_value": [BARRIER],
    "dumps_unused_values": ["this store and another wave's store"],
    "scans_a_table": [BARRIER],
    "atomic_flags_in_lds": [UNSET, BARRIER, BARRIER],
    "volatile_flags_in_lds": [UNSET, BARRIER, BARRIER],
    "uniform_flags_in_lds": [UNSET, BARRIER, BARRIER],
    "counters_in_lds": [UNSET, BARRIER, BARRIER],
    "lock_in_lds": [BARRIER],
    "last_wave_reduces": [BARRIER, BARRIER],
}


def sums_of(launch, device):
    """Call `launch` with a workspace, flags and an output, and return the output. It must leave no warning."""
    work = torch.full((GROUPS * THREADS,), -1, dtype=torch.int32, device=device)
    flags, out = (torch.zeros(THREADS, dtype=torch.int32, device=device) for _ in range(2))
    observe.take()
    launch(work, flags, out)
    assert observe.take().warnings == []
    return out.tolist()


def hip_sums(name, fault):
    return sums_of(getattr(load("synchronising", "cpu"), f"{name}{fault}"), "cpu")


@pytest.mark.parametrize("name", HIP_FAULTS)
def test_a_hip_idiom_passes_and_each_of_its_faults_is_named(name):
    assert hip_sums(name, 0) == SUMS
    for fault, message in enumerate(HIP_FAULTS[name], 1):
        with pytest.raises(KernelFault, match=message):
            hip_sums(name, fault)


def test_a_race_names_the_lines_of_both_accesses():
    store, load = (line_of(SOURCES / "synchronising.hip", text) for text in ("the partial sum", "sum += work[group"))
    with pytest.raises(KernelFault) as raised:
        hip_sums("last_group_reduces", 1)
    assert str(raised.value).startswith(
        f"{load}: HIP kernel last_group_reduces<1> has a race in argument 1 between this load "
        f"and another workgroup's store at {store}. "
    )


def test_a_write_back_in_inline_assembly_needs_its_wait_and_the_compilers_own_gets_one():
    source = f"""
    __global__ void reduce(int* work, int* flags, int* out, int how) {{
      __shared__ bool is_last;
      work[blockIdx.x * {THREADS} + threadIdx.x] = threadIdx.x + blockIdx.x;
      __builtin_amdgcn_s_waitcnt(0);
      if (how == 0) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
      if (how == 1) asm volatile("buffer_wbl2 sc1; the wait follows" ::: "memory");
      if (how == 1) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
      if (how == 2) asm volatile("buffer_wbl2 sc1" ::: "memory");
      __syncthreads();
      if (threadIdx.x == 0) is_last = atomicAdd(flags, 1) == {GROUPS - 1};
      __syncthreads();
      for (int group = 0; is_last && group < {GROUPS}; ++group)
        out[threadIdx.x] += ((volatile int*)work)[group * {THREADS} + threadIdx.x];
    }}
    void f(int64_t how, at::Tensor work, at::Tensor flags, at::Tensor out) {{
      reduce<<<{GROUPS}, {THREADS}>>>(work.data_ptr<int>(), flags.data_ptr<int>(), out.data_ptr<int>(), how);
    }}"""
    module = load_inline("by_hand", "void f(int64_t, at::Tensor, at::Tensor, at::Tensor);", source, functions="f")
    assert sums_of(partial(module.f, 0), "cpu") == SUMS
    assert sums_of(partial(module.f, 1), "cpu") == SUMS
    with pytest.raises(KernelFault, match=RELEASE):
        sums_of(partial(module.f, 2), "cpu")


@triton.jit
def last_program_reduces(work, flags, out, FAULT: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(work + 128 * tl.program_id(0) + at, at + tl.program_id(0))
    tl.debug_barrier()
    if tl.atomic_add(flags, 1, sem="relaxed" if FAULT else "acq_rel") == tl.num_programs(0) - 1:
        total = tl.zeros((128,), tl.int32)
        for program in range(tl.num_programs(0)):
            total += tl.load(work + 128 * program + at)
        tl.store(out + at, total)
        tl.store(flags, 0)


@triton.jit
def takes_a_lock(work, flags, out, FAULT: tl.constexpr):
    at = tl.arange(0, 128)
    while tl.atomic_cas(flags, 0, 1) == 1:
        pass
    tl.store(out + at, tl.load(out + at) + at + tl.program_id(0))
    tl.debug_barrier()
    tl.atomic_xchg(flags, 0, sem="relaxed" if FAULT else "release")


@triton.jit
def first_program_stores(work, flags, out, FAULT: tl.constexpr):
    at = tl.arange(0, 128)
    if tl.program_id(0) == 0:
        tl.store(out + at, at)
        tl.debug_barrier()
        tl.atomic_xchg(flags, 1)
    else:
        if not FAULT:
            while tl.atomic_add(flags, 0, sem="acquire") != 1:
                pass
        tl.atomic_add(out + at, at + tl.program_id(0))


@triton.jit
def writes_through(work, flags, out, FAULT: tl.constexpr):
    at = tl.arange(0, 128)
    if tl.program_id(0) > 0:
        tl.store(work + 128 * tl.program_id(0) + at, at + tl.program_id(0), cache_modifier=".wt")
        tl.debug_barrier()
        if FAULT:
            tl.store(flags + tl.program_id(0), 1, cache_modifier=".wt")
        else:
            tl.atomic_xchg(flags + tl.program_id(0), 1, sem="release")
    else:
        total = at
        for program in range(1, tl.num_programs(0)):
            while tl.load(flags + program, cache_modifier=".cv", volatile=True) != 1:
                pass
            total += tl.load(work + 128 * program + at, cache_modifier=".cv")
        tl.store(out + at, total)


@pytest.mark.triton
@in_worker("cpu")
def test_tritons_idioms_pass_and_their_faults_are_named():
    faults = {last_program_reduces: RELEASE, takes_a_lock: RELEASE, first_program_stores: FLAG, writes_through: WAIT}
    for kernel, message in faults.items():
        assert sums_of(partial(kernel[(GROUPS,)], FAULT=False, num_warps=2), "cuda") == SUMS
        other = triton_worker.line_of(kernel, "tl.store(")
        with pytest.raises(KernelFault, match=f"another workgroup's store at {other}. .*{message}"):
            sums_of(partial(kernel[(GROUPS,)], FAULT=True, num_warps=2), "cuda")
