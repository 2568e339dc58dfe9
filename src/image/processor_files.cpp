// Reads a processor from the files that transformers saves.
#include <algorithm>
#include <initializer_list>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "image/processor.h"
#include "image/settings.h"
#include "image/tiling.h"

namespace plait::image {
namespace {

class ProcessorReader {
 public:
  ProcessorReader(Settings image, Settings outer, Settings tokenizer, Processor& processor)
      : image_(std::move(image)),
        outer_(std::move(outer)),
        tokenizer_(std::move(tokenizer)),
        processor_(processor),
        markers_(processor.markers) {}

  void operator()(Idefics3& family) {
    read_class({"Idefics3", "SmolVLM"});
    if (image_.find("size")) family.longest_edge = image_.read("size", family.size, "longest_edge");
    if (!image_.is_on("do_resize", true)) {
      family.longest_edge = 0;
      family.size = {};
    }
    image_.child("max_image_size").read("longest_edge", family.tile);
    family.split = image_.is_on("do_image_splitting", family.split);
    outer_.read("image_seq_len", family.tokens);
    std::string outer_class;
    image_.read("processor_class", outer_class);
    outer_.read("processor_class", outer_class);
    if (outer_class.starts_with("SmolVLM")) {
      read_image_token();
      read_token("fake_image_token", markers_.begin);
      read_token("global_image_token", markers_.whole);
      markers_.end = markers_.begin;
    }
    read_pixel_settings();
  }

  void operator()(Qwen2Vl& family) {
    read_class({"Qwen2VL", "Qwen2_5_VL", "Qwen3VL"});
    image_.require("do_resize", true);
    image_.read("patch_size", family.patch);
    image_.read("merge_size", family.merge);
    image_.child("size").read("shortest_edge", family.min_pixels);
    image_.child("size").read("longest_edge", family.max_pixels);
    for (const Settings& settings : {image_.child("size"), image_}) {
      settings.read("min_pixels", family.min_pixels);
      settings.read("max_pixels", family.max_pixels);
    }
    family.max_pixels = std::min(family.max_pixels, kQwenMaxPixels);
    read_image_token();
    read_pixel_settings();
  }

  void operator()(Gemma3& family) {
    read_class({"Gemma3"});
    image_.require("do_resize", true);
    image_.read("size", family.size);
    family.pan_and_scan = image_.is_on("do_pan_and_scan", family.pan_and_scan);
    image_.read("pan_and_scan_min_crop_size", family.min_crop);
    image_.read("pan_and_scan_max_num_crops", family.max_crops);
    image_.read("pan_and_scan_min_ratio_to_activate", family.min_ratio);
    outer_.read("image_seq_length", family.tokens);
    read_gemma_tokens();
    markers_.image = markers_.begin;
    read_pixel_settings();
  }

  void operator()(Gemma4& family) {
    read_class({"Gemma4", "Gemma4Unified"});
    image_.require("do_resize", true);
    image_.read("patch_size", family.patch);
    image_.read("pooling_kernel_size", family.pooling);
    image_.read("max_soft_tokens", family.max_tokens);
    read_gemma_tokens();
    read_pixel_settings(/*normalizes=*/false);
  }

  void operator()(Llava& family) {
    const std::string name = read_class({"CLIP", "Siglip", "Llava"});
    if (name == "Siglip") {
      processor_.normalization = default_processor(Gemma3{}).normalization;
      if (family.shortest_edge > 0) family.size = {family.shortest_edge, family.shortest_edge};
      family.shortest_edge = 0;
    }
    if (const Json* size = image_.find("size"); size != nullptr && size->is_number()) {
      image_.read("size", family.shortest_edge);
    } else if (size != nullptr) {
      family.shortest_edge = image_.read("size", family.size, "shortest_edge");
    }
    if (name == "CLIP") image_.require("use_square_size", false);
    if (!image_.is_on("do_resize", true)) {
      family.shortest_edge = 0;
      family.size = {};
    }
    image_.read("crop_size", family.crop);
    if (!image_.is_on("do_center_crop", name != "Siglip")) family.crop = {};
    // The others pad only to the largest image of a batch, or to pad_size.
    const bool pads = image_.is_on("do_pad", false);
    family.pad_to_square = pads && name == "Llava";
    if (family.pad_to_square) image_.require("do_normalize", true);
    if (pads && name != "Llava" && image_.find("pad_size")) {
      image_.refuse("pad_size", "which is not supported");
    }

    outer_.read("patch_size", family.patch);
    if (outer_.find("num_additional_image_tokens")) {
      std::string strategy;
      outer_.read("vision_feature_select_strategy", strategy);
      outer_.read("num_additional_image_tokens", family.extra_tokens);
      if (strategy == "default") --family.extra_tokens;
    }
    outer_.read("image_token", markers_.image);
    read_image_token();
    read_pixel_settings();
  }

