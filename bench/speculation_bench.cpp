// Speed with each drafter against speed without one, by category of prompt, on a real model.
//
// Usage: speculation_bench MODEL SEQUENCES DRAFTERS PROMPT_FILE...
//   DRAFTERS is a comma-separated list of "ngram" and draft models. The files are JSON Lines. Each
//   task has a "category", and either Spec-Bench's "turns", of which the first is asked, or a
//   "dialogue", whose turns are all asked in one conversation. That may open with a "system" prompt
//   and an "example" of a turn and its answer. "schema", "temperature" and "max_tokens" may be set.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "plait/engine.h"

namespace plait {
namespace {

constexpr size_t kQuestionsPerCategory = 8;
constexpr int kAnswerTokens = 128;

using Tokens = std::vector<TokenId>;

struct Task {
  Conversation chat;  // It grows as turns are answered.
  std::deque<std::string> turns;
  GenerationConfig config;

  void ask_next() {
    chat.messages.push_back({.role = "user", .content = turns.front()});
    turns.pop_front();
  }
};

struct Category {
  std::string name;
  std::vector<Task> tasks;
};

Task read_task(const Json& entry) {
  Task task{.config = {.max_tokens = entry.value("max_tokens", kAnswerTokens),
                       .temperature = entry.value("temperature", 0.0F),
                       .seed = 1}};
  std::vector<Message>& messages = task.chat.messages;
  if (entry.contains("system")) messages.push_back({"system", entry["system"].get<std::string>()});
  if (entry.contains("example")) {
    messages.push_back({"user", entry["example"].at(0).get<std::string>()});
    messages.push_back({"assistant", entry["example"].at(1).get<std::string>()});
  }
  if (entry.contains("schema")) {
    task.config.constraint = {Constraint::Kind::json_schema, entry["schema"].get<std::string>()};
  }
  if (entry.contains("dialogue")) {
    for (const Json& turn : entry["dialogue"]) task.turns.push_back(turn.get<std::string>());
  } else {
    task.turns.push_back(entry.at("turns").at(0).get<std::string>());
  }
  task.ask_next();
  return task;
}

void read_tasks(const std::string& path, std::vector<Category>& categories) {
  const std::set<std::string> mt_bench = {"writing", "roleplay",   "reasoning", "math",
                                          "coding",  "extraction", "stem",      "humanities"};
  std::istringstream lines(read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    const Json entry = parse_json(line, path);
    std::string name = entry.at("category");
    if (mt_bench.contains(name)) name = "mt_bench";
    auto found = std::ranges::find(categories, name, &Category::name);
    if (found == categories.end()) found = categories.insert(found, {name});
    if (entry.contains("dialogue") || found->tasks.size() < kQuestionsPerCategory) {
      found->tasks.push_back(read_task(entry));
    }
  }
}

// An answer that repeats itself is too easy to draft.
bool loops(const Tokens& answer) {
  constexpr size_t kRun = 8;
  std::set<Tokens> runs;
  size_t count = 0;
  for (; count + kRun <= answer.size(); ++count)
    runs.emplace(&answer[count], &answer[count] + kRun);
  return 4 * runs.size() < 3 * count;
}

// So is an edit that changes nothing.
bool only_copies(const Tokens& answer, const Tokens& prompt) {
  constexpr std::ptrdiff_t kEdge = 4;  // A code fence may take so many tokens.
  return std::ssize(answer) > 8 * kEdge &&
         std::search(prompt.begin(), prompt.end(), answer.begin() + kEdge, answer.end() - kEdge) !=
             prompt.end();
}

struct Tally {
  double seconds = 0;
  double decode_seconds = 0;  // Counts the steps after every request has its first token.
  std::int64_t tokens = 0;
  std::int64_t drafts = 0;
  std::int64_t accepted = 0;

  void operator+=(const Tally& more) {
    seconds += more.seconds;
    decode_seconds += more.decode_seconds;
    tokens += more.tokens;
    drafts += more.drafts;
    accepted += more.accepted;
  }
};

// One engine, working through some prompts at once.
class Run {
 public:
  Run(Engine& engine, std::span<const Task> tasks, const std::string& salt)
      : engine_(&engine), before_(engine.stats()), answers_(tasks.size()) {
    for (size_t index = 0; index < tasks.size(); ++index) {
      Request request{index, engine.chat_prompt(tasks[index].chat), tasks[index].config};
      request.config.cache_salt = salt;
      engine.add_request(std::move(request));
    }
  }

  bool done() const { return !engine_->has_work(); }
  const Tally& tally() const { return tally_; }
  const std::vector<Tokens>& answers() const { return answers_; }

