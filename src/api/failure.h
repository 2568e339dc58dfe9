// Why a request failed, before a protocol has put it in its own shape and words.
#pragma once
#include <exception>
#include <string>

namespace plait::api {

struct Failure {
  int status = 500;  // HTTP's.
  std::string message;
  std::string field;  // These two are as in RequestError, and may be empty.
  std::string code;

  std::string note() const;  // Says what may go in the log: the message may quote the request.
};

Failure failure_of(const std::exception_ptr& error);

}  // namespace plait::api
