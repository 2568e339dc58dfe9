// Parses what a GGUF file says before its weights.
#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "formats/config.h"
#include "formats/file_view.h"

namespace plait::formats::gguf {

inline constexpr int kMaxTensors = 1 << 16;

struct TensorEntry {
  std::vector<std::int64_t> shape;  // Outermost first. There are at most kMaxCount elements.
  std::uint32_t type;
  std::int64_t offset;  // It counts from the start of the file, and may lie past its end.
};

struct Header {
  // Lists are megabytes long, so they stay in the file until they are asked for.
  struct List {
    std::uint32_t type;
    std::int64_t count;
    std::int64_t offset;
  };

  FileView view;
  Config metadata;  // A list or a very long string is here as ["..."].
  std::vector<std::string> keys;
  std::map<std::string, List, std::less<>> lists;
  std::map<std::string, TensorEntry, std::less<>> tensors;
  std::int64_t keys_end = 0;  // Where the list of tensors starts.
};

// Time and memory are bounded. Throws an Error that names the file if the header is malformed.
Header read_header(FileView view);

// `role` is "bos", "eos" or the like. The id is not negative, but may lie past the vocabulary.
std::optional<TokenId> find_token_id(const Header& header, std::string_view role);

// Both give nothing if there is no such key. Texts need not be UTF-8, and flags count as numbers.
std::vector<std::string> read_texts(const Header& header, std::string_view key);
std::vector<float> read_numbers(const Header& header, std::string_view key);

}  // namespace plait::formats::gguf
