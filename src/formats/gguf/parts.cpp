#include "formats/gguf/parts.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace plait::formats::gguf {
namespace {

constexpr int kMaxParts = 512;
constexpr int kMaxGuessedParts = 4;

std::string in_case(std::string_view text, bool upper) {
  std::string result;
  for (const unsigned char c : text) {
    result += static_cast<char>(upper ? std::toupper(c) : std::tolower(c));
  }
  return result;
}

std::string part_ending(int index, int count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

int part_count(const Header& part) {
  return part.metadata.integer("split.count", {0, kMaxParts}, 1);
}
int part_index(const Header& part) { return part.metadata.integer("split.no", {0, kMaxParts}, 0); }

}  // namespace

std::vector<std::string> usual_file_names(std::string_view repository, std::string_view type) {
  std::string stem(repository.substr(repository.find('/') + 1));
  for (const std::string_view ending : {"-gguf", ".gguf", "_gguf"}) {
    if (in_case(stem, false).ends_with(ending)) stem.resize(stem.size() - ending.size());
  }
  const std::string small_stem = in_case(stem, false);
  const std::string large_type = in_case(type, true);
  const std::string small_type = in_case(type, false);

  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const char separator : {'-', '.', '_'}) {
    for (const std::string& start : {stem, small_stem}) {
      for (const std::string& end : {large_type, small_type}) {
        add(fmt::format("{}{}{}.gguf", start, separator, end));
      }
    }
  }
  for (int count = 2; count <= kMaxGuessedParts; ++count) {
    const std::string ending = part_ending(0, count);
    add(fmt::format("{}-{}{}", stem, large_type, ending));
    add(fmt::format("{}-{}{}", small_stem, small_type, ending));
    add(fmt::format("{1}/{0}-{1}{2}", stem, large_type, ending));
    add(fmt::format("{0}-{1}/{0}-{1}{2}", stem, large_type, ending));
  }
  return names;
}

std::vector<Header> with_other_parts(Header first,
                                     const std::function<Header(const std::string& file)>& open) {
  const int count = part_count(first);
  std::vector<Header> parts;
  parts.push_back(std::move(first));
  if (count <= 1) return parts;

  const FileView view = parts[0].view;
  const std::string ending = part_ending(0, count);
  if (part_index(parts[0]) != 0 || !view.file.ends_with(ending)) {
    fail("{} is part {} of {}. Name the first part, whose name must end in {}.", view.name,
         part_index(parts[0]) + 1, count, ending);
  }
  const std::string stem = view.file.substr(0, view.file.size() - ending.size());
  const int stated = parts[0].metadata.integer("split.tensors.count", {0, kMaxTensors});
  auto tensors = std::ssize(parts[0].tensors);
  for (int index = 1; index < count && tensors <= stated; ++index) {
    const Header& part = parts.emplace_back(open(stem + part_ending(index, count)));
    if (part_index(part) != index || part_count(part) != count) {
      fail("{} says that it is part {} of {}. Download it again.", part.view.name,
           part_index(part) + 1, part_count(part));
    }
    tensors += std::ssize(part.tensors);
  }
  if (tensors != stated) {
    fail("The parts of {} have {} tensors, not {}. Check that they are from one model.", view.name,
         tensors, stated);
  }
  return parts;
}

}  // namespace plait::formats::gguf
