#include "formats/mlc/shards.h"

#include "base/error.h"
#include "base/json.h"
#include "formats/config.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"

namespace plait::formats::mlc {
namespace {

constexpr Config::Range kByteRange{0, 1e15};

std::int64_t byte_count(const Config& record, std::string_view key) {
  return static_cast<std::int64_t>(record.number(key, kByteRange));
}

const Json& records_of(const Json& owner, const std::string& index) {
  const auto records = owner.find("records");
  if (records == owner.end() || !records->is_array()) {
    fail("{} is damaged: it lacks a list of records. Download it again.", index);
  }
  return *records;
}

std::string read_type(const Config& record) {
  const std::string format = record.text("format", "raw");
  if (format != "raw" && format != "f32-to-bf16") record.unsupported("format", "raw, f32-to-bf16");
  const std::string type = record.text("dtype");
  if (type == "uint32" || type == "int32") return "I32";
  if (type == "int8") return "I8";
  // TVM has renamed these two.
  if (type == "float8_e4m3fn" || type == "e4m3_float8") return "F8_E4M3";
  if (type == "float8_e5m2" || type == "e5m2_float8") return "F8_E5M2";
  if (type == "float16") return "F16";
  if (type == "bfloat16") return "BF16";
  if (type == "float32") return format == "raw" ? "F32" : "BF16";
  record.unsupported("dtype", "uint32, int32, int8, and floats of 8, 16 and 32 bits");
}

RawLayout read_layout(const Config& record, std::int64_t shard_bytes) {
  const std::vector<int> sizes = record.integers("shape", {1, 1 << 24});
  RawLayout layout{
      read_type(record), {sizes.begin(), sizes.end()}, byte_count(record, "byteOffset")};
  if (sizes.empty() || sizes.size() > 4) record.refuse("shape", "must have one to four sizes");
  const std::int64_t bytes = byte_count(record, "nbytes");
  if (bytes == 0 || element_count(layout.shape).value_or(0) * element_bytes(layout.type) != bytes) {
    record.refuse("nbytes", "does not fit the shape. Download the model again");
  }
  if (layout.offset + bytes > shard_bytes) {
    record.refuse("byteOffset", "puts it past the end of its shard. Download the model again");
  }
  if (sizes.size() == 3) layout.shape = {layout.shape[0] * sizes[1], sizes[2]};
  return layout;
}

std::shared_ptr<const InputFile> open_shard(const ModelFiles& files, const Config& shard) {
  if (shard.text("format", "raw-shard") != "raw-shard") shard.unsupported("format", "raw-shard");
  const std::string name = shard.text("dataPath");
  const std::int64_t bytes = byte_count(shard, "nbytes");
  const auto path = files.first_of({name});
  if (!path) fail("{} lacks {}, which its index names.", files.name(), text_excerpt(name));
  auto file = std::make_shared<const InputFile>(*path);
  if (file->size() == bytes) return file;
  if (file->size() >= 8) check_not_lfs_pointer(*file);
  fail("{} has {} bytes, and its index says {}. Download it again.", path->string(),
       format_count(file->size()), format_count(bytes));
}

}  // namespace

std::optional<std::filesystem::path> find_index(const ModelFiles& files) {
  return files.first_of({"tensor-cache.json", "ndarray-cache.json"});
}

Checkpoint open_shards(const ModelFiles& files) {
  const auto path = find_index(files);
  if (!path)
    fail("{} has no weights: neither tensor-cache.json nor ndarray-cache.json.", files.name());
  Checkpoint checkpoint{path->string()};
  const Json index = read_bounded_json(*path);
  for (const Json& shard : records_of(index, checkpoint.name)) {
    const auto file = open_shard(files, Config(shard, checkpoint.name));
    for (const Json& entry : records_of(shard, checkpoint.name)) {
      const std::string name = Config(entry, checkpoint.name).text("name");
      const Config record(entry, fmt::format("{}, tensor {}", checkpoint.name, text_excerpt(name)));
      checkpoint.tensors[name] = make_raw_tensor(file, name, read_layout(record, file->size()));
    }
  }
  return checkpoint;
}

}  // namespace plait::formats::mlc
