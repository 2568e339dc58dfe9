#include "server/page.h"

namespace plait::server {
namespace {

using namespace std::string_view_literals;

struct PageFile {
  std::string_view name;
  std::string_view bytes;
};

constexpr PageFile kPageFiles[] = {
#include "page_files.inc"
};

// The page may load nothing from elsewhere, run nothing inline, and turn no string into markup.
// Its one Trusted Types policy gives the address of its worker.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; font-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types worker";

std::string_view content_type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  if (name.ends_with(".woff2")) return "font/woff2";
  return "text/javascript; charset=utf-8";
}

}  // namespace

std::optional<http::Response> page_file(std::string_view path) {
  if (path == "/") path = "/index.html";
  for (const PageFile& file : kPageFiles) {
    if (file.name != path) continue;
    return http::Response{.body = std::string(file.bytes),
                          .content_type = content_type_of(file.name),
                          .headers = {{"Content-Security-Policy", kPagePolicy},
                                      {"X-Content-Type-Options", "nosniff"},
                                      // Else a link in an answer is looked up before any click.
                                      {"X-DNS-Prefetch-Control", "off"},
                                      {"Cache-Control", "no-cache"}}};
  }
  return std::nullopt;
}

}  // namespace plait::server
