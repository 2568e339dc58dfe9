// Reads the images of one request, in any protocol.
#pragma once
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "plait/chat.h"

namespace plait {
class Engine;
}

namespace plait::api {

class Fetches;

// What is wrong with an image is told only by finish(), because to a model that takes none, that is
// beside the point. So the messages are not to be used before that.
class ImageReader {
 public:
  ImageReader() = default;  // It fetches nothing.
  explicit ImageReader(Fetches* fetches) : fetches_(fetches) {}

  // `source` is a string: a data URL, bare base64, or a URL to fetch. Errors name `part`.
  std::optional<Image> read(const Field& part, const Field& source);
  void add(const Field& part, const Field& source, Message& message);  // After its text so far.

  void finish(const Engine& engine) const;           // Throws RequestError or FetchesPending.
  size_t body_bytes() const { return body_bytes_; }  // The sources took so much of the body.

 private:
  Fetches* fetches_ = nullptr;
  std::vector<std::string> fields_;
  std::exception_ptr first_fault_;
  bool is_pending_ = false;
  size_t body_bytes_ = 0;
};

// OpenAI's `detail`, which changes nothing: the model's processor decides the resolution.
void check_detail(const Field& detail);

}  // namespace plait::api
