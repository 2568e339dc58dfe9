#include "formats/hub/checksum.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/units.h"
#include "formats/sha.h"

namespace plait::formats::hub {

bool has_checksum(const std::filesystem::path& path, std::string_view checksum) {
  const InputFile file(path);
  const bool git = is_sha1(checksum);
  Sha hash(git ? Sha::Kind::kSha1 : Sha::Kind::kSha256);
  if (git) {
    const std::string header = fmt::format("blob {}", file.size());
    hash.add(std::as_bytes(std::span(header.c_str(), header.size() + 1)));
  }

  ProgressBar bar("Checking the download");
  std::vector<std::byte> buffer(256 * kKiB);
  for (std::int64_t done = 0; done < file.size();) {
    const auto chunk =
        std::span(buffer).first(std::min<std::int64_t>(std::ssize(buffer), file.size() - done));
    file.read_at(done, chunk);
    hash.add(chunk);
    done += std::ssize(chunk);
    bar.update(done, file.size());
  }

  std::string hex;
  for (const unsigned char byte : hash.finish()) hex += fmt::format("{:02x}", byte);
  return hex == checksum;
}

}  // namespace plait::formats::hub
