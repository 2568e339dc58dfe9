#include "formats/hub/remote.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/units.h"
#include "formats/hub/checksum.h"

namespace plait::formats::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxTries = 4;  // In a row that bring nothing new.
constexpr int kMaxBadCopies = 2;
constexpr std::chrono::seconds kBriefTimeout(3);

// Waits before the next try, or returns false if there is to be none.
bool back_off(int failures) {
  if (failures >= kMaxTries) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(125 << failures));
  return true;
}

std::optional<std::int64_t> parse_size(std::string_view text) {
  std::int64_t size = -1;
  std::from_chars(text.data(), text.data() + text.size(), size);
  return size >= 0 ? std::optional(size) : std::nullopt;
}

std::string checksum_in(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return is_checksum(etag) ? etag : "";
}

// Redirects carry the facts about a large file. Its storage has ETags of another kind.
void learn(const Response& response, RemoteFile& file) {
  const std::string commit = response.header("x-repo-commit");
  if (file.commit.empty() && is_sha1(commit)) file.commit = commit;
  if (file.checksum.empty()) file.checksum = checksum_in(response.header("x-linked-etag"));
  if (!file.bytes) file.bytes = parse_size(response.header("x-linked-size"));
  if (!response.succeeded()) return;
  if (file.checksum.empty()) file.checksum = checksum_in(response.header("etag"));
  if (!file.bytes) file.bytes = parse_size(response.header("content-length"));
}

// A server may ignore the range and send everything.
bool starts_at(const Response& response, std::int64_t first_byte) {
  return response.header("content-range").starts_with(fmt::format("bytes {}-", first_byte));
}

void check_disk_space(const RemoteFile& file, const PartialFile& partial) {
  std::error_code error;
  const auto free =
      static_cast<std::int64_t>(std::filesystem::space(partial.path(), error).available);
  const std::int64_t needed = file.bytes.value_or(0) - partial.size();
  if (!error && free > 0 && needed > free) {
    fail("{} needs {} more, and {} has {} free. Make room, or set HF_HOME to another disk.",
         file.name, format_bytes(needed), partial.path().parent_path().string(),
         format_bytes(free));
  }
}

}  // namespace

Remote::Remote(std::string name, const Settings& settings)
    : name_(std::move(name)), settings_(settings), http_(settings) {}

std::string Remote::url_of(std::string_view file, std::string_view revision) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, revision, escape_path(file));
}

Response Remote::follow(Request request, const std::function<bool(const Response&)>& is_enough) {
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    Response response = http_.exchange(request);
    if (is_enough(response) || response.redirect.empty()) return response;
    request.url = response.redirect;
  }
  fail("Cannot download {}: {} redirects more than {} times.", name_, settings_.endpoint,
       kMaxRedirects);
}

void Remote::explain(const Response& refusal, std::string_view file) const {
  const std::string code = refusal.header("x-error-code");
  const std::string_view token_advice = settings_.token.empty()
                                            ? "set HF_TOKEN to the token of an account with access"
                                            : "check that the token in HF_TOKEN has access";
  if (code == "GatedRepo") {
    fail("{0} is gated. Accept its terms at {1}/{0}, and {2}.", name_, settings_.endpoint,
         token_advice);
  }
  if (code == "RevisionNotFound") {
    fail(
        "{} no longer has the revision of {} that is needed for {}. Delete the model from {} to "
        "get the current one.",
        settings_.endpoint, name_, file, settings_.cache.string());
  }
  if (code == "RepoNotFound" || refusal.status == 401 || refusal.status == 403) {
    fail(
        "Cannot find the model {}: there is no such folder, and {} answers with status {}. Check "
        "the name; if the model is private or gated, {}.",
        name_, settings_.endpoint, refusal.status, token_advice);
  }
  fail("Cannot download {} of {}: the server answered with status {}.", file, name_,
       refusal.status);
}

RemoteFile Remote::describe_once(std::string_view file, std::string_view revision,
                                 std::chrono::seconds timeout) {
  RemoteFile result{std::string(file)};
  const Response last = follow({url_of(file, revision), timeout}, [&](const Response& response) {
    learn(response, result);
    return !result.checksum.empty() && result.bytes;
  });
  if (is_sha1(revision)) result.commit = revision;

  const std::string code = last.header("x-error-code");
  if (last.status == 404 && (code.empty() || code == "EntryNotFound")) {
    if (code.empty()) result.commit.clear();
    return result;
  }
  if (last.status >= 400) explain(last, file);
  if (result.commit.empty()) {
    fail(
        "{} does not answer as a Hugging Face hub does: it names no commit for {} of {}. Check "
        "HF_ENDPOINT and any proxy.",
        settings_.endpoint, file, name_);
  }
  result.exists = true;
  return result;
}

