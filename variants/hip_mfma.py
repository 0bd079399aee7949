#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""One HIP kernel that quantises A in registers and feeds it to the scaled matrix instruction.

The 16x16x128 MFMA takes one block of 32 values from each lane, and B's shuffled layout puts a wave's 64 blocks side by
side. So lanes load B straight into registers, 16 bytes each, and read its scales in place. A block of A is 64 bytes,
which four neighbouring lanes, a quad, load and quantise together. The waves of a workgroup share one tile of C, split
K, and add their sums through LDS. Where the tiles are very few and K is long, workgroups split it too, and a second
kernel adds their float32 sums.
"""

import os

from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

# `harness tune` searches TUNE, and writes each (m, n, k)'s choice into TUNED. One build holds all of them.
TUNE = {"block_m": [8, 16, 32, 64], "block_n": [16, 32, 64, 96], "waves": [1, 2, 4, 8], "splits": [1, 2, 4]}
TUNED: dict = {}

COMPUTE_UNITS = 256

KERNELS = r"""
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>

using u32x4 = uint32_t __attribute__((ext_vector_type(4)));
using i32x8 = int __attribute__((ext_vector_type(8)));
using u16x4 = uint16_t __attribute__((ext_vector_type(4)));
using u16x8 = uint16_t __attribute__((ext_vector_type(8)));
using f32x4 = float __attribute__((ext_vector_type(4)));
using bf16x8 = __bf16 __attribute__((ext_vector_type(8)));

constexpr int WAVE = 64;
constexpr int QUAD = 4;
constexpr int MAX_WAVES = 8;
constexpr int SIDE = 16;        // rows, and columns, of an MFMA
constexpr int STEP_BLOCKS = 4;  // and its scale blocks along K
constexpr int FP4 = 4;          // its code for E2M1

struct Block {
  u32x4 codes;
  uint32_t scale;
};

// The value of lane ^ BIT, for a BIT of 1 or 2. The constants are DPP's quad_perm [1,0,3,2] and [2,3,0,1].
template <int BIT>
__device__ __forceinline__ uint32_t from_neighbour(uint32_t value) {
  return __builtin_amdgcn_update_dpp(0u, value, BIT == 1 ? 0xB1 : 0x4E, 0xF, 0xF, true);
}

// The lower of two lanes gives its `high` for the upper one's `low`.
template <int BIT>
__device__ __forceinline__ void trade(uint32_t& low, uint32_t& high) {
  const bool upper = threadIdx.x & BIT;
  const uint32_t got = from_neighbour<BIT>(upper ? low : high);
  low = upper ? got : low;
  high = upper ? high : got;
}

// Each lane of a quad brings a quarter of each of up to four blocks, and lane i leaves with the whole of block i.
template <int COUNT>
__device__ __forceinline__ Block quantise(const bf16x8* quarters) {
  uint32_t words[QUAD] = {}, own_scale = 0;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    const bf16x8 eight = quarters[i];
    uint32_t largest = __builtin_reduce_max(__builtin_bit_cast(u16x8, eight) << 1);  // without the sign
    largest = max(largest, from_neighbour<1>(largest));
    largest = max(largest, from_neighbour<2>(largest));
    const uint32_t scale_byte = max((largest + 0x40) >> 8, 2u) - 2;  // a mantissa from 1.75 up carries over
    if (threadIdx.x % QUAD == i) own_scale = scale_byte;

    const float scale = __uint_as_float(scale_byte << 23);
    uint32_t word = largest;  // any register will do, as all four bytes are replaced
    word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, eight.s01, scale, 0);
    word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, eight.s23, scale, 1);
    word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, eight.s45, scale, 2);
    words[i] = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, eight.s67, scale, 3);
  }

  // Transpose the quad's 4x4 words.
  trade<1>(words[0], words[1]);
  trade<1>(words[2], words[3]);
  trade<2>(words[0], words[2]);
  trade<2>(words[1], words[3]);
  return {u32x4{words[0], words[1], words[2], words[3]}, own_scale};
}

// An address that is the same for the whole wave stays in scalar registers, and a lane adds only 32 bits to it.
template <class T>
__device__ __forceinline__ T load(const uint8_t* base, size_t wave_offset, uint32_t lane_offset) {
  return *reinterpret_cast<const T*>(base + wave_offset + lane_offset);
}

