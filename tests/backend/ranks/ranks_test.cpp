// Ranks against one back end that runs the whole program, bit for bit.
#include <gmock/gmock.h>

#include <cstring>

#include "backend/cases.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/ranks/shard_backend.h"
#include "backend/reference/reference_backend.h"
#include "backend/rig.h"
#include "program/builder.h"
#include "program/compile.h"
#include "support/thread_ranks.h"

namespace plait::backend {
namespace {

using MakeBackend = std::function<std::unique_ptr<Backend>(ThreadPool&)>;

std::unique_ptr<Backend> best_cpu_backend(ThreadPool& pool) { return make_cpu_backend(pool); }

std::vector<std::uint32_t> bits_of_two_steps(Backend& backend, const program::Program& compiled,
                                             int tokens) {
  Rig rig(backend, compiled, RandomWeights());
  std::vector<float> results = rig.step({{0, tokens}, {1, 1}});
  for (const float result : rig.step({{0, 1}})) results.push_back(result);
  std::vector<std::uint32_t> bits(results.size());
  std::memcpy(bits.data(), results.data(), results.size() * sizeof(float));
  return bits;
}

void expect_same_on_ranks(const Case& each, std::initializer_list<int> counts, int tokens = 3,
                          const MakeBackend& make = best_cpu_backend) {
  const program::Program compiled = program::compile(each.recorded);
  ThreadPool alone(1);
  const auto expected = bits_of_two_steps(*make_cpu_backend(alone), compiled, tokens);
  for (const int ranks : counts) {
    const auto errors = test::ThreadRanks(ranks).run([&](Transport& transport) {
      ThreadPool pool(tokens > 100 ? 2 : 1);
      ShardBackend shard(make(pool), transport, pool);
      const auto bits = bits_of_two_steps(shard, compiled, tokens);
      EXPECT_TRUE(transport.rank() > 0 || bits == expected) << each.name << " on " << ranks;
    });
    EXPECT_THAT(errors, testing::Each(""));
  }
}

Case attention_layer(int heads, int kv_heads, int head_size) {
  program::Builder b;
  const auto x = b.embed_tokens({"table"}, 70, 40);
  const auto project = [&](const char* name, int count) {
    return b.linear(x, count * head_size, {name}, program::Tensor{std::string(name) + ".bias"});
  };
  const auto query = b.rms_norm_heads(project("q", heads), head_size, {"q norm"}, 1e-6F);
  const auto key = b.rms_norm(project("k", kv_heads), {"k norm"}, 1e-6F);
  const auto mixed = b.attention(query, key, project("v", kv_heads),
                                 {heads, kv_heads, head_size, 0.1F}, {}, program::Tensor{"sinks"});
  const auto out = b.unembed(b.add(b.linear(mixed, 40, {"o"}), x), 70, {"table"});
  b.output("out", out, program::Output::Rows::picked);
  return {std::to_string(heads) + "/" + std::to_string(kv_heads), std::move(b).finish()};
}

TEST(Ranks, GiveTheSameBitsInEveryWeightFormat) {
  for (const Case& each : matmul_cases()) expect_same_on_ranks(each, {2, 5});
}

TEST(Ranks, GiveTheSameBitsForEveryOp) {
  for (const auto& cases :
       {row_cases(), expert_cases(), attention_cases(), recurrent_cases(), low_rank_cases()}) {
    for (const Case& each : cases) expect_same_on_ranks(each, {3});
  }
  expect_same_on_ranks(whole_images_case(), {2}, 5);
}

TEST(Ranks, GiveTheSameBitsOnTheReference) {
  const auto reference = [](ThreadPool&) { return make_reference_backend(); };
  for (const Case& each : {expert_cases().front(), attention_layer(4, 2, 8)}) {
    expect_same_on_ranks(each, {2}, 1, reference);
  }
}

TEST(Ranks, DealUnevenHeadsAndRepeatThoseThatAreTooFew) {
  for (const auto& [heads, kv_heads] : {std::pair{9, 3}, {5, 5}, {7, 1}, {6, 2}, {2, 2}, {1, 1}}) {
    expect_same_on_ranks(attention_layer(heads, kv_heads, 20), {2, 3, 4, 7});
  }
}

TEST(Ranks, AllGatherALongStepInRounds) {
  program::Builder b;
  const auto wide = b.linear(b.input(8), 9000, {"up"});
  b.output("out", b.linear(wide, 8, {"down"}), program::Output::Rows::picked);
  expect_same_on_ranks({"wide", std::move(b).finish()}, {3}, 130);
}

}  // namespace
}  // namespace plait::backend
