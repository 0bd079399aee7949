// at::Tensor as a handle on a Python tensor, whose methods do the work. Unlike torch's own headers, this compiles in
// a moment, suits any build of torch, and lets a tensor on the CPU say that it is on the GPU.
#pragma once

#include "accessor.h"

namespace at {
using namespace c10;
class Tensor;
}  // namespace at

namespace harness {

template <class T>
python::Object number_to_python(T number) {
  if constexpr (std::is_same_v<T, bool>) {
    return python::boolean(number);
  } else if constexpr (std::is_integral_v<T>) {
    return python::integer(number);
  } else {
    return python::real(number);
  }
}

// Anything that an operator takes, as a Python object. One that is made from nothing was not given.
struct Argument {
  Argument() : given(false) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(T number) : value(number_to_python(number)) {}
  Argument(python::Object value) : value(value) {}
  Argument(std::nullopt_t) {}
  Argument(const char* text) : value(python::text(text)) {}
  Argument(const at::Tensor&);
  Argument(const c10::TensorOptions&);
  Argument(c10::ScalarType type) : Argument(c10::TensorOptions(type)) {}
  Argument(c10::Device device) : Argument(c10::TensorOptions(device)) {}
  Argument(c10::DeviceType device) : Argument(c10::TensorOptions(device)) {}
  Argument(std::initializer_list<Argument>);
  Argument(const std::vector<int64_t>&);
  Argument(const std::vector<at::Tensor>&);

  python::Object value;
  bool given = true;
};

// Calls one of torch's operators by its name. `kind` is "method" or "function".
at::Tensor operate(const char* kind, const char* name, std::initializer_list<Argument>);
c10::ScalarType scalar_type(const python::Object& dtype);

}  // namespace harness

// Every operator takes up to four arguments of any type, and torch checks them.
#define HARNESS_PARAMETERS \
  harness::Argument a = {}, harness::Argument b = {}, harness::Argument c = {}, harness::Argument d = {}

// These lists apply X to the operators that are both methods and functions, only methods, and only functions.
#define HARNESS_OPERATORS(X) \
  X(abs)                     \
  X(add)                     \
  X(amax)                    \
  X(as_strided)              \
  X(bmm)                     \
  X(clamp)                   \
  X(clone)                   \
  X(div)                     \
  X(exp)                     \
  X(flatten)                 \
  X(index_select)            \
  X(log)                     \
  X(matmul)                  \
  X(mean)                    \
  X(mm)                      \
  X(mul)                     \
  X(narrow)                  \
  X(permute)                 \
  X(relu)                    \
  X(repeat_interleave)       \
  X(reshape)                 \
  X(select)                  \
  X(sigmoid)                 \
  X(softmax)                 \
  X(sqrt)                    \
  X(squeeze)                 \
  X(sub)                     \
  X(sum)                     \
  X(t)                       \
  X(tanh)                    \
  X(transpose)               \
  X(unsqueeze)

#define HARNESS_METHODS(X) \
  X(add_)                  \
  X(contiguous)            \
  X(copy_)                 \
  X(detach)                \
  X(expand)                \
  X(fill_)                 \
  X(index)                 \
  X(index_put_)            \
  X(mul_)                  \
  X(new_empty)             \
  X(new_full)              \
  X(new_zeros)             \
  X(repeat)                \
  X(resize_)               \
  X(slice)                 \
  X(to)                    \
  X(view)                  \
  X(view_as)               \
  X(zero_)

#define HARNESS_FUNCTIONS(X) \
  X(arange)                  \
  X(cat)                     \
  X(constant_pad_nd)         \
  X(empty)                   \
  X(empty_like)              \
  X(empty_strided)           \
  X(full)                    \
  X(full_like)               \
  X(ones)                    \
  X(ones_like)               \
  X(stack)                   \
  X(tensor)                  \
  X(zeros)                   \
  X(zeros_like)

namespace at {

class Tensor {
 public:
  harness::python::Object handle;

