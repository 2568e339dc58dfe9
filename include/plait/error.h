// The exceptions that plait throws. Each message says what failed, with numbers, and the cure.
#pragma once
#include <stdexcept>
#include <string>
#include <utility>

#include "plait/export.h"

namespace plait {

class PLAIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An option that is unknown, malformed or out of range.
class PLAIT_API UsageError : public Error {
 public:
  using Error::Error;
};

// The engine has lost its device, or one of its processes, and can serve nothing more.
class PLAIT_API EngineFailure : public Error {
 public:
  using Error::Error;
};

// A request that cannot be served. Other requests are unaffected.
class PLAIT_API RequestError : public Error {
 public:
  static constexpr const char* kContextLengthExceeded = "context_length_exceeded";

  RequestError(std::string field, const std::string& message, std::string code = {})
      : Error(message), field_(std::move(field)), code_(std::move(code)) {}

  // The request field at fault, by its OpenAI name. Empty if no single field is.
  const std::string& field() const { return field_; }

  // OpenAI's code for the error, such as kContextLengthExceeded. Most errors have none.
  const std::string& code() const { return code_; }

 private:
  std::string field_;
  std::string code_;
};

}  // namespace plait
