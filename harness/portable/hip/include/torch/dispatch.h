// AT_DISPATCH_*: run a lambda with `scalar_t` set to the C++ type of a dtype.
#pragma once

#include "core.h"

namespace harness {

template <c10::ScalarType>
struct CppType;
#define HARNESS_CPP_TYPE(Type, Name, python) \
  template <>                                \
  struct CppType<c10::ScalarType::Name> {    \
    using type = Type;                       \
  };
HARNESS_DTYPES(HARNESS_CPP_TYPE)
#undef HARNESS_CPP_TYPE

}  // namespace harness

#define AT_DISPATCH_SWITCH(dtype, name, ...)                                 \
  [&] {                                                                      \
    const ::c10::ScalarType harness_dtype = dtype;                           \
    switch (harness_dtype) {                                                 \
      __VA_ARGS__                                                            \
      default:                                                               \
        AT_ERROR('"', name, "\" not implemented for '", harness_dtype, "'"); \
    }                                                                        \
  }()
#define AT_DISPATCH_CASE(dtype, ...)                                            \
  case dtype: {                                                                 \
    using scalar_t [[maybe_unused]] = typename ::harness::CppType<dtype>::type; \
    return __VA_ARGS__();                                                       \
  }

#define AT_DISPATCH_CASE_FLOATING_TYPES(...)    \
  AT_DISPATCH_CASE(::c10::kDouble, __VA_ARGS__) \
  AT_DISPATCH_CASE(::c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(::c10::kHalf, __VA_ARGS__)        \
  AT_DISPATCH_CASE(::c10::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)   \
  AT_DISPATCH_CASE(::c10::kByte, __VA_ARGS__)  \
  AT_DISPATCH_CASE(::c10::kChar, __VA_ARGS__)  \
  AT_DISPATCH_CASE(::c10::kShort, __VA_ARGS__) \
  AT_DISPATCH_CASE(::c10::kInt, __VA_ARGS__)   \
  AT_DISPATCH_CASE(::c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...)        \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) \
  AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

// These dispatch on a family of types, and on none to three more. clang-format cannot lay out cases as arguments.
// clang-format off
#define HARNESS_DISPATCH0(FAMILY, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name,                   \
    FAMILY(__VA_ARGS__))
#define HARNESS_DISPATCH1(FAMILY, a, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name,                      \
    FAMILY(__VA_ARGS__)                                \
    AT_DISPATCH_CASE(a, __VA_ARGS__))
#define HARNESS_DISPATCH2(FAMILY, a, b, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name,                         \
    FAMILY(__VA_ARGS__)                                   \
    AT_DISPATCH_CASE(a, __VA_ARGS__)                      \
    AT_DISPATCH_CASE(b, __VA_ARGS__))
#define HARNESS_DISPATCH3(FAMILY, a, b, c, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name,                            \
    FAMILY(__VA_ARGS__)                                      \
    AT_DISPATCH_CASE(a, __VA_ARGS__)                         \
    AT_DISPATCH_CASE(b, __VA_ARGS__)                         \
    AT_DISPATCH_CASE(c, __VA_ARGS__))
// clang-format on

#define AT_DISPATCH_FLOATING_TYPES(...) HARNESS_DISPATCH0(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) HARNESS_DISPATCH1(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) HARNESS_DISPATCH2(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) HARNESS_DISPATCH3(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(::c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) HARNESS_DISPATCH0(AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) HARNESS_DISPATCH0(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) HARNESS_DISPATCH1(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) HARNESS_DISPATCH0(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) HARNESS_DISPATCH1(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) HARNESS_DISPATCH2(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) HARNESS_DISPATCH3(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
