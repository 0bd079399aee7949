"""MXFP4 GEMM for NVIDIA's H100 and H200, in CUDA C++. It is no MI355X submission.

Hopper has no FP4 unit, so both operands become bfloat16, exactly: A is rounded to the values that quantising would
give, and B's nibbles are decoded in registers. The tensor cores compute C transposed, with the weights as the tall
operand. Eight-bit tensor cores are not used: FP8 sums are not exact, and INT8 holds only a narrow range of scales.

There are three kernels, and `choose_tiling` picks one for each shape:

- `Direct` serves few rows and a short K. It loads both operands straight into registers.
- `Staged` serves small layers in one launch. Each thread block rounds the part of A that it needs.
- `Streamed` serves large layers and many rows. A first launch rounds A once, for all thread blocks.

A group is 16 rows of B, and an octet is 8 rows of A. A word holds 8 nibbles, and a block is 32 columns with one scale.
A step is 128 columns. A stage is 256 columns, which is one tile of scales. A unit is one step of one octet.
Lane 4 * row + quad feeds rows 2 * row and 2 * row + 1 of a group.
"""

import ctypes
import functools
import hashlib
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

ARCHITECTURE = "-gencode=arch=compute_90a,code=sm_90a"
MULTIPROCESSORS = 132
ROOM_IN_L2 = 16_000_000  # bytes of A that stay cached while B passes through
# How many clusters of each size an H100 runs at once. A cluster cannot span the GPU's eight parts.
CLUSTERS_AT_ONCE = {1: MULTIPROCESSORS, 2: 66, 3: 39, 4: 30, 6: 17, 8: 15}


class Direct(NamedTuple):
    groups: int  # of B, per thread block
    octets: int  # of A


class Staged(NamedTuple):
    octets: int  # of A, per thread block
    wide: int  # warpgroups side by side, with 64 rows of B each
    deep: int  # warpgroups that take turns along K
    rounders: int  # warps that round A
    ring: int  # steps of A that shared memory holds
    ahead: int  # loads that a rounder keeps in flight
    words: int  # of each row in a batch of wgmma: 4, or 2 to decode one batch while the last is multiplied
    eager: int  # 1 asks for B at once, and 0 only after A
    pause: int  # cycles between a worker's first two requests for B, so that the first arrives sooner
    split: int = 1  # thread blocks that share K, as one cluster


class Streamed(NamedTuple):
    octets: int  # of A, per tile
    wide: int  # warpgroups side by side, with 64 rows of B each
    split: int = 1  # thread blocks, at most, for each tile of the last wave


Tiling = Direct | Staged | Streamed

FEW_ROWS = Direct(groups=2, octets=1)
TILES: list[Staged | Streamed] = [
    Staged(octets=2, wide=1, deep=4, rounders=8, ring=16, ahead=3, words=4, eager=1, pause=600),
    Staged(octets=2, wide=2, deep=2, rounders=4, ring=16, ahead=5, words=2, eager=1, pause=1400),
    Staged(octets=2, wide=3, deep=1, rounders=4, ring=16, ahead=5, words=2, eager=1, pause=600),
    Staged(octets=4, wide=1, deep=2, rounders=8, ring=16, ahead=4, words=2, eager=1, pause=600),
    Staged(octets=4, wide=2, deep=2, rounders=4, ring=16, ahead=5, words=2, eager=1, pause=600),
    Staged(octets=8, wide=2, deep=1, rounders=8, ring=8, ahead=4, words=2, eager=0, pause=600),
    Staged(octets=8, wide=3, deep=1, rounders=8, ring=8, ahead=2, words=4, eager=0, pause=600),
    *(Streamed(octets, wide=2) for octets in (2, 4, 6, 8, 12, 16, 20, 24, 28, 32)),
    *(Streamed(octets, wide=3) for octets in (2, 4, 6, 8, 12, 16, 20, 24)),
    *(Streamed(octets, wide=4) for octets in (2, 4, 6, 8)),
]
# `Staged` can only store sums that it has added up from two or more parts.
TILINGS = [
    tile._replace(split=split)
    for tile in TILES
    for split in CLUSTERS_AT_ONCE
    if isinstance(tile, Streamed) or split * tile.deep > 1
]


class Costs(NamedTuple):
    """What a kernel's parts take, in microseconds. `benchmarks/hopper_tilings.py` fits these to an H100's times."""

    launch: float
    reading_a: float  # per million values
    reading_b: float  # per million bytes
    stepping: float  # per step
    decoding: float  # per step and warpgroup
    multiplying: float  # per step, warpgroup and octet
    fetching_a: float  # per step and octet
    storing: float  # per tile, warpgroup and octet
    meeting: float  # once, if thread blocks share a tile
    adding: float  # per part, warpgroup and octet


COSTS = {
    Staged: Costs(4.35, 0.298, 0.290, 0.0206, 0.151, 0.0, 0.0307, 0.0920, 0.44, 0.0),
    Streamed: Costs(6.89, 1.45, 0.254, 0.0521, 0.115, 0.00904, 0.00648, 0.0337, 2.15, 0.0268),
}


class Work(NamedTuple):
    """What the busiest multiprocessor has to do."""

    tiles: int
    steps: int
    parts: float  # the partial sums that it exchanges with other thread blocks, in whole tiles


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def count_work(tiling: Staged | Streamed, m: int, n: int, k: int) -> Work | None:
    """Return None if the tiling does not suit the shape."""
    tiles_along_n = ceil_div(n, 64 * tiling.wide)
    tiles = ceil_div(m, 8 * tiling.octets) * tiles_along_n
    if isinstance(tiling, Staged):
        waves = ceil_div(tiles, CLUSTERS_AT_ONCE[tiling.split])
        stages = ceil_div(k, 256 * tiling.split)
        return Work(waves, waves * 2 * stages, 1 - 1 / tiling.split) if waves <= 2 else None

    steps = ceil_div(k, 128)
    waves = ceil_div(tiles, MULTIPROCESSORS)
    last_tiles = tiles - (waves - 1) * MULTIPROCESSORS
    sharers = min(last_tiles * min(tiling.split, steps), MULTIPROCESSORS)
    parts = ceil_div(sharers, last_tiles) - 1
    if sharers % last_tiles:
        # Uneven shares put the thread blocks at different places along K, so the L2 cache must hold their rows of A.
        bytes_of_a = ceil_div(last_tiles, tiles_along_n) * 8 * tiling.octets * k * 2
        if bytes_of_a > ROOM_IN_L2:
            return None
        parts += 1  # a thread block both hands a part over and takes parts
    return Work(waves, (waves - 1) * steps + ceil_div(last_tiles * steps, sharers), parts)


def predicted_microseconds(tiling: Staged | Streamed, m: int, n: int, k: int, costs: Costs) -> float:
    work = count_work(tiling, m, n, k)
    if work is None:
        return math.inf
    size = tiling.wide * tiling.octets
    step = costs.stepping + tiling.wide * costs.decoding + size * costs.multiplying + tiling.octets * costs.fetching_a
    # Computing and reading B overlap, but not fully.
    loop = math.hypot(work.steps * step + work.tiles * size * costs.storing, n * k / 2e6 * costs.reading_b)
    adding_up = costs.meeting + work.parts * size * costs.adding if work.parts else 0
    return costs.launch + m * k / 1e6 * costs.reading_a + loop + adding_up


def ranked_tilings(m: int, n: int, k: int) -> list[Staged | Streamed]:
    """Return the tilings that suit a shape, with the one that is predicted to be fastest first."""
    suitable = [tiling for tiling in TILINGS if count_work(tiling, m, n, k)]
    return sorted(suitable, key=lambda tiling: predicted_microseconds(tiling, m, n, k, COSTS[type(tiling)]))


def check_shape(m: int, n: int, k: int) -> None:
    if n % 16 or k % 64 or not 0 < min(m, n, k) <= max(m * k, n * k, m * n) <= 2**30:
        raise ValueError(f"{m}x{n}x{k}: n must be a multiple of 16, k of 64, and a matrix have 1 to 2^30 elements")