RemoteFile Remote::describe(std::string_view file, std::string_view revision, Patience patience) {
  const bool brief = patience == Patience::brief;
  for (int failures = 1;; ++failures) {
    try {
      return describe_once(file, revision, brief ? kBriefTimeout : settings_.stall_timeout);
    } catch (const NetworkError& error) {
      if (!brief && back_off(failures)) continue;
      fail(
          "Cannot get {} of {} from {}: {}. Check the network, or name a folder that holds the "
          "model.",
          file, name_, settings_.endpoint, error.what());
    }
  }
}

void Remote::download_once(const RemoteFile& file, PartialFile& partial) {
  if (!file.bytes || partial.size() > *file.bytes) partial.clear();
  if (partial.size() == file.bytes) return;
  check_disk_space(file, partial);

  ProgressBar bar(fmt::format("Downloading {}", file.name));
  const std::int64_t first_byte = partial.size();
  std::optional<std::int64_t> held;  // Set once the body begins.
  const auto sink = [&](const Response& response, std::string_view bytes) {
    if (!held) {
      if (!starts_at(response, first_byte)) partial.clear();
      held = partial.size();
    }
    *held += std::ssize(bytes);
    if (file.bytes && *held > *file.bytes) {
      partial.clear();
      throw NetworkError("the server sent more than the file's size");
    }
    partial.append(bytes);
    bar.update(*held, file.bytes.value_or(0));
  };
  const Response last =
      follow({url_of(file.name, file.commit), settings_.stall_timeout, sink, first_byte},
             [](const Response&) { return false; });
  if (last.status == 416) {
    partial.clear();
    throw NetworkError("the server refused to resume");
  }
  if (!last.succeeded()) explain(last, file.name);
  if (file.bytes && partial.size() < *file.bytes) throw NetworkError("the reply ended early");
}

void Remote::download(const RemoteFile& file, PartialFile& partial) {
  log::info("{} {} of {}{}", partial.size() > 0 ? "Resuming" : "Downloading", file.name, name_,
            file.bytes ? fmt::format(" ({})", format_bytes(*file.bytes)) : "");
  if (file.checksum.empty()) log::warning("The server gives no checksum for {}.", file.name);

  std::int64_t most_held = partial.size();
  for (int failures = 0, bad_copies = 0;;) {
    try {
      download_once(file, partial);
    } catch (const NetworkError& error) {
      failures = partial.size() > most_held ? 0 : failures + 1;
      most_held = std::max(most_held, partial.size());
      if (!back_off(failures)) {
        fail("Cannot download {} of {}: {}. Run the command again to resume from {}.", file.name,
             name_, error.what(), format_bytes(partial.size()));
      }
      log::warning("Downloading {}: {}. Trying again.", file.name, error.what());
      continue;
    }
    if (file.checksum.empty() || has_checksum(partial.path(), file.checksum)) return;
    partial.clear();
    most_held = 0;
    if (++bad_copies == kMaxBadCopies) {
      fail(
          "{} of {} failed its checksum {} times and was discarded. Run the command again; if it "
          "still fails, the copy at {} is damaged.",
          file.name, name_, bad_copies, settings_.endpoint);
    }
    log::warning("{} failed its checksum. Downloading it again.", file.name);
  }
}

void Remote::read_once(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out) {
  struct Filled {};  // Ends the transfer.
  std::optional<size_t> unwanted;
  const auto sink = [&](const Response& response, std::string_view bytes) {
    if (!unwanted) unwanted = starts_at(response, offset) ? 0 : offset;
    const size_t skipped = std::min(*unwanted, bytes.size());
    *unwanted -= skipped;
    bytes = bytes.substr(skipped, out.size());
    std::memcpy(out.data(), bytes.data(), bytes.size());
    out = out.subspan(bytes.size());
    if (out.empty()) throw Filled{};
  };
  try {
    const Response last =
        follow({url_of(file.name, file.commit), settings_.stall_timeout, sink, offset},
               [](const Response&) { return false; });
    if (!last.succeeded()) explain(last, file.name);
  } catch (const Filled&) {
    return;
  }
  throw NetworkError("the reply ended early");
}

void Remote::read(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out) {
  if (offset + std::ssize(out) > file.bytes.value_or(0)) {
    fail("{} of {} is truncated: it ends before byte {}.", file.name, name_,
         offset + std::ssize(out));
  }
  for (int failures = 1; !out.empty(); ++failures) {
    try {
      return read_once(file, offset, out);
    } catch (const NetworkError& error) {
      if (back_off(failures)) continue;
      fail("Cannot read {} of {}: {}. Check the network.", file.name, name_, error.what());
    }
  }
}

}  // namespace plait::formats::hub
