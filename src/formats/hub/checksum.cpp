#include "formats/hub/checksum.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/units.h"

namespace plait::formats::hub {

bool has_checksum(const std::filesystem::path& path, std::string_view checksum) {
  const InputFile file(path);
  const bool git = is_sha1(checksum);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), git ? EVP_sha1() : EVP_sha256()) != 1) {
    fail("Cannot check {}: OpenSSL does not offer {}.", path.string(), git ? "SHA-1" : "SHA-256");
  }
  if (git) {
    const std::string header = fmt::format("blob {}", file.size());
    EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  }

  ProgressBar bar("Checking the download");
  std::vector<std::byte> buffer(256 * kKiB);
  for (std::int64_t done = 0; done < file.size();) {
    const auto chunk = std::span(buffer).first(std::min(std::ssize(buffer), file.size() - done));
    file.read_at(done, chunk);
    EVP_DigestUpdate(hash.get(), chunk.data(), chunk.size());
    done += std::ssize(chunk);
    bar.update(done, file.size());
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal(hash.get(), digest.data(), &length);
  std::string hex;
  for (unsigned at = 0; at < length; ++at) hex += fmt::format("{:02x}", digest[at]);
  return hex == checksum;
}

}  // namespace plait::formats::hub
