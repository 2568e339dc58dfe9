// What rank 0 has the others do. An order is its kind, then what the comment lists.
#pragma once
#include <vector>

#include "backend/backend.h"
#include "engine/device/device.h"
#include "engine/ranks/message.h"

namespace plait::engine {

// A model is named by its place in the list that `open` has each rank read.
enum class Rpc {
  open,     // Whether the list is perplexity's, and its baseline. Ranks describe devices.
  measure,  // Nothing. Ranks share their roofline.
  load,     // The model.
  bind,     // The model, the one whose weights it runs on, and the capacity.
  submit,   // The model and the batch. The batch's input follows on its own.
  pick,     // The model and the rows.
  close,    // Nothing. All since `open` is freed.
  stop,
};

void put_places(Message& message, std::span<const Place> places);
std::vector<Place> take_places(Message& message);

void send_batch(Message& order, const backend::Batch& batch, backend::Transport& transport);

// A batch, and all that it points to.
class ReceivedBatch {
 public:
  const backend::Batch& receive(Message& order, backend::Transport& transport);

 private:
  struct Tables {
    std::vector<std::vector<PageId>> pages;
    std::vector<backend::StateSpan> states;
  };

  backend::Batch batch_;
  std::vector<Tables> tables_;  // For each segment. It never shrinks.
  std::vector<float> input_;
};

}  // namespace plait::engine