@functools.cache
def choose_tiling(m: int, n: int, k: int) -> Tiling:
    check_shape(m, n, k)
    if m <= 8 and k <= 1024:
        return FEW_ROWS
    return ranked_tilings(m, n, k)[0]


INSTRUCTIONS = r"""
#include <cuda.h>
#include <cuda_runtime.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
using u32 = uint32_t;
constexpr u32 ALL_LANES = ~0u;
__host__ DEVICE u32 ceil_div(u32 count, u32 size) { return (count + size - 1) / size; }

// An `if` whose body lies out of line, so that the usual path has nothing to jump over. The hint needs CUDA 13.
#if __CUDACC_VER_MAJOR__ >= 13
#define FREQUENCY(count) asm volatile(".pragma \"frequency " #count "\";")
#else
#define FREQUENCY(count)
#endif
template <class Body> DEVICE void rarely(bool condition, Body body) {
  FREQUENCY(10000);
  if (condition) {
    FREQUENCY(1);
    body();
  }
  FREQUENCY(10000);
}

// The same value, through a shuffle. The compiler then keeps it in a register, and does not work it out in every step.
DEVICE u32 kept(u32 value) { return __shfl_xor_sync(ALL_LANES, value, 0); }
DEVICE u32 warp_uniform(u32 value) { return __shfl_sync(ALL_LANES, value, 0); }
DEVICE void spend(u32 cycles) {
  if (cycles) for (const u32 began = clock(); u32(clock()) - began < cycles;) {}
}

// Arithmetic on pairs of bfloat16.
DEVICE u32 times(u32 a, u32 b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE u32 times_plus(u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
DEVICE u32 larger_magnitude(u32 a, u32 b) {  // its sign is the product of the two
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE u32 power_of_two(u32 biased_exponent) { return biased_exponent * 0x00800080; }
DEVICE u32 half_twice(u32 pair, int half) {  // the instruction that reads the result does this for free
  if (half) asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high}; }" : "+r"(pair));
  else asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low}; }" : "+r"(pair));
  return pair;
}
DEVICE u32 blend(u32 mask, u32 inside, u32 outside) {
  asm("lop3.b32 %0, %0, %1, %2, 0xCA;" : "+r"(mask) : "r"(inside), "r"(outside));
  return mask;
}
DEVICE void store_pair_if(bool wanted, uint16_t* to, float low, float high) {
  asm volatile("{ .reg .pred p; .reg .b32 pair; setp.ne.u32 p, %0, 0; cvt.rn.bf16x2.f32 pair, %3, %2;"
               "@p st.global.b32 [%1], pair; }" :: "r"(u32(wanted)), "l"(to), "f"(low), "f"(high));
}

// Shared memory, by 32-bit address.
DEVICE uint4 load_16(u32 at) {
  uint4 v;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(at) : "memory");
  return v;
}
DEVICE uint2 load_8(u32 at) {
  uint2 v;
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(at) : "memory");
  return v;
}
DEVICE u32 load_byte(u32 at) {
  u32 v;
  asm volatile("ld.shared.u8 %0, [%1];" : "=r"(v) : "r"(at) : "memory");
  return v;
}
DEVICE void load_matrices(u32 at, u32* words) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(at) : "memory");
}
DEVICE void store_16(u32 at, const float* v) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};"
               :: "r"(at), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]) : "memory");
}
DEVICE void store_matrices(u32 at, const u32* pairs) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(at), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
}
// The same place in another thread block of the cluster, and a store to it that a barrier there counts.
DEVICE u32 in_block(u32 at, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(at) : "r"(rank));
  return at;
}
DEVICE void send_16(u32 at, const float* v, u32 barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
               :: "r"(at), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]), "r"(barrier) : "memory");
}

// Asynchronous copies from global memory.
DEVICE void copy_16(u32 to, const void* from, bool zeros_instead) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(to), "l"(from), "r"(zeros_instead ? 0 : 16) : "memory");
}
DEVICE void copy_16_if(bool wanted, u32 to, const void* from) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16; }"
               :: "r"(u32(wanted)), "r"(to), "l"(from) : "memory");
}
DEVICE void copy_8_if(bool wanted, u32 to, const void* from) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2], 8; }"
               :: "r"(u32(wanted)), "r"(to), "l"(from) : "memory");
}
DEVICE void close_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int STILL_PENDING> DEVICE void await_batches() {
  asm volatile("cp.async.wait_group %0;" :: "n"(STILL_PENDING) : "memory");
  __syncwarp();
}

// Copies by the tensor memory accelerator. A barrier counts their bytes.
DEVICE void copy_bytes(u32 to, const void* from, u32 bytes, u32 barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(to), "l"(from), "r"(bytes), "r"(barrier) : "memory");
}
DEVICE void copy_box(u32 to, const CUtensorMap& from, u32 line, u32 row, u32 barrier, uint64_t policy) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               "[%0], [%1, {%2, %3, %4}], [%5], %6;"
               :: "r"(to), "l"(&from), "r"(0), "r"(line), "r"(row), "r"(barrier), "l"(policy) : "memory");
}
DEVICE void prefetch_map(const CUtensorMap& map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory"); }

// Barriers in shared memory. Every lane arrives: one for its whole warp is no quicker, and racecheck objects.
DEVICE bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}
DEVICE void make_barrier(u32 at, u32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(at), "r"(arrivals) : "memory");
}
DEVICE void arrive(u32 at) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory");
}
DEVICE void arrive_expecting(u32 at, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at), "r"(bytes) : "memory");
}
DEVICE void await(u32 at, u32 lap) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
               :: "r"(at), "r"(lap % 2) : "memory");
}

// A flag in global memory. Whoever sees it raised also sees what was stored before.
DEVICE void raise_flag(u32* flag) { asm volatile("st.release.gpu.global.u32 [%0], 1;" :: "l"(flag) : "memory"); }
DEVICE bool is_raised(const u32* flag) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}

// Tensor cores, 16 columns at a time. `even` and `odd` point at two pairs from each of the lane's rows of B.
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WEIGHTS "r"(even[0]), "r"(odd[0]), "r"(even[1]), "r"(odd[1])
DEVICE void mma(float (&sums)[4], const u32* even, const u32* odd, const u32* a) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : FOUR(0) : WEIGHTS, "r"(a[0]), "r"(a[1]));
}
// Describes the units of A that start at a place in shared memory. Adding NEXT_MATRIX moves on by 8 columns.
constexpr u32 UNIT = 8 * 128 * 2, NEXT_MATRIX = 128 / 16;
DEVICE uint64_t describe_units(u32 at) {
  return uint64_t(UNIT / 16) << 32 | ((NEXT_MATRIX << 16) + (at & 0x3FFFF) / 16);
}
DEVICE void open_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void close_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int STILL_PENDING> DEVICE void await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(STILL_PENDING) : "memory");
}
// No use of a sum may move above this, and so above the wait before it.
template <int COUNT> DEVICE void settle(float (&sums)[COUNT]) {
  UNROLL for (float& sum : sums) asm volatile("" : "+f"(sum) :: "memory");
}
"""


def wgmma(octets: int) -> str:
    """Return the C++ function for this many octets of A. The instruction names each register, so no template can."""
    count = 4 * octets
    sums = ", ".join(f"%{i}" for i in range(count))
    weights = ", ".join(f"%{count + i}" for i in range(4))
    outputs = ", ".join(f"FOUR({i})" for i in range(0, count, 4))
    return f"""
DEVICE void wgmma(float (&sums)[{count}], const u32* even, const u32* odd, uint64_t a) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{8 * octets}k16.f32.bf16.bf16"
               "{{{sums}}}, {{{weights}}}, %{count + 4}, 1, 1, 1, 0;" : {outputs} : WEIGHTS, "l"(a));
}}
"""


