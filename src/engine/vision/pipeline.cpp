#include "engine/vision/pipeline.h"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/progress.h"

namespace plait::engine {
namespace {
using scheduler::Scheduler;
using std::chrono::steady_clock;

// With nothing to compute, a wait holds up only new requests and other models' steps.
constexpr std::chrono::milliseconds kIdleImageWait(3);
// Requests that wait for images cannot fill the ledger, but answers that a caller never reads can.
constexpr std::chrono::seconds kMaxLedgerWait(60);

ImageEncoder load_encoder(const ModelSpec& model, Device& device) {
  const VisionSpec& vision = *model.vision;
  const auto source = open_tower_weights(model, device);
  ProgressBar bar("Loading the vision tower");
  return {
      device.backend(), device.pool(),
      vision.tower,     {image::bounds_of(vision.processor), vision.on_cpu},
      *source,          [&](std::int64_t done, std::int64_t total) { bar.update(done, total); }};
}

}  // namespace

ImagePipeline::ImagePipeline(const ModelSpec& model, Device& device, Requests requests)
    : vision_(model.vision),
      requests_(std::move(requests)),
      encoder_(load_encoder(model, device)) {}

void ImagePipeline::advance(Scheduler& scheduler, const std::shared_ptr<MemoryLedger>& ledger) {
  drop_unwanted();
  const bool all_wait =
      !encoder_.is_busy() &&
      std::ranges::all_of(scheduler.running(), &scheduler::Sequence::awaits_image);
  feed(scheduler, ledger, all_wait ? steady_clock::now() + kIdleImageWait : Time());
  drop_unwanted();  // A bad image may have ended the request that wanted it.
  if (!encoder_.is_busy()) return;
  run_slice(scheduler);
  feed(scheduler, ledger, Time());
}

void ImagePipeline::drop_unwanted() {
  if (!encoding_.expired() || rows_.empty()) return;
  encoder_.abandon();
  rows_ = std::vector<float>();
}

// Moves the next image on as far as it goes by the deadline.
void ImagePipeline::feed(Scheduler& scheduler, const std::shared_ptr<MemoryLedger>& ledger,
                         Time deadline) {
  while (next_ || take_job(scheduler)) {
    const scheduler::ImageClaim wanted = next_->wanted.lock();
    if (next_->decoded.valid()) {
      // Even one that nobody wants has its memory until then.
      if (next_->decoded.wait_until(deadline) != std::future_status::ready) return;
      if (wanted && encoder_.is_busy()) return;
      if (wanted) start_encoding(scheduler);
      next_.reset();
      deadline = Time();
    } else if (!wanted) {
      next_.reset();
    } else if (next_->tail) {
      std::optional<std::vector<float>> tail = next_->tail->take(deadline);
      if (!tail) return;
      next_->tail.reset();
      if (tail->empty()) continue;
      scheduler.finish_image(wanted, wanted->tail_row, std::move(*tail));
      next_.reset();
      deadline = Time();
    } else if (!start_decoding(ledger)) {
      if (steady_clock::now() < next_->since + kMaxLedgerWait) {
        return std::this_thread::sleep_until(deadline);
      }
      fail_requests(scheduler, std::runtime_error("other requests hold the memory for that"));
      next_.reset();
    }
  }
}

bool ImagePipeline::take_job(Scheduler& scheduler) {
  const std::optional<scheduler::ImageJob> job = scheduler.start_image();
  if (!job) return false;
  next_.emplace(NextImage{job->rows, requests_.image_of(*job)});
  const scheduler::ImageClaim wanted = job->rows.lock();
  if (tails_ && wanted->first_row == wanted->tail_row) next_->tail = tails_->read(*wanted);
  return true;
}

// Gives false if the ledger has no room yet.
bool ImagePipeline::start_decoding(const std::shared_ptr<MemoryLedger>& ledger) {
  MemoryCharge pixels(ledger, MemoryUse::pixels);
  if (!pixels.try_resize(next_->source.decoding_charge)) return false;
  const auto task = std::make_shared<std::packaged_task<Decoded()>>([vision = vision_,
                                                                     given = next_->source.image,
                                                                     charge = std::move(
                                                                         pixels)]() mutable {
    const MemoryCharge held = std::move(charge);
    Decoded decoded{layout_of(*vision, given), image::make_tiles(vision->processor, given.bytes())};
    decoded.rows.resize(size_t{1} * decoded.layout.tokens * ImageEncoder::row_width(vision->tower));
    return decoded;
  });
  if (!decoder_) decoder_.emplace();
  next_->decoded = task->get_future();
  decoder_->push([task] { (*task)(); });
  return true;
}

void ImagePipeline::start_encoding(Scheduler& scheduler) {
  Decoded decoded;
  try {
    decoded = next_->decoded.get();
  } catch (const std::exception& fault) {
    return fail_requests(scheduler, fault);
  }
  rows_ = std::move(decoded.rows);
  encoding_ = next_->wanted;
  encoder_.start(std::move(decoded.layout), std::move(decoded.tiles), rows_);
}

// Each request has its own name for the image.
void ImagePipeline::fail_requests(Scheduler& scheduler, const std::exception& fault) {
  const bool is_bad_file = dynamic_cast<const Error*>(&fault) != nullptr;
  for (const scheduler::ImageJob& job : scheduler.fail_image(next_->wanted.lock())) {
    const std::string field = requests_.image_of(job).image.field();
    requests_.fail(job.request,
                   fmt::format("{}{}: {}.", is_bad_file ? "" : "The engine could not decode ",
                               field, fault.what()),
                   is_bad_file ? field : "");
  }
}

void ImagePipeline::run_slice(Scheduler& scheduler) {
  using Seconds = std::chrono::duration<double>;
  const Time start = steady_clock::now();
  const bool is_done = encoder_.advance(Seconds(scheduler.seconds_for_images()));
  const double seconds = Seconds(steady_clock::now() - start).count();
  scheduler.note_image_seconds(seconds);
  encoding_seconds_ += seconds;
  if (!is_done) return;
  ++encoded_images_;
  const scheduler::ImageClaim done = std::exchange(encoding_, {}).lock();
  scheduler.finish_image(done, 0, std::exchange(rows_, {}));
  if (tails_) tails_->write(*done);
}

void ImagePipeline::add_to(EngineStats& stats) const {
  stats.encoded_images = encoded_images_;
  stats.encoding_seconds = encoding_seconds_;
}

}  // namespace plait::engine
