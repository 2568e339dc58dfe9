#include "image/processor.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "cases.h"
#include "support/errors.h"

namespace plait::image {
namespace {

using test::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Family family_named(const std::string& name) {
  if (name == "Idefics3" || name == "SmolVLM") return Idefics3{};
  if (name.starts_with("Qwen")) return Qwen2Vl{};
  if (name == "Gemma3") return Gemma3{};
  if (name == "Gemma4") return Gemma4{};
  if (name == "Llava") return Llava{};
  if (name == "Phi3V") return Phi3V{};
  return Pixtral{};
}

Processor processor_from(const Json& files, const Family& family) {
  const test::TempDir folder;
  for (const auto& [name, content] : files.items()) folder.write(name, dump_json(content));
  return read_processor(folder.path(), family).value();
}

Processor processor_from_text(const char* settings, const Family& family) {
  return processor_from({{"preprocessor_config.json", parse_json(settings, "settings")}}, family);
}

// The fixtures' small ones, and each family's at its real size.
std::vector<Processor> many_processors() {
  std::vector<Processor> all;
  for (const Json& record : read_cases("processors.jsonl")) {
    const Family family = family_named(record["family"]);
    all.push_back(processor_from(record["spellings"][0], family));
    all.push_back(default_processor(family));
  }
  return all;
}

std::string prompt_of(const Processor& processor, const Layout& layout) {
  std::string prompt;
  for (const Piece& piece : layout.pieces) {
    prompt += piece.tokens > 0 ? fmt::format("{}*{}", processor.markers.placeholder, piece.tokens)
                               : piece.text;
  }
  return prompt;
}

std::vector<std::uint8_t> levels_of(const Tile& tile, const Normalization& normalization) {
  const auto [width, height] = tile.size();
  std::vector<std::uint8_t> levels(static_cast<size_t>(width) * height * kChannels);
  const double* mean = normalization.mean.data();
  const double* deviation = normalization.deviation.data();
  std::uint8_t* level = levels.data();
  for (int pixel = 0; pixel < width * height; ++pixel) {
    for (int channel = 0; channel < kChannels; ++channel) {
      const double value = tile.value(pixel % width, pixel / width, channel);
      *level++ = static_cast<std::uint8_t>(
          std::lround((value * deviation[channel] + mean[channel]) / normalization.rescale));
    }
  }
  return levels;
}

void expect_tiles(const Processor& processor, const std::vector<Tile>& tiles,
                  const Json& expected) {
  ASSERT_EQ(tiles.size(), expected.size());
  for (size_t index = 0; index < tiles.size(); ++index) {
    const Size size = size_of(expected[index]);
    ASSERT_EQ(tiles[index].size(), size);
    for (int i = 0; i < 6; ++i) {
      EXPECT_NEAR(tiles[index].value(i * (size.width - 1) / 5, i * (size.height - 1) / 5, i % 3),
                  expected[index]["diagonal"][i].get<double>(), 1e-4);
    }
    if (!expected[index].contains("crc")) continue;
    EXPECT_EQ(crc_of(levels_of(tiles[index], processor.normalization)),
              expected[index]["crc"].get<std::uint32_t>())
        << "in tile " << index;
  }
}

TEST(Processor, GivesTransformersPromptAndBytes) {
  for (const Json& record : read_cases("processors.jsonl")) {
    ASSERT_FALSE(record["results"].empty());
    bool is_streamed = true;
    for (const Json& files : record["spellings"]) {
      const Processor processor = processor_from(files, family_named(record["family"]));
      for (const auto& [name, expected] : record["results"].items()) {
        SCOPED_TRACE(record["name"].get<std::string>() + " on " + name);
        const std::string& file = sample_files().at(name).bytes;
        const Layout layout = lay_out(processor, probe(file).size);
        EXPECT_EQ(prompt_of(processor, layout), expected["prompt"].get<std::string>());
        EXPECT_EQ(layout.tiles.size(), expected["tiles"].size());
        expect_tiles(
            processor,
            is_streamed ? make_tiles(processor, file) : make_tiles(processor, decode(file)),
            expected["tiles"]);
      }
      is_streamed = false;
    }
  }
}

TEST(Processor, KeepsWithinItsBoundsAtAnyLimit) {
  std::mt19937 random(2);
  const auto side = [&] { return 1 + static_cast<int>(random() % (4 << random() % 14)); };
  for (const Processor& unlimited : many_processors()) {
    const int least = bounds_of(limit_tokens(unlimited, 1)).tokens;
    for (const int limit : {1 << 30, 900, 50}) {
      const Processor processor = limit_tokens(unlimited, limit);
      validate(processor);
      const Bounds bounds = bounds_of(processor);
      ASSERT_LE(bounds.tokens, std::max(limit, least));
      for (int round = 0; round < 40; ++round) {
        const Size size = {side(), side()};
        SCOPED_TRACE(fmt::format("{}: {}x{}", processor.family.index(), size.width, size.height));
        Layout layout;
        if (error_of([&] { layout = lay_out(processor, size); }).starts_with("the image")) continue;
        ASSERT_THAT(layout.tokens, AllOf(::testing::Gt(0), ::testing::Le(bounds.tokens)));
        ASSERT_LE(std::ssize(layout.tiles), bounds.tiles);
        ASSERT_LE(layout.tiles[0].area(), bounds.tile_pixels);
        ASSERT_LE(std::max(layout.tiles[0].width, layout.tiles[0].height), bounds.tile_side);
        ASSERT_LE(memory_of(processor, {.size = size}).tiles, bounds.tile_bytes);
      }
    }
  }
}

TEST(Processor, TakesTheThinnestImagesOrSaysWhyNot) {
  const Family families[] = {Idefics3{.longest_edge = 64, .tile = 32},
                             Gemma3{.size = {32, 32}, .pan_and_scan = true, .min_crop = 1},
                             Gemma4{.patch = 2, .max_tokens = 70},
                             Llava{},
                             Llava{.pad_to_square = true, .shortest_edge = 28, .crop = {28, 28}},
                             Phi3V{.max_crops = 4, .tile = 28},
                             Pixtral{}};
  for (const Size size : {Size{10000, 3}, Size{1, kMaxSide}}) {
    const Bitmap grey = {size, std::vector<std::uint8_t>(size.area() * kChannels, 120)};
    for (const Family& family : families) {
      const Processor processor = default_processor(family);
      const std::vector<Tile> tiles = make_tiles(processor, grey);
      EXPECT_THAT(levels_of(tiles.back(), processor.normalization),
                  ::testing::Contains(std::holds_alternative<Llava>(family) &&
                                              std::get<Llava>(family).pad_to_square
                                          ? 122
                                          : 120));
    }
    EXPECT_THAT(error_of([&] { lay_out(default_processor(Qwen2Vl{}), size); }),
                AllOf(HasSubstr("200 times"), HasSubstr("Crop it")));
  }
}

TEST(Processor, NeverHoldsTheWholeImage) {
  const Processor processor = default_processor(Idefics3{.longest_edge = 2048, .tile = 512});
  for (const int orientation : {1, 6}) {
    const Memory memory =
        memory_of(processor, {.size = {16320, 12240}, .orientation = orientation});
    EXPECT_EQ(memory.tiles, 13 * 512 * 512 * kChannels);
    EXPECT_LT(memory.peak, 2 * memory.tiles);
  }
}

TEST(Processor, StatesEachRunsTileAndGrid) {
  const Layout split = lay_out(default_processor(Idefics3{}), {1000, 500});
  EXPECT_EQ(split.crops, (Size{4, 2}));
  EXPECT_EQ(split.pieces[3].tile, 1);
  EXPECT_EQ(split.pieces[split.pieces.size() - 2].tile, 8);
  EXPECT_EQ(split.pieces[3].grid, (Size{13, 13}));
  EXPECT_EQ(lay_out(default_processor(Qwen2Vl{}), {280, 140}).pieces.at(0).grid, (Size{10, 5}));
  EXPECT_EQ(lay_out(default_processor(Phi3V{.max_crops = 4}), {100, 400}).crops, (Size{1, 4}));
}

TEST(Tile, ReadsAPatchInEitherOrder) {
  Bitmap bitmap = {{3, 3}, std::vector<std::uint8_t>(27)};
  for (std::uint8_t level = 0; level < 27; ++level) bitmap.rgb[level] = level;
  const Tile tile(std::make_shared<Bitmap>(bitmap), 1, 0, {2, 3}, {.rescale = 1});
  std::array<float, 12> values;
  tile.read_patch(0, 1, 2, Tile::Order::kChannelsLast, values.data());
  EXPECT_THAT(values, ElementsAre(12, 13, 14, 15, 16, 17, 21, 22, 23, 24, 25, 26));
  tile.read_patch(0, 1, 2, Tile::Order::kChannelsFirst, values.data());
  EXPECT_THAT(values, ElementsAre(12, 15, 21, 24, 13, 16, 22, 25, 14, 17, 23, 26));
}

TEST(ProcessorFiles, MayBeAbsent) {
  const test::TempDir folder;
  folder.write("processor_config.json", R"({"image_seq_len": 64})");
  EXPECT_FALSE(read_processor(folder.path(), Idefics3{}));
}

TEST(ProcessorFiles, LeaveToTheModelWhatTheyDoNotState) {
  const Processor processor = processor_from_text(
      R"({"feature_extractor_type": "CLIPFeatureExtractor", "size": 336, "crop_size": 336})",
      Llava{.patch = 16, .extra_tokens = 1});
  EXPECT_EQ(lay_out(processor, {50, 70}).tokens, 21 * 21 + 1);
}

TEST(ProcessorFiles, HaveWhatCannotBeFollowedRefusedByName) {
  const std::tuple<Family, const char*, const char*> cases[] = {
      {Llava{}, R"({"image_processor_type": "LlavaNextImageProcessor"})",
       "LlavaNextImageProcessor"},
      {Llava{}, R"({"do_center_crop": false})", "do_center_crop"},
      {Llava{}, R"({"size": {"shortest_edge": 9, "longest_edge": 99}})", "or only shortest_edge"},
      {Qwen2Vl{}, R"({"do_resize": false})", "do_resize in preprocessor_config.json is false"},
      {Qwen2Vl{}, R"({"merge_size": 0})", "merge size is 0"},
      {Qwen2Vl{}, R"({"size": {"longest_edge": "big"}})", "longest_edge in size in"},
      {Gemma3{}, R"({"resample": 5})", "resample"},
      {Gemma3{}, R"({"image_std": [1, 0, 1]})", "image_std"},
      {Gemma3{}, R"({"image_mean": [1, 0]})", "image_mean"},
      {Pixtral{}, R"({"patch_size": {"height": 8, "width": 4}})", "must be square"},
      {Idefics3{}, R"({"max_image_size": {"longest_edge": 1e12}})", "too large"}};
  for (const auto& refused : cases) {
    EXPECT_THAT(error_of([&] { processor_from_text(std::get<1>(refused), std::get<0>(refused)); }),
                HasSubstr(std::get<2>(refused)));
  }
}

}  // namespace
}  // namespace plait::image
