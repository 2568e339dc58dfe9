// A tensor whose elements lie one after another in a file.
#pragma once
#include <optional>

#include "base/file.h"
#include "formats/checkpoint.h"
#include "plait/error.h"

namespace plait::formats {

inline constexpr std::int64_t kMaxCount = std::int64_t{1} << 56;  // Sums of a few fit in 64 bits.

inline constexpr size_t kMaxTensorNameBytes = 512;  // Each of a stack's experts gets a copy.

// Returns nothing if a size is negative or the count passes kMaxCount.
std::optional<std::int64_t> element_count(const std::vector<std::int64_t>& shape);

// `type` is spelled as in safetensors. Returns 0 for a type that cannot be read.
int element_bytes(std::string_view type);

struct RawLayout {
  std::string type;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;  // In bytes.
  bool row_major = true;
};

// Refuses too long a name. A type or an order that cannot be read is a fault only if it is used.
std::shared_ptr<const StoredTensor> make_raw_tensor(std::shared_ptr<const InputFile> file,
                                                    std::string_view name, RawLayout layout);

// While one lasts, such a tensor throws a Refusal if this thread reads it. It is for a plan from
// files that are not downloaded yet.
class HeadersOnly {
 public:
  struct Refusal : Error {
    using Error::Error;
  };

  HeadersOnly();
  ~HeadersOnly();
  HeadersOnly(const HeadersOnly&) = delete;
  HeadersOnly& operator=(const HeadersOnly&) = delete;
};

// The type of a tensor that make_raw_tensor() made, and otherwise empty.
std::string_view raw_type(const StoredTensor& tensor);

// Throws for the text that Git leaves in place of a large file.
void check_not_lfs_pointer(const InputFile& file);
[[noreturn]] void refuse_lfs_pointer(std::string_view file_name);

}  // namespace plait::formats
