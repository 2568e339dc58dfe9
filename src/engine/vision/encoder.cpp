#include "engine/vision/encoder.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/arena.h"
#include "base/error.h"
#include "engine/vision/pass_runner.h"
#include "program/split_passes.h"

namespace plait::engine {
namespace {

// More rows in a step would only push its activations out of the processor's cache.
constexpr int kMaxTowerStepRows = 512;
constexpr int kMinTowerStepRows = 16;
constexpr int kRowsFilledAtOnce = 8;
constexpr std::int64_t kPlanBytesPerRow = 48;  // A TilePlan, and the tables that are made from it.

// All that an encoder allocates follows from these.
struct TowerSizes {
  TowerSizes(const models::Tower& tower, const ImageEncoder::Sizes& sizes)
      : encoder(program::split_passes(tower.encoder)),
        projector(program::split_passes(tower.projector)),
        tile_rows(std::max(tower.max_encoder_rows(sizes.bounds), 1)),
        for_encoder(PassRunner::capacity_for(
            encoder, tile_rows,
            std::max(std::min(tile_rows, kMaxTowerStepRows), tower.merged_rows))),
        for_projector{.step_tokens = for_encoder.step_tokens / tower.merged_rows,
                      .picked_rows = 0,
                      .pages = 0,
                      .states = 0},
        input_bytes(
            std::int64_t{sizeof(float)} *
            std::max(std::int64_t{for_encoder.step_tokens} * tower.encoder_input_width(),
                     std::int64_t{for_projector.step_tokens} * tower.projector_input_width())) {
    const int cpu_layers = sizes.on_cpu ? std::numeric_limits<int>::max() : 0;
    for_encoder.placement = for_projector.placement = {.cpu_layers = cpu_layers};
  }

  program::Program encoder;
  program::Program projector;
  int tile_rows;
  backend::Capacity for_encoder;
  backend::Capacity for_projector;
  std::int64_t input_bytes;  // The two programs' inputs take turns in one buffer.
};

template <class SomeBackend>
SomeBackend& on_this_rank(SomeBackend& backend) {
  return backend.of_this_rank() != nullptr ? *backend.of_this_rank() : backend;
}

std::int64_t bytes_of_weights(const program::Program& program) {
  std::int64_t bytes = 0;
  for (const program::Weight& weight : program.weights) bytes += weight.bytes();
  return bytes;
}

// Loads one of the two programs, and reports the progress of both.
std::unique_ptr<backend::Executor> load_part(backend::Backend& backend, const TowerSizes& sizes,
                                             bool is_projector, const program::WeightSource& source,
                                             const backend::Backend::Progress& progress) {
  const program::Program& program = is_projector ? sizes.projector : sizes.encoder;
  const backend::Capacity& capacity = is_projector ? sizes.for_projector : sizes.for_encoder;
  const std::int64_t before = is_projector ? bytes_of_weights(sizes.encoder) : 0;
  const std::int64_t after = is_projector ? 0 : bytes_of_weights(sizes.projector);
  const auto report = [&](std::int64_t loaded, std::int64_t total) {
    if (progress) progress(before + loaded, before + total + after);
  };
  auto executor =
      backend.bind(program, backend.load(program, source, {report, capacity.placement}), capacity);
  executor->warm_up();
  return executor;
}

}  // namespace

class ImageEncoder::Work {
 public:
  Work(backend::Backend& backend, ThreadPool& pool, const models::Tower& tower,
       const TowerSizes& sizes, const program::WeightSource& source,
       const backend::Backend::Progress& progress)
      : pool_(pool),
        tower_(tower),
        tables_(models::read_tables(tower, source)),
        tile_rows_(sizes.tile_rows),
        step_rows_(sizes.for_encoder.step_tokens),
        projector_work_(matmul_work(sizes.projector, sizes.projector.body.ops) / tower.merged_rows),
        encoder_(sizes.encoder, sizes.for_encoder,
                 load_part(backend, sizes, false, source, progress)),
        projector_(load_part(backend, sizes, true, source, progress)),
        input_(sizes.input_bytes, "a vision tower's input") {}

