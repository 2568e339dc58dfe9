// The prefix cache on disk: what returns from it, and that nothing in it can change an answer.
#include <gmock/gmock.h>

#include <random>

#include "base/file.h"
#include "rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

constexpr int kLongPrompt = 100;
constexpr int kItsWholeBlocks = 96;

EngineConfig on_disk(const TempDir& folder, const std::string& model = "llama",
                     const std::string& overrides = "") {
  EngineConfig config = config_for(model, overrides);
  config.prefix_cache_dir = folder.path().string();
  return config;
}

Request long_request(int seed = 1, int length = kLongPrompt) {
  return {.prompt = random_prompt(length, seed),
          .config = {.max_tokens = 6, .seed = 1, .ignore_eos = true, .logprobs = 2}};
}

Result run_once(const EngineConfig& config, const Request& request = long_request()) {
  Engine engine(config);
  return run(engine, request);
}

std::vector<fs::path> entries_in(const TempDir& folder) {
  std::vector<fs::path> entries;
  for (const auto& file : fs::recursive_directory_iterator(folder.path())) {
    if (file.path().extension() == ".kv") entries.push_back(file);
  }
  return entries;
}

TEST(DiskCache, APromptAndItsAnswerSurviveARestartInEachKindOfCache) {
  for (const auto& [model, overrides] : {std::pair{"llama", "kv_cache_dtype=q8"},
                                         {"mistral", ""},
                                         {"gemma3", ""},
                                         {"qwen3_5", ""}}) {
    SCOPED_TRACE(model);
    const TempDir folder;
    const EngineConfig config = on_disk(folder, model, overrides);
    Request request = long_request();
    request.config.max_tokens = 20;
    const Result cold = run_once(config, request);
    EXPECT_EQ(cold.usage.cached_tokens, 0);
    const Result again = run_once(config, request);
    EXPECT_EQ(again.usage.cached_tokens, kItsWholeBlocks);
    EXPECT_EQ(again.answers, cold.answers);

    const std::vector<TokenId>& answer = cold.answers[0].tokens;
    request.prompt.insert(request.prompt.end(), answer.begin(), answer.end());
    request.config.max_tokens = 3;
    const Result next_turn = run_once(config, request);
    EXPECT_EQ(next_turn.usage.cached_tokens, kItsWholeBlocks + 16);
    EXPECT_EQ(next_turn.answers, run_once(config_for(model, overrides), request).answers);
  }
}

TEST(DiskCache, AnEngineThatIsDestroyedSavesWhatItHasComputed) {
  const TempDir folder;
  {
    Engine engine(on_disk(folder, "llama", "prefill_chunk_size=40"));
    engine.add_request(long_request());
    while (engine.stats().kv_pages_in_use == 0) engine.step();
  }
  EXPECT_EQ(run_once(on_disk(folder)).usage.cached_tokens, 32);
}

TEST(DiskCache, ADraftHeadDraftsAsWellAfterARestore) {
  const TempDir folder;
  const auto accepted = [&](int cached_tokens) {
    Engine engine(
        on_disk(folder, "llama",
                "spec_draft_length=2;additional_models=" + fixture("heads/eagle").string()));
    Request request = long_request();
    request.config.max_tokens = 40;
    for (const TokenId token : {70, 71, 72}) request.config.logit_bias[token] = 100;
    EXPECT_EQ(run(engine, request).usage.cached_tokens, cached_tokens);
    return engine.stats().draft_tokens_accepted;
  };
  const std::int64_t cold = accepted(0);
  EXPECT_GT(cold, 0);
  EXPECT_EQ(accepted(kItsWholeBlocks), cold);
}

TEST(DiskCache, OnlyWhatGivesTheSameBitsSharesEntries) {
  const TempDir folder;
  const auto cached = [&](const std::string& overrides, const std::string& salt = "",
                          const std::string& adapter = "") {
    Request request = long_request();
    request.config.cache_salt = salt;
    request.config.adapter = adapter;
    return run_once(on_disk(folder, "llama", overrides), request).usage.cached_tokens;
  };
  const auto module = [](const std::string& name, const std::string& adapter) {
    return "lora_modules=" + name + "=" + fixture("lora/llama-" + adapter).string() + ";";
  };
  EXPECT_EQ(cached(""), 0);
  EXPECT_EQ(cached("threads=2;prefill_chunk_size=20;context_window_size=128"), kItsWholeBlocks);
  EXPECT_EQ(cached(module("a", "linear")), kItsWholeBlocks);
  EXPECT_EQ(cached("", "salt"), 0);
  EXPECT_EQ(cached("quantization=f16"), 0);
  EXPECT_EQ(cached("kv_cache_dtype=q8"), 0);
  EXPECT_EQ(cached("lora=" + fixture("lora/llama-attention").string()), 0);
  EXPECT_EQ(cached(module("a", "linear"), "", "a"), 0);
  EXPECT_EQ(cached(module("a", "attention"), "", "a"), 0);
  EXPECT_EQ(cached(module("a", "attention") + module("b", "linear"), "", "b"), kItsWholeBlocks);

  // One weight changes, and the file keeps its size and time.
  const TempDir model;
  fs::copy(fixture("models/llama"), model.path());
  EngineConfig copied = on_disk(folder);
  copied.model = model.path().string();
  EXPECT_EQ(run_once(copied).usage.cached_tokens, kItsWholeBlocks);
  const Path weights = model.path() / "model.safetensors";
  const auto time = fs::last_write_time(weights);
  std::string bytes = read_file(weights);
  bytes[bytes.size() / 8 * 4] ^= 1;
  fs::last_write_time(model.write("model.safetensors", bytes), time);
  EXPECT_EQ(run_once(copied).usage.cached_tokens, 0);
}

