// Writes a program's weights to a safetensors file, some megabytes at a time.
#include <algorithm>
#include <map>

#include "base/digest.h"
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
// The system may cache what is written in whole huge pages in such pages, which speeds up decoding.
constexpr std::int64_t kHugePageBytes = 2 * kMiB;
constexpr int kHeaderAlignment = 64;

std::string safetensors_header(std::span<const Weight> weights) {
  nlohmann::json header = {{"__metadata__", {{"format", "plait"}}}};  // Json adds keys too slowly.
  std::int64_t offset = 0;
  for (const Weight& weight : weights) {
    header[key_of(weight)] = {{"dtype", "U8"},
                              {"shape", {weight.panels(), weight.panel_bytes()}},
                              {"data_offsets", {offset, offset + weight.bytes()}}};
    offset += weight.bytes();
  }
  std::string text = header.dump();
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

class WeightsFile {
 public:
  WeightsFile(const std::filesystem::path& path, std::string header, std::int64_t total_bytes,
              std::string label)
      : file_(path),
        pending_(std::move(header)),
        done_bytes_(std::ssize(pending_)),
        total_bytes_(total_bytes),
        bar_(std::move(label)) {
    pending_.reserve(std::min(total_bytes, kBatchBytes + kHugePageBytes));
  }

  Extent add(const Weight& weight, const program::WeightSource& source, ThreadPool& pool) {
    Extent extent{done_bytes_, weight.bytes(), 0};
    Digest digest;
    const std::int64_t panel_bytes = weight.panel_bytes();
    const auto batch = static_cast<int>(std::max<std::int64_t>(kBatchBytes / panel_bytes, 1));
    for (int first = 0; first < weight.panels(); first += batch) {
      const int count = std::min(batch, weight.panels() - first);
      const std::span<std::byte> out = grow(count * panel_bytes);
      const int per_thread = ceil_div(count, pool.threads());
      pool.for_each(ceil_div(count, per_thread), [&](int item, int /*thread*/) {
        const int start = item * per_thread;
        source.read(
            weight, first + start,
            out.subspan(start * panel_bytes, std::min(per_thread, count - start) * panel_bytes));
      });
      digest.add_bytes(out);
      write(pending_.size() - pending_.size() % kHugePageBytes);
      bar_.update(done_bytes_, total_bytes_);
    }
    extent.checksum = digest.value();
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
  ProgressBar bar_;
};

}  // namespace

Manifest start_manifest(const ModelFiles& files, std::string quantization) {
  return {.source = files.origin(),
          .written_by =
              fmt::format("plait {}, quantizer {}", PLAIT_VERSION, program::kQuantizerRevision),
          .quantization = std::move(quantization)};
}

void write_weights(const std::filesystem::path& folder, Manifest& manifest,
                   std::span<const Weight> first, const program::WeightSource& source,
                   ThreadPool& pool, std::int64_t spare_bytes, const Prepare& prepare,
                   std::span<const MoreWeights> more) {
  std::vector<Weight> weights(first.begin(), first.end());
  std::map<std::string, const program::WeightSource*> sources;
  for (const Weight& weight : first) sources[key_of(weight)] = &source;
  for (const MoreWeights& each : more) {
    for (const Weight& weight : each.weights) {
      if (sources.emplace(key_of(weight), each.source.get()).second) weights.push_back(weight);
    }
  }
  std::string header = safetensors_header(weights);
  manifest.header = {0, std::ssize(header), xxh3(header)};
  std::int64_t total_bytes = std::ssize(header);
  for (const Weight& weight : weights) total_bytes += weight.bytes();
  check_room(folder, total_bytes + spare_bytes);

  WeightsFile file(folder / kWeightsFile, std::move(header), total_bytes,
                   prepare ? "Calibrating" : "Converting");
  for (const Weight& weight : weights) {
    const program::WeightSource& own = *sources.at(key_of(weight));
    if (prepare && &own == &source) prepare(weight);
    const Entry entry{weight.rows, weight.columns, weight.format, file.add(weight, own, pool)};
    const bool is_new = manifest.weights.emplace(key_of(weight), entry).second;
    PLAIT_CHECK(is_new);
  }
  file.finish();
}

}  // namespace plait::formats::converted
