#include "engine/ranks/same_files.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "backend/ranks/shard_backend.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "base/units.h"
#include "formats/gguf/header.h"

namespace plait::engine {
namespace {

namespace fs = std::filesystem;

struct Identity {
  std::vector<fs::path> files;
  std::string commits;  // Downloads have been checked against the hub's hashes.
};

// Adds the weights and configs. The tokenizer matters only on rank 0.
void add_folder(const fs::path& folder, Identity& identity) {
  std::vector<fs::path> files(fs::directory_iterator{folder}, fs::directory_iterator{});
  std::ranges::sort(files);
  const auto is_safetensors = [](const fs::path& file) {
    return file.extension() == ".safetensors";
  };
  const bool has_safetensors = std::ranges::any_of(files, is_safetensors);
  for (const fs::path& file : files) {
    const fs::path name = file.filename();
    const bool is_config = name == "config.json" || name == "mlc-chat-config.json" ||
                           name == "adapter_config.json" || name == "plait.json";
    const bool is_weights = has_safetensors
                                ? is_safetensors(file)
                                : name.extension() == ".bin" || name.extension() == ".pt";
    if ((is_config || is_weights) && is_regular_file(file)) identity.files.push_back(file);
  }
}

void add_model(const formats::ModelFiles& files, Identity& identity) {
  if (files.is_folder()) return add_folder(files.name(), identity);
  if (!files.repository().empty()) {
    identity.commits += files.origin();
    return;
  }
  for (const formats::gguf::Header& part : files.download_gguf()) {
    identity.files.emplace_back(part.view.name);
  }
}

std::uint64_t digest_of_places(const Identity& identity) {
  Digest digest;
  digest.add(host_name() + boot_id() + identity.commits);
  for (const fs::path& file : identity.files) {
    digest.add(canonical(file).string());
    digest.add(file_size(file), last_write_time(file).time_since_epoch().count());
  }
  return digest.value();
}

std::uint64_t digest_of_bytes(const Identity& identity, ThreadPool& pool) {
  constexpr std::int64_t kPartBytes = 128 * kKiB;
  Digest digest;
  digest.add(identity.commits);
  for (const fs::path& path : identity.files) {
    const InputFile file(path);
    std::atomic<std::uint64_t> sum = 0;
    pool.for_each(static_cast<int>(ceil_div(file.size(), kPartBytes)), [&](int index, int) {
      std::string bytes(std::min(kPartBytes, file.size() - index * kPartBytes), '\0');
      file.read_at(index * kPartBytes, std::as_writable_bytes(std::span(bytes)));
      Digest part;
      part.add(index);
      part.add(bytes);
      sum += part.value();
    });
    digest.add(sum.load());
  }
  return digest.value();
}

int first_with_other_files(const ProcessGroup& group, const std::function<Identity()>& identify,
                           ThreadPool& pool) {
  Identity identity;
  std::uint64_t digest = 0;
  group.collectively([&] {
    identity = identify();
    digest = digest_of_places(identity);
  });
  if (group.first_to_differ(digest) == 0) return 0;
  group.collectively([&] { digest = digest_of_bytes(identity, pool); });
  return group.first_to_differ(digest);
}

}  // namespace

void check_same_build(const ProcessGroup& group) {
  ThreadPool alone(1);
  const auto identify = [] { return Identity{{own_executable()}}; };
  if (const int rank = first_with_other_files(group, identify, alone); rank > 0) {
    fail<EngineFailure>(
        "The ranks run different builds of plait: that of {} is not that of {}. Copy one binary to "
        "every machine.",
        group.name(rank), group.name(0));
  }
}

void check_same_model(const ProcessGroup& group, const ModelSpec& model, const std::string& adapter,
                      ThreadPool& pool) {
  const auto identify = [&] {
    Identity identity;
    add_model(model.files, identity);
    if (!adapter.empty()) add_model(formats::ModelFiles(adapter), identity);
    for (const ModelSpec::Adapter& each : model.adapters) {
      add_model(formats::ModelFiles(each.path), identity);
    }
    return identity;
  };
  if (const int rank = first_with_other_files(group, identify, pool); rank > 0) {
    fail<EngineFailure>(
        "The ranks have different model files for {}: those of {} are not those of {}. Give every "
        "rank a copy of the same files, or the same name on the hub.",
        model.files.name(), group.name(rank), group.name(0));
  }
  if (const int rank = group.first_to_differ(backend::digest_of(model.program)); rank > 0) {
    fail<EngineFailure>(
        "The ranks would run {} in different ways: {} has other options than {}. Give them all the "
        "same --quantization, --lora, --lora-modules, --additional-models and --text-only, and any "
        "mmproj or image processor's files.",
        model.files.name(), group.name(rank), group.name(0));
  }
}

}  // namespace plait::engine
