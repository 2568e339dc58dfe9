// The table of contents of a converted model. docs/converting.md defines the format.
#pragma once
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "formats/config.h"
#include "plait/error.h"
#include "program/weight.h"

namespace plait::formats::converted {

// Every release opens every earlier version. Raise it if an older release would misread the files.
inline constexpr int kFormatVersion = 3;

inline constexpr std::string_view kManifestFile = "plait.json";
inline constexpr std::string_view kWeightsFile = "plait.safetensors";
inline constexpr std::string_view kVocabularyFile = "tokenizer.gguf";
inline constexpr std::string_view kConfigMark = "plait_converted";  // A flag in config.json.

inline constexpr int kAlignment = 32;  // Divides the offset and the size of every extent.

// The files are at fault, and not the machine that reads them.
class DamageError : public Error {
 public:
  using Error::Error;
};

// It ends the engine that has the file mapped, and no other.
class WeightsOverwritten : public EngineFailure {
 public:
  using EngineFailure::EngineFailure;
};

// A run of bytes in the weights file.
struct Extent {
  std::int64_t offset;
  std::int64_t bytes;
  std::uint64_t checksum;  // XXH3, or in version 1 the sum of the 64-bit words.
};

struct Entry {
  int rows;
  int columns;
  program::WeightFormat format;
  Extent extent;
};

struct Manifest {
  std::string name;  // Messages use this name.
  int version = kFormatVersion;
  std::string source;        // The original's ModelFiles::origin().
  std::string written_by;    // The release.
  std::string quantization;  // This is only a name, such as "q4". Each entry has its own format.
  Extent header{};
  std::map<std::string, Entry> weights;      // The keys come from key_of().
  std::map<std::string, std::string> files;  // The checksum of each other file, in hexadecimal.

  // Throws unless there is one, and it has the weight's shape.
  const Entry& entry_for(const program::Weight& weight) const;
};

bool is_converted(const Config& config);

// The tensor's name, followed by the first row if the weight is only a part of it.
std::string key_of(const program::Weight& weight);

std::string format_checksum(std::uint64_t checksum);

Manifest read_manifest(const std::filesystem::path& path);
Manifest read_manifest(const ModelFiles& files);  // Downloads no weights.
void write_manifest(const std::filesystem::path& path, const Manifest& manifest);

[[noreturn]] void refuse_damaged(std::string_view file, std::string_view fault);

}  // namespace plait::formats::converted
