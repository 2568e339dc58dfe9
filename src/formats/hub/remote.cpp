#include "formats/hub/remote.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/units.h"
#include "formats/hub/checksum.h"
#include "formats/json_file.h"

namespace plait::formats::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxRedirects = 10;
constexpr int kMaxBadCopies = 2;
constexpr int kMaxListingPages = 100;  // The hub puts 1,000 files on each.

void sleep_unless_interrupted(std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  for (auto now = end - time; now < end; now = std::chrono::steady_clock::now()) {
    throw_if_interrupted();
    std::this_thread::sleep_until(std::min(end, now + 100ms));
  }
}

// The header is like `<URL>; rel="prev", <URL>; rel="next"`.
std::string next_link(std::string_view header) {
  const size_t end = header.rfind('>', header.find("rel=\"next\""));
  const size_t start = header.rfind('<', end);
  if (header.find("rel=\"next\"") == header.npos || end == header.npos || start == header.npos) {
    return "";
  }
  return std::string(header.substr(start + 1, end - start - 1));
}

// The hub says here whether a token has expired, or lacks a permission.
std::string quote_reason(const Response& refusal) {
  constexpr size_t kMaxBytes = 400;
  const std::string reason = refusal.header("x-error-message").substr(0, kMaxBytes);
  return reason.empty() ? "" : fmt::format(" The hub says: {}", dump_json(reason));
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

// The redirect has a large file's checksum and size. Its storage has ETags of another kind.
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
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, escape(revision),
                     escape(file, "/"));
}

// The tokens that `hf auth login` stores expire, and only huggingface_hub renews them. A public
// model needs none.
Response Remote::exchange(Request request) {
  Response response = http_.exchange(request);
  has_answered_ = true;
  if (response.status != 401 || settings_.token.empty()) return response;
  request.is_anonymous = true;
  Response anonymous = http_.exchange(request);
  if (anonymous.status >= 400 && anonymous.header("x-error-code") != "EntryNotFound") {
    return response;
  }
  if (!std::exchange(has_warned_of_token_, true)) {
    log::warning(
        "The hub refuses the token, so plait asks without it. `hf auth login` renews it.{}",
        quote_reason(response));
  }
  return anonymous;
}

Response Remote::follow(Request request, const std::function<bool(const Response&)>& is_enough) {
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    Response response = exchange(request);
    if ((is_enough && is_enough(response)) || response.redirect.empty()) return response;
    request.url = response.redirect;
  }
  fail("Cannot download {}: {} redirects more than {} times.", name_, settings_.endpoint,
       kMaxRedirects);
}

// Returns false if there is to be no other try.
bool Remote::wait_to_retry(Backoff& backoff, const NetworkError& error) {
  has_answered_ |= error.status != 0;
  const auto wait = backoff.next_wait(error, has_answered_);
  if (!wait && !has_answered_) is_unreachable_ = true;
  if (!wait || (is_unreachable_ && !has_answered_)) return false;
  log::write(has_answered_ ? log::Level::info : log::Level::debug,
             fmt::format("A request for {} failed: {}. Trying again in {:.3g} s.", name_,
                         error.what(), std::chrono::duration<double>(*wait).count()));
  sleep_unless_interrupted(*wait);
  return true;
}

template <class Action>
auto Remote::with_retries(std::string_view what, const Action& action) {
  for (Backoff backoff;;) {
    try {
      return action();
    } catch (const NetworkError& error) {
      if (wait_to_retry(backoff, error)) continue;
      std::string_view advice = error.status == 0 ? "Check the network" : "Try again later";
      if (error.status == 429 && settings_.token.empty()) {
        advice = "Try again later, or set HF_TOKEN for a higher rate limit";
      }
      fail("Cannot get {} of {} from {}: {}. {}, or name a folder that holds the model.", what,
           name_, settings_.endpoint, error.what(), advice);
    }
  }
}

void Remote::explain(const Response& refusal, std::string_view file,
                     std::string_view revision) const {
  const std::string code = refusal.header("x-error-code");
  const std::string reason = quote_reason(refusal);
  const std::string_view token_advice =
      settings_.token.empty()
          ? "set HF_TOKEN to the token of an account with access"
          : "check that the token has access and has not expired (`hf auth login` renews it)";
  if (code == "GatedRepo") {
    fail("{0} is gated. Accept its terms at {1}/{0}, and {2}.{3}", name_, settings_.endpoint,
         token_advice, reason);
  }
  if (code == "RevisionNotFound") {
    fail(
        "{} has no revision {} of {}. Check its name. If it is the commit in the cache, delete the "
        "model from {} to get the current one.",
        settings_.endpoint, revision, name_, settings_.cache.string());
  }
  if (code == "RepoNotFound" || refusal.status == 401 || refusal.status == 403) {
    fail(
        "Cannot {} the model {}: there is no such folder, and {} answers with status {}. Check "
        "the name; if the model is private or gated, {}.{}",
        code == "RepoNotFound" || reason.empty() ? "find" : "download", name_, settings_.endpoint,
        refusal.status, token_advice, reason);
  }
  fail("Cannot download {} of {}: the server answered with status {}.{}", file, name_,
       refusal.status, reason);
}