  void start(image::Layout layout, std::vector<image::Tile> tiles, std::span<float> rows) {
    abandon();
    PLAIT_CHECK(tiles.size() == layout.tiles.size());
    PLAIT_CHECK(std::ssize(rows) == std::int64_t{layout.tokens} * row_width(tower_));
    layout_ = std::move(layout);
    results_ = rows;
    start_tile(0);
    tiles_ = std::move(tiles);
  }

  void abandon() { tiles_.clear(); }
  bool is_busy() const { return !tiles_.empty(); }

  // Each step is sized by the speed of the one before it, so the first of all is the smallest.
  void advance(std::chrono::duration<double> time, const ReadClock& now) {
    const auto start = now();
    const auto seconds = [&] { return std::chrono::duration<double>(now() - start).count(); };
    for (bool is_first = true; is_busy(); is_first = false) {
      const double before = seconds();
      const double work = encoder_.row_work(pass_) + (is_last_pass() ? projector_work_ : 0);
      const double affordable = std::max(time.count() - before, 0.0) * work_per_second_ / work;
      // A short step is slow for its rows, so it is left for a slice that can afford no other.
      if (!is_first && affordable < step_rows_ / 4.0) return;
      const auto most = static_cast<int>(std::min<double>(affordable, step_rows_));
      const int wanted = std::max(most, std::min(kMinTowerStepRows, step_rows_));
      const int rows = is_last_pass() ? finish_rows(wanted) : encode_rows(wanted);
      work_per_second_ = rows * work / std::max(seconds() - before, 1e-6);
    }
  }

 private:
  bool is_last_pass() const { return pass_ + 1 == encoder_.passes(); }

  void start_tile(int tile) {
    tile_ = tile;
    pass_ = done_ = 0;
    if (tile == std::ssize(layout_.tiles)) return abandon();
    plan_ = models::plan_tile(tower_, layout_, tile);
    PLAIT_CHECK(std::ssize(plan_.patches) <= tile_rows_);
    encoder_.start(plan_);
  }

  // Divides what is left evenly, so that no step is left with only a few rows.
  static int next_count(int left, int most) { return ceil_div(left, ceil_div(left, most)); }

  // Calls fill(row, its floats) for each row of an input, and returns them all.
  template <class Fill>
  std::span<const float> fill_input(int rows, int width, const Fill& fill) {
    const std::span<float> all(input_.data<float>(), static_cast<size_t>(rows) * width);
    pool_.for_each(ceil_div(rows, kRowsFilledAtOnce), [&](int item, int /*thread*/) {
      const int end = std::min(rows, (item + 1) * kRowsFilledAtOnce);
      for (int row = item * kRowsFilledAtOnce; row < end; ++row) {
        fill(row, all.subspan(static_cast<size_t>(row) * width, width));
      }
    });
    return all;
  }

  void run_pass() {
    const auto fill = [&](int row, std::span<float> out) {
      models::fill_encoder_rows(tower_, tables_, plan_, tiles_[tile_], rows_[row], out);
    };
    const int inputs = pass_ == 0 ? static_cast<int>(rows_.size()) : 0;
    encoder_.run(pass_, rows_, fill_input(inputs, tower_.encoder_input_width(), fill));
  }

  // This and finish_rows() return how many of the encoder's rows they took.
  int encode_rows(int most) {
    const auto all = static_cast<int>(plan_.patches.size());
    const int count = next_count(all - done_, most);
    rows_.resize(count);
    std::iota(rows_.begin(), rows_.end(), done_);
    run_pass();
    done_ += count;
    if (done_ == all) {
      ++pass_;
      done_ = 0;
    }
    return count;
  }

  // The last pass runs on just the rows that the projector takes next, so that its output for a
  // whole tile is never kept.
  int finish_rows(int most) {
    const int merged = tower_.merged_rows;
    const auto all = static_cast<int>(plan_.targets.size());
    const int count = all > done_ ? next_count(all - done_, std::max(most / merged, 1)) : 0;
    const auto sources = std::span(plan_.sources).subspan(done_ * merged, count * merged);
    models::TilePlan part{.grid = plan_.grid, .sources = {sources.begin(), sources.end()}};
    rows_ = part.sources;
    std::erase_if(rows_, [](int source) { return source < 0; });
    std::ranges::sort(rows_);
    rows_.erase(std::unique(rows_.begin(), rows_.end()), rows_.end());
    for (int& source : part.sources) {
      if (source < 0) continue;
      source = static_cast<int>(std::ranges::lower_bound(rows_, source) - rows_.begin());
    }
    run_pass();
    project(part, count);
    done_ += count;
    if (done_ == all) start_tile(tile_ + 1);
    return count * merged;
  }

