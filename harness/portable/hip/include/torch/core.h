// torch's dtypes, devices, options and checks.
#pragma once

#include "python.h"

namespace c10 {

#define HARNESS_TORCH_FLOAT16(Name, Native)                                  \
  struct Name {                                                              \
    HARNESS_FLOAT16(Name, Native, public, x)                                 \
    struct from_bits_t {};                                                   \
    static HARNESS_ANYWHERE constexpr from_bits_t from_bits() { return {}; } \
    HARNESS_ANYWHERE constexpr Name(uint16_t bits, from_bits_t) : x(bits) {} \
  };
HARNESS_TORCH_FLOAT16(BFloat16, __bf16)
HARNESS_TORCH_FLOAT16(Half, _Float16)
struct Float8_e4m3fn {
  uint8_t x;
};
struct Float8_e8m0fnu {
  uint8_t x;
};
struct Float4_e2m1fn_x2 {
  uint8_t val_;
};

// Applies X to each dtype's C++ type, its ScalarType, and its name in Python.
#define HARNESS_DTYPES(X)                                \
  X(uint8_t, Byte, uint8)                                \
  X(int8_t, Char, int8)                                  \
  X(int16_t, Short, int16)                               \
  X(int32_t, Int, int32)                                 \
  X(int64_t, Long, int64)                                \
  X(c10::Half, Half, float16)                            \
  X(float, Float, float32)                               \
  X(double, Double, float64)                             \
  X(bool, Bool, bool)                                    \
  X(c10::BFloat16, BFloat16, bfloat16)                   \
  X(uint16_t, UInt16, uint16)                            \
  X(uint32_t, UInt32, uint32)                            \
  X(uint64_t, UInt64, uint64)                            \
  X(c10::Float8_e4m3fn, Float8_e4m3fn, float8_e4m3fn)    \
  X(c10::Float8_e8m0fnu, Float8_e8m0fnu, float8_e8m0fnu) \
  X(c10::Float4_e2m1fn_x2, Float4_e2m1fn_x2, float4_e2m1fn_x2)

#define HARNESS_ENUMERATOR(Type, Name, python) Name,
enum class ScalarType : int8_t { HARNESS_DTYPES(HARNESS_ENUMERATOR) };
template <class T>
struct CppTypeToScalarType;
#define HARNESS_CONSTANT(Type, Name, python)       \
  constexpr ScalarType k##Name = ScalarType::Name; \
  template <>                                      \
  struct CppTypeToScalarType<Type> : std::integral_constant<ScalarType, k##Name> {};
HARNESS_DTYPES(HARNESS_CONSTANT)

// torch's other names for the same dtypes.
constexpr ScalarType kUInt8 = kByte;
constexpr ScalarType kInt8 = kChar;
constexpr ScalarType kInt16 = kShort;
constexpr ScalarType kInt32 = kInt;
constexpr ScalarType kInt64 = kLong;
constexpr ScalarType kFloat16 = kHalf;
constexpr ScalarType kFloat32 = kFloat;
constexpr ScalarType kFloat64 = kDouble;
constexpr ScalarType kU8 = kByte;
constexpr ScalarType kI8 = kChar;
constexpr ScalarType kI32 = kInt;
constexpr ScalarType kI64 = kLong;
constexpr ScalarType kF16 = kHalf;
constexpr ScalarType kF32 = kFloat;

const char* toString(ScalarType);
inline std::ostream& operator<<(std::ostream& out, ScalarType type) { return out << toString(type); }

enum class DeviceType : int8_t { CPU, CUDA, HIP };
constexpr DeviceType kCPU = DeviceType::CPU;
constexpr DeviceType kCUDA = DeviceType::CUDA;
constexpr DeviceType kHIP = DeviceType::HIP;
using DeviceIndex = int8_t;

// There is one GPU, so the index is dropped.
struct Device {
  Device(DeviceType type, DeviceIndex = 0) : kind(type) {}
  Device(const std::string& name) : kind(name == "cpu" ? kCPU : kCUDA) {}
  DeviceType type() const { return kind; }
  DeviceIndex index() const { return is_cpu() ? -1 : 0; }
  bool is_cuda() const { return kind == kCUDA; }
  bool is_cpu() const { return kind == kCPU; }
  bool operator==(Device other) const { return kind == other.kind; }
  bool operator!=(Device other) const { return kind != other.kind; }
  friend std::ostream& operator<<(std::ostream& out, Device device) {
    return out << (device.is_cpu() ? "cpu" : "cuda:0");
  }
  DeviceType kind;
};

enum Layout { kStrided };

struct TensorOptions {
  TensorOptions() = default;
  TensorOptions(ScalarType type) : type(type) {}
  TensorOptions(Device device) : place(device) {}
  TensorOptions(DeviceType device) : place(device) {}
  TensorOptions dtype(ScalarType to) const {
    auto copy = *this;
    copy.type = to;
    return copy;
  }
  TensorOptions device(Device to) const {
    auto copy = *this;
    copy.place = to;
    return copy;
  }
  TensorOptions device(DeviceType to, int) const { return device(to); }
  TensorOptions device(const char* name) const { return device(Device(name)); }
  TensorOptions requires_grad(bool) const { return *this; }
  TensorOptions layout(Layout) const { return *this; }
  ScalarType dtype() const { return type.value_or(kFloat); }
  Device device() const { return place.value_or(kCPU); }
  std::optional<ScalarType> type;
  std::optional<Device> place;
};
inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions device(Device device) { return device; }

// torch's ArrayRef is a view, but this one owns its elements.
template <class T>
struct ArrayRef : std::vector<T> {
  using std::vector<T>::vector;
  ArrayRef(const std::vector<T>& elements) : std::vector<T>(elements) {}
  std::vector<T> vec() const { return *this; }
  friend std::ostream& operator<<(std::ostream& out, const ArrayRef& array) {
    out << '[';
    for (size_t i = 0; i < array.size(); ++i) {
      out << (i ? ", " : "") << array[i];
    }
    return out << ']';
  }
};
inline size_t elementSize(ScalarType type) {
#define HARNESS_SIZE(Type, Name, python) sizeof(Type),
  return std::vector<size_t>{HARNESS_DTYPES(HARNESS_SIZE)}[int(type)];
}
using IntArrayRef = ArrayRef<int64_t>;
using std::nullopt;
using std::optional;

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Returns the parts as one string, as a stream would print them.
template <class... Parts>
std::string str(const Parts&... parts) {
  std::ostringstream out;
  ((out << parts), ...);
  return out.str();
}

// Returns the message of a failed TORCH_CHECK: the one that was given, or else torch's default.
inline std::string check_message(const char* condition, const std::string& given) {
  return given.empty() ? std::string("Expected ") + condition + " to be true, but got false." : given;
}

}  // namespace c10

#define TORCH_CHECK(condition, ...)                                                  \
  do {                                                                               \
    if (!(condition)) {                                                              \
      throw ::c10::Error(::c10::check_message(#condition, ::c10::str(__VA_ARGS__))); \
    }                                                                                \
  } while (0)
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 10
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT TORCH_CHECK
#define AT_ASSERTM TORCH_CHECK
#define AT_ERROR(...) throw ::c10::Error(::c10::str(__VA_ARGS__))
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK((a) == (b))
#define TORCH_WARN(...) void(std::cerr << ::c10::str(__VA_ARGS__) << '\n')
