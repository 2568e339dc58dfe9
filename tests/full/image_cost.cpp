// image_cost FILE: with SmolVLM's processor, prints the seconds of CPU to probe the file and to
// make its tiles, the planned peak in bytes, and how far resident memory grew. It needs Linux.
#include <fmt/core.h>

#include <ctime>
#include <string>

#include "base/file.h"
#include "image/processor.h"

namespace {

std::int64_t status_bytes(const std::string& key) {
  const std::string status = plait::read_file("/proc/self/status");
  return std::stoll(status.substr(status.find(key) + key.size())) * 1024;
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

int main(int count, char** arguments) {
  using namespace plait::image;
  if (count != 2) return 2;
  const Processor processor = default_processor(Idefics3{.longest_edge = 2048, .tile = 512});
  const std::string file = plait::read_file(arguments[1]);
  const double start = cpu_seconds();
  const Info info = probe(file);
  const double probed = cpu_seconds();
  const std::int64_t before = status_bytes("VmRSS:");
  make_tiles(processor, file);
  fmt::print("{:.4f} {:.4f} {} {}\n", probed - start, cpu_seconds() - probed,
             memory_of(processor, info).peak, status_bytes("VmHWM:") - before);
}
