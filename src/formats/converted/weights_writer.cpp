// Streams a program's weights into a safetensors file.
#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/partial_file.h"
#include "base/progress.h"
#include "base/units.h"
#include "formats/converted/writer.h"
#include "program/quantize.h"

namespace plait::formats::converted {
namespace {

using program::Weight;

constexpr std::int64_t kBatchBytes = 16 * kMiB;
// What is written in whole huge pages may be cached in them, and then decodes as fast as an arena.
constexpr std::int64_t kHugePageBytes = 2 * kMiB;
constexpr int kHeaderAlignment = 64;

std::string safetensors_header(std::span<const Weight> weights) {
  std::string text = R"({"__metadata__":{"format":"plait"})";
  std::int64_t offset = 0;
  for (const Weight& weight : weights) {
    text += fmt::format(R"(,{}:{{"dtype":"U8","shape":[{},{}],"data_offsets":[{},{}]}})",
                        dump_json(key_of(weight)), weight.panels(), weight.panel_bytes(), offset,
                        offset + weight.bytes());
    offset += weight.bytes();
  }
  text += '}';
  const std::uint64_t length =
      round_up(sizeof(std::uint64_t) + text.size(), kHeaderAlignment) - sizeof(std::uint64_t);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

void check_room(const std::filesystem::path& folder, std::int64_t bytes) {
  std::error_code unknown;
  const auto available = static_cast<std::int64_t>(space(folder, unknown).available);
  if (unknown || available >= bytes) return;
  fail("The disk of {} has {} free, and {} are needed.", folder.parent_path().string(),
       format_bytes(available), format_bytes(bytes));
}

class Stream {
 public:
  Stream(const std::filesystem::path& path, std::string header, std::int64_t total_bytes)
      : file_(path),
        pending_(std::move(header)),
        done_bytes_(std::ssize(pending_)),
        total_bytes_(total_bytes) {
    pending_.reserve(std::min(total_bytes, kBatchBytes + kHugePageBytes));
  }

  Extent add(const Weight& weight, const program::WeightSource& source, ThreadPool& pool) {
    Extent extent{done_bytes_, weight.bytes(), 0};
    const std::int64_t panel_bytes = weight.panel_bytes();
    const auto batch = static_cast<int>(std::max<std::int64_t>(kBatchBytes / panel_bytes, 1));
    for (int first = 0; first < weight.panels(); first += batch) {
      const int count = std::min(batch, weight.panels() - first);
      const std::span<std::byte> out = grow(count * panel_bytes);
      const int share = ceil_div(count, pool.threads());
      pool.for_each(ceil_div(count, share), [&](int item, int /*thread*/) {
        const int start = item * share;
        source.read(weight, first + start,
                    out.subspan(start * panel_bytes, std::min(share, count - start) * panel_bytes));
      });
      extent.sum += checksum(out);
      write(pending_.size() - pending_.size() % kHugePageBytes);
      bar_.update(done_bytes_, total_bytes_);
    }
    return extent;
  }

  void finish() {
    write(pending_.size());
    file_.finish_as(file_.path());
  }

 private:
  std::span<std::byte> grow(std::int64_t bytes) {
    pending_.resize(pending_.size() + bytes);
    done_bytes_ += bytes;
    return std::as_writable_bytes(std::span(pending_)).last(bytes);
  }

  void write(size_t bytes) {
    file_.append(std::string_view(pending_).substr(0, bytes));
    pending_.erase(0, bytes);
  }

  PartialFile file_;
  std::string pending_;
  std::int64_t done_bytes_;
  std::int64_t total_bytes_;
  ProgressBar bar_{"Converting"};
};

}  // namespace

Manifest start_manifest(const ModelFiles& files, std::string quantization) {
  const std::string commit = files.commit();
  return {.source = commit.empty() ? "" : fmt::format("{}@{}", files.name(), commit),
          .written_by =
              fmt::format("plait {}, quantizer {}", PLAIT_VERSION, program::kQuantizerRevision),
          .quantization = std::move(quantization)};
}

void write_weights(const std::filesystem::path& folder, Manifest manifest,
                   std::span<const Weight> weights, const program::WeightSource& source,
                   ThreadPool& pool, std::int64_t spare_bytes) {
  std::string header = safetensors_header(weights);
  manifest.header = {0, std::ssize(header), checksum(std::as_bytes(std::span(header)))};
  std::int64_t total_bytes = std::ssize(header);
  for (const Weight& weight : weights) total_bytes += weight.bytes();
  check_room(folder, total_bytes + spare_bytes);

  Stream stream(folder / kWeightsFile, std::move(header), total_bytes);
  for (const Weight& weight : weights) {
    const Entry entry{weight.rows, weight.columns, weight.format, stream.add(weight, source, pool)};
    const bool is_new = manifest.weights.emplace(key_of(weight), entry).second;
    PLAIT_CHECK(is_new);
  }
  stream.finish();
  write_manifest(folder / kManifestFile, manifest);
}

}  // namespace plait::formats::converted
