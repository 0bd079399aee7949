// Calls between an extension and bridge.py.

// The functions of CPython's stable ABI that we use. Each void* is a PyObject*.
extern "C" {
extern char _Py_NoneStruct;
int Py_IsInitialized();
void Py_IncRef(void*);
void Py_DecRef(void*);
int PyGILState_Ensure();
void PyGILState_Release(int);
void* PyBool_FromLong(long);
void* PyLong_FromLongLong(long long);
unsigned long long PyLong_AsUnsignedLongLongMask(void*);
void* PyFloat_FromDouble(double);
double PyFloat_AsDouble(void*);
void* PyUnicode_DecodeUTF8(const char*, ssize_t, const char* errors);
int PyBytes_AsStringAndSize(void*, char**, ssize_t*);
void* PyTuple_New(ssize_t);
int PyTuple_SetItem(void*, ssize_t, void*);
ssize_t PySequence_Size(void*);
void* PySequence_GetItem(void*, ssize_t);
void* PyObject_Str(void*);
void* PyObject_GetAttrString(void*, const char*);
void* PyObject_CallObject(void*, void*);
void* PyErr_Occurred();
void PyErr_Fetch(void**, void**, void**);
void PyErr_NormalizeException(void**, void**, void**);
}

namespace harness::python {
namespace {

void* bridge;  // bridge.py's Bridge

// Holds the interpreter's lock. ctypes lets go of that lock when a source calls the library itself.
struct Locked {
  int before = PyGILState_Ensure();
  ~Locked() { PyGILState_Release(before); }
};

void* pointer(const Object& object) { return object.raw ? object.raw : &_Py_NoneStruct; }
void* new_reference(const Object& object) {
  Py_IncRef(pointer(object));
  return pointer(object);
}

void throw_pending();

// Takes over a new reference.
Object own(void* raw) {
  if (!raw) {
    throw_pending();
  }
  Object object;
  if (raw == &_Py_NoneStruct) {
    Py_DecRef(raw);
  } else {
    object.raw = raw;
  }
  return object;
}

// Throws Python's pending exception, if there is one.
void throw_pending() {
  if (!PyErr_Occurred()) {
    return;
  }
  void* type;
  void* value;
  void* traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_DecRef(type);
  Py_DecRef(traceback);
  Object exception = own(value);
  throw Error(own(PyObject_Str(value)).text(), exception);
}

// Returns the result of a call into Python, unless that call has raised.
template <class T>
T checked(T value) {
  throw_pending();
  return value;
}

// Returns the modules and operator libraries that the extension has registered.
auto& definitions() {
  static std::vector<std::pair<const char*, void (*)(Module&)>> all;
  return all;
}

// Runs the action, and returns (result, None), or (None, an exception or the message of one).
template <class Action>
void* outcome(Action action) {
  try {
    return new_reference(tuple({action(), {}}));
  } catch (const Error& error) {
    return new_reference(tuple({{}, error.exception}));
  } catch (const std::exception& error) {
    return new_reference(tuple({{}, text(error.what())}));
  }
}

}  // namespace

Object::Object(const Object& other) : raw(other.raw) { Py_IncRef(raw); }

// A static tensor outlives the interpreter, and then has nothing to release.
Object::~Object() {
  if (!raw || !Py_IsInitialized()) {
    return;
  }
  Locked locked;
  Py_DecRef(raw);
}

long long Object::integer() const { return checked(PyLong_AsUnsignedLongLongMask(pointer(*this))); }
double Object::real() const { return checked(PyFloat_AsDouble(pointer(*this))); }

std::string Object::text() const {
  char* start;
  ssize_t size;
  Object bytes = call("encode", {*this});
  checked(PyBytes_AsStringAndSize(bytes.raw, &start, &size));
  return {start, size_t(size)};
}

std::vector<Object> Object::items() const {
  std::vector<Object> items(checked(PySequence_Size(pointer(*this))));
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = own(PySequence_GetItem(raw, i));
  }
  return items;
}

Object integer(long long value) { return own(PyLong_FromLongLong(value)); }
Object real(double value) { return own(PyFloat_FromDouble(value)); }
Object boolean(bool value) { return own(PyBool_FromLong(value)); }
Object text(const std::string& value) { return own(PyUnicode_DecodeUTF8(value.data(), value.size(), "replace")); }

Object tuple(const std::vector<Object>& items) {
  Object result = own(PyTuple_New(items.size()));
  for (size_t i = 0; i < items.size(); ++i) {
    PyTuple_SetItem(result.raw, i, new_reference(items[i]));
  }
  return result;
}

Object call(const char* method, std::initializer_list<Object> arguments) {
  Locked locked;
  Object function = own(PyObject_GetAttrString(bridge, method));
  return own(PyObject_CallObject(function.raw, tuple(arguments).raw));
}

// Python calls this once it has loaded the extension, which then defines its functions through the bridge.
extern "C" __attribute__((visibility("default"))) void* harness_connect(void* to) {
  bridge = to;
  Py_IncRef(bridge);
  return outcome([] {
    for (auto [library, define] : definitions()) {
      Module module(library);
      define(module);
    }
    return Object();
  });
}

// Python calls a bound function through this.
extern "C" __attribute__((visibility("default"))) void* harness_invoke(const Bound* function, void* arguments) {
  Py_IncRef(arguments);
  return outcome([&] { return (*function)(own(arguments).items()); });
}

}  // namespace harness::python

int harness::register_definitions(const char* library, void (*define)(Module&)) {
  python::definitions().emplace_back(library, define);
  return 0;
}