  void operator()(Phi3V& family) {
    read_class({"Phi3V"});
    image_.read("num_crops", family.max_crops);
    read_mean_and_deviation();
  }

  void operator()(Pixtral& family) {
    read_class({"Pixtral"});
    image_.require("do_resize", true);
    image_.require("do_center_crop", false);
    if (const int edge = image_.read("size", family.max_size, "longest_edge")) {
      family.max_size = {edge, edge};
    }
    const Settings& patches = outer_.find("patch_size") ? outer_ : image_;
    Size patch = {family.patch, family.patch};
    patches.read("patch_size", patch);
    if (patch.width != patch.height) patches.refuse("patch_size", "and must be square");
    family.patch = patch.width;
    outer_.read("spatial_merge_size", family.merge);
    outer_.read("image_token", markers_.image);
    outer_.read("image_break_token", markers_.row_end);
    outer_.read("image_end_token", markers_.end);
    markers_.placeholder = markers_.image;
    read_pixel_settings();
  }

 private:
  // Gives the one of `names` that the image processor's class starts with, or the first.
  std::string read_class(std::initializer_list<std::string> names) const {
    const char* key =
        image_.find("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
    std::string stated;
    image_.read(key, stated);
    for (const std::string& name : names) {
      if (stated.empty() || stated.starts_with(name + "ImageProcessor") ||
          stated == name + "FeatureExtractor") {
        return name;
      }
    }
    image_.refuse(key, fmt::format("and this model needs {}ImageProcessor", *names.begin()));
  }

  void read_token(const char* key, std::string& token) const {
    tokenizer_.child("extra_special_tokens").read(key, token);
    tokenizer_.child("model_specific_special_tokens").read(key, token);
    tokenizer_.read(key, token);
  }

  void read_image_token() {
    read_token("image_token", markers_.image);
    markers_.placeholder = markers_.image;
  }

  void read_gemma_tokens() {
    read_token("image_token", markers_.placeholder);
    read_token("boi_token", markers_.begin);
    read_token("eoi_token", markers_.end);
    markers_.image = markers_.placeholder;
  }

  void read_mean_and_deviation() {
    image_.read("image_mean", processor_.normalization.mean);
    image_.read("image_std", processor_.normalization.deviation);
  }

  void read_pixel_settings(bool normalizes = true) {
    if (image_.find("resample")) {
      constexpr std::array kPillowFilters = {Filter::kNearest, Filter::kLanczos, Filter::kBilinear,
                                             Filter::kBicubic};
      int number = 0;
      image_.read("resample", number);
      if (number >= std::ssize(kPillowFilters))
        image_.refuse("resample", "and must be from 0 to 3");
      processor_.filter = kPillowFilters[number];
    }
    Normalization& normalization = processor_.normalization;
    if (image_.is_on("do_normalize", normalizes)) {
      read_mean_and_deviation();
    } else {
      normalization = {};
    }
    image_.read("rescale_factor", normalization.rescale);
    if (!image_.is_on("do_rescale", true)) normalization.rescale = 1;
  }

  Settings image_;
  Settings outer_;  // The processor that holds the image processor and the tokenizer.
  Settings tokenizer_;
  Processor& processor_;
  Markers& markers_;
};

Json read_json_if_there(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? read_json_file(path) : Json();
}

}  // namespace

std::optional<Processor> read_processor(const std::filesystem::path& folder,
                                        const Family& defaults) {
  const auto [image_name, outer_name] = kProcessorFiles;
  const Json outer_file = read_json_if_there(folder / outer_name);
  const Settings outer(&outer_file, std::string(outer_name));
  // Since version 5, transformers saves the image processor within the outer one.
  Settings image = outer.child("image_processor");
  Json image_file;
  if (!outer.find("image_processor")) {
    image_file = read_json_if_there(folder / image_name);
    if (image_file.is_null()) return std::nullopt;
    image = {&image_file, std::string(image_name)};
  }
  const Json tokenizer_file = read_json_if_there(folder / "tokenizer_config.json");
  Processor processor = default_processor(defaults);
  ProcessorReader reader(image, outer, {&tokenizer_file, "tokenizer_config.json"}, processor);
  std::visit(reader, processor.family);
  validate(processor);
  return processor;
}

}  // namespace plait::image
