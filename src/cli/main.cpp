// The program's entry, where whatever a command throws becomes a message and an exit status.
#include <new>
#include <string>
#include <string_view>

#include "base/heap.h"
#include "base/process.h"
#include "base/stderr_writer.h"
#include "cli/command_line.h"
#include "engine/device/gpu_probe.h"
#include "plait/error.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

int report(std::string_view message, int status) {
  plait::write_to_stderr("error: " + std::string(message) + '\n');
  return status;
}

}  // namespace

// In a wheel this is part of the shared library.
PLAIT_API int main(int argc, char** argv) {
  try {
    plait::prepare_standard_streams();
    plait::fit_heap_to_address_space_limit();
    const std::vector<std::string> arguments = plait::arguments_of_main(argc, argv);
    plait::engine::serve_gpu_probe(arguments);
    plait::cli::run_command_line(arguments);
    return 0;
  } catch (const plait::UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const plait::RequestError& error) {
    // Every field of a request but its prompt is the value of a flag.
    return report(error.what(), error.field() == "prompt" ? kFailure : kWrongUsage);
  } catch (const std::bad_alloc&) {
    return report("Out of memory. Close other programs, or lower --memory-limit.", kFailure);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
}
