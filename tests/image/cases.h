// The cases that scripts/fixtures/images.py wrote, or those in the folder PLAIT_IMAGE_CASES.
#pragma once
#include <zlib.h>

#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/base64.h"
#include "base/file.h"
#include "base/json.h"
#include "base/strings.h"
#include "image/bitmap.h"
#include "support/files.h"

namespace plait::image {

inline std::vector<Json> read_cases(const std::string& name) {
  const char* folder = std::getenv("PLAIT_IMAGE_CASES");
  const std::string text =
      read_file((folder ? test::Path(folder) : test::fixture("images")) / name);
  std::vector<Json> cases;
  for (const std::string_view line : split(trim(text), '\n'))
    cases.push_back(parse_json(line, name));
  return cases;
}

inline Size size_of(const Json& record) { return {record["size"][0], record["size"][1]}; }

inline std::uint32_t crc_of(std::span<const std::uint8_t> bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, bytes.data(), bytes.size()));
}

struct SampleFile {
  std::string bytes;
  Size size;
  std::uint32_t crc;  // Of its pixels.
};

inline const std::map<std::string, SampleFile>& sample_files() {
  static const auto files = [] {
    std::map<std::string, SampleFile> all;
    for (const Json& file : read_cases("files.jsonl")) {
      all[file["name"]] = {*from_base64(file["base64"].get<std::string>()), size_of(file),
                           file["crc"]};
    }
    return all;
  }();
  return files;
}

}  // namespace plait::image
