// What saving and restoring share: the key and the bytes of each page's entry.
#pragma once
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "engine/load/model_set.h"
#include "kv/cached_prefix.h"
#include "kv/disk/entry_folder.h"
#include "speculation/feature_store.h"

namespace plait::engine {

// Each block has a hash of the one before it and of its own tokens and images. The first starts
// from all else that the pages depend on.
using BlockHashes = std::vector<WideHash>;

// The first half of the SHA-256 of the parts, joined. No client can make two of these equal.
WideHash unforgeable_hash(std::initializer_list<std::span<const std::byte>> parts);

// A page on its way between the executor and its entry.
struct StagedPage {
  kv::PrefixPage place;
  PageId id;
  std::span<std::byte> bytes;
};

kv::EntryFolder open_prefix_folder(const EngineConfig& config);  // Throws an Error if it cannot.

// Only save() and restore() belong to the loop's thread.
class PageStore {
 public:
  // It runs the model once, on pages that must hold nothing yet. `features` may be null.
  PageStore(kv::EntryFolder folder, const EngineConfig& config, const ModelSet& models,
            const backend::Capacity& capacity, const backend::Backend& backend,
            backend::Executor& executor, speculation::FeatureStore* features);

  // The size of the buffer through which pages go, one way.
  static std::int64_t buffer_bytes(const backend::Capacity& capacity, std::int64_t page_bytes,
                                   std::int64_t state_bytes);
  std::int64_t buffer_bytes() const { return buffer_bytes_; }

  const kv::EntryFolder& folder() const { return folder_; }
  std::uint64_t image_identity() const { return image_identity_; }
  BlockHashes hashes_of(const kv::PrefixKey& key, std::span<const TokenId> tokens) const;
  static kv::EntryKey key_of(const BlockHashes& hashes, kv::PrefixPage page);
  // A page of no bytes, as a model without attention has, gets no entry.
  std::int64_t bytes_in(int group) const { return group_bytes_[group]; }
  bool is_needed_by_all_later_blocks(int group) const;

  void save(std::span<const StagedPage> pages) const { move(pages, true); }
  void restore(std::span<const StagedPage> pages) const { move(pages, false); }

 private:
  backend::PageKind kind_of(int group) const;
  void move(std::span<const StagedPage> pages, bool is_saving) const;
  std::uint64_t probe(const backend::Capacity& capacity, int vocabulary) const;

  kv::EntryFolder folder_;
  program::CacheLayout layout_;
  backend::Executor& executor_;
  speculation::FeatureStore* features_;
  std::vector<std::int64_t> group_bytes_;
  std::int64_t buffer_bytes_;
  std::vector<std::uint64_t> identities_;  // The model has one, and then each adapter.
  std::uint64_t image_identity_ = 0;       // It covers all that an image's embeddings depend on.
};

}  // namespace plait::engine
