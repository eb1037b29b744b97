#include <cxxabi.h>

#include <exception>

/// New in GCC 14's runtime, and the one thing there that conda-forge's libraries need.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
