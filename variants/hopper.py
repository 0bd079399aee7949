"""MXFP4 GEMM for NVIDIA's H100 and H200, in one launch of CUDA C++. It is no MI355X submission.

Hopper has no FP4 unit, so both operands become bfloat16, exactly: A is rounded to the values that quantising would
give, and B's nibbles are decoded in registers. The tensor cores compute C transposed, with the weights as the tall
operand. `Direct` serves few rows and a short K, with no staging. `Staged` serves the rest: some warps round A into
shared memory, warpgroups decode and multiply, and a cluster of thread blocks splits K.

Layout: a group is 16 rows of B, and an octet 8 rows of A. A word holds 8 nibbles; a step is 128 columns, and a stage
256, which is one tile of scales. Lane 4 * row + quad feeds rows 2 * row and 2 * row + 1 of a group.
"""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

ARCHITECTURE = "-gencode=arch=compute_90a,code=sm_90a"
MULTIPROCESSORS = 132


class Direct(NamedTuple):
    groups: int  # of B, per thread block
    octets: int  # of A


class Staged(NamedTuple):
    octets: int  # of A, per thread block
    wide: int  # warpgroups side by side, with 64 rows of B each
    deep: int  # warpgroups that take turns along K
    split: int  # thread blocks that share K, as one cluster
    rounders: int  # warps that round A
    ring: int  # steps of A that shared memory holds
    ahead: int  # loads that a rounder keeps in flight
    words: int  # of each row in a batch of wgmma: 4, or 2 to decode one batch while the last is multiplied
    eager: int  # 1 asks for B at once, and 0 only after A
    pause: int  # cycles between a worker's first two requests for B, so that the first arrives sooner


FEW_ROWS = Direct(groups=2, octets=1)
NARROW = Staged(octets=2, wide=1, deep=4, split=1, rounders=8, ring=8, ahead=1, words=4, eager=1, pause=0)
LONG = Staged(octets=2, wide=2, deep=2, split=6, rounders=4, ring=16, ahead=5, words=2, eager=1, pause=1400)
MEDIUM = Staged(octets=8, wide=2, deep=1, split=2, rounders=8, ring=8, ahead=4, words=2, eager=0, pause=600)
LARGE = Staged(octets=8, wide=3, deep=1, split=2, rounders=8, ring=8, ahead=2, words=4, eager=0, pause=600)
TILINGS = (FEW_ROWS, NARROW, LONG, MEDIUM, LARGE)