// A block of B and its scale, in their shuffled layouts. `row` counts within a group of 16.
__device__ __forceinline__ Block load_weights(
    const uint8_t* codes, const uint8_t* scales, size_t group, uint32_t row, uint32_t block, uint32_t blocks) {
  const uint32_t padded_blocks = (blocks + 7) / 8 * 8;
  const uint32_t scale_offset = block / 8 * 256 + block % 4 * 64 + row * 4 + block % 8 / 4 * 2;
  return {load<u32x4>(codes, group * blocks * 256, block * 256 + row * 16),
          load<uint8_t>(scales, group / 2 * 32 * padded_blocks + group % 2, scale_offset)};
}

// FP4 fills the lower half of an operand.
__device__ __forceinline__ i32x8 operand(u32x4 codes) {
  return i32x8{int(codes[0]), int(codes[1]), int(codes[2]), int(codes[3]), 0, 0, 0, 0};
}

__device__ __forceinline__ u16x4 to_bfloat16(f32x4 sums) {
  u16x4 bits;
#pragma unroll
  for (int i = 0; i < 4; ++i) bits[i] = __bfloat16_as_ushort(__float2bfloat16(sums[i]));
  return bits;
}

// A workgroup's tile is ROWS by COLUMNS MFMAs. B is their first operand, so a lane gets four neighbours in a row of C.
// `out` is C, or the float32 sums of each split.
template <int BLOCK_M, int BLOCK_N>
__global__ __launch_bounds__(MAX_WAVES * WAVE) void multiply(
    const uint8_t* __restrict__ a, const uint8_t* __restrict__ b_codes, const uint8_t* __restrict__ b_scales,
    void* __restrict__ out, uint32_t m, uint32_t n, uint32_t blocks, uint32_t waves, uint32_t splits) {
  constexpr int ROWS = (BLOCK_M + SIDE - 1) / SIDE, COLUMNS = BLOCK_N / SIDE, LOADS = BLOCK_M / 4;
  const uint32_t wave = __builtin_amdgcn_readfirstlane(threadIdx.x / WAVE), lane = threadIdx.x % WAVE;
  const uint32_t first_row = blockIdx.y * BLOCK_M, rows = min(m - first_row, uint32_t(BLOCK_M));
  const uint32_t first_group = blockIdx.x * COLUMNS, quad = lane % SIDE / QUAD;
  const uint32_t steps = (blocks + STEP_BLOCKS - 1) / STEP_BLOCKS;
  f32x4 sums[ROWS][COLUMNS] = {};

  // Past an edge a lane reads the last row or block again, so no load needs a branch or meets the scales' padding.
  for (uint32_t step = blockIdx.z * waves + wave; step < steps; step += splits * waves) {
    const uint32_t wanted = step * STEP_BLOCKS + lane / SIDE, block = min(wanted, blocks - 1);
    bf16x8 quarters[LOADS];
    Block b[COLUMNS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {  // each is 4 rows by 256 bytes: whole cache lines
      const uint32_t offset = (min(4 * i + quad, rows - 1) * blocks + block) * 64 + lane % QUAD * 16;
      quarters[i] = load<bf16x8>(a, size_t(first_row) * blocks * 64, offset);
    }
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) {
      b[j] = load_weights(b_codes, b_scales, first_group + j, lane % SIDE, block, blocks);
    }
    __builtin_amdgcn_sched_barrier(0);  // or the compiler saves registers by starting some loads after the first wait
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
      Block own = quantise<LOADS / ROWS>(quarters + QUAD * i);
      own.codes &= wanted < blocks ? ~0u : 0u;
#pragma unroll
      for (int j = 0; j < COLUMNS; ++j) {
        sums[i][j] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
            operand(b[j].codes), operand(own.codes), sums[i][j], FP4, FP4, 0, b[j].scale, 0, own.scale);
      }
    }
  }

  extern __shared__ f32x4 shares[];  // [tile][wave][lane]
#pragma unroll
  for (int tile = 0; tile < ROWS * COLUMNS; ++tile) {
    shares[(tile * waves + wave) * WAVE + lane] = sums[tile / COLUMNS][tile % COLUMNS];
  }
  __syncthreads();
  for (uint32_t tile = wave; tile < ROWS * COLUMNS; tile += waves) {
    f32x4 total = {};
#pragma unroll 4
    for (uint32_t other = 0; other < waves; ++other) total += shares[(tile * waves + other) * WAVE + lane];
    const uint32_t row = tile / COLUMNS * SIDE + lane % QUAD * 4 + quad;  // whose block `quantise` left in this lane
    const size_t at = (size_t(first_row + row) * n + (first_group + tile % COLUMNS) * SIDE) / 4 + lane / SIDE;
    if (row >= rows) continue;
    if (splits == 1) static_cast<u16x4*>(out)[at] = to_bfloat16(total);
    else static_cast<f32x4*>(out)[size_t(blockIdx.z) * m * n / 4 + at] = total;
  }
}

