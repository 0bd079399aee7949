// Stands in for libamdhip64 and libhiprtc. runtime.py serves the calls; only those that need HIP's structs are here.
// It is followed by a FORWARD line for every other function of HIP.

#include <dlfcn.h>

using Word = uint64_t;
extern "C" {
int Py_IsInitialized();
int __cxa_atexit(void (*)(), void*, void*);
Word (*harness_serve)(const char* name, const Word* arguments);
}

// On x86-64 and aarch64 any integer or pointer is passed as one word, and a dim3 as two. Words that the caller did
// not pass hold whatever was there, and runtime.py does not read them.
// WORDS(Word) declares 14 parameters, and WORDS() lists them.
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n
#define FORWARD(name)                                                \
  extern "C" Word forward_##name(WORDS(Word)) __asm__(#name);        \
  Word forward_##name(WORDS(Word)) {                                 \
    const Word arguments[] = {WORDS()};                              \
    return Py_IsInitialized() ? harness_serve(#name, arguments) : 0; \
  }

extern "C" {

// The linker sends an extension's own calls of these here.
int __wrap_atexit(void (*function)()) { return __cxa_atexit(function, nullptr, nullptr); }
void* __wrap_dlopen(const char* name, int flags) {
  const Word arguments[] = {Word(name)};
  return dlopen(name ? (const char*)harness_serve("library_path", arguments) : name, flags);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* device, int) {
  constexpr size_t lds_bytes = 160 << 10;
  *device = {};
  strcpy(device->name, "AMD Instinct MI355X");
  strcpy(device->gcnArchName, "gfx950:sramecc+:xnack-");
  device->major = 9;
  device->minor = 5;
  device->warpSize = 64;
  device->multiProcessorCount = 256;
  device->totalGlobalMem = 288ul << 30;
  device->l2CacheSize = 4 << 20;
  device->clockRate = 2400000;  // kHz
  device->maxThreadsPerBlock = 1024;
  device->maxThreadsPerMultiProcessor = 2048;
  device->sharedMemPerBlock = lds_bytes;
  device->sharedMemPerBlockOptin = lds_bytes;
  device->sharedMemPerMultiprocessor = lds_bytes;
  device->maxSharedMemoryPerMultiProcessor = lds_bytes;
  for (int& threads : device->maxThreadsDim) {
    threads = device->maxThreadsPerBlock;
  }
  device->maxGridSize[0] = INT32_MAX;
  device->maxGridSize[1] = 65536;
  device->maxGridSize[2] = 65536;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t which, int) {
  hipDeviceProp_t device;
  (void)hipGetDeviceProperties(&device, 0);
  const struct {
    hipDeviceAttribute_t which;
    int value;
  } attributes[] = {
      {hipDeviceAttributeWarpSize, device.warpSize},
      {hipDeviceAttributeMultiprocessorCount, device.multiProcessorCount},
      {hipDeviceAttributeMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {hipDeviceAttributeMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {hipDeviceAttributeMaxSharedMemoryPerBlock, int(device.sharedMemPerBlock)},
      {hipDeviceAttributeSharedMemPerBlockOptin, int(device.sharedMemPerBlock)},
      {hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, int(device.sharedMemPerBlock)},
      {hipDeviceAttributeL2CacheSize, device.l2CacheSize},
      {hipDeviceAttributeClockRate, device.clockRate},
      {hipDeviceAttributeComputeCapabilityMajor, device.major},
      {hipDeviceAttributeComputeCapabilityMinor, device.minor},
  };
  for (const auto& attribute : attributes) {
    if (attribute.which == which) {
      *value = attribute.value;
      return hipSuccess;
    }
  }
  // runtime.py has no function of this name, so it reports the name as unsupported.
  return hipError_t(harness_serve("this attribute of hipDeviceGetAttribute", nullptr));
}
}
