#include "formats/converted/manifest.h"

#include <algorithm>
#include <charconv>
#include <climits>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "formats/json_file.h"

namespace plait::formats::converted {
namespace {

using program::kBlockColumns;
using program::Weight;
using program::WeightFormat;

constexpr Config::Range kSizeRange{1, INT_MAX};
constexpr Config::Range kBytesRange{0, 1e15};
constexpr int kHexadecimal = 16;
constexpr size_t kMaxCompanions = 256;

constexpr std::string_view kSubScaleTypes[] = {"int8", "uint4", "e4m3", "e8m0"};

Json to_json(const WeightFormat& format) {
  // A new member stops the build here, until it is recorded too.
  const auto& [bits, super_block, group, has_sub_scales, has_offset, wide_scales, sub_scale_type,
               lattice, codebook] = format;
  if (format.is_float()) return {{"bits", bits}};
  if (format.is_lattice()) return {{"lattice", shape_of(lattice).name}};
  Json fields = {{"bits", bits},         {"span", super_block},
                 {"group", group},       {"multipliers", has_sub_scales},
                 {"offset", has_offset}, {"wide_scales", wide_scales}};
  if (has_sub_scales) fields["multiplier_type"] = kSubScaleTypes[static_cast<int>(sub_scale_type)];
  if (format.has_codebook()) fields["codebook"] = codebook;
  return fields;
}

// Returns nothing if a name in it is not known.
std::optional<WeightFormat> read_layout(const Config& fields) {
  if (const std::string name = fields.text("lattice", ""); !name.empty()) {
    const auto& shapes = program::kLatticeShapes;
    const auto found = std::ranges::find(shapes, name, &program::LatticeShape::name);
    if (found == shapes.end()) return std::nullopt;
    return lattice_format(static_cast<program::Lattice>(found - shapes.begin()));
  }
  WeightFormat format{.bits = fields.integer("bits", {1, 32})};
  if (format == program::kF32 || format == program::kF16) return format;
  format.super_block = fields.integer("span", {kBlockColumns, 1 << 20});
  format.group = fields.integer("group", {16, kBlockColumns});
  format.has_sub_scales = fields.flag("multipliers", false);
  format.has_offset = fields.flag("offset", false);
  format.wide_scales = fields.flag("wide_scales", false);
  const auto* type = std::ranges::find(kSubScaleTypes, fields.text("multiplier_type", "int8"));
  if (type == std::end(kSubScaleTypes)) return std::nullopt;
  format.sub_scale_type = static_cast<program::SubScaleType>(type - kSubScaleTypes);
  if (!fields.has("codebook")) return format;
  const auto levels = fields.integers("codebook", {INT8_MIN, INT8_MAX});
  if (levels.size() != format.codebook.size()) return std::nullopt;
  std::ranges::transform(levels, format.codebook.begin(),
                         [](int level) { return static_cast<std::int8_t>(level); });
  return format;
}

WeightFormat read_format(const Config& entry) {
  const auto fields = entry.section("format");
  if (!fields) entry.refuse("format", "is missing");
  const std::optional<WeightFormat> format = read_layout(*fields);
  if (!format || !is_supported(*format)) entry.refuse("format", "is not a layout that plait has");
  return *format;
}

Json to_json(const Extent& extent) {
  return {{"offset", extent.offset},
          {"bytes", extent.bytes},
          {"xxh3", format_checksum(extent.checksum)}};
}

Extent read_extent(const Config& fields, int version) {
  const auto aligned = [&](std::string_view key) {
    const auto count = static_cast<std::int64_t>(fields.number(key, kBytesRange));
    if (count % kAlignment != 0) fields.refuse(key, "is not aligned");
    return count;
  };
  Extent extent{aligned("offset"), aligned("bytes"), 0};
  const std::string_view key = version == 1 ? "sum" : "xxh3";
  const std::string text = fields.text(key);
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), extent.checksum, kHexadecimal);
  if (error != std::errc() || *end != '\0') fields.refuse(key, "is not a checksum");
  return extent;
}

// Removes a member from the document, and gives its value, or null.
Json take_member(Json& document, const char* key) {
  if (!document.contains(key)) return {};
  Json value = std::move(document[key]);
  document.erase(key);
  return value;
}

