#pragma once

#include "boxkiln/error.h"

namespace boxkiln {

/// The input was sound and the work was done, but the result is not as good as was asked.
class CheckFailure : public Error {
 public:
  explicit CheckFailure(const std::string& message) : Error(ErrorKind::unsupported, message) {}
};

}  // namespace boxkiln