RemoteFile Remote::describe_once(std::string_view file, std::string_view revision) {
  RemoteFile result{std::string(file)};
  const Response last =
      follow({url_of(file, revision), settings_.metadata_timeout}, [&](const Response& response) {
        learn(response, result);
        return !result.checksum.empty() && result.bytes;
      });
  if (is_sha1(revision)) result.commit = revision;

  const std::string code = last.header("x-error-code");
  if (last.status == 404 && (code.empty() || code == "EntryNotFound")) {
    if (code.empty()) result.commit.clear();
    return result;
  }
  if (last.status >= 400) explain(last, file, revision);
  if (result.commit.empty()) {
    fail(
        "{} does not answer as a Hugging Face hub does: it names no commit for {} of {}. Check "
        "HF_ENDPOINT and any proxy.",
        settings_.endpoint, file, name_);
  }
  result.exists = true;
  return result;
}

RemoteFile Remote::describe(std::string_view file, std::string_view revision) {
  return with_retries(file, [&] { return describe_once(file, revision); });
}

std::optional<Remote::Page> Remote::ask_api(const std::string& url) {
  return with_retries("the list of files", [&]() -> std::optional<Page> {
    Page page;
    const auto sink = [&](const Response& /*response*/, std::string_view bytes) {
      page.body += bytes;
      if (std::ssize(page.body) <= kMaxJsonBytes) return;
      fail("{} sends more than {} about {}.", settings_.endpoint, format_bytes(kMaxJsonBytes),
           name_);
    };
    const Response last = follow({url, settings_.metadata_timeout, sink});
    if (!last.succeeded()) return std::nullopt;
    const std::string link = next_link(last.header("link"));
    if (!link.empty()) page.next_url = resolve_url(url, link);
    return page;
  });
}

std::string Remote::find_commit(std::string_view revision) {
  const auto page = ask_api(
      fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, name_, escape(revision)));
  if (!page) return "";
  const Json about = parse_json(page->body, fmt::format("The reply of {}", settings_.endpoint));
  const auto commit = about.find("sha");
  if (commit == about.end() || !commit->is_string()) return "";
  return is_sha1(commit->get<std::string>()) ? commit->get<std::string>() : "";
}

// A part of a listing would make files seem absent, so it is all or nothing.
std::optional<Listing> Remote::list(std::string_view commit) {
  Listing listing;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true&expand=false",
                                settings_.endpoint, name_, commit);
  for (int pages = 0; !url.empty(); ++pages) {
    const auto page = pages < kMaxListingPages ? ask_api(url) : std::nullopt;
    auto files = page ? parse_listing(page->body) : std::nullopt;
    if (!files) return std::nullopt;
    listing.merge(*files);
    url = page->next_url;
  }
  return listing.empty() ? std::nullopt : std::optional(std::move(listing));
}

void Remote::download_once(const RemoteFile& file, PartialFile& partial) {
  if (!file.bytes || partial.size() > *file.bytes) partial.clear();
  if (partial.size() == file.bytes) return;
  check_disk_space(file, partial);

  std::optional<ProgressBar> bar;
  if (settings_.shows_progress) bar.emplace(fmt::format("Downloading {}", file.name));
  const std::int64_t first_byte = partial.size();
  std::optional<std::int64_t> held;  // This is set once the body begins.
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
    throw_if_interrupted();
    if (bar) bar->update(*held, file.bytes.value_or(0));
  };
  const Response last =
      follow({url_of(file.name, file.commit), settings_.download_timeout, sink, first_byte});
  if (last.status == 416) {
    partial.clear();
    throw NetworkError("the server refused to resume");
  }
  if (!last.succeeded()) explain(last, file.name, file.commit);
  if (file.bytes && partial.size() < *file.bytes) throw NetworkError("the reply ended early");
}

void Remote::download(const RemoteFile& file, PartialFile& partial) {
  log::info("{} {} of {}{}", partial.size() > 0 ? "Resuming" : "Downloading", file.name, name_,
            file.bytes ? fmt::format(" ({})", format_bytes(*file.bytes)) : "");
  if (file.checksum.empty()) log::warning("The server gives no checksum for {}.", file.name);

  std::int64_t max_held = partial.size();
  Backoff backoff;
  for (int bad_copies = 0;;) {
    try {
      download_once(file, partial);
    } catch (const NetworkError& error) {
      // A try that brought new bytes does not count as a failure.
      if (partial.size() > max_held) {
        max_held = partial.size();
        backoff = {};
        log::info("The download of {} broke off: {}. Resuming it.", file.name, error.what());
      } else if (!wait_to_retry(backoff, error)) {
        fail("Cannot download {} of {}: {}. Run the command again to resume from {}.", file.name,
             name_, error.what(), format_bytes(partial.size()));
      }
      continue;
    }
    if (file.checksum.empty() || has_checksum(partial.path(), file.checksum)) return;
    partial.clear();
    max_held = 0;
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
  struct Filled {};  // Throwing this ends the transfer.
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
        follow({url_of(file.name, file.commit), settings_.download_timeout, sink, offset});
    if (!last.succeeded()) explain(last, file.name, file.commit);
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
  if (!out.empty()) with_retries(file.name, [&] { read_once(file, offset, out); });
}

}  // namespace plait::formats::hub