NUMBERS = r"""
// Both operands are kept at a quarter of their worth: bfloat16 then holds every MXFP4 value, from 2^-128 to 6 * 2^127.
// Of eight columns, decoding puts j and j + 4 in pair j. The order within K is free, so A is put in the same one.

struct Problem {
  const uint16_t* a;
  const uint8_t *weights, *scales;
  uint16_t* c;
  u32 m, n, k;
};

// Round 8 * WORDS values of A. Where that is less than a block, the neighbouring lane has the rest.
template <int WORDS> DEVICE void round_to_mxfp4(const uint4 (&raw)[WORDS], u32 (&pairs)[4 * WORDS]) {
  u32 top;
  UNROLL for (int w = 0; w < WORDS; ++w) {
    const u32 here = larger_magnitude(larger_magnitude(raw[w].x, raw[w].y), larger_magnitude(raw[w].z, raw[w].w));
    top = w ? larger_magnitude(top, here) : here;
  }
  if (WORDS == 2) top = larger_magnitude(top, __shfl_xor_sync(ALL_LANES, top, 1));
  top = larger_magnitude(top, top >> 16) & 0x7FFF;
  UNROLL for (int i = 0; i < 4 * WORDS; ++i) {
    const uint4& eight = raw[i / 4];
    pairs[i] = __byte_perm(i % 4 < 2 ? eight.x : eight.y, i % 4 < 2 ? eight.z : eight.w, i % 2 ? 0x7632 : 0x5410);
  }

  constexpr u32 PLUS_64 = 0x42804280, MINUS_64 = 0xC280C280, VAST = 0x7B00;  // from 2^119 up, 64 times may overflow
  u32 quarter = power_of_two(125);
  rarely(__any_sync(ALL_LANES, top >= VAST), [&] {
    const u32 shift = top >= VAST ? 8 : 0;
    UNROLL for (u32& pair : pairs) pair = times(pair, power_of_two(127 - shift));
    top -= shift << 7, quarter = power_of_two(125 + shift);
  });
  // 1.5 times the scale. That is a quarter of the top's binade, or of the next one for a mantissa from 1.75 up.
  const u32 floor = max(int(top + 0x20 & 0xFF80) - 0xC0, 0x60) * 0x10001;
  // FP4 values lie as far apart as bfloat16 values that are 64 times larger, and evenly below the floor. So taking 64
  // times the value away, or the floor, and adding it back rounds to the nearest, ties to even. None needs clamping.
  UNROLL for (u32& pair : pairs) {
    const u32 size = larger_magnitude(pair, floor);
    pair = times(times_plus(size, PLUS_64, times_plus(size, MINUS_64, pair)), quarter);
  }
}

// A nibble's sign in bit 15 and its other bits in 8 to 6 are, as a bfloat16, its value times 2^-126. One
// multiplication undoes that and applies a scale byte up to this one. Larger ones take `apply_excess` too.
constexpr u32 USUAL_SCALE = 130, FACTOR_BIAS = 124;

DEVICE void decode_word(u32 word, u32 factor, u32* pairs) {
  // Each blend puts one nibble of each half in place, and the nibble below it four bits short of that.
  const u32 low = blend(0x01DC01DC, word << 2, word << 8), high = blend(0x01DC01DC, word >> 6, word);
  const u32 placed[4] = {low << 4, low, high << 4, high};
  UNROLL for (int j = 0; j < 4; ++j) pairs[j] = times(placed[j] & 0x81C081C0, factor);
}

template <int WORDS> DEVICE void decode(const u32* words, u32 scale, u32 (&pairs)[4 * WORDS]) {
  const u32 factor = power_of_two(min(scale, USUAL_SCALE) + FACTOR_BIAS);
  UNROLL for (int w = 0; w < WORDS; ++w) decode_word(words[w], factor, pairs + 4 * w);
}

template <int COUNT> DEVICE void apply_excess(u32 scale, u32 (&pairs)[COUNT]) {
  const u32 excess = scale == 255 ? 0x7FC07FC0 : power_of_two(max(scale, USUAL_SCALE) - USUAL_SCALE + 127);
  UNROLL for (u32& pair : pairs) pair = times(pair, excess);
}

DEVICE void add_square(float* sum, uint4 part) {
  sum[0] += __uint_as_float(part.x), sum[1] += __uint_as_float(part.y);
  sum[2] += __uint_as_float(part.z), sum[3] += __uint_as_float(part.w);
}

// Undo the two quarters, and store a lane's 2 by 2 square of C.
DEVICE void store_square(const Problem& p, u32 row, u32 column, const float* sum) {
  UNROLL for (int i = 0; i < 2; ++i)
    store_pair_if(column < p.n && row + i < p.m, p.c + ((row + i) * p.n + column), 16 * sum[i], 16 * sum[i + 2]);
}
"""

DIRECT = r"""
// Eight warps take 64 columns each, half a block to a lane, straight from global memory into registers.
// Rows past an edge repeat the last ones, and their results are not stored.
template <int GROUPS, int OCTETS> struct Direct {
  static constexpr int WARPS = 8, TILE_M = 8 * OCTETS, TILE_N = 16 * GROUPS, CLUSTER = 1, PIECES = GROUPS * OCTETS;
  static_assert(PIECES <= WARPS);
  struct Shared { float4 parts[WARPS][PIECES][32]; };

  static DEVICE void run(const Problem& p, Shared& shared) {
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32, row = lane / 4, quad = lane % 4;
    const u32 first_group = blockIdx.x * GROUPS, first_m = blockIdx.y * TILE_M;
    float sums[GROUPS][OCTETS][4] = {};
    ROLLED for (u32 column = 64 * warp + 16 * quad; column < p.k; column += 64 * WARPS) {
      uint4 raw[OCTETS][2];
      UNROLL for (int o = 0; o < OCTETS; ++o) {
        const auto* from = reinterpret_cast<const uint4*>(p.a + (min(first_m + 8 * o + row, p.m - 1) * p.k + column));
        UNROLL for (int w = 0; w < 2; ++w) raw[o][w] = __ldg(from + w);
      }
      uint2 words[2 * GROUPS];
      u32 scales[2 * GROUPS];
      UNROLL for (int i = 0; i < 2 * GROUPS; ++i) {
        const u32 group = min(first_group + i / 2, p.n / 16 - 1), block = column / 32;
        const uint8_t* from = p.weights + (group * 8 * p.k + block * 256 + row * 32 + column % 32 / 2);
        const uint8_t* tile = p.scales + ((group / 2 * ((p.k + 255) / 256) + block / 8) * 256 + group % 2
                                          + block % 4 * 64 + row * 8 + block / 4 % 2 * 2);
        words[i] = __ldg(reinterpret_cast<const uint2*>(from + i % 2 * 16));
        scales[i] = __ldg(tile + i % 2 * 4);
      }

      u32 a[OCTETS][8], b[2 * GROUPS][8], top_scale = 0;
      UNROLL for (int o = 0; o < OCTETS; ++o) round_to_mxfp4(raw[o], a[o]);
      UNROLL for (int i = 0; i < 2 * GROUPS; ++i) {
        const u32 both[2] = {words[i].x, words[i].y};
        decode<2>(both, scales[i], b[i]);
        top_scale = max(top_scale, scales[i]);
      }
      rarely(__any_sync(ALL_LANES, top_scale > USUAL_SCALE), [&] {
        UNROLL for (int i = 0; i < 2 * GROUPS; ++i) apply_excess(scales[i], b[i]);
      });
      UNROLL for (int i = 0; i < 8; i += 2)
        UNROLL for (int g = 0; g < GROUPS; ++g)
          UNROLL for (int o = 0; o < OCTETS; ++o) mma(sums[g][o], b[2 * g] + i, b[2 * g + 1] + i, a[o] + i);
    }

    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      const float* sum = sums[piece / OCTETS][piece % OCTETS];
      shared.parts[warp][piece][lane] = {sum[0], sum[1], sum[2], sum[3]};
    }
    __syncthreads();
    if (warp >= PIECES) return;
    float4 sum = shared.parts[0][warp][lane];
    UNROLL for (int i = 1; i < WARPS; ++i) {
      const float4 part = shared.parts[i][warp][lane];
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    const float square[4] = {sum.x, sum.y, sum.z, sum.w};
    store_square(p, first_m + warp % OCTETS * 8 + 2 * quad, (first_group + warp / OCTETS) * 16 + 2 * row, square);
  }
};
"""

