// Finds the members of a zip archive whose contents are stored as they are.
#pragma once
#include <cstdint>
#include <map>
#include <string>

#include "base/file.h"

namespace plait::formats {

struct ZipMember {
  std::int64_t offset;  // Where its contents start. They lie within the file.
  std::int64_t bytes;
};

// Reads ZIP64 too. Throws an Error if the archive is damaged or a member is compressed.
std::map<std::string, ZipMember> list_zip(const InputFile& file);

}  // namespace plait::formats