__global__ __launch_bounds__(WAVE) void add_splits(
    const f32x4* __restrict__ partials, u16x4* __restrict__ c, int64_t size, int splits) {
  const int64_t at = int64_t(blockIdx.x) * WAVE + threadIdx.x;
  if (at >= size) return;
  f32x4 total = {};
#pragma unroll 4
  for (int split = 0; split < splits; ++split) total += partials[split * size + at];
  c[at] = to_bfloat16(total);
}

torch::Tensor gemm(torch::Tensor a, torch::Tensor b_codes, torch::Tensor b_scales,
                   int block_m, int block_n, int waves, int splits) {
  const int64_t m = a.size(0), k = a.size(1), n = b_codes.size(0);
  TORCH_CHECK(n % block_n == 0, "hip_mfma needs n to be a multiple of ", block_n, ", not ", n);
  TORCH_CHECK(2 * block_m * k < int64_t(1) << 32, "k = ", k, " is too long for 32-bit offsets within a tile");
  auto c = torch::empty({m, n}, a.options());
  auto out = splits == 1 ? c : torch::empty({splits, m, n}, a.options().dtype(torch::kFloat32));

  const dim3 grid(n / block_n, (m + block_m - 1) / block_m, splits);
  const int lds_bytes = waves * (block_m < SIDE ? SIDE : block_m) * block_n * sizeof(float);
  const auto bytes = [](const torch::Tensor& tensor) { return static_cast<const uint8_t*>(tensor.data_ptr()); };
#define MULTIPLY(BLOCK_M, BLOCK_N)                                                               \
  if (block_m == BLOCK_M && block_n == BLOCK_N)                                                  \
    multiply<BLOCK_M, BLOCK_N><<<grid, waves * WAVE, lds_bytes>>>(                               \
        bytes(a), bytes(b_codes), bytes(b_scales), out.data_ptr(), m, n, k / 32, waves, splits); \
  else
#define EACH_WIDTH(BLOCK_M) MULTIPLY(BLOCK_M, 16) MULTIPLY(BLOCK_M, 32) MULTIPLY(BLOCK_M, 64) MULTIPLY(BLOCK_M, 96)
  EACH_WIDTH(8) EACH_WIDTH(16) EACH_WIDTH(32) EACH_WIDTH(64)
  TORCH_CHECK(false, "hip_mfma has no tile of ", block_m, "x", block_n);

  if (splits > 1) {
    add_splits<<<dim3((m * n / 4 + WAVE - 1) / WAVE), WAVE>>>(
        static_cast<const f32x4*>(out.data_ptr()), static_cast<u16x4*>(c.data_ptr()), m * n / 4, splits);
  }
  return c;
}
"""

# torch chooses the architectures before it reads our flags. By default it takes all, and most have no FP4.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
extension = load_inline(
    name="hip_mfma",
    cpp_sources="torch::Tensor gemm(torch::Tensor, torch::Tensor, torch::Tensor, int, int, int, int);",
    cuda_sources=KERNELS,
    functions=["gemm"],
    # With the last flag, which aiter's build uses too, a wave starts with the kernel's arguments in its registers.
    extra_cuda_cflags=["-O3", "--offload-arch=gfx950", "-mllvm", "--amdgpu-kernarg-preload-count=16"],
)


def choose_tiling(m, n, k):
    """The largest tile that keeps most compute units busy, since each column of tiles quantises A again."""
    for block_m, block_n in ((32, 96), (32, 64), (16, 64), (16, 32), (8, 32), (8, 16)):
        tiles = -(-m // block_m) * (n // block_n)
        if tiles > COMPUTE_UNITS // 2 and block_m < max(2 * m, 16) and n % block_n == 0:
            break
    waves = 8 if k > 512 and block_n < 96 else 4  # within 64 KiB of LDS
    splits = 4 if k > 8192 and tiles <= COMPUTE_UNITS // 4 else 1
    return {"block_m": block_m, "block_n": block_n, "waves": waves, "splits": splits} | TUNED.get((m, n, k), {})


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    tiling = choose_tiling(len(a), len(b_shuffled), a.shape[1])
    return extension.gemm(a.contiguous(), b_shuffled, b_scales, *tiling.values())