STAGED = r"""
// Rounders fill a ring with steps of A, and workers multiply their own weights by it. Arithmetic hardly overlaps
// wgmma, so every instruction in the two loops counts. Addresses are XORed to avoid bank conflicts.
template <int OCTETS, int WIDE, int DEEP, int ROUNDERS, int RING, int AHEAD, int WORDS, int EAGER, int PAUSE, int SPLIT>
struct Staged {
  static constexpr int GROUPS = 4 * WIDE, WORKERS = GROUPS * DEEP, WARPS = WORKERS + ROUNDERS;
  static constexpr int TILE_M = 8 * OCTETS, TILE_N = 16 * GROUPS, CLUSTER = SPLIT;
  static constexpr int STRIDE = ROUNDERS / OCTETS;  // between a rounder's steps, as DEEP is between a worker's
  static constexpr int PENDING = WORDS < 4;         // batches of wgmma that a worker leaves running
  // PARTS workers hold partial sums of each group. Its two halves, of HALF octets, are the pieces that they add up.
  static constexpr int PARTS = SPLIT * DEEP, HALF = OCTETS / 2, INBOXES = (2 * GROUPS + SPLIT - 1) / SPLIT;
  static_assert(ROUNDERS % OCTETS == 0 && RING % STRIDE == 0 && RING % (2 * DEEP) == 0 && PARTS > 1);
  static_assert(RING >= AHEAD * STRIDE + DEEP, "a rounder would wait for room that only its own next step can free");

  struct alignas(128) Slot { uint8_t a[OCTETS][UNIT]; uint64_t full, empty; };
  struct Weights { uint8_t words[1024], scales[256]; };
  struct Shared {
    Slot ring[RING];
    Weights weights[WORKERS][2];
    float4 inbox[INBOXES][PARTS - 1][HALF][32];
    uint64_t delivered[INBOXES];
  };
  static constexpr u32 SLOT = sizeof(Slot), FULL = offsetof(Slot, full), EMPTY = offsetof(Slot, empty);

  // Where this warp stands. `columns` is its thread block's share of K.
  struct Place {
    u32 lane, warp, rank, first_m, first_n, first_stage, columns, base;
    DEVICE u32 slot(u32 step) const { return base + step % RING * SLOT; }
    DEVICE u32 delivered(u32 piece) const { return base + offsetof(Shared, delivered) + piece / SPLIT * 8; }
    DEVICE u32 inbox(u32 piece, u32 sender) const {
      return base + offsetof(Shared, inbox) + (piece / SPLIT * (PARTS - 1) + sender) * HALF * 512 + 16 * lane;
    }
    // A worker's group in the tile, its turn along K, and its number among the workers of that group.
    DEVICE u32 group() const { return DEEP > 1 ? warp % GROUPS : warp; }
    DEVICE u32 depth() const { return DEEP > 1 ? warp / GROUPS : 0; }
    DEVICE u32 part() const { return depth() * SPLIT + rank; }
  };

  // Barriers are made one at a time, so each worker makes a few.
  static DEVICE void make_barriers(const Place& at) {
    if (!elected()) return;
    UNROLL for (int first = 0; first < RING; first += WORKERS)
      if (const u32 i = first + at.warp; i < RING)
        make_barrier(at.slot(i) + FULL, 32 * OCTETS), make_barrier(at.slot(i) + EMPTY, 32 * GROUPS);
    UNROLL for (int first = 0; first < INBOXES; first += WORKERS)
      if (const u32 i = first + at.warp; i < INBOXES)
        make_barrier(at.delivered(i * SPLIT), SPLIT > 1 ? 1 : 32 * (DEEP - 1));
  }
  static DEVICE void meet() {
    if (SPLIT > 1) asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
    asm volatile("barrier.sync 0;" ::: "memory");
  }
  // After this, the other thread blocks' barriers exist. Every warp calls it after its loop: racecheck hangs if the
  // workers call it before theirs, while the rounders have yet to.
  static DEVICE void await_cluster() {
    if (SPLIT > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
  }

  // Copy one octet of every STRIDE-th step into the ring, and turn it, in place, into the 8x8 matrices of wgmma.
  static DEVICE void round_a(const Problem& p, const Place& at) {
    const u32 lane = at.lane, octet = (at.warp - WORKERS) % OCTETS, steps = (at.columns + 127) / 128;
    const u32 first_step = STRIDE > 1 ? (at.warp - WORKERS) / OCTETS : 0;
    const uint16_t* from[2];
    u32 put[2], get[4];
    bool past_m[2];  // such rows become zeros, because many reads of the same row would queue up
    UNROLL for (int i = 0; i < 2; ++i) {
      const u32 row = at.first_m + 8 * octet + 4 * i + lane / 8;
      past_m[i] = row >= p.m;
      from[i] = p.a + (min(row, p.m - 1) * p.k + at.first_stage * 256 + first_step * 128 + lane % 8 * 8);
      put[i] = octet * UNIT + lane / 8 * 256 + 128 * i + (lane % 8 ^ lane / 8 % 2 ^ 2 * i) * 16;
    }
    auto fetch = [&](u32 step, int ahead) {
      const bool half_past_k = at.columns == 128 * step + 64;
      UNROLL for (int i = 0; i < 2; ++i) {
        copy_16(at.slot(step) + 1024 * i + put[0], from[i] + ahead * STRIDE * 128, past_m[i]);
        copy_16(at.slot(step) + 1024 * i + put[1], from[i] + ahead * STRIDE * 128 + 64, past_m[i] || half_past_k);
      }
    };

    UNROLL for (int i = 0; i < AHEAD; ++i) {
      if (first_step + i * STRIDE < steps) fetch(first_step + i * STRIDE, i);
      close_batch();
    }
    meet();
    UNROLL for (u32& address : put) address = kept(address);
    UNROLL for (int w = 0; w < 4; ++w) get[w] = kept(octet * UNIT + lane * 64 + ((lane & 2) ^ lane / 4 % 2 ^ w) * 16);
    const u32 matrix_row = kept(octet * UNIT + 16 * lane);
    ROLLED for (u32 step = first_step; step < steps; step += STRIDE) {
      await_batches<AHEAD - 1>();
      uint4 raw[4];
      u32 pairs[16];
      UNROLL for (int w = 0; w < 4; ++w) raw[w] = load_16(at.slot(step) + get[w]);
      __syncwarp();
      round_to_mxfp4(raw, pairs);
      UNROLL for (int w = 0; w < 4; ++w) store_matrices(at.slot(step) + 512 * w + matrix_row, pairs + 4 * w);
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      arrive(at.slot(step) + FULL);
      if (const u32 next = step + AHEAD * STRIDE; next < steps) {
        if (next >= RING) await(at.slot(next) + EMPTY, next / RING - 1);
        fetch(next, AHEAD);
      }
      close_batch();
      from[0] += STRIDE * 128, from[1] += STRIDE * 128;
    }
    await_cluster();
  }

  // One step. A lane has one block of each of its two rows. Past K, A is zero and the nibbles are stale but finite.
  static DEVICE void multiply_step(u32 slot, u32 lap, const uint4 (&blocks)[2], const u32 (&scales)[2], bool within_k,
                                   float (&sums)[4 * OCTETS]) {
    const bool unusual = __any_sync(ALL_LANES, max(scales[0], scales[1]) > USUAL_SCALE);
    const uint64_t a = describe_units(slot);
    UNROLL for (int first = 0; first < 4; first += WORDS) {
      u32 b[2][4 * WORDS];
      UNROLL for (int i = 0; i < 2; ++i) {
        const u32 words[4] = {blocks[i].x, blocks[i].y, blocks[i].z, blocks[i].w};
        decode<WORDS>(words + first, scales[i], b[i]);
      }
      rarely(unusual, [&] { UNROLL for (int i = 0; i < 2; ++i) apply_excess(within_k ? scales[i] : 0, b[i]); });
      if (first == 0) await(slot + FULL, lap);
      open_wgmma();
      UNROLL for (int i = 0; i < 4 * WORDS; i += 2) wgmma(sums, b[0] + i, b[1] + i, a + (4 * first + i) * NEXT_MATRIX);
      close_wgmma();
      await_wgmma<PENDING>();
    }
  }

  // Multiply one group by every DEEP-th step of A, while the group's next two steps are on their way.
  static DEVICE void work(const Problem& p, const Place& at, float (&sums)[4 * OCTETS]) {
    const u32 lane = at.lane, row = lane / 4, quad = lane % 4, depth = at.depth();
    const u32 group = min(at.first_n / 16 + at.group(), p.n / 16 - 1);
    const uint8_t* words_from = p.weights + (group * 8 * p.k + at.first_stage * 2048 + depth * 1024
                                             + lane / 8 * 256 + lane % 8 * 16);
    const uint8_t* scales_from = p.scales + ((group / 2 * ((p.k + 255) / 256) + at.first_stage + depth / 2) * 256
                                             + lane * 8);
    constexpr u32 BUFFER = sizeof(Weights), SCALES = offsetof(Weights, scales);
    const u32 own = at.base + offsetof(Shared, weights) + at.warp * 2 * BUFFER;
    auto address = [&](u32 block, u32 row) { return own + block * 256 + (row ^ block % 2 ^ block / 2 * 4) * 16; };
    u32 put = address(lane / 8, lane % 8), put_scales = own + SCALES + 8 * lane;
    int columns = at.columns - depth * 128, unfetched = columns - lane / 8 * 32;
    auto fetch = [&](int buffer) {
      const bool wanted = unfetched > 128 * DEEP * buffer;
      UNROLL for (int i = 0; i < 2; ++i)
        copy_16_if(wanted, put + buffer * BUFFER + 128 * i, words_from + 1024 * DEEP * buffer + 128 * i);
      copy_8_if(wanted, put_scales + buffer * BUFFER, scales_from + DEEP * buffer / 2 * 256);
      close_batch();
      if (buffer) unfetched -= 256 * DEEP, words_from += 2048 * DEEP, scales_from += 256 * DEEP;
    };

    if (EAGER) fetch(0);
    make_barriers(at);
    meet();  // the rounders have asked for A by now, so it does not queue behind the weights
    if (!EAGER) fetch(0);
    spend(PAUSE);
    fetch(1);
    put = kept(put), put_scales = kept(put_scales), unfetched = kept(unfetched);
    const u32 get[2] = {kept(address(quad, 2 * row)), kept(address(quad, 2 * row + 1))};
    const u32 get_scales = kept(own + SCALES + quad * 64 + row * 8 + depth % 2 * 2 + group % 2);
    UNROLL for (int half = 0; half < 2; ++half)
      if (const u32 piece = 2 * at.group() + half; SPLIT > 1 && piece % PARTS == at.part() && elected())
        arrive_expecting(at.delivered(piece), sizeof(Shared::inbox[0]));

    ROLLED for (u32 turn = 0; columns > 0; turn += 2 * DEEP, columns -= 256 * DEEP)
      UNROLL for (int buffer = 0; buffer < 2; ++buffer) {
        if (buffer && columns <= 128 * DEEP) break;
        await_batches<1>();
        uint4 blocks[2];
        u32 scales[2];
        UNROLL for (int i = 0; i < 2; ++i) {
          scales[i] = load_byte(get_scales + buffer * BUFFER + DEEP * buffer % 2 * 2 + 4 * i);
          blocks[i] = load_16(get[i] + buffer * BUFFER);
        }
        __syncwarp();
        fetch(buffer);
        const u32 slot = at.slot(turn) + (depth + DEEP * buffer) * SLOT;
        multiply_step(slot, turn / RING, blocks, scales, columns > int(128 * DEEP * buffer + 32 * quad), sums);
        // With a batch still running, only the step before this one is done with.
        if (!PENDING || buffer) arrive(slot - PENDING * DEEP * SLOT + EMPTY);
        else if (turn) arrive(at.slot(turn - DEEP) + depth * SLOT + EMPTY);
      }
    await_cluster();
    if (PENDING) await_wgmma<0>();
    settle(sums);
  }

  // Each piece has one owner among its workers. The others send it their sums, which it adds in a fixed order.
  static DEVICE void add_up(const Problem& p, const Place& at, float (&sums)[4 * OCTETS]) {
    UNROLL for (int half = 0; half < 2; ++half) {
      const u32 piece = 2 * at.group() + half, owner = piece % PARTS, rank = piece % SPLIT;
      if (owner == at.part()) continue;
      const u32 to = at.inbox(piece, PARTS == 2 ? 0 : at.part() - (at.part() > owner));
      UNROLL for (int o = 0; o < HALF; ++o) {
        const float* sum = sums + 4 * (half * HALF + o);
        if (SPLIT > 1) send_16(in_block(to, rank) + 512 * o, sum, in_block(at.delivered(piece), rank));
        else store_16(to + 512 * o, sum);
      }
      if (SPLIT == 1) arrive(at.delivered(piece));
    }
    UNROLL for (int half = 0; half < 2; ++half) {
      const u32 piece = 2 * at.group() + half;
      if (piece % PARTS != at.part()) continue;
      await(at.delivered(piece), 0);
      uint4 sent[HALF][PARTS - 1];
      UNROLL for (int o = 0; o < HALF; ++o)
        UNROLL for (int i = 0; i < PARTS - 1; ++i) sent[o][i] = load_16(at.inbox(piece, i) + 512 * o);
      UNROLL for (int o = 0; o < HALF; ++o) {
        float* sum = sums + 4 * (half * HALF + o);
        UNROLL for (const uint4& part : sent[o]) add_square(sum, part);
        store_square(p, at.first_m + 8 * (half * HALF + o) + at.lane % 4 * 2,
                     at.first_n + 16 * at.group() + at.lane / 4 * 2, sum);
      }
    }
  }

  static DEVICE void run(const Problem& p, Shared& shared) {
    Place at;
    at.lane = threadIdx.x % 32, at.warp = warp_uniform(threadIdx.x / 32);
    at.base = warp_uniform(__cvta_generic_to_shared(&shared));
    at.rank = blockIdx.x % SPLIT, at.first_m = blockIdx.y * TILE_M, at.first_n = blockIdx.x / SPLIT * TILE_N;
    const u32 stages = (p.k + 255) / 256;
    at.first_stage = stages * at.rank / SPLIT;
    at.columns = min(p.k, stages * (at.rank + 1) / SPLIT * 256) - at.first_stage * 256;

    if (at.warp >= WORKERS) return round_a(p, at);
    float sums[4 * OCTETS] = {};
    work(p, at, sums);
    add_up(p, at, sums);
  }
};
"""

