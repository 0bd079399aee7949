// The parts of at::Tensor that need not be compiled with every source.

#include "python.cpp"

namespace harness {
namespace {

#define HARNESS_PYTHON_NAME(Type, Name, python) #python,
#define HARNESS_CPP_NAME(Type, Name, python) #Name,
const std::string python_dtypes[] = {HARNESS_DTYPES(HARNESS_PYTHON_NAME)};
const char* const cpp_dtypes[] = {HARNESS_DTYPES(HARNESS_CPP_NAME)};

template <class Items>
python::Object tuple_of(const Items& items) {
  std::vector<python::Object> values;
  for (const auto& item : items) {
    values.push_back(Argument(item).value);
  }
  return python::tuple(values);
}

// Returns the arguments as a tuple, without those that were left out at the end. An empty argument before the end was
// written {}, which is an empty list.
python::Object given_arguments(std::initializer_list<Argument> arguments) {
  auto end = arguments.end();
  while (end != arguments.begin() && !end[-1].given) {
    --end;
  }
  std::vector<python::Object> values;
  for (auto argument = arguments.begin(); argument != end; ++argument) {
    values.push_back(argument->given ? argument->value : python::tuple({}));
  }
  return python::tuple(values);
}

// Returns the bridge's form of the options. What they do not set is None.
python::Object options_to_python(const c10::TensorOptions& options) {
  python::Object dtype;
  python::Object on_gpu;
  if (options.type) {
    dtype = python::text(python_dtypes[int(*options.type)]);
  }
  if (options.place) {
    on_gpu = python::boolean(!options.place->is_cpu());
  }
  return python::call("options", {dtype, on_gpu});
}

}  // namespace

Argument::Argument(const at::Tensor& tensor) : value(tensor.handle) {}
Argument::Argument(std::initializer_list<Argument> items) : value(tuple_of(items)) {}
Argument::Argument(const std::vector<int64_t>& items) : value(tuple_of(items)) {}
Argument::Argument(const std::vector<at::Tensor>& items) : value(tuple_of(items)) {}
Argument::Argument(const c10::TensorOptions& options) : value(options_to_python(options)) {}

at::Tensor operate(const char* kind, const char* name, std::initializer_list<Argument> arguments) {
  return {python::call(kind, {python::text(name), given_arguments(arguments)})};
}

c10::ScalarType scalar_type(const python::Object& dtype) {
  std::vector<python::Object> known;
  for (const std::string& name : python_dtypes) {
    known.push_back(python::text(name));
  }
  return c10::ScalarType(python::call("dtype_index", {dtype, python::tuple(known)}).integer());
}

}  // namespace harness

const char* c10::toString(ScalarType type) { return harness::cpp_dtypes[int(type)]; }

namespace at {

harness::python::Object Tensor::ask(const char* name, harness::Argument argument) const {
  TORCH_CHECK(defined(), name, "() of an undefined tensor");
  return harness::operate("method", name, {*this, argument}).handle;
}

IntArrayRef Tensor::sizes() const { return harness::from_python<IntArrayRef>(ask("size")); }
IntArrayRef Tensor::strides() const { return harness::from_python<IntArrayRef>(ask("stride")); }
ScalarType Tensor::scalar_type() const { return harness::scalar_type(ask("dtype")); }
Device Tensor::device() const { return harness::python::call("on_gpu", {handle}).integer() ? kCUDA : kCPU; }
void* Tensor::data_ptr() const { return reinterpret_cast<void*>(query("data_ptr")); }

}  // namespace at
