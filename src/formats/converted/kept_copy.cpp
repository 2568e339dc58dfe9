#include "formats/converted/kept_copy.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/temp_folder.h"
#include "formats/converted/writer.h"
#include "formats/hub/settings.h"

namespace plait::formats::converted {
namespace {

// Two names may give the same result. The sources in their manifests then tell them apart.
std::string as_file_name(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                          std::string_view("._+-").find(letter) != name.npos;
    result += is_plain ? std::string(1, letter) : "--";
  }
  return result;
}

}  // namespace

std::optional<KeptCopy> KeptCopy::of(const ModelFiles& files, const std::string& quantization,
                                     std::span<const program::Weight> weights) {
  const auto cache = hub::plait_cache();
  if (!cache || files.origin().empty()) return std::nullopt;
  return in(*cache, files.name(), start_manifest(files, quantization), weights);
}

KeptCopy KeptCopy::in(const std::filesystem::path& cache, std::string_view name, Manifest wanted,
                      std::span<const program::Weight> weights) {
  KeptCopy copy;
  copy.folder_ =
      cache / "converted" / as_file_name(fmt::format("{}/{}", name, wanted.quantization));
  copy.wanted_ = std::move(wanted);
  copy.weights_ = weights;
  return copy;
}

std::shared_ptr<const MappedWeights> KeptCopy::open() const {
  std::error_code ignored;
  if (!exists(folder_ / kManifestFile, ignored)) return nullptr;
  try {
    Manifest kept = read_manifest(folder_ / kManifestFile);
    const auto is_kept = [&](const program::Weight& weight) {
      const auto found = kept.weights.find(key_of(weight));
      return found != kept.weights.end() && found->second.format == weight.format;
    };
    if (kept.version != wanted_.version || kept.source != wanted_.source ||
        kept.written_by != wanted_.written_by || kept.weights.size() > weights_.size() ||
        !std::ranges::all_of(weights_, is_kept)) {
      return nullptr;
    }
    return std::make_shared<const MappedWeights>(std::move(kept), folder_ / kWeightsFile);
  } catch (const Error& error) {
    throw DamageError(error.what());
  }
}

std::shared_ptr<const MappedWeights> KeptCopy::make(const Write& write_weights) const {
  TempFolder temp(folder_);
  if (auto ready = open()) return ready;
  discard();
  if (std::error_code ignored; exists(folder_, ignored)) {
    fail("Cannot remove the old copy in {}, which another process may be using.", folder_.string());
  }
  Manifest manifest = wanted_;
  write_weights(temp.path(), manifest);
  write_manifest(temp.path() / kManifestFile, manifest);
  temp.publish();
  return std::make_shared<const MappedWeights>(std::move(manifest), folder_ / kWeightsFile);
}

void KeptCopy::discard() const { remove_tree(folder_); }

}  // namespace plait::formats::converted
