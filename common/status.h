// Errors. Library boundaries return absl::Status; code behind a boundary may throw Error instead,
// which the boundary turns into a status with Catch().
//
// A message says what is wrong, where in the user's terms, and what to do. kInvalidArgument,
// kNotFound and kUnimplemented mean bad usage or input; every other code means the work failed.

#pragma once

#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

namespace ferry {

class Error : public std::runtime_error {
 public:
  Error(absl::StatusCode code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  absl::StatusCode code() const { return code_; }

 private:
  absl::StatusCode code_;
};

// Throws: the user's input is wrong.
template <typename... Args>
[[noreturn]] void Fail(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Error(absl::StatusCode::kInvalidArgument, absl::StrFormat(format, args...));
}

// Throws: the input is valid, but asks for something that TensorFerry cannot do.
template <typename... Args>
[[noreturn]] void Unsupported(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Error(absl::StatusCode::kUnimplemented, absl::StrFormat(format, args...));
}

// Throws: an invariant of our own is broken.
template <typename... Args>
[[noreturn]] void Bug(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Error(absl::StatusCode::kInternal, "internal error: " + absl::StrFormat(format, args...));
}

// Returns what `body` returns, or the status of what it throws.
template <typename Body, typename Result = std::invoke_result_t<Body>>
std::conditional_t<std::is_void_v<Result>, absl::Status, absl::StatusOr<Result>> Catch(Body body) {
  try {
    if constexpr (std::is_void_v<Result>) {
      body();
      return absl::OkStatus();
    } else {
      return body();
    }
  } catch (const Error& error) {
    return absl::Status(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(std::string("internal error: ") + error.what());
  }
}

// The reverse of Catch().
inline void OrThrow(const absl::Status& status) {
  if (!status.ok()) throw Error(status.code(), std::string(status.message()));
}
template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  OrThrow(result.status());
  return *std::move(result);
}

}  // namespace ferry

#define FERRY_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                     \
    if (absl::Status ferry_status = (expression); !ferry_status.ok()) return ferry_status; \
  } while (false)

#define FERRY_ASSIGN_OR_RETURN(target, expression) \
  FERRY_ASSIGN_OR_RETURN_AS(FERRY_JOIN(ferry_result_, __LINE__), target, expression)

#define FERRY_JOIN_TOKENS(a, b) a##b
#define FERRY_JOIN(a, b) FERRY_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FERRY_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
