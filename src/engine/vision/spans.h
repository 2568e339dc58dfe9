// Checks a request's image spans, and finds the runs of placeholder tokens in them.
#pragma once
#include <cstddef>
#include <vector>

#include "base/memory_ledger.h"
#include "engine/load/model_spec.h"
#include "image/processor.h"
#include "kv/image_run.h"
#include "plait/request.h"

namespace plait::engine {

struct RequestImage {
  Image image;
  size_t decoding_charge;  // What decoding takes beyond what the memory plan has for it.
};

struct RequestImages {
  std::vector<RequestImage> images;  // kv::ImageRun::image is an index into these.
  std::vector<kv::ImageRun> runs;
};

image::Layout layout_of(const VisionSpec& vision, const Image& given);  // Throws RequestError.

// Decodes nothing. Throws RequestError, also for an image that the ledger could never hold.
RequestImages read_image_spans(const Request& request, const ModelSpec& model, int max_images,
                               const MemoryLedger& ledger);

}  // namespace plait::engine
