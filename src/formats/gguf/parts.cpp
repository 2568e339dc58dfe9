#include "formats/gguf/parts.h"

#include "base/error.h"

namespace plait::formats::gguf {
namespace {

constexpr int kMaxParts = 512;

int part_count(const Header& part) {
  return part.metadata.integer("split.count", {0, kMaxParts}, 1);
}
int part_index(const Header& part) { return part.metadata.integer("split.no", {0, kMaxParts}, 0); }

}  // namespace

std::string part_ending(int index, int count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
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
