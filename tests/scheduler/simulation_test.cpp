// Random scenarios through the real scheduler and cache. Each must end, leak nothing, be fair, and
// give every request the output that it would get alone. PLAIT_SIMULATION_SCENARIOS says how many
// to run.
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <string>

#include "scheduler/fairness_monitor.h"
#include "scheduler/scheduler.h"
#include "scheduler/stand_in_model.h"
#include "scheduler/stand_in_tower.h"

namespace plait::scheduler {
namespace {

using test::Hash;
using test::mix;

constexpr int kVocabulary = 3;  // Prefixes, answers and bad drafts then often agree by chance.

void require(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

struct Answer {
  std::vector<TokenId> tokens;
  std::vector<Hash> logits;

  bool operator==(const Answer&) const = default;
};

// A request, with the output that it should get and the output that it has got.
struct Trial {
  RequestSpec request;
  Hash owner = 0;
  Hash seed = 0;
  int stop_odds = 0;  // At 0, it never stops early.
  int arrival_step = 0;
  int final_length = 0;

  std::vector<Hash> solo_scores, scores;
  std::vector<Answer> solo_answers, answers;
  int starts = 0;
  int prefills = 0;
  bool cancelled = false;

  TokenId token_from(Hash logits, int sample) const {
    return static_cast<TokenId>(mix(logits, seed * sample) % kVocabulary);
  }
  bool stops(Hash logits, int sample) const {
    return stop_odds > 0 && mix(logits + 1, sample) % stop_odds == 0;
  }
};

enum class Bug {
  none,
  drops_page_copies,
  drops_state_copies,
  admits_oldest_first,
  hides_wrong_draws,
  mixes_up_images
};

class Scenario {
 public:
  Scenario(int seed, Bug bug)
      : random_(seed),
        bug_(bug),
        crowded_(chance(2)),
        layout_(random_layout()),
        tower_(random_tower()),
        limits_(with_spares(random_limits())),
        scheduler_(layout_, limits_),
        model_(layout_, limits_.pages, limits_.states, tower_.is_two_way),
        fairness_(std::min(limits_.max_sequences, limits_.step_tokens)) {
    for (int count = between(1, 8); count > 0; --count) add_request();
  }

  bool is_recurrent() const { return layout_.is_recurrent(); }
  bool had_contention() const { return fairness_.has_seen_contention(); }

  bool used_a_queued_step() const { return queued_steps_ > 0; }
  const test::StandInTower& tower() const { return tower_; }

  // Throws if a promise is broken.
  Counters run() {
    const int draft_odds = one_of({0, 1, 3});
    const int cancel_odds = one_of({0, 0, 10, 60});
    const int block_odds = one_of({0, 0, 2, 10});
    const bool queues = chance(2);
    size_t arrived = 0;
    for (int step = 0; arrived < trials_.size() || !scheduler_.idle(); ++step) {
      require(step < 100'000, "it ends");
      for (; arrived < trials_.size() && trials_[arrived].arrival_step <= step; ++arrived) {
        RequestSpec request = trials_[arrived].request;
        if (bug_ == Bug::admits_oldest_first) request.client = 0;
        require(scheduler_.add(std::move(request)) == RequestId(arrived), "ids count up");
        fairness_.add(trials_[arrived].request);
      }
      const auto maybe_cancel = [&] {
        if (arrived == 0 || !chance(cancel_odds)) return;
        const int victim = between(0, static_cast<int>(arrived) - 1);
        trials_[victim].cancelled = true;
        scheduler_.cancel(victim);
        fairness_.end_all(victim);
      };
      if (chance(draft_odds)) offer_drafts();
      change_blocks(block_odds, static_cast<int>(arrived));
      maybe_cancel();
      run_tower();
      if (scheduler_.idle()) continue;
      const Step& planned = scheduler_.plan();
      if (!planned.was_queued) fairness_.check(scheduler_, planned);
      const std::vector<Hash> logits = planned.was_queued ? take_queued(planned) : execute(planned);
      if (queues) queue_next(planned, logits);
      maybe_cancel();
      commit(planned, logits);
      scheduler_.complete(one_of({0.0, 1e-4, 0.05, 2.0}));
    }
    check_results();
    return scheduler_.counters();
  }

 private:
  int between(int min, int max) { return min + static_cast<int>(random_() % (max - min + 1)); }
  bool chance(int odds) { return odds > 0 && between(1, odds) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  program::CacheLayout random_layout() {
    program::CacheLayout layout{
        .state_slots = chance(3) ? 1 : 0,
        .original_context = chance(4) ? one_of({1, 32, between(2, 80)}) : 0};
    for (int count = one_of({1, 1, 2, 3}); count > 0; --count) {
      program::Window window = chance(2) ? 0 : one_of({1, 2, 16, 17, 32, between(1, 50)});
      if (window.size > 0 && chance(4)) {
        window.is_chunked = true;
      } else if (window.size > 0 && chance(3)) {
        window.sink_tokens = one_of({1, 4, 16, 17, between(1, 40)});
      }
      layout.groups.push_back({window});
    }
    return layout;
  }

  test::StandInTower random_tower() {
    if (chance(2)) return {};
    return {.max_run = one_of({1, 6, 20, 40}), .is_two_way = chance(2), .has_grids = chance(2)};
  }

  Limits random_limits() {
    const int groups = static_cast<int>(layout_.groups.size());
    if (crowded_) {
      return {.step_tokens = between(4, 64),
              .max_sequences = between(2, 12),
              .context_tokens = 150,
              .pages = between(5 * groups, 14 * groups),
              .prefix_cache = !chance(4)};
    }
    return {.step_tokens = one_of({1, between(2, 8), between(9, 40), 256}),
            .max_sequences = one_of({1, 2, between(3, 8), 32}),
            .context_tokens = one_of({between(1, 40), between(41, 150), 150, 150}),
            .pages = groups * one_of({1, between(2, 6), between(4, 14), 100}) + between(0, 2),
            .prefix_cache = !chance(4)};
  }

  // There is often no state to spare.
  Limits with_spares(Limits limits) {
    limits.branches = one_of({0, 1, 3, 20});
    limits.image_rows = {.whole = tower_.max_rows() * one_of({1, 1, 2, 20}),
                         .tails = one_of({0, 16, 100})};
    limits.min_step = tower_.is_two_way ? tower_.max_run : 1;
    if (!layout_.is_recurrent()) return limits;
    limits.states = std::min(limits.max_sequences, limits.step_tokens) + one_of({0, 1, 2, 20});
    return limits;
  }

  // Prompts that share tokens often differ in an image, or have none there.
  void choose_prompt(RequestSpec& request) {
    std::vector<TokenId>& prompt = request.prompt;
    if (!trials_.empty() && !chance(4)) {
      const Trial& earlier = trials_[random_() % trials_.size()];
      prompt = earlier.request.prompt;
      const auto& reply = earlier.solo_answers.back().tokens;
      if (chance(2)) prompt.insert(prompt.end(), reply.begin(), reply.end());
      if (chance(3)) prompt.resize(random_() % prompt.size());
      if (!chance(8)) request.images = earlier.request.images;
      test::StandInTower::drop_cut_images(request);
      if (chance(3)) test::StandInTower::swap_last_image(request);
    }
    for (int count = tower_.max_run > 0 ? one_of({0, 1, 1, 3}) : 0; count > 0; --count) {
      for (int text = one_of({0, between(0, 20)}); text > 0; --text) add_token(prompt);
      tower_.add_image(request, between(0, 7));
    }
    const int added = prompt.empty() ? one_of({1, 16, 32, 33, between(1, crowded_ ? 30 : 100)})
                                     : one_of({0, 1, between(0, 30)});
    for (int count = 0; count < added; ++count) add_token(prompt);
  }

  void add_token(std::vector<TokenId>& prompt) { prompt.push_back(between(0, kVocabulary - 1)); }

  void add_request() {
    const int longest = scheduler_.longest_sample();
    Trial trial;
    RequestSpec& request = trial.request;
    request = {.sample_count = one_of({1, 1, 2, between(3, 7)}),
               .max_tokens = longest == 1 ? 0 : one_of({0, 1, between(2, 20), between(2, 50), 999}),
               .score_prompt = chance(4),
               .cache_salt = one_of({"", "", "", "a", "a salt that spans two blocks"}),
               .client = one_of<std::optional<std::uint64_t>>({std::nullopt, std::nullopt, 0, 1})};
    choose_prompt(request);
    if (crowded_ && !chance(4)) request.max_tokens = between(30, 100);
    request.prompt.resize(
        std::min<size_t>(request.prompt.size(), longest - std::min(request.max_tokens, 1)));
    test::StandInTower::drop_cut_images(request);
    trial.owner = limits_.prefix_cache ? request.cache_salt.size() : trials_.size();
    trial.seed = between(0, 2);
    // Deriving them draws no random number, and any length is allowed.
    const int length = static_cast<int>(request.prompt.size());
    if (length % 3 > 0)
      request.cache_breakpoints = {length * static_cast<int>(trial.seed) / 3, length - 5};
    trial.stop_odds = one_of({0, 0, 4, 30});
    trial.arrival_step =
        (trials_.empty() ? 0 : trials_.back().arrival_step) + one_of({0, 0, 1, between(0, 40)});
    trial.final_length =
        std::min(longest, static_cast<int>(request.prompt.size()) + request.max_tokens);
    trial.answers.resize(request.sample_count);
    run_solo(trial);
    trials_.push_back(std::move(trial));
  }

  test::SoloModel solo_model(const Trial& trial, std::span<const TokenId> tokens,
                             std::vector<Hash>& outputs) const {
    test::SoloModel model(
        layout_, trial.owner,
        layout_.original_context > 0 && std::ssize(tokens) > layout_.original_context);
    const auto feed_until = [&](size_t end) {
      while (outputs.size() < end) outputs.push_back(model.feed(tokens[outputs.size()]));
    };
    for (const kv::ImageRun& run : trial.request.images) {
      feed_until(run.start);
      const auto rows = test::StandInTower::rows_of(run.hash, run.first_row, run.length);
      const std::vector<Hash> more =
          model.feed_run(tokens.subspan(run.start, run.length), rows, run.columns, run.is_two_way);
      outputs.insert(outputs.end(), more.begin(), more.end());
    }
    feed_until(tokens.size());
    return model;
  }

  void run_solo(Trial& trial) const {
    const test::SoloModel prompted = solo_model(trial, trial.request.prompt, trial.solo_scores);
    for (int sample = 0; sample < trial.request.sample_count; ++sample) {
      test::SoloModel model = prompted;
      Answer& answer = trial.solo_answers.emplace_back();
      Hash logits = trial.solo_scores.back();
      for (auto length = std::ssize(trial.request.prompt); length < trial.final_length; ++length) {
        answer.logits.push_back(logits);
        answer.tokens.push_back(trial.token_from(logits, sample));
        if (trial.stops(logits, sample)) break;
        logits = model.feed(answer.tokens.back());
        if (length != layout_.original_context) continue;
        std::vector<TokenId> text = trial.request.prompt;
        text.insert(text.end(), answer.tokens.begin(), answer.tokens.end());
        std::vector<Hash> outputs;
        model = solo_model(trial, text, outputs);
        logits = outputs.back();
      }
    }
    trial.solo_scores.resize(trial.request.score_prompt ? trial.solo_scores.size() - 1 : 0);
  }

  // Any sample may be blocked for a few steps, whether it is running, waiting or has ended.
  void change_blocks(int odds, int arrived) {
    std::erase_if(blocked_, [&](SampleId sample) {
      if (!chance(3)) return false;
      scheduler_.set_blocked(sample, false);
      return true;
    });
    if (arrived == 0 || !chance(odds)) return;
    const int request = between(0, arrived - 1);
    const SampleId sample{request, between(0, trials_[request].request.sample_count - 1)};
    scheduler_.set_blocked(sample, true);
    blocked_.insert(sample);
  }

  // As in the engine, up to two images are under way. Each takes some steps, and a few are bad.
  void run_tower() {
    std::erase_if(jobs_, [](const ImageJob& job) { return job.rows.expired(); });
    if (const auto job = jobs_.size() < 2 ? scheduler_.start_image() : std::nullopt) {
      const Trial& trial = trials_[job->request];
      const auto run = std::ranges::find(trial.request.images, job->image, &kv::ImageRun::image);
      require(!trial.cancelled && run->hash == job->rows.lock()->hash, "a job names its image");
      jobs_.push_back(*job);
    }
    if (jobs_.empty() || !chance(3)) return;
    const ImageClaim image = jobs_.front().rows.lock();
    jobs_.erase(jobs_.begin());
    if (chance(40)) {
      for (const ImageJob& failed : scheduler_.fail_image(image)) {
        trials_[failed.request].cancelled = true;
        fairness_.end_all(failed.request);
      }
      return;
    }
    kv::ImageHash hash = image->hash;
    if (bug_ == Bug::mixes_up_images) hash.back() = 0;
    const int first = chance(2) ? 0 : image->first_row;
    scheduler_.finish_image(image, first,
                            test::StandInTower::rows_of(hash, first, image->rows - first));
    ++tower_.encoded;
  }

  // The drafts are mostly right, and have no regard for any limit.
  void offer_drafts() {
    for (const Sequence* sequence : scheduler_.running()) {
      scheduler_.offer_drafts(sequence->slot, random_drafts(*sequence));
      for (int count = one_of({0, 1, 3}); count > 0; --count) {
        scheduler_.offer_branch(sequence->slot, random_drafts(*sequence));
      }
    }
  }

  std::vector<TokenId> random_drafts(const Sequence& sequence) {
    const auto& truth = trials_[sequence.sample.request].solo_answers[sequence.sample.index].tokens;
    std::vector<TokenId> drafts(one_of({0, 1, between(2, 8), 20}));
    size_t next = sequence.known() - sequence.prompt_length;
    for (TokenId& draft : drafts) {
      draft = next < truth.size() && !chance(8) ? truth[next] : between(0, kVocabulary - 1);
      ++next;
    }
    return drafts;
  }

  std::vector<Hash> execute(const Step& step) {
    const Sequence& oldest = *scheduler_.running()[0];
    require(!step.batch.tokens.empty() || blocked_.contains(oldest.sample) || oldest.awaits_image(),
            "every step has work");
    const int max_rows =
        step.image_runs.empty()
            ? limits_.step_tokens
            : batch_rows(limits_.step_tokens, limits_.max_sequences, limits_.min_step);
    require(std::ssize(step.batch.tokens) <= max_rows, "the budget holds");
    check_claims();
    require(std::ssize(scheduler_.running()) <= limits_.max_sequences, "the sequence limit holds");
    std::map<int, Hash> slot_owners;
    for (const Sequence* sequence : scheduler_.running()) {
      slot_owners[sequence->slot] = trials_[sequence->sample.request].owner;
      const bool has_rows = std::ranges::count(step.slots, sequence->slot) > 0;
      require(!has_rows || !blocked_.contains(sequence->sample), "a blocked sample has no rows");
    }
    std::vector<Hash> owners;
    for (size_t index = 0; index < step.slots.size(); ++index) {
      const backend::Segment& segment = step.batch.segments[index];
      require(segment.first_position + segment.token_count <= limits_.context_tokens,
              "the context holds");
      owners.push_back(slot_owners.at(step.slots[index]));
    }
    const auto branches = std::ranges::count_if(step.samples, &SampleRows::lead);
    require(branches <= limits_.branches, "the limit on branches holds");
    require(std::ssize(std::set(step.slots.begin(), step.slots.end())) + branches ==
                std::ssize(step.slots),
            "a sequence has one segment, and one for each branch");
    return run_batch(step.batch, owners);
  }

  void check_claims() const {
    std::set<const ImageRows*> held;
    int rows = 0;
    for (const Sequence* sequence : scheduler_.running()) {
      const ImageRows* image = sequence->image.get();
      if (image && held.insert(image).second) rows += static_cast<int>(image->values.size());
    }
    require(rows <= limits_.image_rows.whole + limits_.image_rows.tails, "the image cache holds");
  }

  std::vector<Hash> run_batch(backend::Batch batch, std::span<const Hash> owners) {
    if (bug_ == Bug::drops_page_copies) batch.copies.clear();
    if (bug_ == Bug::drops_state_copies) batch.state_copies.clear();
    const std::span<const Hash> logits = model_.run(batch, owners);
    return {logits.begin(), logits.end()};
  }

  // As on a GPU, the next batch runs before this step's tokens are committed, on draws that may be
  // wrong.
  void queue_next(const Step& step, std::span<const Hash> logits) {
    const backend::Batch* next = scheduler_.plan_next();
    if (next == nullptr) return;
    std::vector<TokenId> right;
    std::vector<TokenId> drawn;
    for (const SampleRows& sampled : step.samples) {
      const Trial& trial = trials_[sampled.sample.request];
      right.push_back(trial.token_from(logits[sampled.row], sampled.sample.index));
      drawn.push_back(chance(8) ? between(0, kVocabulary - 1) : right.back());
    }
    backend::Batch batch = *next;
    std::vector<Hash> owners;
    for (size_t row = 0; row < batch.tokens.size(); ++row) {
      require(batch.segments[row].first_position < limits_.context_tokens, "the context holds");
      const int index = backend::drawn_token(0) - batch.tokens[row];
      batch.tokens[row] = drawn.at(index);
      owners.push_back(trials_[step.samples[index].sample.request].owner);
    }
    queued_logits_ = run_batch(batch, owners);
    scheduler_.note_drawn(bug_ == Bug::hides_wrong_draws ? right : drawn);
  }

  std::vector<Hash> take_queued(const Step& step) {
    require(!queued_logits_.empty(), "a step is queued once");
    for (const SampleRows& sampled : step.samples) {
      require(!blocked_.contains(sampled.sample), "a blocked sample has no rows");
    }
    ++queued_steps_;
    return std::exchange(queued_logits_, {});
  }

  void commit(const Step& step, std::span<const Hash> logits) {
    for (const RequestId request : step.started) ++trials_[request].starts;
    for (const ScoreRows& score : step.scores) {
      auto& scores = trials_[score.request].scores;
      require(score.first_position == std::ssize(scores) + 1, "scores come once, in order");
      const auto rows = logits.subspan(score.first_row, score.count);
      scores.insert(scores.end(), rows.begin(), rows.end());
    }
    for (const Prefilled& done : step.prefilled) {
      Trial& trial = trials_[done.request];
      ++trial.prefills;
      prompt_tokens_ += std::ssize(trial.request.prompt);
      require(done.cached_tokens < std::ssize(trial.request.prompt), "the last token is computed");
      require(limits_.prefix_cache || done.cached_tokens == 0, "a disabled cache has no hits");
    }
    for (const SampleRows& sampled : step.samples) {
      if (trials_[sampled.sample.request].cancelled || !scheduler_.is_due(sampled)) continue;
      commit_sample(sampled, logits);
    }
    // A request that only scores its prompt ends in complete(), after the step's samples.
    for (const Prefilled& done : step.prefilled) {
      if (trials_[done.request].request.max_tokens == 0) fairness_.end_all(done.request);
    }
  }

  void commit_sample(const SampleRows& sampled, std::span<const Hash> logits) {
    Trial& trial = trials_[sampled.sample.request];
    Answer& answer = trial.answers[sampled.sample.index];
    require(sampled.position == std::ssize(trial.request.prompt) + std::ssize(answer.tokens),
            "a sample has its position");
    for (int offset = 0;; ++offset) {
      require(offset <= sampled.draft_count, "a sample stays in its rows");
      answer.logits.push_back(logits[sampled.row + offset]);
      answer.tokens.push_back(trial.token_from(answer.logits.back(), sampled.sample.index));
      ++generated_tokens_;
      const Outcome outcome = scheduler_.commit(sampled.sample, answer.tokens.back());
      require((outcome == Outcome::length) == (sampled.position + offset + 1 == trial.final_length),
              "a sample ends at its limit");
      if (outcome == Outcome::length || trial.stops(answer.logits.back(), sampled.sample.index)) {
        fairness_.end(sampled.sample);
        return scheduler_.finish(sampled.sample);
      }
      if (outcome != Outcome::next_row) return;
    }
  }

  void check_results() {
    for (Trial& trial : trials_) {
      if (trial.cancelled) {
        trial.solo_scores.resize(trial.scores.size());
        for (size_t sample = 0; sample < trial.answers.size(); ++sample) {
          trial.solo_answers[sample].tokens.resize(trial.answers[sample].tokens.size());
          trial.solo_answers[sample].logits.resize(trial.answers[sample].tokens.size());
        }
      } else {
        require(trial.starts == 1 && trial.prefills == 1, "events come once");
      }
      require(trial.scores == trial.solo_scores && trial.answers == trial.solo_answers,
              "every request gets its solo output");
    }
    const Counters counters = scheduler_.counters();
    require(counters.pages_in_use == 0 && counters.states_in_use == 0, "no page or state leaks");
    require(std::ranges::all_of(jobs_, [](const ImageJob& job) { return job.rows.expired(); }),
            "an image that no request wants is abandoned");
    require(counters.requests_running == 0 && counters.requests_waiting == 0, "nothing is left");
    require(
        counters.prompt_tokens == prompt_tokens_ && counters.generated_tokens == generated_tokens_,
        "recomputed tokens are not counted");
  }

  std::mt19937 random_;
  Bug bug_;
  bool crowded_;  // It has many long answers in a small pool, rather than extreme limits.
  program::CacheLayout layout_;
  test::StandInTower tower_;
  Limits limits_;
  Scheduler scheduler_;
  test::PagedModel model_;
  test::FairnessMonitor fairness_;
  std::set<SampleId> blocked_;
  std::vector<Trial> trials_;  // The index is the request id.
  std::vector<ImageJob> jobs_;
  std::vector<Hash> queued_logits_;
  int queued_steps_ = 0;
  std::int64_t prompt_tokens_ = 0;
  std::int64_t generated_tokens_ = 0;
};

TEST(Simulation, EveryScenarioEndsLeaksNothingIsFairAndGivesSoloOutputs) {
  const char* const setting = std::getenv("PLAIT_SIMULATION_SCENARIOS");
  const int scenarios = setting ? std::stoi(setting) : 2000;
  struct Tally {
    int scenarios, preempted, hit, drafted, contended, reclaimed, queued, branched;
    int encoded, skipped_tower, two_way;
  };
  std::map<bool, Tally> tallies;  // The key says whether the model is recurrent.
  for (int seed = 0; seed < scenarios; ++seed) {
    Scenario scenario(seed, Bug::none);
    Counters counters;
    ASSERT_NO_THROW(counters = scenario.run()) << "seed " << seed;
    Tally& tally = tallies[scenario.is_recurrent()];
    ++tally.scenarios;
    tally.preempted += counters.preemptions > 0;
    tally.contended += scenario.had_contention();
    tally.reclaimed += counters.reclaimed_slots > 0;
    tally.queued += scenario.used_a_queued_step();
    tally.branched += counters.taken_branches > 0;
    tally.encoded += scenario.tower().encoded > 0;
    tally.skipped_tower += counters.prompt_images > scenario.tower().encoded;
    tally.two_way += scenario.tower().is_two_way && counters.prompt_images > 0;
    tally.hit += counters.cached_tokens > 0;
    tally.drafted += counters.accepted_draft_tokens > 0;
  }
  for (const bool recurrent : {false, true}) {
    const Tally& tally = tallies[recurrent];
    std::cout << tally.scenarios << (recurrent ? " recurrent" : "")
              << " scenarios: " << tally.preempted << " with preemption, " << tally.hit
              << " with cache hits, " << tally.drafted << " with accepted drafts, "
              << tally.contended << " with a client waiting, " << tally.reclaimed
              << " with reclaimed slots, " << tally.queued << " with queued steps, "
              << tally.branched << " with a branch taken, " << tally.encoded << " with images, "
              << tally.skipped_tower << " with a cached one, " << tally.two_way
              << " with two-way runs\n";
    EXPECT_GT(std::min({tally.encoded, tally.skipped_tower, tally.two_way}), tally.scenarios / 20);
    EXPECT_GT(std::min({tally.preempted, tally.hit, tally.drafted, tally.contended, tally.queued}),
              tally.scenarios / 20);
    EXPECT_GT(std::min(tally.reclaimed, tally.branched / 2), tally.scenarios / 100);
  }
}

TEST(Simulation, CatchesAdmissionThatIsOldestFirst) {
  int caught = 0;
  for (int seed = 0; seed < 200; ++seed) {
    try {
      Scenario(seed, Bug::admits_oldest_first).run();
    } catch (const std::logic_error& broken) {
      const std::string promise = broken.what();
      EXPECT_TRUE(promise == "clients take turns" || promise == "borrowed slots return") << promise;
      ++caught;
    }
  }
  EXPECT_GT(caught, 20);
}

TEST(Simulation, CatchesAPlantedBugInCopiesDrawsOrImages) {
  for (const Bug bug : {Bug::drops_page_copies, Bug::drops_state_copies, Bug::hides_wrong_draws,
                        Bug::mixes_up_images}) {
    int caught = 0;
    for (int seed = 0; seed < 300; ++seed) {
      try {
        Scenario(seed, bug).run();
      } catch (const std::logic_error& broken) {
        EXPECT_STREQ(broken.what(), "every request gets its solo output");
        ++caught;
      }
    }
    EXPECT_GT(caught, 15);
  }
}

}  // namespace
}  // namespace plait::scheduler
