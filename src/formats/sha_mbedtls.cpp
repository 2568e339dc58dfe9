#include <mbedtls/md.h>

#include <new>

#include "formats/sha.h"

namespace plait::formats {

Sha::Sha(Kind kind) {
  auto* context = new mbedtls_md_context_t;
  mbedtls_md_init(context);
  context_.reset(context, [](mbedtls_md_context_t* owned) {
    mbedtls_md_free(owned);
    delete owned;
  });
  const mbedtls_md_type_t type = kind == Kind::kSha1 ? MBEDTLS_MD_SHA1 : MBEDTLS_MD_SHA256;
  if (mbedtls_md_setup(context, mbedtls_md_info_from_type(type), 0) != 0) throw std::bad_alloc();
  mbedtls_md_starts(context);
}

void Sha::add(std::span<const std::byte> bytes) {
  mbedtls_md_update(static_cast<mbedtls_md_context_t*>(context_.get()),
                    reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::vector<unsigned char> Sha::finish() {
  auto* context = static_cast<mbedtls_md_context_t*>(context_.get());
  std::vector<unsigned char> digest(mbedtls_md_get_size(mbedtls_md_info_from_ctx(context)));
  mbedtls_md_finish(context, digest.data());
  return digest;
}

}  // namespace plait::formats
