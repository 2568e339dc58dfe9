// A model's preprocessing, as transformers' processors do it: an image's size gives its tiles and
// its part of the prompt, and its file gives the tiles' pixels. Any thread may call these.
#pragma once
#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "image/decode.h"
#include "image/tile.h"

namespace plait::image {

// Each family's settings, with transformers' defaults. Lengths are in pixels.

// And SmolVLM. Square tiles by rows, and then the whole image as one more.
struct Idefics3 {
  int longest_edge = 1456;  // The image is first scaled to this. With 0 it is scaled to `size`,
  Size size;                // and if that is empty too, it stays as it is.
  int tile = 364;
  bool split = true;
  int tokens = 169;  // For each tile.
};

// And all later Qwens. One tile, whose sides are multiples of patch * merge.
struct Qwen2Vl {
  int patch = 14;
  int merge = 2;
  std::int64_t min_pixels = 56 * 56;
  std::int64_t max_pixels = 28 * 28 * 1280;
  int max_tokens = 0;  // From limit_tokens(), since a thin image can pass max_pixels.
};

// The whole image as a tile, and then any crops from pan and scan.
struct Gemma3 {
  Size size = {224, 224};
  int tokens = 256;  // For each tile.
  bool pan_and_scan = false;
  int min_crop = 256;
  int max_crops = 4;
  double min_ratio = 1.2;
};

// One tile, whose sides are multiples of patch * pooling. It is not padded.
struct Gemma4 {
  int patch = 16;
  int pooling = 3;
  int max_tokens = 280;
};

// LLaVA with CLIP's or SigLIP's processor. One tile, always of one size.
struct Llava {
  bool pad_to_square = false;  // With the mean colour, before scaling.
  int shortest_edge = 224;     // With 0 it is scaled to `size`, or if that is empty, not at all.
  Size size;
  Size crop = {224, 224};  // From the centre. Empty for none.
  int patch = 14;
  int extra_tokens = 0;  // 1 if the class token's row is kept.
};

// The whole image as a tile, and then the crops by rows. All of them fill one run, in which the
// tower arranges the crops' rows, the separators and the whole image's rows. MLC has 4 crops.
struct Phi3V {
  int max_crops = 16;
  int tile = 336;
  int tile_side_tokens = 12;
};

// One tile, whose sides are multiples of patch * merge. Each row of its grid is a run.
struct Pixtral {
  Size max_size = {1024, 1024};
  int patch = 16;
  int merge = 1;
};

using Family = std::variant<Idefics3, Qwen2Vl, Gemma3, Gemma4, Llava, Phi3V, Pixtral>;

// The spellings of special tokens. Those that a family has no use for are empty.
struct Markers {
  // What the chat template writes for an image, and the pieces replace. Phi-3-V's templates write
  // nothing, and its users write <|image_1|> and a new line before their text.
  std::string image;
  std::string placeholder;  // The token of a run.
  std::string begin;
  std::string end;
  std::string row_end;  // Pixtral's.
  std::string whole;    // Idefics3's <global-img>.
};

enum class Filter { kNearest, kBilinear, kBicubic, kLanczos };

struct Processor {
  Family family;
  Filter filter = Filter::kBicubic;
  Normalization normalization;
  Markers markers;
};

// With the family's usual filter, normalization and markers. For an mmproj or an MLC folder, whose
// reader then changes what its keys state, and calls validate().
Processor default_processor(const Family& family);

// Throws an Error that names a setting that is out of range. All that follows needs it to pass.
void validate(const Processor& processor);

// The files that read_processor() looks at, besides tokenizer_config.json.
inline constexpr std::array<std::string_view, 2> kProcessorFiles = {"preprocessor_config.json",
                                                                    "processor_config.json"};

// `defaults` is the family that the model needs, with what config.json says of it, such as LLaVA's
// patch and extra tokens. It stands wherever the files are silent. Returns nothing if the folder
// has no image processor. Throws an Error that names a setting, or a class, that cannot be
// followed.
std::optional<Processor> read_processor(const std::filesystem::path& folder,
                                        const Family& defaults);

// Text, or a run of placeholder tokens. The runs take the rows that the tower makes of the image,
// in order and each once.
struct Piece {
  std::string
      text;        // Special tokens in it are meant. Tokenize it together with the text around it.
  int tokens = 0;  // A run has these, and no text.
  int tile = 0;    // The tile that fills the run. For Phi-3-V, all do.
  Size grid;       // The run's tokens as columns and rows. One row, if the family states no grid.
};

struct Layout {
  std::vector<Size> tiles;
  Size crops;  // The columns and rows of tiles that the image was cut into. Empty if it was not.
  std::vector<Piece> pieces;
  int tokens = 0;  // Of all runs.
};

// Takes no time to speak of. Throws an Error, worded as probe()'s, for a shape that the family
// refuses.
Layout lay_out(const Processor& processor, Size size);

// No image's layout goes beyond any of these. They size the memory plan.
struct Bounds {
  int tiles = 0;
  std::int64_t tile_pixels = 0;  // Of one tile.
  int tile_side = 0;
  int tokens = 0;               // Of all runs.
  std::int64_t tile_bytes = 0;  // Memory::tiles.
};
Bounds bounds_of(const Processor& processor);

// Lowers the resolution, or the count of crops, until bounds_of().tokens is at most `tokens`, or as
// near as the family goes. A processor that is within it already stays the same.
Processor limit_tokens(Processor processor, int tokens);

struct Memory {
  std::int64_t peak =
      0;  // While make_tiles() runs, with the decoder and the tiles, but not the file.
  std::int64_t tiles = 0;  // What its result holds.
};
Memory memory_of(const Processor& processor, const Info& info);

// Decodes and resizes in one pass, on the calling thread, so the full image is never in memory.
// Throws as decode() and lay_out() do.
std::vector<Tile> make_tiles(const Processor& processor, std::string_view file);
std::vector<Tile> make_tiles(const Processor& processor, const Bitmap& bitmap);

}  // namespace plait::image
