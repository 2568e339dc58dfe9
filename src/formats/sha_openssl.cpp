#include <openssl/evp.h>

#include "base/error.h"
#include "formats/sha.h"

namespace plait::formats {

Sha::Sha(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool is_sha1 = kind == Kind::kSha1;
  auto* context = static_cast<EVP_MD_CTX*>(context_.get());
  if (!context || EVP_DigestInit(context, is_sha1 ? EVP_sha1() : EVP_sha256()) != 1) {
    fail("OpenSSL does not offer {}.", is_sha1 ? "SHA-1" : "SHA-256");
  }
}

void Sha::add(std::span<const std::byte> bytes) {
  EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(context_.get()), bytes.data(), bytes.size());
}

std::vector<unsigned char> Sha::finish() {
  std::vector<unsigned char> digest(EVP_MAX_MD_SIZE);
  unsigned length = 0;
  EVP_DigestFinal(static_cast<EVP_MD_CTX*>(context_.get()), digest.data(), &length);
  digest.resize(length);
  return digest;
}

}  // namespace plait::formats