  void step() {
    const bool decoding = std::ranges::none_of(answers_, &Tokens::empty);
    const auto start = std::chrono::steady_clock::now();
    const std::vector<RequestOutput> outputs = engine_->step();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    tally_.seconds += taken.count();
    if (decoding) tally_.decode_seconds += taken.count();
    for (const RequestOutput& output : outputs) {
      for (const SampleOutput& sample : output.samples) {
        Tokens& answer = answers_[output.id];
        answer.insert(answer.end(), sample.tokens.begin(), sample.tokens.end());
        tally_.tokens += std::ssize(sample.tokens);
      }
    }
    const EngineStats stats = engine_->stats();
    tally_.drafts = stats.draft_tokens - before_.draft_tokens;
    tally_.accepted = stats.draft_tokens_accepted - before_.draft_tokens_accepted;
  }

 private:
  Engine* engine_;
  EngineStats before_;
  std::vector<Tokens> answers_;
  Tally tally_;
};

// The engine that is furthest behind takes the next turn. Turns are short, so that a change in the
// machine's speed falls on all engines alike.
std::vector<Run> run_in_turns(std::vector<Engine>& engines, std::span<const Task> tasks,
                              const std::string& salt) {
  constexpr double kTurnSeconds = 0.25;
  std::vector<Run> runs;
  runs.reserve(engines.size());
  for (Engine& engine : engines) runs.emplace_back(engine, tasks, salt);
  while (true) {
    Run& next = *std::ranges::min_element(runs, {}, [](const Run& run) {
      return std::tuple(run.done(), run.tally().tokens, run.tally().seconds);
    });
    if (next.done()) break;
    const double end = next.tally().seconds + kTurnSeconds;
    while (!next.done() && next.tally().seconds < end) next.step();
  }
  for (const Run& run : runs) {
    if (run.answers() != runs[0].answers()) fail("A drafter changed an answer.");
  }
  return runs;
}

// Each category has a cache salt of its own, so that no other's answers help it.
void measure(std::vector<Engine>& engines, const Category& category, size_t sequences) {
  std::vector<Tally> tallies(engines.size());
  size_t counted = 0;
  std::string salt = category.name;
  std::vector<Task> waiting = category.tasks;
  while (!waiting.empty()) {
    const auto tasks = std::span(waiting).first(std::min(sequences, waiting.size()));
    const std::vector<Run> runs = run_in_turns(engines, tasks, salt);
    const std::vector<Tokens>& answers = runs[0].answers();
    std::vector<bool> is_too_easy(answers.size());
    for (size_t index = 0; index < answers.size(); ++index) {
      is_too_easy[index] = loops(answers[index]) ||
                           only_copies(answers[index], engines[0].chat_prompt(tasks[index].chat));
    }
    const auto left_out = std::ranges::count(is_too_easy, true);
    if (left_out == 0) {
      counted += tasks.size();
      for (size_t index = 0; index < runs.size(); ++index) tallies[index] += runs[index].tally();
    } else if (left_out < std::ssize(answers)) {
      salt += '+';  // The others are run again, and must not find their own answers.
    }
    for (size_t index = answers.size(); index-- > 0;) {
      Task& task = waiting[index];
      if (is_too_easy[index] || (left_out == 0 && task.turns.empty())) {
        waiting.erase(waiting.begin() + static_cast<std::ptrdiff_t>(index));
      } else if (left_out == 0) {
        task.chat.messages.push_back({"assistant", engines[0].detokenize(answers[index], true)});
        task.ask_next();
      }
    }
  }

  const Tally& plain = tallies[0];
  fmt::print("| {} | {} | {:.1f} |", category.name, counted, plain.tokens / plain.seconds);
  for (const Tally& tally : std::span(tallies).subspan(1)) {
    fmt::print(" {:.2f}x ({:.2f}x) | {} of {} |", plain.seconds / tally.seconds,
               plain.decode_seconds / tally.decode_seconds, tally.accepted, tally.drafts);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 4)
    fail("Usage: speculation_bench MODEL SEQUENCES DRAFTERS PROMPT_FILE...");
  std::vector<Category> categories;
  for (const char* path : arguments.subspan(3)) read_tasks(path, categories);

  const EngineConfig base{.model = arguments[0]};
  std::vector<Engine> engines;
  EngineConfig plain = base;
  plain.speculative_mode = SpeculativeMode::disable;
  engines.emplace_back(plain);
  std::string header = "| Category | Answers | Plain, tokens/s |";
  std::istringstream drafters(arguments[2]);
  for (std::string drafter; std::getline(drafters, drafter, ',');) {
    EngineConfig config = base;
    if (drafter == "ngram") {
      config.speculative_mode = SpeculativeMode::ngram;
    } else {
      config.additional_models = {drafter};
    }
    engines.emplace_back(config);
    header += fmt::format(" {}: speed (decode alone) | Accepted |", drafter);
  }
  fmt::print("{}\n", header);
  for (const Category& category : categories) measure(engines, category, std::stoul(arguments[1]));
}

}  // namespace
}  // namespace plait

int main(int count, char** arguments) {
  try {
    plait::run(std::span(arguments, count).subspan(1));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
