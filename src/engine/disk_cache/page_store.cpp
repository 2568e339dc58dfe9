#include "engine/disk_cache/page_store.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/ranks/shard_backend.h"
#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/units.h"
#include "engine/load/identity.h"
#include "engine/load/vision.h"
#include "formats/lora/adapter_set.h"
#include "formats/sha.h"

namespace plait::engine {
namespace {
using backend::PageKind;

constexpr std::int64_t kDefaultPrefixCacheBytes = 8 * kGiB;
// Copying this much delays a step by a millisecond or two.
constexpr std::int64_t kPageBufferBytes = 8 * kMiB;

// Every CPU gives the same bits, whatever its instructions and threads.
void add_hardware(const EngineConfig& config, const ModelSpec& model,
                  const backend::Backend& backend, const backend::Executor& executor,
                  Digest& digest) {
  digest.add(config.tensor_parallel_shards, executor.saved_bytes(PageKind::kv),
             executor.saved_bytes(PageKind::state));
  if (const std::string device = backend.description(); !device.starts_with("CPU")) {
    digest.add(device);
    digest.add(model.placement.cpu_layers, model.placement.cpu_experts);
  }
}

}  // namespace

WideHash unforgeable_hash(std::initializer_list<std::span<const std::byte>> parts) {
  formats::Sha sha(formats::Sha::Kind::kSha256);
  for (const std::span<const std::byte> part : parts) sha.add(part);
  WideHash hash{};
  std::memcpy(hash.data(), sha.finish().data(), sizeof(hash));
  return hash;
}

kv::EntryFolder open_prefix_folder(const EngineConfig& config) {
  survive_file_size_limit();
  try {
    return {config.prefix_cache_dir, config.prefix_cache_size.value_or(kDefaultPrefixCacheBytes)};
  } catch (const Error& error) {
    fail("--prefix-cache-dir: {}", error.what());
  }
}

PageStore::PageStore(kv::EntryFolder folder, const EngineConfig& config, const ModelSet& models,
                     const backend::Capacity& capacity, const backend::Backend& backend,
                     backend::Executor& executor, speculation::FeatureStore* features)
    : folder_(std::move(folder)),
      layout_(models.served().program.cache),
      executor_(executor),
      features_(features),
      group_bytes_(layout_.groups.size(), executor.saved_bytes(PageKind::kv)) {
  if (features_ != nullptr) group_bytes_[features_->group()] += std::ssize(features_->of_page(0));
  buffer_bytes_ =
      buffer_bytes(capacity, std::ranges::max(group_bytes_), executor.saved_bytes(PageKind::state));
  if (layout_.is_recurrent()) group_bytes_.push_back(executor.saved_bytes(PageKind::state));

  const ModelSpec& model = models.served();
  Digest digest;
  digest.add(PLAIT_VERSION);
  digest.add(model.format_name);
  digest.add(identify_weights(model),
             backend::digest_of(formats::lora::without_factors(model.program)),
             static_cast<int>(capacity.cache_type), probe(capacity, model.hparams.vocabulary));
  if (model.vision) digest.add(identify_tower(model));
  add_hardware(config, model, backend, executor, digest);
  if (const ModelSpec* drafter = models.find(ModelRole::drafter); drafter && features_) {
    digest.add(drafter->head_kind == models::DraftHeadKind::mtp ? "" : drafter->files.name());
  }
  identities_.push_back(digest.value());
  for (const ModelSpec::Adapter& adapter : model.adapters) {
    const std::array both = {identities_.front(), identify_adapter(adapter.path)};
    identities_.push_back(xxh3(std::as_bytes(std::span(both))));
  }
  if (model.vision) {
    digest.add(image::bounds_of(model.vision->processor).tokens, model.vision->on_cpu);
    image_identity_ = digest.value();
  }
}

std::int64_t PageStore::buffer_bytes(const backend::Capacity& capacity, std::int64_t page_bytes,
                                     std::int64_t state_bytes) {
  return std::max({std::min(kPageBufferBytes, capacity.pages * page_bytes + state_bytes),
                   page_bytes, state_bytes});
}

// Hashes the pages of a fixed text. That tells apart builds, drivers and settings that give other
// bytes, without anyone having to list them.
std::uint64_t PageStore::probe(const backend::Capacity& capacity, int vocabulary) const {
  std::vector<std::vector<PageId>> tables;
  for (PageId page = 0; page < std::ssize(layout_.groups); ++page) tables.push_back({page});
  const int length = std::min(kPageTokens, capacity.context_tokens);
  for (int first = 0; first < length; first += capacity.step_tokens) {
    backend::Batch batch;
    const int count = std::min(length - first, capacity.step_tokens);
    for (int at = first; at < first + count; ++at) batch.tokens.push_back(61 * at % vocabulary);
    batch.segments.push_back({first, count, tables, backend::kLoneState});
    executor_.submit(batch);
    executor_.wait();
  }
  Digest digest;
  for (int group = 0; group < std::ssize(group_bytes_); ++group) {
    const PageKind kind = kind_of(group);
    std::vector<std::byte> bytes(executor_.saved_bytes(kind));
    executor_.save(kind,
                   std::array{backend::SavedPage{kind == PageKind::kv ? group : 0, bytes.data()}});
    digest.add_bytes(bytes);
  }
  return digest.value();
}

BlockHashes PageStore::hashes_of(const kv::PrefixKey& key, std::span<const TokenId> tokens) const {
  const std::string root =
      fmt::format("{} {} {}", identities_[key.adapter], key.long_rope, key.salt);
  struct {
    WideHash before;
    std::array<TokenId, kPageTokens> tokens;
  } link{xxh3_128(std::as_bytes(std::span(root))), {}};
  bool has_image = false;
  BlockHashes hashes(tokens.size() / kPageTokens);
  for (size_t block = 0; block < hashes.size(); ++block) {
    std::copy_n(&tokens[block * kPageTokens], kPageTokens, link.tokens.begin());
    for (const kv::ImageRun& run : kv::runs_starting_in(key.images, static_cast<int>(block))) {
      const auto spelling = kv::spelling_of(run);
      link.before = unforgeable_hash({std::as_bytes(std::span(link.before)),
                                      std::as_bytes(std::span(&image_identity_, 1)),
                                      std::as_bytes(std::span(spelling))});
      has_image = true;
    }
    // XXH3 would let tokens be chosen that undo the difference between two images.
    const auto bytes = std::as_bytes(std::span(&link, 1));
    hashes[block] = link.before = has_image ? unforgeable_hash({bytes}) : xxh3_128(bytes);
  }
  return hashes;
}

kv::EntryKey PageStore::key_of(const BlockHashes& hashes, kv::PrefixPage page) {
  const WideHash& block = hashes[page.block];
  return {block[0], block[1] + page.group};
}

bool PageStore::is_needed_by_all_later_blocks(int group) const {
  return kind_of(group) == PageKind::kv && layout_.groups[group].window.size == 0;
}

PageKind PageStore::kind_of(int group) const {
  return group < std::ssize(layout_.groups) ? PageKind::kv : PageKind::state;
}

// A draft head's features follow the page that they are filed under.
void PageStore::move(std::span<const StagedPage> pages, bool is_saving) const {
  for (const PageKind kind : {PageKind::kv, PageKind::state}) {
    std::vector<backend::SavedPage> own;
    for (const StagedPage& page : pages) {
      if (kind_of(page.place.group) == kind) own.push_back({page.id, page.bytes.data()});
    }
    if (own.empty()) continue;
    is_saving ? executor_.save(kind, own) : executor_.restore(kind, own);
  }
  for (const StagedPage& page : pages) {
    if (features_ == nullptr || page.place.group != features_->group()) continue;
    const std::span<std::byte> kept = features_->of_page(page.id);
    const std::span<std::byte> staged = page.bytes.last(kept.size());
    std::ranges::copy(is_saving ? kept : staged, (is_saving ? staged : kept).begin());
  }
}

}  // namespace plait::engine
