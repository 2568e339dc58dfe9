// The weights of one tensor in a GGUF file.
#pragma once
#include <memory>
#include <string>

#include "formats/checkpoint.h"
#include "formats/gguf/header.h"

namespace plait::formats::gguf {

// Where a row is stored if the two halves of each head are interleaved.
constexpr std::int64_t interleaved_row(std::int64_t row, std::int64_t head_size) {
  const std::int64_t half = head_size / 2;
  const std::int64_t in_head = row % head_size;
  return row - in_head + in_head % half * 2 + in_head / half;
}

// Throws an Error if its type or its shape is not supported. If `interleaved_heads` is not 0, the
// rows make up that many heads, each stored with its two halves interleaved, and are put back.
std::shared_ptr<const StoredTensor> make_tensor(const Header& header, const std::string& name,
                                                int interleaved_heads = 0);

// Throws an Error unless every tensor has its own bytes, all within the file.
void check_whole(const Header& header);

}  // namespace plait::formats::gguf
