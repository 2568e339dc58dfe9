#include "backend/webgpu/shader.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/gpu/kernel_interface.h"
#include "base/error.h"
#include "base/types.h"

namespace plait::backend::webgpu {
namespace {
using gpu::Range;

const Kernel& kernel_for(const gpu::Dispatch& dispatch) {
  const auto has_size = [&](const std::pair<int, std::uint32_t>& size) {
    return dispatch.constants.at(size.first) == size.second;
  };
  const std::span<const Kernel> all = embedded_kernels();
  const auto found = std::ranges::find_if(all, [&](const Kernel& kernel) {
    return kernel.name == dispatch.kernel && std::ranges::all_of(kernel.sizes, has_size);
  });
  PLAIT_CHECK(found != all.end());
  return *found;
}

int words_of(const View& view) {
  return view.type.ends_with('4') ? 4 : view.type.ends_with('2') ? 2 : 1;
}

std::string wgsl_type(int words, char scalar) {
  return words == 1 ? fmt::format("{}32", scalar) : fmt::format("vec{}{}", words, scalar);
}

std::string wgsl_type(const View& view) {
  const char first = view.type[0];
  return wgsl_type(words_of(view), first == 'u' || first == 'i' ? first : 'f');
}

std::int64_t end_of(const Range& range) { return range.offset + range.bytes; }

std::string extension_functions(const Extensions& extensions) {
  const bool has_subgroups = extensions.subgroup_size > 0;
  return fmt::format(
      "{}{}fn constant_{}() -> u32 {{ return {}; }}\n"
      "fn subgroup_xor(x : u32, mask : u32) -> u32 {{ return {}; }}\n"
      "fn dot4(a : u32, b : u32, sum : i32) -> i32 {{ return sum + {}; }}\n",
      has_subgroups ? "enable subgroups;\n" : "",
      extensions.has_packed_dot ? "requires packed_4x8_integer_dot_product;\n" : "",
      gpu::kMaxConstants, std::max(extensions.subgroup_size, 1),
      has_subgroups ? "subgroupShuffleXor(x, mask)" : "x",
      extensions.has_packed_dot ? "dot4I8Packed(a, b)" : "dot(signed_bytes(a), signed_bytes(b))");
}

}  // namespace

Shader::Shader(const gpu::Dispatch& dispatch) : dispatch_(dispatch), kernel_(kernel_for(dispatch)) {
  PLAIT_CHECK(dispatch.parameters.size() == gpu::kWordBytes * kernel_.parameter_offsets.size());
  for (const View& view : kernel_.views) PLAIT_CHECK(view.binding < std::ssize(dispatch.bindings));
  merge_bindings();
}

bool Shader::writes(int binding) const {
  return std::ranges::any_of(
      kernel_.views, [&](const View& view) { return view.binding == binding && view.is_written; });
}

void Shader::merge_bindings() {
  const std::vector<Range>& bindings = dispatch_.bindings;
  const auto is_written = [&](const gpu::Buffer* buffer) {
    return std::ranges::any_of(kernel_.views, [&](const View& view) {
      return view.is_written && bindings[view.binding].buffer == buffer;
    });
  };
  // Each binding joins the first that it overlaps, directly or through others.
  const auto count = static_cast<int>(bindings.size());
  std::vector<int> first(count);
  std::iota(first.begin(), first.end(), 0);
  for (int one = 0; one < count; ++one) {
    for (int other = 0; other < one; ++other) {
      const Range& a = bindings[one];
      const Range& b = bindings[other];
      if (a.buffer == b.buffer && a.offset < end_of(b) && b.offset < end_of(a) &&
          is_written(a.buffer)) {
        const auto [low, high] = std::minmax({first[one], first[other]});
        std::ranges::replace(first, high, low);
      }
    }
  }
  for (int binding = 0; binding < count; ++binding) {
    const Range& own = bindings[binding];
    if (first[binding] == binding) {
      range_of_[binding] = static_cast<int>(ranges_.size());
      ranges_.push_back({own, is_written(own.buffer)});
    }
    range_of_[binding] = range_of_[first[binding]];
    Range& merged = ranges_[range_of_[binding]].range;
    // An array has whole elements. Offsets are aligned, so this makes no new overlap.
    const std::int64_t end = round_up(std::max(end_of(merged), end_of(own)), gpu::kVectorBytes);
    merged.offset = std::min(merged.offset, own.offset);
    merged.bytes = end - merged.offset;
  }
}

bool Shader::is_merged(int binding) const {
  return std::ranges::count(std::span(range_of_).first(dispatch_.bindings.size()),
                            range_of_[binding]) > 1;
}

// The widest view loads fastest. But a store to a part of a vector may store all of it.
int Shader::element_words(int range) const {
  int widest = 1;
  int narrowest_written = 4;
  for (const View& view : kernel_.views) {
    if (range_of_[view.binding] != range) continue;
    widest = std::max(widest, words_of(view));
    if (view.is_written) narrowest_written = std::min(narrowest_written, words_of(view));
  }
  return std::min(widest, narrowest_written);
}

std::string Shader::accessor(const View& view) const {
  const int range = range_of_[view.binding];
  const int words = words_of(view);
  const int element = element_words(range);
  const std::string start = is_merged(view.binding)
                                ? fmt::format(" + addressing.starts[{}][{}] / {}", view.binding / 4,
                                              view.binding % 4, element)
                                : "";
  const auto word_at = [&](int word) {
    const std::string index = fmt::format("(at * {} + {})", words, word);
    if (element == 1) return fmt::format("range{}[{}{}]", range, index, start);
    if (words == 1) return fmt::format("range{0}[at / {1}{2}][at % {1}]", range, element, start);
    return fmt::format("range{0}[{1} / {2}{3}][{1} % {2}]", range, index, element, start);
  };
  const std::string whole = fmt::format("range{}[at{}]", range, start);
  const std::string name = fmt::format("{}_{}", view.binding, view.type);
  const std::string as_words = wgsl_type(words, 'u');

  std::string body;
  if (view.is_written) {
    for (int word = 0; word < words; ++word) {
      body += fmt::format("{} = bits[{}]; ", word_at(word), word);
    }
    return fmt::format("fn write_{}(at : u32, x : {}) {{ let bits = bitcast<{}>(x); {} }}\n", name,
                       wgsl_type(view), as_words, words == element ? whole + " = bits;" : body);
  }
  for (int word = 0; word < words; ++word) body += word_at(word) + ", ";
  return fmt::format("fn read_{0}(at : u32) -> {1} {{ return bitcast<{1}>({2}({3})); }}\n", name,
                     wgsl_type(view), as_words, words == element ? whole : body);
}

std::vector<std::uint32_t> Shader::key() const {
  std::vector<std::uint32_t> key = dispatch_.constants;
  key.resize(gpu::kMaxConstants);
  key.push_back(&kernel_ - embedded_kernels().data());
  for (size_t binding = 0; binding < dispatch_.bindings.size(); ++binding) {
    key.push_back(2 * range_of_[binding] + (ranges_[range_of_[binding]].is_writable ? 1 : 0));
  }
  return key;
}

std::string Shader::wgsl(const Extensions& extensions) const {
  std::string text = extension_functions(extensions);
  // As WGSL's own constants, these would make errors of shifts and divisions in unused branches.
  for (size_t index = 0; index < gpu::kMaxConstants; ++index) {
    text += fmt::format("fn constant_{}() -> u32 {{ return {}; }}\n", index,
                        index < dispatch_.constants.size() ? dispatch_.constants[index] : 0);
  }
  for (int range = 0; range < std::ssize(ranges_); ++range) {
    text += fmt::format("@binding({0}) @group(0) var<storage, {1}> range{0} : array<{2}>;\n", range,
                        ranges_[range].is_writable ? "read_write" : "read",
                        wgsl_type(element_words(range), 'u'));
  }
  for (const View& view : kernel_.views) text += accessor(view);
  return text.append(embedded_prelude()).append(kernel_.wgsl);
}

std::vector<std::uint32_t> Shader::parameters() const {
  const std::vector<int>& offsets = kernel_.parameter_offsets;
  std::vector<std::uint32_t> words(round_up(offsets.empty() ? 1 : offsets.back() + 1, 4));
  for (size_t word = 0; word < offsets.size(); ++word) {
    std::memcpy(&words[offsets[word]], &dispatch_.parameters[gpu::kWordBytes * word],
                gpu::kWordBytes);
  }
  return words;
}

// This is prelude.wgsl's struct Addressing.
std::vector<std::uint32_t> Shader::addressing() const {
  std::vector<std::uint32_t> words(gpu::kMaxBindings + 4);
  for (size_t binding = 0; binding < dispatch_.bindings.size(); ++binding) {
    words[binding] =
        (dispatch_.bindings[binding].offset - ranges_[range_of_[binding]].range.offset) /
        gpu::kWordBytes;
  }
  return words;
}

}  // namespace plait::backend::webgpu