def choose_tiling(m: int, n: int, k: int) -> Direct | Staged:
    def one_wave(tile_m: int, tile_n: int, split: int = 1) -> bool:
        return -(-m // tile_m) * -(-n // tile_n) * split <= MULTIPROCESSORS

    if k <= 1024 and m <= 8:
        return FEW_ROWS
    if m <= 32 or (k <= 1024 and one_wave(16, 64)):
        return LONG if k >= 2048 and one_wave(16, 128, LONG.split) else NARROW
    return MEDIUM if one_wave(64, 128, MEDIUM.split) else LARGE


INSTRUCTIONS = r"""
#include <cuda_runtime.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
using u32 = uint32_t;
constexpr u32 ALL_LANES = ~0u;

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
DEVICE u32 load_byte(u32 at) {
  u32 v;
  asm volatile("ld.shared.u8 %0, [%1];" : "=r"(v) : "r"(at) : "memory");
  return v;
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

// Tensor cores, 16 columns at a time. `even` and `odd` point at two pairs from each of the lane's rows of B.
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WEIGHTS "r"(even[0]), "r"(odd[0]), "r"(even[1]), "r"(odd[1])
DEVICE void mma(float (&sums)[4], const u32* even, const u32* odd, const u32* a) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : FOUR(0) : WEIGHTS, "r"(a[0]), "r"(a[1]));
}
DEVICE void wgmma(float (&sums)[8], const u32* even, const u32* odd, uint64_t a) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7},"
               "{%8,%9,%10,%11}, %12, 1, 1, 1, 0;" : FOUR(0), FOUR(4) : WEIGHTS, "l"(a));
}
DEVICE void wgmma(float (&sums)[32], const u32* even, const u32* odd, uint64_t a) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,"
               "%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"
               "{%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
               : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28) : WEIGHTS, "l"(a));
}
template <int STILL_PENDING> DEVICE void await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(STILL_PENDING) : "memory");
}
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
constexpr u32 USUAL_SCALE = 130;

template <int WORDS> DEVICE void decode(const u32* words, u32 scale, u32 (&pairs)[4 * WORDS]) {
  const u32 factor = power_of_two(min(scale, USUAL_SCALE) + 124);
  UNROLL for (int w = 0; w < WORDS; ++w) {
    // Each blend puts one nibble of each half in place, and the nibble below it four bits short of that.
    const u32 low = blend(0x01DC01DC, words[w] << 2, words[w] << 8), high = blend(0x01DC01DC, words[w] >> 6, words[w]);
    const u32 placed[4] = {low << 4, low, high << 4, high};
    UNROLL for (int j = 0; j < 4; ++j) pairs[4 * w + j] = times(placed[j] & 0x81C081C0, factor);
  }
}

template <int COUNT> DEVICE void apply_excess(u32 scale, u32 (&pairs)[COUNT]) {
  const u32 excess = scale == 255 ? 0x7FC07FC0 : power_of_two(max(scale, USUAL_SCALE) - USUAL_SCALE + 127);
  UNROLL for (u32& pair : pairs) pair = times(pair, excess);
}

// Undo the two quarters, and store a lane's 2 by 2 square of C.
DEVICE void store_square(const Problem& p, u32 row, u32 column, const float* sum) {
  UNROLL for (int i = 0; i < 2; ++i)
    store_pair_if(column < p.n && row + i < p.m, p.c + ((row + i) * p.n + column), 16 * sum[i], 16 * sum[i + 2]);
}
"""

DIRECT = r"""
// Eight warps take 64 columns each, half a block to a lane, straight from global memory into registers.
// Here as in Staged, rows past an edge repeat the last ones, and their results are not stored.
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
template <int OCTETS, int WIDE, int DEEP, int SPLIT, int ROUNDERS, int RING, int AHEAD, int WORDS, int EAGER, int PAUSE>
struct Staged {
  static constexpr int GROUPS = 4 * WIDE, WORKERS = GROUPS * DEEP, WARPS = WORKERS + ROUNDERS;
  static constexpr int TILE_M = 8 * OCTETS, TILE_N = 16 * GROUPS, CLUSTER = SPLIT;
  static constexpr int STRIDE = ROUNDERS / OCTETS;  // between a rounder's steps, as DEEP is between a worker's
  static constexpr int UNIT = 8 * 128 * 2;          // bytes in an octet's step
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
    UNROLL for (int i = 0; i < 2; ++i) {
      from[i] = p.a + (min(at.first_m + 8 * octet + 4 * i + lane / 8, p.m - 1) * p.k
                       + at.first_stage * 256 + first_step * 128 + lane % 8 * 8);
      put[i] = octet * UNIT + lane / 8 * 256 + 128 * i + (lane % 8 ^ lane / 8 % 2 ^ 2 * i) * 16;
    }
    auto fetch = [&](u32 step, int ahead) {
      UNROLL for (int i = 0; i < 2; ++i) {
        copy_16(at.slot(step) + 1024 * i + put[0], from[i] + ahead * STRIDE * 128, false);
        copy_16(at.slot(step) + 1024 * i + put[1], from[i] + ahead * STRIDE * 128 + 64, at.columns == 128 * step + 64);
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
    // In units of 16 bytes: the distance between octets, that between matrices along K, and the address.
    const uint64_t a = uint64_t(UNIT / 16) << 32 | ((128 / 16 << 16) + (slot & 0x3FFFF) / 16);
    UNROLL for (int first = 0; first < 4; first += WORDS) {
      u32 b[2][4 * WORDS];
      UNROLL for (int i = 0; i < 2; ++i) {
        const u32 words[4] = {blocks[i].x, blocks[i].y, blocks[i].z, blocks[i].w};
        decode<WORDS>(words + first, scales[i], b[i]);
      }
      rarely(unusual, [&] { UNROLL for (int i = 0; i < 2; ++i) apply_excess(within_k ? scales[i] : 0, b[i]); });
      if (first == 0) await(slot + FULL, lap);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      UNROLL for (int i = 0; i < 4 * WORDS; i += 2) wgmma(sums, b[0] + i, b[1] + i, a + (4 * first + i) * (128 / 16));
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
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
    UNROLL for (float& sum : sums) asm volatile("" : "+f"(sum) :: "memory");  // no use of a sum may move above the wait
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
        UNROLL for (const uint4& part : sent[o]) {
          sum[0] += __uint_as_float(part.x), sum[1] += __uint_as_float(part.y);
          sum[2] += __uint_as_float(part.z), sum[3] += __uint_as_float(part.w);
        }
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

LAUNCH = r"""
template <class Tiling> __global__ void __launch_bounds__(32 * Tiling::WARPS, 1) mxfp4_gemm(const Problem p) {
  extern __shared__ __align__(128) uint8_t memory[];
  Tiling::run(p, *reinterpret_cast<typename Tiling::Shared*>(memory));
}

// Returns null, or what went wrong.
template <class Tiling> const char* launch(Problem p, cudaStream_t stream) {
  constexpr u32 BYTES = sizeof(typename Tiling::Shared), MOST_ROWS = 65535 * Tiling::TILE_M;  // a grid's height
  static_assert(BYTES <= 227 * 1024, "this tiling needs more shared memory than a thread block can have");
  cudaError_t error = cudaFuncSetAttribute(mxfp4_gemm<Tiling>, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES);
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {Tiling::CLUSTER, 1, 1};
  for (u32 rows = p.m; rows && !error; rows -= p.m, p.a += p.m * p.k, p.c += p.m * p.n) {
    p.m = min(rows, MOST_ROWS);
    const dim3 grid((p.n + Tiling::TILE_N - 1) / Tiling::TILE_N * Tiling::CLUSTER, (p.m - 1) / Tiling::TILE_M + 1);
    const cudaLaunchConfig_t config = {grid, 32 * Tiling::WARPS, BYTES, stream, &cluster, Tiling::CLUSTER > 1};
    error = cudaLaunchKernelEx(&config, mxfp4_gemm<Tiling>, p);
  }
  return error ? cudaGetErrorString(error) : nullptr;
}
"""


def source() -> str:
    launchers = ", ".join(f"launch<{type(tiling).__name__}<{', '.join(map(str, tiling))}>>" for tiling in TILINGS)
    entry = f"""
extern "C" const char* multiply(int tiling, const uint16_t* a, const uint8_t* weights, const uint8_t* scales,
                                uint16_t* c, u32 m, u32 n, u32 k, cudaStream_t stream) {{
  static const char* (*const launchers[])(Problem, cudaStream_t) = {{{launchers}}};
  return launchers[tiling]({{a, weights, scales, c, m, n, k}}, stream);
}}
"""
    return INSTRUCTIONS + NUMBERS + DIRECT + STAGED + LAUNCH + entry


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
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(build(source())))
    loaded.multiply.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4, *[ctypes.c_uint32] * 3, ctypes.c_void_p]
    loaded.multiply.restype = ctypes.c_char_p
    return loaded


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The kernels read rows without gaps, 16 aligned bytes at a time."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def multiply(data: tuple[torch.Tensor, ...], tiling: Direct | Staged) -> torch.Tensor:
    a, weights, scales = dense(data[0]), dense(data[3]), dense(data[4])
    (m, k), n = a.shape, len(weights)
    if not a.is_cuda or torch.version.hip or torch.cuda.get_device_capability(a.device) != (9, 0):
        raise RuntimeError("the hopper variant needs an sm_90 GPU: an H100 or H200")
    if a.dtype != torch.bfloat16 or not a.device == weights.device == scales.device:
        raise ValueError("A must be bfloat16, and on the same device as B_shuffle and B_scale_sh")
    if weights.nbytes != n * k // 2 or scales.nbytes < -(-n // 32) * -(-k // 256) * 256:
        raise ValueError(f"B_shuffle {list(weights.shape)} and its scales {list(scales.shape)} do not fit k = {k}")
    if n % 16 or k % 64 or not 0 < min(m, n, k) <= max(m * k, n * k, m * n) <= 2**30:
        raise ValueError(f"{m}x{n}x{k}: n must be a multiple of 16, k of 64, and a matrix have 1 to 2^30 elements")
    c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    pointers = (tensor.data_ptr() for tensor in (a, weights, scales, c))
    with torch.cuda.device(a.device):
        error = library().multiply(TILINGS.index(tiling), *pointers, m, n, k, torch.cuda.current_stream().cuda_stream)
    if error:
        raise RuntimeError(f"launching {tiling} failed: {error.decode()}")
    return c


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    (m, k), n = data[0].shape, len(data[3])
    return multiply(data, choose_tiling(m, n, k))
