#include "engine/device/gpu_probe.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/self_check.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/process.h"
#include "base/timed_child.h"

namespace plait::backend::gpu {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, name, driver, problem, kind, uuid, total_bytes,
                                   free_bytes, shares_host_memory, max_buffer_bytes, features,
                                   subgroup_size, has_half_fragments, cores, max_shared_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceList, devices, problem)
}  // namespace plait::backend::gpu

namespace plait::engine {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probe, status, fault, speedup)

namespace {

using ProbeMessage = nlohmann::json;

// A plait of another version refuses this argument, where it might misread the request.
constexpr std::string_view kProbeArgument = "--gpu-probe-" PLAIT_VERSION;

bool executable_serves_probes = false;

std::string probe_text(const ProbeMessage& message) {
  return message.dump(-1, ' ', false, ProbeMessage::error_handler_t::replace);
}

Probe run_probe(const Gpus& gpus, backend::gpu::Driver& driver, const ProbeMessage& request) {
  try {
    ThreadPool pool(request.at("threads").get<int>());
    const auto features = request.at("features").get<backend::gpu::Features>();
    auto device = driver.open(request.at("index").get<int>(), features);
    // CUDA has no lower levels, and would run the kernels that have just failed.
    if (device->info().features > features) return {Probe::Status::faulty};
    auto gpu = gpus.make_backend(std::move(device), pool);
    if (const auto fault = backend::find_gpu_fault(*gpu)) {
      return {Probe::Status::faulty, std::string(*fault)};
    }
    const double gpu_seconds = gpus.time_matmuls(*gpu).request_seconds();
    const auto cpu = backend::make_cpu_backend(pool, request.at("kernels").get<std::string>());
    return {.speedup = gpus.time_matmuls(*cpu).request_seconds() / gpu_seconds};
  } catch (const Error& error) {
    std::string fault = error.what();
    if (fault.ends_with('.')) fault.pop_back();
    return {Probe::Status::unavailable, fault};
  }
}

ProbeMessage answer_request(const Gpus& gpus, const ProbeMessage& request) {
  backend::gpu::Driver& driver = *gpus.drivers.at(request.at("driver").get<size_t>()).driver;
  if (request.contains("index")) return run_probe(gpus, driver, request);
  return driver.list();
}

// Gives nothing, and sets `failure`, if the child does not answer.
std::optional<ProbeMessage> send_request(const Gpus& gpus, const Gpus::Driver& driver,
                                         ProbeMessage request, Probe& failure) {
  using enum ChildAnswer::Status;
  request["driver"] = &driver - gpus.drivers.data();
  std::vector<std::string> command = gpus.probe_command;
  command.emplace_back(kProbeArgument);
  command.push_back(probe_text(request));
  const ChildAnswer answer =
      gpus.probe_command.empty() ? ChildAnswer{not_started} : ask_child(command, gpus.probe_limit);
  if (answer.status == not_started) {
    log::debug("No plait executable could be started, so GPUs are probed in this process.");
    return answer_request(gpus, request);
  }
  if (answer.status == answered) {
    ProbeMessage reply = ProbeMessage::parse(answer.line, nullptr, false);
    if (reply.is_object()) return reply;
  }
  if (answer.status == timed_out) {
    failure = {Probe::Status::hung,
               fmt::format("no answer in {:g} s",
                           std::chrono::duration<double>(gpus.probe_limit).count())};
  } else if (answer.status == crashed) {
    failure = {Probe::Status::faulty, "the driver crashed"};
  } else {
    failure = {Probe::Status::unavailable, command[0] + " ended without an answer"};
  }
  return std::nullopt;
}

}  // namespace

backend::gpu::DeviceList list_in_child(const Gpus& gpus, const Gpus::Driver& driver) {
  Probe failure;
  const auto reply = send_request(gpus, driver, ProbeMessage::object(), failure);
  if (reply) return reply->get<backend::gpu::DeviceList>();
  log::warning("Listing the {} devices failed: {}.", driver.name, failure.fault);
  return {.problem = failure.fault};
}

Probe probe_in_child(const Gpus& gpus, const Gpus::Driver& driver, int index,
                     backend::gpu::Features features, const CpuSide& cpu) {
  Probe failure;
  const auto reply = send_request(gpus, driver,
                                  {{"index", index},
                                   {"features", features},
                                   {"threads", cpu.threads},
                                   {"kernels", cpu.kernels}},
                                  failure);
  return reply ? reply->get<Probe>() : failure;
}

void serve_gpu_probe(std::span<const std::string> arguments,
                     const std::function<Gpus()>& make_gpus) {
  executable_serves_probes = true;
  if (arguments.size() != 2 || arguments[0] != kProbeArgument) return;
  begin_as_child();
  answer_parent(probe_text(answer_request(make_gpus(), ProbeMessage::parse(arguments[1]))));
}

std::vector<std::string> gpu_probe_command() {
  if (executable_serves_probes) return {running_executable().string()};
  const std::filesystem::path file = own_module();
  if (!file.filename().string().starts_with("libplait.")) return {};
  // These are the layouts of a build folder, of lib/ or a wheel, and of lib/x86_64-linux-gnu/.
  for (const char* relative : {"", "../bin", "../../bin"}) {
    const auto found = file.parent_path() / relative / executable_file_name("plait");
    std::error_code ignored;
    if (std::filesystem::is_regular_file(found, ignored)) return {found.string()};
  }
  return {};
}

}  // namespace plait::engine