std::map<std::string, std::string> read_companions(const Json& files, std::string_view name) {
  if (!files.is_object() || files.size() > kMaxCompanions) {
    refuse_damaged(name, "it lacks the list of files");
  }
  std::map<std::string, std::string> checksums;
  for (const auto& [file, checksum] : files.get_ref<const Json::object_t&>()) {
    checksums[file] = checksum.is_string() ? checksum.get<std::string>() : "";
  }
  return checksums;
}

}  // namespace

const Entry& Manifest::entry_for(const Weight& weight) const {
  const std::string key = key_of(weight);
  const auto found = weights.find(key);
  if (found == weights.end()) {
    refuse_damaged(name, fmt::format("it lacks the weight {}, which config.json implies", key));
  }
  const Entry& entry = found->second;
  if (entry.rows != weight.rows || entry.columns != weight.columns) {
    refuse_damaged(name, fmt::format("{} is {} by {}, and config.json implies {} by {}", key,
                                     entry.rows, entry.columns, weight.rows, weight.columns));
  }
  Weight stored = weight;
  stored.format = entry.format;
  if (stored.bytes() != entry.extent.bytes ||
      (weight.role == Weight::Role::vector && entry.format != program::kF32)) {
    refuse_damaged(name, fmt::format("the size of {} does not fit its format", key));
  }
  return entry;
}

bool is_converted(const Config& config) { return config.flag(kConfigMark, false); }

std::string key_of(const Weight& weight) {
  const program::Tensor& tensor = weight.tensor;
  return tensor.total_rows > 0 ? fmt::format("{}@{}", tensor.name, tensor.first_row) : tensor.name;
}

std::string format_checksum(std::uint64_t checksum) { return fmt::format("{:016x}", checksum); }

Manifest read_manifest(const std::filesystem::path& path) {
  Json document = read_bounded_json(path);
  // The manifest's own checksum leaves out "files", so that a user can accept an edit there. Damage
  // to that member still shows, as a file that does not match.
  const Json files = take_member(document, "files");
  const Json own_checksum = take_member(document, "xxh3");
  const bool is_intact = own_checksum == format_checksum(xxh3(dump_json(document)));
  Json list = take_member(document, "weights");  // A Config would search it too slowly.
  const Config fields(std::move(document), path.string());
  const int version = fields.integer("format_version", kSizeRange);
  if (version > kFormatVersion) {
    fail(
        "{} has format version {}, and this release of plait reads versions up to {}. Update "
        "plait, or convert the original model again.",
        path.string(), version, kFormatVersion);
  }
  if (version > 1 && !is_intact) refuse_damaged(path.string(), "it has the wrong checksum");
  const auto header = fields.section("header");
  if (!header || !list.is_array()) refuse_damaged(path.string(), "it lacks a header or weights");
  Manifest manifest{path.string(),
                    version,
                    fields.text("source", ""),
                    fields.text("written_by", ""),
                    fields.text("quantization"),
                    read_extent(*header, version)};
  if (version > 1) manifest.files = read_companions(files, manifest.name);
  for (Json& item : list) {
    const Config entry(std::move(item),
                       fmt::format("{}, weight {}", manifest.name, manifest.weights.size() + 1));
    manifest.weights[entry.text("name")] = {entry.integer("rows", kSizeRange),
                                            entry.integer("columns", kSizeRange),
                                            read_format(entry), read_extent(entry, version)};
  }
  return manifest;
}

Manifest read_manifest(const ModelFiles& files) {
  const auto path = files.first_of({kManifestFile});
  if (!path) refuse_damaged(files.name(), fmt::format("it lacks {}", kManifestFile));
  return read_manifest(*path);
}

void write_manifest(const std::filesystem::path& path, const Manifest& manifest) {
  Json document = {{"format_version", kFormatVersion},   {"written_by", manifest.written_by},
                   {"source", manifest.source},          {"quantization", manifest.quantization},
                   {"header", to_json(manifest.header)}, {"weights", Json::array()}};
  for (const auto& [key, entry] : manifest.weights) {
    Json item = {{"name", key},
                 {"rows", entry.rows},
                 {"columns", entry.columns},
                 {"format", to_json(entry.format)}};
    item.update(to_json(entry.extent));
    document["weights"].push_back(std::move(item));
  }
  // What a user may have to edit comes first.
  Json whole = {{"files", Json(manifest.files)},
                {"xxh3", format_checksum(xxh3(dump_json(document)))}};
  whole.update(document);
  write_file(path, whole.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

void refuse_damaged(std::string_view file, std::string_view fault) {
  fail<DamageError>("{} is damaged: {}. Copy or convert the model again.", file, fault);
}

}  // namespace plait::formats::converted
