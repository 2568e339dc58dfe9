// What constraints cost on a real model: the wait for a new schema, and the time of each step.
//
// Usage: constraints_bench MODEL FOLDER [SEQUENCES] [SCHEMAS]
//   FOLDER has JSON files with a "schema", as JSONSchemaBench's do. Two engines take steps in turn,
//   one with the constraints and one without, so that both meet the same machine.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "base/json.h"
#include "base/log.h"
#include "grammar/check.h"
#include "plait/engine.h"

namespace plait {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<Constraint> read_schemas(const std::filesystem::path& folder, size_t wanted) {
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(files);
  wanted = std::min(wanted, files.size());
  std::vector<Constraint> schemas;
  for (size_t index = 0; index < wanted; ++index) {
    const std::filesystem::path& file = files[index * files.size() / wanted];
    const Constraint schema{Constraint::Kind::json_schema,
                            dump_json(read_json_file(file).at("schema"))};
    try {
      grammar::check(schema);
      schemas.push_back(schema);
    } catch (const RequestError& error) {
      fmt::print("{} is refused. {}\n", file.filename().string(), error.what());
    }
  }
  return schemas;
}

struct Timings {
  std::vector<double> waits;
  double constrained = 0;
  double free = 0;
  int steps = 0;
};

// Until the first of the samples ends, since the batches differ from then on.
void race(Engine& constrained, Engine& free, const Constraint& schema, int sequences,
          Timings& timings) {
  Request request{
      .prompt = free.tokenize("A short example, as JSON:\n"),
      .config = {
          .n = sequences, .max_tokens = 64, .temperature = 0.7F, .seed = 1, .ignore_eos = true}};
  free.add_request(request);
  while (free.step().empty()) continue;
  request.config.constraint = schema;
  constrained.add_request(request);
  std::vector<RequestOutput> outputs;
  while (outputs.empty()) outputs = constrained.step();

  const auto has_ended = [](const SampleOutput& sample) {
    return sample.finish_reason.has_value();
  };
  while (!outputs.at(0).finished && std::ranges::none_of(outputs[0].samples, has_ended)) {
    Clock::time_point start = Clock::now();
    outputs = constrained.step();
    timings.constrained += seconds_since(start);
    start = Clock::now();
    free.step();
    timings.free += seconds_since(start);
    ++timings.steps;
  }
  for (Engine* engine : {&constrained, &free}) {
    engine->abort_request(request.id);
    while (engine->has_work()) engine->step();
  }
}

// add_request() compiles the constraint.
double wait_for_grammar(Engine& engine, const Constraint& schema) {
  const Clock::time_point start = Clock::now();
  engine.add_request({.prompt = {0}, .config = {.max_tokens = 0, .constraint = schema}});
  const double compiling = seconds_since(start);
  std::vector<RequestOutput> outputs;
  while (outputs.empty()) outputs = engine.step();
  return compiling + outputs[0].usage.queue_seconds;
}

void run(const std::string& model, const std::string& folder, int sequences, int count) {
  log::set_level(log::Level::warning);
  const EngineConfig config{.model = model, .speculative_mode = SpeculativeMode::disable};
  Engine constrained(config);
  Engine free(config);
  fmt::print("The first constraint waits {:.0f} ms.\n",
             1e3 * wait_for_grammar(constrained, Constraint::json_object()));
  Timings timings;
  for (const Constraint& schema : read_schemas(folder, count)) {
    timings.waits.push_back(wait_for_grammar(constrained, schema));
    race(constrained, free, schema, sequences, timings);
  }
  std::ranges::sort(timings.waits);
  fmt::print("A new schema waits {:.1f} ms at the median, and {:.1f} at most.\n",
             1e3 * timings.waits.at(timings.waits.size() / 2), 1e3 * timings.waits.back());
  fmt::print(
      "{} steps of {} sequences take {:.2f} ms each with constraints, and {:.2f} without: "
      "{:+.1f}%.\n",
      timings.steps, sequences, 1e3 * timings.constrained / timings.steps,
      1e3 * timings.free / timings.steps, 100 * (timings.constrained / timings.free - 1));
}

}  // namespace
}  // namespace plait

int main(int count, char** arguments) {
  if (count < 3) {
    fmt::print(stderr, "usage: constraints_bench MODEL FOLDER [SEQUENCES] [SCHEMAS]\n");
    return 2;
  }
  plait::run(arguments[1], arguments[2], count > 3 ? std::stoi(arguments[3]) : 1,
             count > 4 ? std::stoi(arguments[4]) : 1000);
}
