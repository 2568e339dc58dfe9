// The files of the prefix cache on disk, which anything may have damaged.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "kv/disk/entry_folder.h"
#include "support/temp_dir.h"
#include "targets.h"

namespace plait::fuzz {

// The first byte says whether the rest replaces the files or changes their bits, and whether it is
// also the name of one more.
void prefixes(std::string_view input) {
  if (input.empty()) return;
  const bool replaces = input[0] % 2 == 0;
  const bool is_a_name = input[0] / 2 % 2 != 0;
  input.remove_prefix(1);

  const test::TempDir parent;
  const kv::EntryFolder folder(parent.path(), 64 << 10);
  const kv::EntryKey key = {1, 2};
  const std::vector<std::byte> page(64, std::byte{'a'});
  const std::array entries = {kv::EntryFolder::Entry{key, page, {}}};
  folder.write(entries);
  const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder.path()),
                                                 {});
  for (const std::filesystem::path& file : files) {
    std::string bytes = replaces ? std::string(input) : read_file(file);
    for (size_t at = 0; !replaces && at < std::min(bytes.size(), input.size()); ++at) {
      bytes[at] = static_cast<char>(bytes[at] ^ input[at]);
    }
    parent.write(file.lexically_relative(parent.path()).string(), bytes);
  }
  if (is_a_name && input.size() < 40 &&
      input.find_first_of(std::string_view("/\0", 2)) == input.npos) {
    parent.write(folder.path().filename().string() + "/0" + std::string(input), input);
  }

  std::vector<std::byte> read(page.size());
  PLAIT_CHECK(!folder.read(key, read) || read == page);
  folder.write(entries);
  folder.trim();
  PLAIT_CHECK(folder.read(key, read) && read == page);
}

}  // namespace plait::fuzz
