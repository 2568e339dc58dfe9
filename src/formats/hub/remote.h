// The hub's side of one repository: which files it has, and their bytes.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/partial_file.h"
#include "formats/hub/http.h"
#include "formats/hub/listing.h"
#include "formats/hub/retry.h"

namespace plait::formats::hub {

struct RemoteFile {
  std::string name;
  bool exists = false;
  std::string commit;    // For an absent file, this is empty unless the hub confirms the absence.
  std::string checksum;  // It is empty if the server gives none.
  std::optional<std::int64_t> bytes;
};

// Every method tries again after a fault that may pass, and throws an Error once it gives up.
class Remote {
 public:
  Remote(std::string name, const Settings& settings);

  RemoteFile describe(std::string_view file, std::string_view revision);

  // These two use the hub's API. They give nothing if it refuses, as some mirrors always do.
  std::string find_commit(std::string_view revision);
  std::optional<Listing> list(std::string_view commit);

  // Continues from what `partial` holds, until it holds the whole file with the right checksum.
  void download(const RemoteFile& file, PartialFile& partial);

  // Reads a range of the file, which no checksum covers.
  void read(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out);

 private:
  struct Page {
    std::string body;
    std::string next_url;
  };

  std::string url_of(std::string_view file, std::string_view revision) const;
  Response exchange(Request request);
  Response follow(Request request, const std::function<bool(const Response&)>& is_enough = {});
  bool wait_to_retry(Backoff& backoff, const NetworkError& error);
  template <class Action>
  auto with_retries(std::string_view what, const Action& action);
  [[noreturn]] void explain(const Response& refusal, std::string_view file,
                            std::string_view revision) const;

  RemoteFile describe_once(std::string_view file, std::string_view revision);
  std::optional<Page> ask_api(const std::string& url);
  void download_once(const RemoteFile& file, PartialFile& partial);
  void read_once(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out);

  std::string name_;
  Settings settings_;
  HttpClient http_;
  bool has_answered_ = false;
  bool is_unreachable_ = false;  // It never answered, through a whole round of tries.
  bool has_warned_of_token_ = false;
};

}  // namespace plait::formats::hub
