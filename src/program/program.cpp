#include "program/program.h"

#include <algorithm>

#include "base/error.h"

namespace plait::program {

ValueId Program::new_value(int width) {
  PLAIT_CHECK(width > 0);
  values.push_back({width});
  return static_cast<ValueId>(values.size() - 1);
}

int Program::rope_index(const Rope& rope) {
  auto found = std::ranges::find(ropes, rope);
  if (found == ropes.end()) found = ropes.insert(found, rope);
  return static_cast<int>(found - ropes.begin());
}

const Output& Program::output(std::string_view name) const {
  const auto found = std::ranges::find(outputs, name, &Output::name);
  PLAIT_CHECK(found != outputs.end());
  return *found;
}

std::span<const Op> Program::pass(int index) const {
  if (pass_ends.empty()) return body.ops;
  PLAIT_CHECK(index >= 0 && index < std::ssize(pass_ends));
  return std::span(body.ops).first(pass_ends[index]).subspan(index > 0 ? pass_ends[index - 1] : 0);
}

int Program::image_width() const {
  int width = 0;
  for (const Op& op : body.ops) {
    const auto* images = std::get_if<ImageInput>(&op);
    if (images != nullptr) width = std::max(width, images->first + (*this)[images->out].width);
  }
  return width;
}

std::int64_t Program::parameter_count() const {
  std::int64_t count = 0;
  for (const Weight& weight : weights) count += std::int64_t{weight.rows} * weight.columns;
  return count;
}

}  // namespace plait::program