LAUNCH_ONCE = r"""
template <class Tiling> __global__ void __launch_bounds__(32 * Tiling::WARPS, 1) mxfp4_gemm(const Problem p) {
  extern __shared__ __align__(128) uint8_t memory[];
  Tiling::run(p, *reinterpret_cast<typename Tiling::Shared*>(memory));
}

// Direct and Staged need no scratch memory, and their split is part of their type.
template <class Tiling> cudaError_t launch(const Problem& p, uint8_t*, u32, cudaStream_t stream) {
  constexpr u32 BYTES = sizeof(typename Tiling::Shared);
  static_assert(BYTES <= 227 * 1024, "this tiling needs more shared memory than a thread block can have");
  if (const auto error = cudaFuncSetAttribute(mxfp4_gemm<Tiling>, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES))
    return error;
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {Tiling::CLUSTER, 1, 1};
  const dim3 grid(ceil_div(p.n, Tiling::TILE_N) * Tiling::CLUSTER, ceil_div(p.m, Tiling::TILE_M));
  const cudaLaunchConfig_t config = {grid, 32 * Tiling::WARPS, BYTES, stream, &cluster, Tiling::CLUSTER > 1};
  return cudaLaunchKernelEx(&config, mxfp4_gemm<Tiling>, p);
}
"""

