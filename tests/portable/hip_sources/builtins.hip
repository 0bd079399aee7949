// One small kernel for each family of builtins. test_hip_builtins.py knows the right answers.
#include <hip/hip_runtime.h>
#include <torch/extension.h>

typedef int i32x8 __attribute__((ext_vector_type(8)));
typedef unsigned __attribute__((ext_vector_type(4))) u32x4;
using u16x2 = unsigned short __attribute__((ext_vector_type(2)));
template <int N>
using floats = float __attribute__((ext_vector_type(N)));

template <class T>
T* at_(const torch::Tensor& tensor) {
  return static_cast<T*>(tensor.data_ptr());
}

// Operands and results are per lane, as in the registers.
template <int Side, int FormatA, int ByteA, int ByteB>
__global__ void scaled(const i32x8* a, const i32x8* b, const int* scale_a, const int* scale_b, float* c) {
  const int l = threadIdx.x;
  auto& sums = reinterpret_cast<floats<Side * Side / 64>*>(c)[l];
  if constexpr (Side == 32)
    sums = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a[l], b[l], sums, FormatA, 4, ByteA, scale_a[l], ByteB,
                                                           scale_b[l]);
  else
    sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a[l], b[l], sums, FormatA, 4, ByteA, scale_a[l], ByteB,
                                                            scale_b[l]);
}

__global__ void scaled_in_assembly(const i32x8* a, const i32x8* b, const int* scale_a, const int* scale_b, float* c) {
  const int l = threadIdx.x;
  auto& sums = reinterpret_cast<floats<4>*>(c)[l];
  asm volatile(
      "s_nop 1\n v_mfma_scale_f32_16x16x128_f8f6f4 %0, %1, %2, %0, %3, %4 "
      "op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:4 blgp:4\n s_nop 7"
      : "+v"(sums)
      : "v"(*(const u32x4*)&a[l]), "v"(*(const u32x4*)&b[l]), "v"(scale_a[l]), "v"(scale_b[l]));
}

__global__ void unscaled(const i32x8* a, const i32x8* b, const int*, const int*, float* c) {
  auto& sums = reinterpret_cast<floats<4>*>(c)[threadIdx.x];
  sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a[threadIdx.x], b[threadIdx.x], sums, 4, 4, 0, 0, 0, 0);
}

__global__ void half_32x32x8(const i32x8* a, const i32x8* b, const int*, const int*, float* c) {
  auto& sums = reinterpret_cast<floats<16>*>(c)[threadIdx.x];
  sums =
      __builtin_amdgcn_mfma_f32_32x32x8f16(*(floats<2>*)&a[threadIdx.x], *(floats<2>*)&b[threadIdx.x], sums, 0, 0, 0);
}

__global__ void float_16x16x4(const i32x8* a, const i32x8* b, const int*, const int*, float* c) {
  auto& sums = reinterpret_cast<floats<4>*>(c)[threadIdx.x];
  sums = __builtin_amdgcn_mfma_f32_16x16x4f32(*(float*)&a[threadIdx.x], *(float*)&b[threadIdx.x], sums, 0, 0, 0);
}

void mfma(std::string name, at::Tensor a, at::Tensor b, at::Tensor scale_a, at::Tensor scale_b, at::Tensor c) {
  std::map<std::string, decltype(&unscaled)> kernels = {{"32", scaled<32, 4, 0, 3>},  {"16", scaled<16, 4, 2, 1>},
                                                        {"fp8", scaled<16, 0, 0, 0>}, {"assembly", scaled_in_assembly},
                                                        {"unscaled", unscaled},       {"fp6", scaled<16, 2, 0, 0>},
                                                        {"half", half_32x32x8},       {"float", float_16x16x4}};
  kernels[name]<<<1, 64>>>(at_<i32x8>(a), at_<i32x8>(b), at_<int>(scale_a), at_<int>(scale_b), at_<float>(c));
}

// The four bytes of a word come by four routes.
__global__ void to_fp4(const unsigned* pairs, float scale, unsigned* words, floats<2>* back) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float low = __uint_as_float(pairs[i] << 16), high = __uint_as_float(pairs[i] & 0xFFFF0000);
  unsigned word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(~0u, low, high, scale, 0);
  word = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, __builtin_bit_cast(u16x2, pairs[i]), scale, 3);
  asm("v_cvt_scalef32_pk_fp4_bf16 %0, %1, %2 op_sel:[0,0,1,0]" : "+v"(word) : "v"(pairs[i]), "v"(scale));
  asm("v_cvt_scalef32_pk_fp4_f32 %[d], %1, %2, %3 op_sel:[0,0,0,1]" : [d] "+v"(word) : "v"(low), "v"(high), "v"(scale));
  words[i] = word;
  back[i] = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, scale, 2);
}

void fp4(at::Tensor pairs, double scale, at::Tensor words, at::Tensor back) {
  to_fp4<<<words.numel() / 256, 256>>>(at_<unsigned>(pairs), scale, at_<unsigned>(words), at_<floats<2>>(back));
}

template <class Half>
__global__ void narrow(const float* in, Half* out, float* back) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = Half(in[i]);
  back[i] = out[i];
}

void round_trip(at::Tensor in, at::Tensor out, at::Tensor back) {
  if (out.dtype() == torch::kHalf) narrow<<<in.numel() / 64, 64>>>(at_<float>(in), at_<__half>(out), at_<float>(back));
  else narrow<<<in.numel() / 64, 64>>>(at_<float>(in), at_<__hip_bfloat16>(out), at_<float>(back));
}