TEST(DiskCache, DamagedEntriesAreMissesAndAreReplaced) {
  using Damage = std::function<void(std::string & bytes, const std::string& other)>;
  const std::vector<Damage> damages = {
      [](std::string& bytes, auto&) { bytes[bytes.size() / 2] ^= 1; },
      [](std::string& bytes, auto&) { bytes[7] ^= 1; },
      [](std::string& bytes, auto&) { bytes.pop_back(); },
      [](std::string& bytes, const std::string& other) {
        bytes = (other + bytes).substr(0, bytes.size());
      }};
  for (const char* model : {"llama", "qwen3_5"}) {
    const TempDir folder;
    const Result cold = run_once(on_disk(folder, model));
    for (const Damage& damage : damages) {
      std::vector<fs::path> files = entries_in(folder);
      std::string other = read_file(files.back());
      for (const fs::path& file : files) {
        std::string bytes = read_file(file);
        const std::string before = std::exchange(other, bytes);
        damage(bytes, before);
        folder.write(file.lexically_relative(folder.path()).string(), bytes);
      }
      for (const int cached_tokens : {0, kItsWholeBlocks}) {
        const Result result = run_once(on_disk(folder, model));
        EXPECT_EQ(result.usage.cached_tokens, cached_tokens) << model;
        EXPECT_EQ(result.answers, cold.answers);
      }
    }
  }
}

TEST(DiskCache, StaysWithinItsSizeAndKeepsWhatIsInUse) {
  constexpr std::uintmax_t kLimit = 256 << 10;
  const TempDir folder;
  const Path foreign = folder.write("plait-prefixes/notes.txt", "mine");
  const auto config = [&](const char* model) {
    return on_disk(folder, model, "prefix_cache_size=" + std::to_string(kLimit));
  };
  {
    Engine llama(config("llama"));
    Engine other(config("qwen3"));
    for (int seed = 2; seed < 14; ++seed) {
      run(llama, long_request(1));  // Memory serves it, so the disk never sees a read.
      run(other, long_request(seed, 50));
    }
  }
  std::uintmax_t bytes = 0;
  for (const fs::path& file : entries_in(folder)) bytes += fs::file_size(file);
  EXPECT_LE(bytes, kLimit);
  EXPECT_TRUE(fs::exists(foreign));
  EXPECT_EQ(run_once(config("llama")).usage.cached_tokens, kItsWholeBlocks);
  EXPECT_EQ(run_once(config("qwen3"), long_request(2, 50)).usage.cached_tokens, 0);
}

TEST(DiskCache, APromptThatIsTooLargeKeepsItsStart) {
  const TempDir folder;
  const EngineConfig config =
      on_disk(folder, "llama", "prefix_cache_size=64KiB;kv_cache_dtype=f32");
  run_once(config);
  const int cached_tokens = run_once(config).usage.cached_tokens;
  EXPECT_GT(cached_tokens, 0);
  EXPECT_LT(cached_tokens, kItsWholeBlocks);
}

// The pool holds two prompts at most, so prefixes come and go, amid forks, preemptions, aborts and
// entries that vanish.
TEST(DiskCache, ACrowdGetsTheAnswersOfRequestsAlone) {
  for (const char* model : {"llama", "gemma3", "qwen3_5"}) {
    const TempDir folder;
    std::vector<Request> kinds;
    std::vector<Result> expected;
    Engine alone(config_for(model));
    for (int kind = 0; kind < 6; ++kind) {
      kinds.push_back(long_request(kind / 2, 40 + 11 * kind));
      kinds.back().config.n = 1 + kind % 2;
      expected.push_back(run(alone, kinds.back()));
    }
    Engine engine(on_disk(folder, model, "max_total_sequence_length=160;max_num_sequence=3"));
    std::mt19937 random(1);
    Results results;
    for (RequestId id = 0; id < 36; ++id) {
      Request request = kinds[5 * id % 6];
      request.id = id;
      engine.add_request(request);
      for (auto steps = random() % 9; steps > 0; --steps) gather(engine.step(), results);
      if (id % 7 == 6) engine.abort_request(id - random() % 3);
      std::error_code is_being_written;
      if (id == 20) fs::remove_all(folder.path() / "plait-prefixes", is_being_written);
    }
    drain(engine, results);
    int finished = 0;
    for (const auto& [id, result] : results) {
      if (!result.finished) continue;
      ++finished;
      EXPECT_EQ(result.answers, expected[5 * id % 6].answers) << model << " " << id;
    }
    EXPECT_GE(finished, 31);
  }
}

TEST(DiskCache, BadOptionsAreRefused) {
  const TempDir folder;
  const auto error = [](const std::string& overrides) {
    return error_of([&] { Engine{config_for("llama", overrides)}; });
  };
  using testing::HasSubstr;
  const std::string dir = "prefix_cache_dir=" + folder.path().string();
  EXPECT_THAT(error("prefix_cache_size=1GiB"), HasSubstr("Give that too"));
  EXPECT_THAT(error(dir + ";prefix_cache_size=10"), HasSubstr("holds no prefix"));
  EXPECT_THAT(error(dir + ";prefix_cache_mode=disable"), HasSubstr("is disabled"));
  EXPECT_THAT(error("prefix_cache_dir=" + folder.write("file", "").string()),
              HasSubstr("--prefix-cache-dir: Cannot create"));
}

}  // namespace
}  // namespace plait::test
