// The remote procedure calls (RPCs) from rank 0 to the other ranks.
#pragma once
#include <vector>

#include "backend/backend.h"
#include "engine/device/device.h"
#include "engine/ranks/message.h"

namespace plait::engine {

// A call is its kind, followed by the arguments that its comment lists. Models are named by role.
enum class Rpc {
  open,     // (is perplexity, baseline): read the models, and reply with the devices.
  measure,  // (): measure the roofline, and all-gather it.
  load,     // (model): load its weights.
  bind,     // (model, owner of its weights, capacity): make an executor, and all-gather its
            // saved_bytes().
  submit,   // (model, batch): run the body. Its input and images follow on their own.
  pick,     // (model, rows): run the output stage.
  save,     // (model, kind, ids): send this rank's part of each page, in its own message.
  restore,  // (model, kind, ids): receive the same.
  close,    // (): free everything since `open`.
  stop,
};

void put_places(Message& message, std::span<const Place> places);
std::vector<Place> take_places(Message& message);

// Of the images' rows, it sends only those of the batch's own tokens.
void send_batch(Message& rpc, const backend::Batch& batch, backend::Transport& transport);

Message saved_sizes(const backend::Executor& executor);  // It has one for each PageKind.
// Sends the bytes to the rank, or receives them from it.
void pass_bytes(backend::Transport& transport, int rank, std::span<std::byte> bytes, bool sends);

// A batch, and all that it points to.
class ReceivedBatch {
 public:
  const backend::Batch& receive(Message& rpc, backend::Transport& transport);

 private:
  struct Tables {
    std::vector<std::vector<PageId>> pages;
    std::vector<backend::StateSpan> states;
    std::vector<backend::RopePosition> rope_positions;
    std::vector<backend::ImageRun> images;
  };

  void receive_images(Message& rpc, backend::Transport& transport);

  backend::Batch batch_;
  std::vector<Tables> tables_;  // Each segment has an entry. It never shrinks.
  std::vector<float> input_;
  std::vector<float> image_rows_;
};

}  // namespace plait::engine
