#include "formats/hub/model_name.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "base/percent_encoding.h"
#include "base/strings.h"
#include "formats/hub/http.h"
#include "formats/json_file.h"

namespace plait::formats::hub {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

bool ends_with_one_of(std::string_view text, Words endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return text.ends_with(end); });
}

// Removes the first of the prefixes that the text starts with, in any case.
bool take_prefix(std::string_view& text, Words prefixes) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const std::string_view prefix : prefixes) {
    if (!std::ranges::equal(text.substr(0, prefix.size()), prefix, {}, lower, lower)) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

// Removes all up to the first separator, and the separator too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

bool is_name_part(std::string_view part) {
  constexpr size_t kMaxBytes = 96;
  const auto is_allowed = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.');
  };
  return !part.empty() && part.size() <= kMaxBytes && std::ranges::all_of(part, is_allowed) &&
         part[0] != '.' && part[0] != '-' && part.find("--") == part.npos;
}

// A revision becomes a path in the cache. Git forbids all that this refuses, but for the length.
bool is_revision(std::string_view revision) {
  constexpr size_t kMaxBytes = 255;
  const std::string parts = fmt::format("/{}/", revision);
  const auto is_forbidden = [](unsigned char c) {
    return c <= ' ' || c == 0x7F || std::string_view("~^:?*[\\").find(c) != std::string_view::npos;
  };
  return revision.size() <= kMaxBytes && parts.find("//") == parts.npos &&
         parts.find("/.") == parts.npos && std::ranges::none_of(revision, is_forbidden);
}

// Within a path, a slash ends the revision, except in refs/pr/N and refs/convert/NAME.
std::string take_revision(std::string_view& path) {
  const bool is_special = path.starts_with("refs/pr/") || path.starts_with("refs/convert/");
  std::string revision(take_until(path, '/'));
  for (int part = 0; is_special && part < 2; ++part) {
    revision += fmt::format("/{}", take_until(path, '/'));
  }
  return percent_decode(revision);
}

// A link to one of a model's ordinary files stands for the model.
void follow_path(std::string path, ModelName& name) {
  while (path.ends_with('/')) path.pop_back();
  if (path.ends_with(".gguf")) {
    name.gguf = path;
    return;
  }
  const size_t file_start = path.rfind('/') + 1;
  const std::string_view file = std::string_view(path).substr(file_start);
  const bool is_weights = ends_with_one_of(file, {".safetensors", ".bin", ".pt", ".pth", ".onnx"});
  const bool is_usual =
      is_one_of(file, {"model.safetensors", "plait.safetensors", "pytorch_model.bin"}) ||
      file.find("-of-") != file.npos || file.starts_with("adapter_model.") ||
      file.starts_with("params_shard_") || file.starts_with("medusa_lm_head.");
  if (is_weights && !is_usual) {
    fail("plait cannot run {} of {} by itself. Name {} to run its usual weights, or a GGUF file.",
         text_excerpt(path), name.repository, name.repository);
  }
  const bool is_file =
      is_weights || ends_with_one_of(file, {".json", ".md", ".txt", ".jinja", ".model"});
  name.folder = is_file ? path.substr(0, std::max<size_t>(file_start, 1) - 1) : path;
}

// `rest` is what follows org/name/ in the address of a page.
void follow_page(std::string_view rest, std::string_view query, ModelName& name) {
  // Any other page, such as a discussion, is about the model as a whole.
  if (is_one_of(take_until(rest, '/'), {"tree", "blob", "resolve", "raw", "blame", "commit"})) {
    if (!rest.empty()) name.revision = take_revision(rest);
    follow_path(percent_decode(rest), name);
  }
  // A model's page has this in its address while it shows one of the GGUF files.
  for (const std::string& parameter : split_list(query, '&')) {
    std::string_view value = parameter;
    if (take_prefix(value, {"show_file_info="}) && value.ends_with(".gguf")) {
      name.gguf = percent_decode(value);
    }
  }
}

bool take_host(std::string_view& text, std::string_view endpoint) {
  if (!endpoint.empty() && take_prefix(text, {fmt::format("{}/", endpoint)})) return true;
  std::string_view rest = text;
  take_prefix(rest, {"https://", "http://"});
  take_prefix(rest, {"www."});
  if (!take_prefix(rest, {"huggingface.co/", "hf.co/"})) return false;
  text = rest;
  return true;
}

}  // namespace

std::string ModelName::to_string() const {
  std::string text = repository;
  if (revision != kMainBranch) text += "@" + revision;
  if (!folder.empty() && !gguf.ends_with(".gguf")) text += "/" + folder;
  return gguf.empty() ? text : text + ":" + gguf;
}

std::string ModelName::to_link() const {
  ModelName escaped = *this;
  escaped.revision = escape(revision);
  return "hf://" + escaped.to_string();
}

bool is_link(std::string_view text) {
  text = trim(text);
  return take_prefix(text, {"hf://", "https://", "http://"});
}

std::optional<ModelName> parse_model_name(std::string_view text, std::string_view endpoint) {
  std::string_view rest = trim(text);
  const bool is_uri = take_prefix(rest, {"hf://"});
  const bool is_page = take_host(rest, endpoint);
  std::string_view query;
  if (is_page) {
    query = take_until(rest, '#');
    rest = take_until(query, '?');
  }

  ModelName name;
  std::string_view choice = rest;
  rest = take_until(choice, ':');
  if ((is_uri || is_page) && std::ranges::count(rest, '/') >= 2) {
    if (take_prefix(rest, {"datasets/", "spaces/", "collections/", "papers/", "buckets/"})) {
      fail("{} is not a model. Give the link of a model's own page.", text_excerpt(text));
    }
    take_prefix(rest, {"models/"});
  }
  const std::string_view owner = take_until(rest, '/');
  std::string_view model = rest.substr(0, rest.find_first_of("/@"));
  rest.remove_prefix(model.size());
  if (is_page && model.ends_with(".git")) model.remove_suffix(4);
  if (!is_name_part(owner) || !is_name_part(model)) return std::nullopt;
  name.repository = fmt::format("{}/{}", owner, model);

  const bool has_revision = take_prefix(rest, {"@"});
  if (has_revision) {
    while (rest.ends_with('/')) rest.remove_suffix(1);
    name.revision = is_uri ? take_revision(rest) : percent_decode(std::exchange(rest, {}));
  } else if (const size_t mark = choice.rfind('@');
             mark != choice.npos && !choice.ends_with(".gguf")) {
    name.revision = choice.substr(mark + 1);  // Some write org/name:TYPE@REVISION.
    choice = choice.substr(0, mark);
  }
  take_prefix(rest, {"/"});
  if (is_page) {
    follow_page(rest, query, name);
  } else if (is_uri) {
    follow_path(std::string(rest), name);
  } else if (!rest.empty()) {
    return std::nullopt;
  }

  if (!is_revision(name.revision)) {
    fail("{} is not the name of a branch, a tag or a commit of {}.", text_excerpt(name.revision),
         name.repository);
  }
  if (!choice.empty() && choice != "latest") {  // Ollama's name for the default.
    if (!name.gguf.empty())
      fail("{} names a GGUF file, so leave out its type.", text_excerpt(text));
    name.gguf = choice;
  }
  return name;
}

}  // namespace plait::formats::hub