STREAMED = r"""
// What the host works out for the two launches.
// Tiles are numbered along n first. Thread blocks take the `whole_tiles` in waves. The tiles that are left would not
// fill a wave. Together they have `shared_steps`, of which each of the `sharers` takes an equal run.
struct Plan {
  u32 steps, tiles_along_n, whole_tiles, sharers, shared_steps;
  uint8_t* rounded;  // A, in units. Those of one step of a tile lie side by side.
  uint4* parts;      // for each worker of a sharer, its sums for a tile that another sharer began
  u32* written;      // for each of those, whether it is complete
  DEVICE u32 first_shared_step(u32 sharer) const { return min(sharer, sharers) * shared_steps / sharers; }
};
struct Maps {
  CUtensorMap weights, scales;  // reads past their edges give zeros
  uint64_t weights_policy;
};
constexpr uint64_t EVICT_NORMAL = 0x1000000000000000, EVICT_FIRST = 0x12F0000000000000;  // policies of the L2 cache

// The first launch. A warp rounds one unit, a block to a lane, into the sixteen 8x8 matrices that wgmma reads.
// Matrix j of a block holds pair j of each word. Past an edge, the last row or block is repeated.
constexpr u32 ROUNDING_WARPS = 4;
template <class Tiling> __global__ void __launch_bounds__(32 * ROUNDING_WARPS)
round_all(const Problem p, const Plan plan) {
  asm volatile("griddepcontrol.launch_dependents;");  // the second launch may start, and fetch B meanwhile
  constexpr u32 OCTETS = Tiling::TILE_M / 8;
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x, lane = thread % 32;
  const u32 octet = thread / 32 / plan.steps, step = thread / 32 % plan.steps;
  ROLLED for (u32 i = thread; i < plan.sharers * Tiling::WORKERS; i += gridDim.x * blockDim.x) plan.written[i] = 0;
  if (octet / OCTETS * Tiling::TILE_M >= p.m) return;

  const u32 row = min(8 * octet + lane % 8, p.m - 1), column = min(128 * step + lane / 8 * 32, p.k - 32);
  const auto* from = reinterpret_cast<const uint4*>(p.a + (row * p.k + column));
  uint4 raw[4];
  UNROLL for (int w = 0; w < 4; ++w) raw[w] = __ldg(from + w);
  u32 pairs[16];
  round_to_mxfp4(raw, pairs);

  const size_t unit = (octet / OCTETS * plan.steps + step) * OCTETS + octet % OCTETS;
  auto* to = reinterpret_cast<uint4*>(plan.rounded + unit * UNIT) + (lane / 8 * 32 + lane % 8);
  UNROLL for (int j = 0; j < 4; ++j) to[8 * j] = {pairs[j], pairs[4 + j], pairs[8 + j], pairs[12 + j]};
}

// Goes through a thread block's spans. A span is a run of steps in one tile.
struct Spans {
  // A thread block waits only for blocks with a higher number. Numbering the grid backwards makes those the earlier
  // ones to start, even on a GPU that is shared. This assumes that a grid starts in order, as it does on Hopper.
  const u32 block = gridDim.x - 1 - blockIdx.x;
  u32 tile, first_step, end_step;

  DEVICE Spans(const Plan& plan)
      : plan(plan), next_whole(block), next_shared(plan.first_shared_step(block)),
        end_shared(plan.first_shared_step(block + 1)) {}

  // Returns false when no span is left.
  DEVICE bool advance() {
    if (next_whole < plan.whole_tiles) {
      tile = next_whole, first_step = 0, end_step = plan.steps;
      next_whole += gridDim.x;
      return true;
    }
    if (next_shared == end_shared) return false;
    tile = plan.whole_tiles + next_shared / plan.steps, first_step = next_shared % plan.steps;
    end_step = min(plan.steps, first_step + end_shared - next_shared);
    next_shared += end_step - first_step;
    return true;
  }

 private:
  const Plan& plan;
  u32 next_whole, next_shared, end_shared;
};

// The second launch. One warp copies steps of B into a ring, and another the same steps of the rounded A.
// Each worker decodes one group, and multiplies it by all of the tile's rows of A.
template <int OCTETS, int WIDE> struct Streamed {
  static constexpr int WORKERS = 4 * WIDE, TILE_M = 8 * OCTETS, TILE_N = 16 * WORKERS;
  // Tall tiles need the copying warps' registers for their sums. Only a whole warpgroup can give registers up.
  static constexpr bool TRADES_REGISTERS = OCTETS >= 16;
  static constexpr int COPIERS = 2, WARPS = WORKERS + (TRADES_REGISTERS ? 4 : COPIERS);

  struct alignas(1024) Slot { uint8_t weights[WORKERS][1024], a[OCTETS][UNIT], scales[WORKERS / 2][256]; };
  // About 80 KB of B in flight keep the memory busy, and more is slower.
  static constexpr int FITTING = 226 * 1024 / sizeof(Slot), WANTED = 20 / WIDE;
  static constexpr int RING = FITTING < WANTED ? FITTING : WANTED;
  static_assert(RING > 2, "a worker holds two slots at a time");
  struct Shared {
    Slot ring[RING];
    uint64_t full[RING], empty[RING];
  };

  // A position in the ring.
  struct Cursor {
    u32 base, index = 0, lap = 0;
    DEVICE u32 slot() const { return base + index * sizeof(Slot); }
    DEVICE u32 full() const { return base + offsetof(Shared, full) + 8 * index; }
    DEVICE u32 empty() const { return base + offsetof(Shared, empty) + 8 * index; }
    // This waits for the last lap's parity. A new barrier counts that as done, so the first lap does not wait.
    DEVICE void await_room() const { await(empty(), lap + 1); }
    DEVICE void advance() {
      if (++index == RING) index = 0, ++lap;
    }
  };

  // Barriers are made one at a time, so each worker makes a few.
  static DEVICE void make_barriers(u32 base, u32 warp) {
    if (!elected()) return;
    UNROLL for (int first = 0; first < RING; first += WORKERS)
      if (const Cursor cursor = {base, first + warp}; cursor.index < RING)
        make_barrier(cursor.full(), COPIERS), make_barrier(cursor.empty(), 32 * WORKERS);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  static DEVICE void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

  // One lane runs each of the two copying loops.
  static DEVICE void copy_b(const Plan& plan, const Maps& maps, Spans& span, Cursor cursor) {
    while (span.advance()) {
      const u32 group = span.tile % plan.tiles_along_n * WORKERS;
      ROLLED for (u32 step = span.first_step; step < span.end_step; ++step, cursor.advance()) {
        const u32 weights = cursor.slot(), scales = cursor.slot() + offsetof(Slot, scales);
        cursor.await_room();
        arrive_expecting(cursor.full(), sizeof(Slot::weights) + sizeof(Slot::scales));
        copy_box(weights, maps.weights, 8 * step, group, cursor.full(), maps.weights_policy);
        copy_box(scales, maps.scales, step / 2 * 2, group / 2, cursor.full(), EVICT_NORMAL);
      }
    }
  }
  static DEVICE void copy_a(const Plan& plan, Spans& span, Cursor cursor) {
    constexpr u32 BYTES = sizeof(Slot::a);
    asm volatile("griddepcontrol.wait;" ::: "memory");  // for the first launch
    while (span.advance()) {
      const size_t earlier_steps = span.tile / plan.tiles_along_n * plan.steps;
      ROLLED for (u32 step = span.first_step; step < span.end_step; ++step, cursor.advance()) {
        const uint8_t* from = plan.rounded + (earlier_steps + step) * BYTES;
        cursor.await_room();
        arrive_expecting(cursor.full(), BYTES);
        copy_bytes(cursor.slot() + offsetof(Slot, a), from, BYTES, cursor.full());
      }
    }
  }

  // Start one batch of wgmma, on two blocks. A lane has one word of each block of its two rows.
  // Each of `scales` holds a block's scale for the even row in its low half, and for the odd row in its high half.
  static DEVICE void multiply_blocks(const u32* words, const u32* scales, bool unusual, uint64_t a,
                                     float (&sums)[4 * OCTETS]) {
    u32 b[2][2][4];
    UNROLL for (int block = 0; block < 2; ++block) {
      const u32 factors = (__vminu2(scales[block], USUAL_SCALE * 0x10001) + FACTOR_BIAS * 0x10001) << 7;
      UNROLL for (int i = 0; i < 2; ++i) decode_word(words[2 * block + i], half_twice(factors, i), b[block][i]);
    }
    if (unusual)  // not `rarely`: with its hint and setmaxnreg, ptxas runs the wgmma one at a time
      UNROLL for (int block = 0; block < 2; ++block)
        UNROLL for (int i = 0; i < 2; ++i) apply_excess(scales[block] >> 16 * i & 0xFF, b[block][i]);
    open_wgmma();
    UNROLL for (int block = 0; block < 2; ++block)
      UNROLL for (int j = 0; j < 4; j += 2)
        wgmma(sums, b[block][0] + j, b[block][1] + j, a + (4 * block + j) * NEXT_MATRIX);
    close_wgmma();
  }

  // Each batch is decoded while the one before it runs.
  static DEVICE void multiply_span(const Problem& p, const Spans& span, u32 group, Cursor& cursor,
                                   float (&sums)[4 * OCTETS]) {
    const u32 lane = threadIdx.x % 32;
    // The four matrices of a load are the even and the odd rows of two blocks. A line is 128 bytes: eight rows of one
    // block. The copy's 128-byte swizzle XORs a row's place with its line's number, which avoids bank conflicts.
    u32 get_words[2];
    UNROLL for (int i = 0; i < 2; ++i) {
      const u32 row = lane % 8 * 2 + lane / 8 % 2, line = 4 * i + lane / 16 * 2 + row / 8;
      get_words[i] = kept(group * 1024 + line * 128 + (row % 8 ^ line) * 16);
    }
    // For each block, a row has four scale bytes: those of two groups in an even step, and then in an odd step.
    // The selector moves our byte of the even row to byte 0, and our byte of the odd row, four further on, to byte 2.
    const u32 get_scales = kept(offsetof(Slot, scales) + group / 2 * 256 + lane / 4 * 8);
    u32 selector = 0x0400 + 0x0101 * (span.first_step % 2 * 2 + group % 2);

    u32 held = 0;  // the `empty` barrier of the slot that a running batch still reads, if there is one
    ROLLED for (u32 step = span.first_step; step < span.end_step; ++step, cursor.advance()) {
      await(cursor.full(), cursor.lap);
      u32 words[8], scales[4];
      UNROLL for (int block = 0; block < 4; ++block) {
        const uint2 rows = load_8(cursor.slot() + get_scales + 64 * block);
        const bool past_k = block >= 2 && step == p.k / 128;  // there the nibbles are zero, but a scale may be NaN
        scales[block] = __byte_perm(rows.x, rows.y, selector) & (past_k ? 0 : 0x00FF00FF);
      }
      selector ^= 0x0202;  // on to the other step
      UNROLL for (int i = 0; i < 2; ++i) load_matrices(cursor.slot() + get_words[i], words + 4 * i);

      constexpr u32 USUAL = USUAL_SCALE * 0x10001;
      const u32 top = __vimax3_u16x2(__vimax3_u16x2(USUAL, scales[0], scales[1]), scales[2], scales[3]);
      const bool unusual = __any_sync(ALL_LANES, top != USUAL);
      const uint64_t a = describe_units(cursor.slot() + offsetof(Slot, a));
      multiply_blocks(words, scales, unusual, a, sums);
      await_wgmma<1>();
      if (held) arrive(held);
      multiply_blocks(words + 4, scales + 2, unusual, a + 8 * NEXT_MATRIX, sums);
      await_wgmma<1>();
      held = cursor.empty();
    }
    await_wgmma<0>();
    arrive(held);
    settle(sums);
  }

  // A shared tile belongs to the sharer that has its first step. The later ones hand their sums over through global
  // memory, and the owner adds them in a fixed order. A sharer hands over before it waits, so waits form no chain.
  static DEVICE uint4* part_of(const Plan& plan, u32 worker) {
    return plan.parts + (worker * OCTETS * 32 + threadIdx.x % 32);
  }
  static DEVICE void hand_over(const Plan& plan, u32 worker, const float (&sums)[4 * OCTETS]) {
    auto* to = reinterpret_cast<float4*>(part_of(plan, worker));
    UNROLL for (int o = 0; o < OCTETS; ++o)
      to[32 * o] = {sums[4 * o], sums[4 * o + 1], sums[4 * o + 2], sums[4 * o + 3]};
    __syncwarp();
    if (elected()) raise_flag(plan.written + worker);
  }
  static DEVICE void take_over(const Plan& plan, u32 worker, float (&sums)[4 * OCTETS]) {
    while (!is_raised(plan.written + worker)) {}
    UNROLL for (int o = 0; o < OCTETS; ++o) add_square(sums + 4 * o, __ldcg(part_of(plan, worker) + 32 * o));
  }

  static DEVICE void work(const Problem& p, const Plan& plan, Spans& span, u32 warp, Cursor cursor) {
    while (span.advance()) {
      float sums[4 * OCTETS] = {};
      multiply_span(p, span, warp, cursor, sums);
      if (span.first_step > 0) {
        hand_over(plan, span.block * WORKERS + warp, sums);
        continue;
      }
      if (span.end_step < plan.steps) {
        const u32 end_of_tile = (span.tile - plan.whole_tiles + 1) * plan.steps;
        ROLLED for (u32 sharer = span.block + 1; plan.first_shared_step(sharer) < end_of_tile; ++sharer)
          take_over(plan, sharer * WORKERS + warp, sums);
      }
      const u32 row = span.tile / plan.tiles_along_n * TILE_M + threadIdx.x % 4 * 2;
      const u32 column = span.tile % plan.tiles_along_n * TILE_N + 16 * warp + threadIdx.x % 32 / 4 * 2;
      UNROLL for (int o = 0; o < OCTETS; ++o) store_square(p, row + 8 * o, column, sums + 4 * o);
    }
  }

  static DEVICE void run(const Problem& p, const Plan& plan, const Maps& maps, Shared& shared) {
    const u32 warp = warp_uniform(threadIdx.x / 32), base = warp_uniform(__cvta_generic_to_shared(&shared));
    Spans spans(plan);
    // These are registers per thread. They come in eights, and a multiprocessor has 2048 for each lane.
    constexpr u32 AT_LAUNCH = 2048 / WARPS / 8 * 8, FEW = 32, MANY = (AT_LAUNCH * WARPS - 4 * FEW) / WORKERS / 8 * 8;
    if (warp < WORKERS) {
      if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(MANY));
      make_barriers(base, warp);
      meet();
      work(p, plan, spans, warp, {base});
    } else {
      if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(FEW));
      if (warp == WORKERS && elected()) prefetch_map(maps.weights), prefetch_map(maps.scales);
      meet();
      if (warp == WORKERS && elected()) copy_b(plan, maps, spans, {base});
      if (warp == WORKERS + 1 && elected()) copy_a(plan, spans, {base});
    }
  }
};
"""

