// What ATen and c10 say about the current GPU, under their names before and after hipify. There is one device,
// so guards have nothing to do.
#pragma once

#include "tensor.h"

namespace c10::hip {

struct HIPStream {
  hipStream_t stream() const { return handle; }
  operator hipStream_t() const { return handle; }
  void synchronize() const { (void)hipStreamSynchronize(handle); }
  hipStream_t handle;
};
using CUDAStream = HIPStream;
using HIPStreamMasqueradingAsCUDA = HIPStream;
inline HIPStream getCurrentHIPStream(DeviceIndex = -1) {
  return {reinterpret_cast<hipStream_t>(harness::python::call("current_stream").integer())};
}
inline HIPStream getCurrentCUDAStream(DeviceIndex = -1) { return getCurrentHIPStream(); }
inline HIPStream getCurrentHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return getCurrentHIPStream(); }
inline HIPStream getDefaultHIPStream(DeviceIndex = -1) { return {}; }
inline HIPStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline DeviceIndex current_device() { return 0; }

inline hipDeviceProp_t* getCurrentDeviceProperties() {
  static hipDeviceProp_t properties;
  (void)hipGetDeviceProperties(&properties, 0);
  return &properties;
}

struct HIPGuard {
  template <class... Anything>
  HIPGuard(const Anything&...) {}
};
using CUDAGuard = HIPGuard;
using OptionalCUDAGuard = HIPGuard;
using OptionalHIPGuard = HIPGuard;
using HIPGuardMasqueradingAsCUDA = HIPGuard;
using OptionalHIPGuardMasqueradingAsCUDA = HIPGuard;

}  // namespace c10::hip

namespace c10 {

namespace cuda = hip;
using DeviceGuard = hip::HIPGuard;
using OptionalDeviceGuard = hip::HIPGuard;
using NoGradGuard = hip::HIPGuard;
using InferenceMode = hip::HIPGuard;

}  // namespace c10

namespace at {
inline std::optional<Device> device_of(const Tensor& tensor) { return tensor.device(); }
}  // namespace at

#define C10_HIP_CHECK(call) TORCH_CHECK((call) == hipSuccess)
#define C10_CUDA_CHECK C10_HIP_CHECK
#define AT_CUDA_CHECK C10_HIP_CHECK
#define C10_HIP_KERNEL_LAUNCH_CHECK() C10_HIP_CHECK(hipGetLastError())
#define C10_CUDA_KERNEL_LAUNCH_CHECK C10_HIP_KERNEL_LAUNCH_CHECK
#define C10_WARP_SIZE 64
