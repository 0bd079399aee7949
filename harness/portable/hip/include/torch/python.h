// Python objects, through the few functions of CPython's stable ABI that we need. Declaring them here spares users
// Python's development headers.
#pragma once

#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace harness::python {

// A counted reference to a Python object.
class Object {
 public:
  Object() = default;  // None
  Object(const Object&);
  Object& operator=(Object other) {
    std::swap(raw, other.raw);
    return *this;
  }
  ~Object();

  bool is_none() const { return !raw; }
  long long integer() const;
  double real() const;
  std::string text() const;  // of a str, or of bytes
  std::vector<Object> items() const;

  void* raw = nullptr;  // the PyObject, or null for None
};

// py::bytes, as a parameter of a bound function.
struct Bytes {
  operator std::string() const { return content; }
  std::string content;
};

// These make new Python objects.
Object integer(long long);
Object real(double);
Object boolean(bool);
Object text(const std::string&);
Object tuple(const std::vector<Object>&);

// A Python exception on its way through C++.
struct Error : std::runtime_error {
  Error(const std::string& message, Object exception) : std::runtime_error(message), exception(exception) {}
  Object exception;
};

// Calls a method of bridge.py's Bridge.
Object call(const char* method, std::initializer_list<Object> arguments = {});

}  // namespace harness::python