  void project(const models::TilePlan& part, int count) {
    const backend::Rows encoded = encoder_.results();
    const auto fill = [&](int row, std::span<float> out) {
      models::fill_projector_rows(tower_, tables_, part, encoded.data, encoded.stride, row, out);
    };
    const backend::Batch batch{.tokens = std::vector<TokenId>(count),
                               .segments = {{0, count}},
                               .input = fill_input(count, tower_.projector_input_width(), fill)};
    projector_->submit(batch);
    projector_->wait();
    const backend::Rows made = projector_->read(models::kTowerRows);
    for (int row = 0; row < count; ++row) {
      const int token = plan_.targets[done_ + row];
      PLAIT_CHECK(token >= 0 && token < layout_.tokens);
      std::ranges::copy(made[row], &results_[static_cast<size_t>(token) * made.width]);
    }
  }

  ThreadPool& pool_;
  const models::Tower& tower_;
  const models::TowerTables tables_;
  const int tile_rows_;
  const int step_rows_;
  const double projector_work_;  // For each of the encoder's rows.
  PassRunner encoder_;
  const std::unique_ptr<backend::Executor> projector_;
  Arena input_;
  double work_per_second_ = 0;

  image::Layout layout_;
  std::vector<image::Tile> tiles_;
  std::span<float> results_;
  int tile_ = 0;
  models::TilePlan plan_;
  int pass_ = 0;
  int done_ = 0;  // Counts the encoder's rows or, in the last pass, the projector's.
  std::vector<int> rows_;
};

std::vector<backend::Footprint> ImageEncoder::footprints(const backend::Backend& backend,
                                                         const models::Tower& tower,
                                                         const Sizes& sizes) {
  const TowerSizes own(tower, sizes);
  std::vector<backend::Footprint> sums(1);
  sums[0].weights_bytes = models::table_bytes(tower);
  sums[0].buffers_bytes = own.input_bytes + kPlanBytesPerRow * own.tile_rows;
  for (const auto& [program, capacity] :
       {std::pair{&own.encoder, own.for_encoder}, {&own.projector, own.for_projector}}) {
    const std::vector<backend::Footprint> all =
        on_this_rank(backend).footprints(*program, capacity);
    sums.resize(all.size());
    for (size_t place = 0; place < all.size(); ++place) {
      const backend::Footprint& each = all[place];
      sums[place].weights_bytes += each.weights_bytes;
      sums[place].buffers_bytes += each.buffers_bytes + capacity.pages * each.page_bytes +
                                   capacity.states * each.state_bytes;
      sums[0].buffers_bytes += each.staging_bytes;
    }
  }
  return sums;
}

int ImageEncoder::row_width(const models::Tower& tower) {
  return tower.projector[tower.projector.output(models::kTowerRows).value].width;
}

ImageEncoder::ImageEncoder(backend::Backend& backend, ThreadPool& pool, const models::Tower& tower,
                           const Sizes& sizes, const program::WeightSource& source,
                           const backend::Backend::Progress& progress)
    : work_(std::make_unique<Work>(on_this_rank(backend), pool, tower, TowerSizes(tower, sizes),
                                   source, progress)) {}

ImageEncoder::~ImageEncoder() = default;

void ImageEncoder::start(image::Layout layout, std::vector<image::Tile> tiles,
                         std::span<float> rows) {
  work_->start(std::move(layout), std::move(tiles), rows);
}

bool ImageEncoder::advance(std::chrono::duration<double> time, const ReadClock& now) {
  try {
    work_->advance(time, now);
  } catch (...) {
    abandon();
    throw;
  }
  return !is_busy();
}

void ImageEncoder::abandon() { work_->abandon(); }

bool ImageEncoder::is_busy() const { return work_->is_busy(); }

}  // namespace plait::engine