LAUNCH_TWICE = r"""
template <class Tiling> __global__ void __launch_bounds__(32 * Tiling::WARPS, 1)
mxfp4_gemm(const Problem p, const Plan plan, const __grid_constant__ Maps maps) {
  extern __shared__ __align__(1024) uint8_t memory[];
  Tiling::run(p, plan, maps, *reinterpret_cast<typename Tiling::Shared*>(memory));
}

// Describe an array of rows, each made of lines of 128 bytes, from which boxes of lines and rows are copied.
cudaError_t describe(CUtensorMap& map, const uint8_t* array, uint2 size, uint2 box, CUtensorMapSwizzle swizzle) {
  static void* encode = nullptr;
  if (!encode) cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  if (!encode) return cudaErrorCallRequiresNewerDriver;
  const cuuint64_t sizes[] = {128, size.x, size.y}, strides[] = {128, 128ull * size.x};
  const cuuint32_t box_sizes[] = {128, box.x, box.y}, box_strides[] = {1, 1, 1};
  const CUresult result = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, const_cast<uint8_t*>(array), sizes, strides, box_sizes, box_strides,
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return result ? cudaErrorInvalidValue : cudaSuccess;
}

#define TRY(call) if (const cudaError_t error = (call)) return error

// `scratch` has the size that `scratch_bytes` gives.
template <class Tiling> cudaError_t launch(const Problem& p, uint8_t* scratch, u32 split, cudaStream_t stream) {
  constexpr u32 BYTES = sizeof(typename Tiling::Shared), OCTETS = Tiling::TILE_M / 8, GROUPS = Tiling::WORKERS;
  TRY(cudaFuncSetAttribute(mxfp4_gemm<Tiling>, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES));
  // Two kernels share a multiprocessor only if they divide its memory in the same way.
  TRY(cudaFuncSetAttribute(round_all<Tiling>, cudaFuncAttributePreferredSharedMemoryCarveout, 100));
  int device, multiprocessors;
  TRY(cudaGetDevice(&device));
  TRY(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));

  Plan plan;
  plan.steps = ceil_div(p.k, 128);
  plan.tiles_along_n = ceil_div(p.n, Tiling::TILE_N);
  const u32 tiles_along_m = ceil_div(p.m, Tiling::TILE_M), tiles = tiles_along_m * plan.tiles_along_n;
  const u32 wave = min(multiprocessors, MULTIPROCESSORS), last_tiles = (tiles - 1) % wave + 1;
  plan.whole_tiles = tiles - last_tiles;
  plan.sharers = min(last_tiles * min(split, plan.steps), wave);
  plan.shared_steps = last_tiles * plan.steps;
  const u32 units = tiles_along_m * OCTETS * plan.steps;
  plan.rounded = scratch;
  plan.parts = reinterpret_cast<uint4*>(scratch + size_t(units) * UNIT);
  plan.written = reinterpret_cast<u32*>(plan.parts + MULTIPROCESSORS * GROUPS * OCTETS * 32);

  Maps maps;
  TRY(describe(maps.weights, p.weights, {p.k / 16, p.n / 16}, {8, GROUPS}, CU_TENSOR_MAP_SWIZZLE_128B));
  TRY(describe(maps.scales, p.scales, {2 * ceil_div(p.k, 256), ceil_div(p.n, 32)}, {2, GROUPS / 2},
               CU_TENSOR_MAP_SWIZZLE_NONE));
  maps.weights_policy = tiles_along_m == 1 ? EVICT_FIRST : EVICT_NORMAL;  // what is read once should displace nothing

  const cudaLaunchConfig_t first = {ceil_div(units, ROUNDING_WARPS), 32 * ROUNDING_WARPS, 0, stream};
  TRY(cudaLaunchKernelEx(&first, round_all<Tiling>, p, plan));
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const u32 blocks = plan.whole_tiles ? wave : plan.sharers;
  const cudaLaunchConfig_t second = {blocks, 32 * Tiling::WARPS, BYTES, stream, &early, 1};
  return cudaLaunchKernelEx(&second, mxfp4_gemm<Tiling>, p, plan, maps);
}
"""

