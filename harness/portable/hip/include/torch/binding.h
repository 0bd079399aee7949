// PYBIND11_MODULE and TORCH_LIBRARY, for functions of tensors, numbers, strings and containers of those.
#pragma once

#include "tensor.h"

namespace harness {

// Whether T is an instance of a template, as std::vector<int> is of std::vector.
template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Parts>
constexpr bool is_a<Template<Parts...>, Template> = true;
template <class T>
constexpr bool is_list = is_a<T, std::vector> || is_a<T, c10::ArrayRef>;

// Converts an argument from Python. As in pybind11, a value of the wrong kind or out of range is a TypeError.
template <class T>
T from_python(const python::Object& value) {
  using python::call;
  using python::text;
  if constexpr (std::is_same_v<T, at::Tensor>) {
    return {call("expect", {value, text("Tensor")})};
  } else if constexpr (std::is_same_v<T, c10::ScalarType>) {
    return scalar_type(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.text();
  } else if constexpr (std::is_same_v<T, python::Bytes>) {
    return {value.text()};
  } else if constexpr (std::is_same_v<T, bool>) {
    return call("expect", {value, text("bool")}).integer();
  } else if constexpr (std::is_floating_point_v<T>) {
    return value.real();
  } else if constexpr (std::is_integral_v<T>) {
    return call("expect_integer", {value, python::integer(sizeof(T)), python::boolean(std::is_signed_v<T>)}).integer();
  } else if constexpr (is_a<T, std::optional>) {
    return value.is_none() ? T() : from_python<typename T::value_type>(value);
  } else {
    static_assert(is_list<T>, "a bound function with this type of parameter");
    T list;
    for (const auto& item : value.items()) {
      list.push_back(from_python<typename T::value_type>(item));
    }
    return list;
  }
}

// Converts a result to Python.
template <class T>
python::Object to_python(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return python::text(value);
  } else if constexpr (is_a<T, std::optional>) {
    return value ? to_python(*value) : python::Object();
  } else if constexpr (is_a<T, std::tuple> || is_a<T, std::pair>) {
    return std::apply([](const auto&... parts) { return python::tuple({to_python(parts)...}); }, value);
  } else if constexpr (is_list<T>) {
    std::vector<python::Object> items;
    for (const auto& item : value) {
      items.push_back(to_python(item));
    }
    return python::call("list_of", {python::tuple(items)});
  } else {
    return Argument(value).value;
  }
}

// A function that Python can call, with its arguments and its result as Python's objects.
using Bound = std::function<python::Object(const std::vector<python::Object>&)>;

template <class Result, class... Parameters, size_t... Index>
python::Object invoke(const std::function<Result(Parameters...)>& function, const std::vector<python::Object>& given,
                      std::index_sequence<Index...>) {
  std::tuple<std::decay_t<Parameters>...> values{from_python<std::decay_t<Parameters>>(given[Index])...};
  if constexpr (std::is_void_v<Result>) {
    std::apply(function, values);
    return python::Object();
  } else {
    return to_python(std::apply(function, values));
  }
}

// py::arg("name"), or with a default value, py::arg("name") = value.
struct Keyword {
  explicit Keyword(const char* name) : name(name) {}
  template <class T>
  Keyword operator=(const T& value) {
    initial = {to_python(value)};
    return *this;
  }
  const char* name;
  std::vector<python::Object> initial;  // the default value, if there is one
};

// What the `m` of PYBIND11_MODULE and TORCH_LIBRARY is. It hands each function to bridge.py.
class Module {
 public:
  // An operator library has a name. An extension's own module has none.
  Module(const char* library) : library(library) {}

  template <class Function, class... Extras>
  Module& def(const char* name, Function function, const Extras&... extras) {
    std::vector<python::Object> keywords;
    (note_keyword(keywords, extras), ...);
    return bind(name, std::function(function), keywords);
  }
  // An operator's schema is not needed, as its function has the types.
  Module& def(const char*) { return *this; }
  template <class Function>
  Module& impl(const char* name, Function function) {
    return def(name, function);
  }
  template <class Function>
  Module& impl(const char* name, c10::DeviceType, Function function) {
    return def(name, function);
  }
  std::string& doc() { return documentation; }

 private:
  template <class Result, class... Parameters>
  Module& bind(const char* name, std::function<Result(Parameters...)> function,
               const std::vector<python::Object>& keywords) {
    auto bound =
        new Bound([=](const auto& given) { return invoke(function, given, std::index_sequence_for<Parameters...>()); });
    python::call("define",
                 {python::text(library), python::text(name), python::integer(reinterpret_cast<intptr_t>(bound)),
                  python::integer(sizeof...(Parameters)), python::tuple(keywords)});
    return *this;
  }
  static void note_keyword(std::vector<python::Object>& keywords, const Keyword& keyword) {
    keywords.push_back(python::tuple({python::text(keyword.name), python::tuple(keyword.initial)}));
  }
  // A docstring or a call guard is ignored.
  static void note_keyword(std::vector<python::Object>&, const char*) {}

  std::string library;
  std::string documentation;
};

// Keeps `define` to be run once Python has loaded the library. The result lets a static variable's initialiser call it.
int register_definitions(const char* library, void (*define)(Module&));

}  // namespace harness

namespace pybind11 {
using arg = harness::Keyword;
using bytes = harness::python::Bytes;
using module = harness::Module;
using module_ = harness::Module;
struct gil_scoped_release {};
template <class>
const char* call_guard() {
  return "";
}
}  // namespace pybind11
namespace py = pybind11;

#define HARNESS_DEFINITIONS(library, function, m)                                      \
  static void function(harness::Module&);                                              \
  static int function##_registered = harness::register_definitions(library, function); \
  static void function(harness::Module& m)
// As with pybind11, a second module in one extension fails to link.
#define PYBIND11_MODULE(name, m)        \
  int PYBIND11_MODULE_of_the_extension; \
  HARNESS_DEFINITIONS("", harness_module, m)
#define TORCH_LIBRARY(name, m) HARNESS_DEFINITIONS(#name, harness_library_##name, m)
#define TORCH_LIBRARY_FRAGMENT TORCH_LIBRARY
#define TORCH_LIBRARY_IMPL(name, key, m) HARNESS_DEFINITIONS(#name, harness_library_##name##_##key, m)
#define TORCH_FN(function) function
