#include "engine/ranks/launch.h"

#include <cstdlib>
#include <numeric>

#include "backend/ranks/mpi_loader.h"
#include "backend/ranks/mpi_transport.h"
#include "base/child_process.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "engine/options.h"

namespace plait::engine {
namespace {

constexpr const char* kOwnJobMark = "PLAIT_OWN_RANKS";
constexpr int kMaxCpus = 1024;  // An affinity mask has this many bits.

int number_from(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
}

std::string quoted_for_shell(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

// mpirun starts a shell as rank 0, which prints its environment and lives as long as its input.
// The line break at the end is for Open MPI 5, which passes on only whole lines.
std::vector<std::string> mpirun_command(int ranks) {
  std::vector<std::string> command;
  const auto add = [&](const std::vector<std::string>& words) {
    command.insert(command.end(), words.begin(), words.end());
  };
  // Running as root is safe, since it only starts this program again for the same user. The ranks
  // choose their own cores.
  add({"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"});
  add({"--mca", "pml", "ob1", "--mca", "btl", "self,vader"});
  add({"--mca", "orte_execute_quiet", "1"});                  // Release 5 has no --quiet.
  add({"--mca", "btl_vader_single_copy_mechanism", "none"});  // Containers forbid CMA.
  add({"--mca", "odls_base_sigkill_timeout", "0"});
  // A shell tells the ranks apart, as some builds of mpirun crash when given two programs. It also
  // hides arguments, such as a lone colon, that mpirun would take for its own.
  std::string line = R"([ "$OMPI_COMM_WORLD_RANK" = 0 ] && { env -0; printf '\0\n'; exec cat; }; )";
  line += "exec " + quoted_for_shell(own_executable().string());
  for (const std::string& argument : own_arguments()) line += " " + quoted_for_shell(argument);
  add({"--host", "localhost", "-n", std::to_string(ranks), "sh", "-c", line});
  return command;
}

// This process takes the shell's place, and so keeps its terminal, signals and exit status. However
// it ends, the shell's input closes, and mpirun then ends the other ranks.
void start_ranks(int ranks, std::optional<ChildProcess>& mpirun) {
  set_environment(kOwnJobMark, "1");
  try {
    mpirun.emplace(mpirun_command(ranks));
  } catch (const Error& error) {
    fail("--tensor-parallel-shards needs Open MPI. {} On Debian and Ubuntu, install openmpi-bin.",
         error.what());
  }
  const auto variables = mpirun->read_until(std::string_view("\0\0\n", 3));
  if (!variables) fail("mpirun could not start the ranks. Check that it is Open MPI's.");
  for (std::string_view rest = *variables; rest[0] != '\0';) {
    const std::string entry(rest.substr(0, rest.find('\0')));
    const size_t equals = entry.find('=');
    if (equals != entry.npos) set_environment(entry.substr(0, equals), entry.substr(equals + 1));
    rest.remove_prefix(entry.size() + 1);
  }
}

std::optional<std::string> why_job_ended(ChildProcess& mpirun) {
  const std::optional<int> status = mpirun.exit_status();
  if (!status) return std::nullopt;
  if (*status <= 128) return fmt::format("A rank has ended, with status {}.", *status);
  return fmt::format("A rank was killed by signal {}{}.", *status - 128,
                     *status == 128 + 9 ? ", as happens when memory runs out" : "");
}

// The CPUs that this process could use if no launcher had bound it. The system narrows a request
// for all of them to what the container allows.
std::vector<int> cpus_without_binding() {
  const std::vector<int> bound = allowed_cpus();
  std::vector<int> all(kMaxCpus);
  std::iota(all.begin(), all.end(), 0);
  confine_to_cpus(all);
  all = allowed_cpus();
  confine_to_cpus(bound);
  return all;
}

// Open MPI 5 sets no variable that says whether it has bound a rank, so this looks at the result.
void warn_if_bound_to_one_core() {
  const int local_ranks = number_from("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (local_ranks > 0 && number_from(kOwnJobMark) == 0 && usable_threads(allowed_cpus()) == 1 &&
      usable_threads(cpus_without_binding()) >= 2 * local_ranks) {
    log::warning("mpirun has bound this rank to one core. Give it --bind-to none.");
  }
}

}  // namespace

void run_on_ranks(EngineConfig config, const RankCommand& command) {
  int& ranks = config.tensor_parallel_shards;
  const int by_mpirun = number_from("OMPI_COMM_WORLD_SIZE");
  if (ranks == 1 && by_mpirun > 1) ranks = by_mpirun;
  if (ranks == 1) return command(config);
  check_config(config);

  const std::filesystem::path plugin = backend::find_mpi_plugin();
  std::optional<ChildProcess> mpirun;
  backend::MpiSettings settings;
  // MPICH's launcher and those that derive from it set PMI_SIZE.
  if (by_mpirun == 0 && number_from("SLURM_STEP_NUM_TASKS") <= 1 && number_from("PMI_SIZE") <= 1) {
    start_ranks(ranks, mpirun);
    settings.why_ended = [&] { return why_job_ended(*mpirun); };
  }
  settings.trusts_first_rank = number_from(kOwnJobMark) != 0;
  if (!config.threads) warn_if_bound_to_one_core();
  const auto transport =
      backend::make_mpi_transport(backend::load_mpi_plugin(plugin), std::move(settings));
  if (transport->ranks() != ranks) {
    if (transport->rank() > 0) return;
    fail<UsageError>(
        "--tensor-parallel-shards is {}, but the job has {} rank{}. {}", ranks, transport->ranks(),
        transport->ranks() == 1 ? "" : "s",
        by_mpirun > 0 ? "Leave that option out." : "Give srun --mpi=pmix, and as many tasks.");
  }
  if (transport->rank() > 0 && log::enabled(log::Level::info) && !log::enabled(log::Level::debug)) {
    log::set_level(log::Level::warning);
  }
  run_as_rank(*transport, config, command);
}

}  // namespace plait::engine
