// One model on the hub: what its files are, and their bytes.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/partial_file.h"
#include "formats/hub/http.h"

namespace plait::formats::hub {

struct RemoteFile {
  std::string name;
  bool exists = false;
  std::string commit;  // A SHA-1. Of an absent file: empty unless the hub vouches for the absence.
  std::string checksum;  // Empty if the server gives none.
  std::optional<std::int64_t> bytes;
};

class Remote {
 public:
  enum class Patience { full, brief };  // Brief: one short try.

  Remote(std::string name, const Settings& settings);

  RemoteFile describe(std::string_view file, std::string_view revision, Patience patience);

  // Continues from what `partial` holds, until it holds the file and the checksum agrees.
  void download(const RemoteFile& file, PartialFile& partial);

  // A stretch of the file, which no checksum covers.
  void read(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out);

 private:
  std::string url_of(std::string_view file, std::string_view revision) const;
  RemoteFile describe_once(std::string_view file, std::string_view revision,
                           std::chrono::seconds timeout);
  void download_once(const RemoteFile& file, PartialFile& partial);
  void read_once(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out);
  Response follow(Request request, const std::function<bool(const Response&)>& is_enough);
  [[noreturn]] void explain(const Response& refusal, std::string_view file) const;

  std::string name_;
  Settings settings_;
  HttpClient http_;
};

}  // namespace plait::formats::hub
