// Speed with each drafter against speed without one, by category of prompt, on a real model.
//
// Usage: speculation_bench MODEL SEQUENCES DRAFTERS PROMPT_FILE...
//   DRAFTERS is a comma-separated list of "ngram" and draft models. The files are JSON Lines with
//   "category" and "turns", as Spec-Bench's are.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "plait/engine.h"

namespace plait {
namespace {

constexpr size_t kPromptsPerCategory = 8;
constexpr int kAnswerTokens = 128;

using Tokens = std::vector<TokenId>;

struct Category {
  std::string name;
  std::vector<std::string> prompts;
};

void read_prompts(const std::string& path, std::vector<Category>& categories) {
  const std::set<std::string> mt_bench = {"writing", "roleplay",   "reasoning", "math",
                                          "coding",  "extraction", "stem",      "humanities"};
  std::istringstream lines(read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    const Json entry = parse_json(line, path);
    std::string name = entry.at("category");
    if (mt_bench.contains(name)) name = "mt_bench";
    auto found = std::ranges::find(categories, name, &Category::name);
    if (found == categories.end()) found = categories.insert(found, {name});
    if (found->prompts.size() < kPromptsPerCategory)
      found->prompts.push_back(entry.at("turns").at(0));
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
  Run(Engine& engine, std::span<const std::string> prompts)
      : engine_(&engine), before_(engine.stats()), answers_(prompts.size()) {
    for (size_t index = 0; index < prompts.size(); ++index) {
      const Conversation chat{.messages = {{.role = "user", .content = prompts[index]}}};
      engine.add_request(
          {index, engine.chat_prompt(chat), {.max_tokens = kAnswerTokens, .temperature = 0}});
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
std::vector<Run> run_in_turns(std::vector<Engine>& engines, std::span<const std::string> prompts) {
  constexpr double kTurnSeconds = 0.25;
  std::vector<Run> runs;
  runs.reserve(engines.size());
  for (Engine& engine : engines) runs.emplace_back(engine, prompts);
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

void measure(std::vector<Engine>& engines, const Category& category, size_t sequences) {
  std::vector<Tally> tallies(engines.size());
  size_t counted = 0;
  std::vector<std::string> waiting = category.prompts;
  while (!waiting.empty()) {
    const auto prompts = std::span(waiting).first(std::min(sequences, waiting.size()));
    const std::vector<Run> runs = run_in_turns(engines, prompts);
    const auto looping = std::ranges::count_if(runs[0].answers(), loops);
    // The others are run again without those that loop.
    for (size_t index = prompts.size(); index-- > 0;) {
      if (looping == 0 || loops(runs[0].answers()[index])) {
        waiting.erase(waiting.begin() + static_cast<std::ptrdiff_t>(index));
      }
    }
    if (looping > 0) continue;
    counted += prompts.size();
    for (size_t index = 0; index < runs.size(); ++index) tallies[index] += runs[index].tally();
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
  for (const char* path : arguments.subspan(3)) read_prompts(path, categories);

  // Without the prefix cache, a prompt that is run again costs what it did the first time.
  const EngineConfig base{.model = arguments[0], .prefix_cache_mode = PrefixCacheMode::disable};
  std::vector<Engine> engines;
  EngineConfig plain = base;
  plain.speculative_mode = SpeculativeMode::disable;
  engines.emplace_back(plain);
  std::string header = "| Category | Prompts | Plain, tokens/s |";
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
