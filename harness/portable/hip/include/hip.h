// This is read before every source. It has HIP's own headers, as far as Triton's wheel has them, and ours for the rest.
#pragma once

#include "device/language.h"

#include <hip/hip_runtime.h>
#undef __local  // libc++ uses this name.
#include <math.h>

#include <cassert>
#include <cfloat>
#include <cstdio>
#include <cstring>

#include "device/half_types.h"
#include "device/small_floats.h"

// What hip_ext.h declares. hipExtModuleLaunchKernel takes its grid in threads.
extern "C" hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,
                                               uint32_t, size_t lds, hipStream_t, void** parameters, void** extra,
                                               hipEvent_t start = nullptr, hipEvent_t stop = nullptr, uint32_t = 0);
// clang-format would put spaces into the launch's brackets.
// clang-format off
#define hipExtLaunchKernelGGL(kernel, grid, block, lds, queue, start, stop, flags, ...) \
  do {                                                                                  \
    (void)hipEventRecord(start, queue);                                                 \
    (kernel)<<<grid, block, lds, queue>>>(__VA_ARGS__);                                 \
    (void)hipEventRecord(stop, queue);                                                  \
  } while (0)
// clang-format on

// What hiprtc.h declares.
enum hiprtcResult { HIPRTC_SUCCESS = 0, HIPRTC_ERROR_INVALID_INPUT = 3, HIPRTC_ERROR_COMPILATION = 6 };
using hiprtcProgram = struct _hiprtcProgram*;
extern "C" {
hiprtcResult hiprtcCreateProgram(hiprtcProgram*, const char*, const char*, int, const char* const*, const char* const*);
hiprtcResult hiprtcAddNameExpression(hiprtcProgram, const char*);
hiprtcResult hiprtcCompileProgram(hiprtcProgram, int, const char* const*);
hiprtcResult hiprtcGetLoweredName(hiprtcProgram, const char*, const char**);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram, char*);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetCode(hiprtcProgram, char*);
hiprtcResult hiprtcDestroyProgram(hiprtcProgram*);
hiprtcResult hiprtcVersion(int* major, int* minor);
const char* hiprtcGetErrorString(hiprtcResult);
}