// Each lane offers 100 + its number. A row of `out` holds one builtin's results.
__global__ void across_lanes(int (*out)[128]) {
  const int t = threadIdx.x + threadIdx.y * blockDim.x, lane = __lane_id(), v = 100 + lane;
  int row = 0;
  out[row++][t] = __shfl(v, 3, 16);
  out[row++][t] = __shfl_xor(v, 33);
  out[row++][t] = __shfl_down(v, 5, 32);
  out[row++][t] = __shfl_up_sync(~0ull, double(v), 2, 8);
  out[row++][t] = __popcll(__ballot(lane % 3 == 0)) + 100 * __any(lane == 63) + 1000 * __all(lane < 63);
  out[row++][t] = __builtin_amdgcn_ds_bpermute(4 * (63 - lane), v);
  out[row++][t] = __builtin_amdgcn_ds_permute(4 * (lane + 1), v);
  out[row++][t] = __builtin_amdgcn_ds_swizzle(v, 0x101F);
  out[row++][t] = __builtin_amdgcn_mov_dpp(v, 0xB1, 15, 15, true);
  out[row++][t] = __builtin_amdgcn_update_dpp(-1, v, 0x112, 15, 15, false);
  out[row++][t] = __builtin_amdgcn_update_dpp(-1, v, 0x142, 10, 15, false);
  out[row++][t] = __builtin_amdgcn_permlane32_swap(v, v + 100, false, false)[0];
  out[row++][t] = __builtin_amdgcn_permlane16_swap(v, v + 100, false, false)[1];
  int first = 0;
  if (lane >= 40) first = __builtin_amdgcn_readfirstlane(v);
  out[row++][t] = first + __shfl(first, 63);
  out[row++][t] = __syncthreads_count(t % 2);
}

// The lanes of one wave move in step, so they need no barrier to share LDS.
__global__ void in_step(int* out) {
  __shared__ volatile int sums[128];
  const int lane = threadIdx.x;
  sums[lane] = lane, sums[lane + 64] = 0;
  for (int distance = 32; distance; distance /= 2)
    if (lane < distance) sums[lane] = sums[lane] + sums[lane + distance];
  __builtin_amdgcn_wave_barrier();
  if (lane == 63) sums[1] = -7;
  out[lane] = sums[0] + sums[1];
}

__global__ void contend(int* counts, float* sum, __hip_bfloat16* rounded) {
  __shared__ int in_block;
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  atomicAdd(&in_block, 1);
  __syncthreads();
  atomicMax(&counts[0], in_block + blockIdx.x);
  atomicInc(reinterpret_cast<unsigned*>(&counts[1]), 99);
  if (atomicCAS(&counts[2], 0, 5) == 0) atomicSub(&counts[3], 1);
  unsafeAtomicAdd(sum, 0.5f);
  unsafeAtomicAdd(rounded, __float2bfloat16(1));
}

// The buffer ends after 40 words. Vectors may sit at any address.
__global__ void through_buffer(int* words, int* out) {
  extern __shared__ __align__(16) int staged[];
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(words, 0, 160, 0x27000);
  *reinterpret_cast<u32x4*>(out + 1 + 4 * threadIdx.x) =
      __builtin_amdgcn_raw_buffer_load_b128(buffer, 16 * threadIdx.x, 8, 0);
  __builtin_amdgcn_global_load_lds((__attribute__((address_space(1))) int*)(words + 63 - threadIdx.x),
                                   (__attribute__((address_space(3))) int*)staged, 4, 0, 0);
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  __builtin_amdgcn_raw_buffer_store_b32(-staged[threadIdx.x], buffer, 4 * threadIdx.x, 0, 0);
}

// Lane l gets the 16 bytes of lane 63 - l, by way of LDS.
__global__ void reverse_in_assembly(u32x4* data) {
  __shared__ u32x4 staged[65];
  const unsigned to = (uintptr_t)&staged[threadIdx.x], from = (uintptr_t)&staged[63 - threadIdx.x];
  u32x4 value;
  asm volatile("global_load_dwordx4 %0, %1, off offset:16 nt\ns_waitcnt vmcnt(0)"
               : "=v"(value)
               : "v"(data + threadIdx.x - 1));
  asm volatile("ds_write_b128 %0, %1 offset:16 ; past the first" ::"v"(to), "v"(value) : "memory");
  asm volatile("ds_read_b128 %0, %1 offset:%2\ns_waitcnt lgkmcnt(0)" : "=v"(value) : "v"(from), "n"(16) : "memory");
  asm volatile("global_store_dwordx4 %0, %1, off" ::"v"(data + threadIdx.x), "v"(value) : "memory");
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("reverse_in_assembly", [](at::Tensor data) { reverse_in_assembly<<<1, 64>>>(at_<u32x4>(data)); });
  m.def("mfma", &mfma).def("fp4", &fp4).def("round_trip", &round_trip);
  m.def("across_lanes", [](at::Tensor out) { across_lanes<<<1, dim3(16, 8)>>>(at_<int[128]>(out)); });
  m.def("in_step", [](at::Tensor out) { in_step<<<1, 64>>>(at_<int>(out)); });
  m.def("contend", [](at::Tensor counts, at::Tensor sum, at::Tensor rounded) {
    contend<<<3, 128>>>(at_<int>(counts), at_<float>(sum), at_<__hip_bfloat16>(rounded));
  });
  m.def("through_buffer", [](at::Tensor words, at::Tensor out) {
    hipLaunchKernelGGL(through_buffer, 1, 64, 256, 0, at_<int>(words), at_<int>(out));
  });
}