  bool defined() const { return !handle.is_none(); }
  IntArrayRef sizes() const;
  IntArrayRef strides() const;
  int64_t size(int64_t axis) const { return query("size", axis); }
  int64_t stride(int64_t axis) const { return query("stride", axis); }
  int64_t dim() const { return query("dim"); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const { return query("numel"); }
  int64_t element_size() const { return query("element_size"); }
  int64_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  int64_t storage_offset() const { return query("storage_offset"); }
  int64_t _version() const { return query("_version"); }
  bool is_contiguous() const { return query("is_contiguous"); }
  bool is_floating_point() const { return query("is_floating_point"); }
  bool is_same(const Tensor& other) const { return handle.raw == other.handle.raw; }
  void reset() { handle = {}; }

  ScalarType scalar_type() const;
  ScalarType dtype() const { return scalar_type(); }
  Device device() const;
  bool is_cuda() const { return device().is_cuda(); }
  DeviceIndex get_device() const { return device().index(); }
  TensorOptions options() const { return TensorOptions(dtype()).device(device()); }

  void* data_ptr() const;
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T>
  T* data_ptr() const {
    constexpr ScalarType expected = c10::CppTypeToScalarType<std::remove_const_t<T>>::value;
    TORCH_CHECK(dtype() == expected, "expected scalar type ", expected, " but found ", dtype());
    return static_cast<T*>(data_ptr());
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  const T* const_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor32() const {
    return packed<T, N, Traits, int32_t>();
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor64() const {
    return packed<T, N, Traits, int64_t>();
  }
  template <class T>
  T item() const {
    return std::is_integral_v<T> ? T(query("item")) : T(ask("item").real());
  }

#define HARNESS_METHOD(name) \
  Tensor name(HARNESS_PARAMETERS) const { return harness::operate("method", #name, {*this, a, b, c, d}); }
  HARNESS_OPERATORS(HARNESS_METHOD)
  HARNESS_METHODS(HARNESS_METHOD)
#undef HARNESS_METHOD
  Tensor toType(ScalarType type) const { return to(type); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return to(kCUDA); }
  Tensor operator[](int64_t row) const { return select(0, row); }
  Tensor operator+(harness::Argument other) const { return add(other); }
  Tensor operator-(harness::Argument other) const { return sub(other); }
  Tensor operator*(harness::Argument other) const { return mul(other); }
  Tensor operator/(harness::Argument other) const { return div(other); }

 private:
  template <class T, size_t N, template <class> class Traits, class Index>
  auto packed() const {
    TORCH_CHECK(dim() == int64_t(N), "the accessor expects ", N, " dimensions, and the tensor has ", dim());
    GenericPackedTensorAccessor<T, N, Traits, Index> accessor{data_ptr<T>(), {}, {}};
    for (size_t axis = 0; axis < N; ++axis) {
      accessor.sizes_[axis] = size(axis);
      accessor.strides_[axis] = stride(axis);
    }
    return accessor;
  }

  // These call a method of the Python tensor, or read an attribute. `query` is for one that gives an integer.
  harness::python::Object ask(const char* name, harness::Argument = {}) const;
  int64_t query(const char* name, harness::Argument argument = {}) const { return ask(name, argument).integer(); }
};

#define HARNESS_FUNCTION(name) \
  inline Tensor name(HARNESS_PARAMETERS) { return harness::operate("function", #name, {a, b, c, d}); }
HARNESS_OPERATORS(HARNESS_FUNCTION)
HARNESS_FUNCTIONS(HARNESS_FUNCTION)
#undef HARNESS_FUNCTION

inline Tensor from_blob(void* data, harness::Argument sizes, TensorOptions options = {}) {
  return harness::operate("function", "from_blob", {reinterpret_cast<intptr_t>(data), sizes, options});
}

namespace indexing {

constexpr std::nullopt_t None = std::nullopt;
constexpr struct {
  operator harness::Argument() const { return harness::python::call("ellipsis"); }
} Ellipsis{};
inline harness::Argument Slice(harness::Argument start = {}, harness::Argument stop = {}, harness::Argument step = {}) {
  return harness::python::call("slice_of", {start.value, stop.value, step.value});
}

}  // namespace indexing
}  // namespace at

namespace torch {
using namespace at;
}