ENTRY = r"""
// Returns null, or what went wrong.
extern "C" const char* multiply(const uint16_t* a, const uint8_t* weights, const uint8_t* scales, uint16_t* c,
                                uint8_t* scratch, u32 m, u32 n, u32 k, u32 split, cudaStream_t stream) {
  const cudaError_t error = launch<Chosen>({a, weights, scales, c, m, n, k}, scratch, split, stream);
  return error ? cudaGetErrorString(error) : nullptr;
}
"""


def source(tiling: Tiling) -> str:
    """Return the C++ for one tiling. Those of `Streamed` that differ only in their split have the same code."""
    if isinstance(tiling, Direct):
        kernel = DIRECT + LAUNCH_ONCE
        numbers = list(tiling)
    elif isinstance(tiling, Staged):
        kernel = wgmma(tiling.octets) + STAGED + LAUNCH_ONCE
        numbers = list(tiling)
    else:
        kernel = f"constexpr int MULTIPROCESSORS = {MULTIPROCESSORS};" + wgmma(tiling.octets) + STREAMED + LAUNCH_TWICE
        numbers = [tiling.octets, tiling.wide]
    chosen = f"using Chosen = {type(tiling).__name__}<{', '.join(map(str, numbers))}>;"
    return INSTRUCTIONS + NUMBERS + kernel + chosen + ENTRY


def build(code: str) -> Path:
    """A shared library, kept with torch's extensions. It needs only nvcc, and without torch's headers takes seconds."""
    cache = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or Path.home() / ".cache" / "torch_extensions")
    path = cache / f"mxfp4_hopper_{hashlib.sha256(code.encode()).hexdigest()[:16]}.so"
    if path.exists():
        return path
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin")
    if not nvcc:
        raise RuntimeError("the hopper variant needs nvcc: put it on PATH, or set CUDA_HOME")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:  # so that no other process sees half a library
        unit, built = Path(name) / "hopper.cu", Path(name) / "hopper.so"
        unit.write_text(code)
        command = [nvcc, ARCHITECTURE, "-shared", "-Xcompiler=-fPIC", str(unit), "-o", str(built)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"nvcc failed:\n{done.stdout}{done.stderr}")
        built.replace(path)
    return path


@functools.cache
def library(tiling: Tiling) -> ctypes.CDLL:
    """Each tiling is compiled when a shape first needs it."""
    loaded = ctypes.CDLL(str(build(source(tiling))))
    loaded.multiply.argtypes = [*[ctypes.c_void_p] * 5, *[ctypes.c_uint32] * 4, ctypes.c_void_p]
    loaded.multiply.restype = ctypes.c_char_p
    return loaded


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The kernels read rows without gaps, 16 aligned bytes at a time."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def scratch_bytes(tiling: Tiling, m: int, k: int) -> int:
    """Return the room for the arrays of `Plan`. The rounded A is padded to whole tiles and steps."""
    if not isinstance(tiling, Streamed):
        return 0
    units = ceil_div(m, 8 * tiling.octets) * tiling.octets * ceil_div(k, 128)
    workers = MULTIPROCESSORS * 4 * tiling.wide
    return units * 2048 + workers * (tiling.octets * 512 + 4)


def multiply(data: tuple[torch.Tensor, ...], tiling: Tiling) -> torch.Tensor:
    a, weights, scales = dense(data[0]), dense(data[3]), dense(data[4])
    (m, k), n = a.shape, len(weights)
    if not a.is_cuda or torch.version.hip or torch.cuda.get_device_capability(a.device) != (9, 0):
        raise RuntimeError("the hopper variant needs an sm_90 GPU: an H100 or H200")
    if a.dtype != torch.bfloat16 or not a.device == weights.device == scales.device:
        raise ValueError("A must be bfloat16, and on the same device as B_shuffle and B_scale_sh")
    if weights.nbytes != n * k // 2 or scales.nbytes < ceil_div(n, 32) * ceil_div(k, 256) * 256:
        raise ValueError(f"B_shuffle {list(weights.shape)} and its scales {list(scales.shape)} do not fit k = {k}")
    check_shape(m, n, k)
    c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    scratch = torch.empty(scratch_bytes(tiling, m, k), dtype=torch.uint8, device=a.device)
    pointers = (tensor.data_ptr() for tensor in (a, weights, scales, c, scratch))
    split = 1 if isinstance(tiling, Direct) else tiling.split
    with torch.cuda.device(a.device):
        error = library(tiling).multiply(*pointers, m, n, k, split, torch.cuda.current_stream().cuda_stream)
    if error:
        raise RuntimeError(f"launching {tiling} failed: {error.decode()}")
    return c


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    (m, k), n = data[0].shape, len(data[3])
    return multiply(data, choose_tiling(m, n, k))
