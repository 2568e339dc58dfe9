// Image files, and the settings of processors.
#include "base/error.h"
#include "image/processor.h"
#include "support/temp_dir.h"
#include "targets.h"

namespace plait::image {
namespace {

const Family kSmallFamilies[] = {
    Idefics3{.longest_edge = 24, .tile = 8},
    Qwen2Vl{.patch = 2, .min_pixels = 16, .max_pixels = 256},
    Gemma3{.size = {8, 8}, .pan_and_scan = true, .min_crop = 2},
    Gemma4{.patch = 1, .max_tokens = 20},
    Llava{.pad_to_square = true, .shortest_edge = 16, .crop = {14, 18}},
    Phi3V{.max_crops = 4, .tile = 8},
    Pixtral{.max_size = {20, 20}, .patch = 4}};

// Tiles that are made from a file's rows, however it is turned, equal those of the upright image.
void use_image_file(std::string_view file) {
  const Info info = probe(file);
  if (info.size.area() > 200'000) return;
  const Bitmap bitmap = decode(file);
  const Processor processor =
      default_processor(kSmallFamilies[file.size() % std::size(kSmallFamilies)]);
  const Tile streamed = make_tiles(processor, file).back();
  const Tile upright = make_tiles(processor, bitmap).back();
  for (int y = 0; y < upright.size().height; ++y) {
    for (int x = 0; x < upright.size().width; ++x) {
      PLAIT_CHECK(streamed.value(x, y, 1) == upright.value(x, y, 1));
    }
  }
}

void use_image_processor(const Processor& processor) {
  const Bounds bounds = bounds_of(processor);
  validate(limit_tokens(processor, 100));
  if (bounds.tiles > 300) return;
  for (const Size size : {Size{1, 1}, Size{37, 100}, Size{800, 5}, Size{3, kMaxSide}}) {
    const Layout layout = lay_out(processor, size);
    PLAIT_CHECK(layout.tokens > 0 && layout.tokens <= bounds.tokens);
    PLAIT_CHECK(layout.tiles[0].area() <= bounds.tile_pixels);
    const Memory memory = memory_of(processor, {.size = size});
    PLAIT_CHECK(memory.tiles <= bounds.tile_bytes);
    if (memory.peak > 300'000) continue;
    make_tiles(processor, Bitmap{size, std::vector<std::uint8_t>(size.area() * kChannels)});
  }
}

}  // namespace
}  // namespace plait::image

namespace plait::fuzz {

void picture(std::string_view file_or_settings) {
  if (!file_or_settings.starts_with('{'))
    return may_refuse([&] { image::use_image_file(file_or_settings); });
  const test::TempDir folder;
  folder.write("processor_config.json", file_or_settings);
  for (const image::Family& family : image::kSmallFamilies) {
    may_refuse([&] {
      if (const auto processor = image::read_processor(folder.path(), family))
        image::use_image_processor(*processor);
    });
  }
}

}  // namespace plait::fuzz
