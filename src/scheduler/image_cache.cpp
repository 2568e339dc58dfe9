#include "scheduler/image_cache.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace plait::scheduler {
namespace {

int counted_rows(int rows) { return std::max(rows, ImageCache::kMinRows); }
int kept_rows_of(const ImageRows& image) { return counted_rows(image.rows - image.first_row); }
bool is_claimed(const ImageClaim& cached) { return cached.use_count() > 1; }

int kept_rows_of(const std::vector<ImageClaim>& images, bool only_claimed) {
  int rows = 0;
  for (const ImageClaim& image : images) {
    if (!only_claimed || is_claimed(image)) rows += kept_rows_of(*image);
  }
  return rows;
}

// Takes the least recently used image that has no claim out of the list. There must be one.
ImageClaim take_lru(std::vector<ImageClaim>& images) {
  const auto found = std::ranges::find_if_not(images, is_claimed);
  ImageClaim image = std::move(*found);
  images.erase(found);
  return image;
}

}  // namespace

ImageClaim ImageCache::claim(std::string_view salt, kv::ImageRuns runs, int row) {
  const kv::ImageRun& run = runs.front();
  const auto serves = [&](const ImageClaim& image) {
    return image && image->hash == run.hash && image->salt == salt && image->first_row <= row;
  };
  for (std::vector<ImageClaim>* images : {&whole_, &tails_}) {
    const auto found = std::ranges::find_if(*images, serves);
    if (found == images->end()) continue;
    std::rotate(found, found + 1, images->end());
    return images->back();
  }
  std::erase_if(unready_, [](const auto& image) { return image.expired(); });
  for (const auto& image : unready_) {
    if (serves(image.lock())) return image.lock();
  }

  const kv::ImageRun& last =
      *(std::ranges::upper_bound(runs, run.image, {}, &kv::ImageRun::image) - 1);
  const int rows = last.first_row + last.length;
  const int tail_row = run.is_two_way ? 0 : std::max(rows - (kPageTokens - 1), 0);
  auto image = std::make_shared<ImageRows>(ImageRows{.salt = std::string(salt),
                                                     .hash = run.hash,
                                                     .rows = rows,
                                                     .tail_row = tail_row,
                                                     .first_row = row < tail_row ? 0 : tail_row});
  unready_.push_back(image);
  return image;
}

// The tower makes all of an image's rows, even if only its tail is wanted.
bool ImageCache::try_start(ImageRows& image) {
  PLAIT_CHECK(counted_rows(image.rows) <= capacity_.whole);
  int room = capacity_.whole - counted_rows(image.rows);
  for (const auto& other : unready_) {
    const ImageClaim held = other.lock();
    if (held && held->state == ImageRows::State::encoding) room -= counted_rows(held->rows);
  }
  if (kept_rows_of(whole_, /*only_claimed=*/true) > room) return false;
  while (kept_rows_of(whole_, /*only_claimed=*/false) > room) keep_tail(take_lru(whole_));
  image.state = ImageRows::State::encoding;
  return true;
}

void ImageCache::keep_tail(ImageClaim image) {
  const int tail_rows = image->rows - image->tail_row;
  const int room = capacity_.tails - counted_rows(tail_rows);
  std::erase_if(tails_, [&](const ImageClaim& other) {
    return other->hash == image->hash && other->salt == image->salt && !is_claimed(other);
  });
  if (kept_rows_of(tails_, /*only_claimed=*/true) > room) return;
  while (kept_rows_of(tails_, /*only_claimed=*/false) > room) take_lru(tails_);
  if (image->first_row < image->tail_row) {
    const std::span<const float> tail = image->read(image->tail_row, tail_rows);
    image->values = std::vector<float>(tail.begin(), tail.end());
    image->first_row = image->tail_row;
  }
  tails_.push_back(std::move(image));
}

void ImageCache::finish(const ImageClaim& image, int first_row, std::vector<float> values) {
  PLAIT_CHECK(image->state == ImageRows::State::encoding && first_row <= image->first_row);
  image->state = ImageRows::State::ready;
  image->first_row = first_row;
  image->values = std::move(values);
  std::erase_if(unready_, [&](const auto& other) { return other.lock() == image; });
  whole_.push_back(image);
}

bool ImageCache::is_encoding() const {
  return std::ranges::any_of(unready_, [](const auto& other) {
    const ImageClaim held = other.lock();
    return held && held->state == ImageRows::State::encoding;
  });
}

}  // namespace plait::scheduler
