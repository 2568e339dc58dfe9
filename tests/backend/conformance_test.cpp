// Every op of every back end against the reference, bit for bit.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "backend/cases.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/modelled/modelled.h"
#include "backend/reference/reference_backend.h"
#include "backend/rig.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/split_passes.h"

namespace plait::backend {
namespace {
using Floats = std::vector<float>;
using Scenario = std::function<Floats(Rig&)>;

constexpr std::array kCacheTypes = {CacheType::f32, CacheType::f16, CacheType::q8};

testing::AssertionResult same_bits(const Floats& actual, const Floats& expected) {
  if (actual.size() != expected.size() || actual.empty()) {
    return testing::AssertionFailure() << actual.size() << " results for " << expected.size();
  }
  for (size_t at = 0; at < actual.size(); ++at) {
    if (std::bit_cast<int>(actual[at]) != std::bit_cast<int>(expected[at])) {
      return testing::AssertionFailure()
             << "result " << at << " is " << actual[at] << ", not " << expected[at];
    }
  }
  return testing::AssertionSuccess();
}

// tests/full/test_other_cpus.py compares these hashes between x86 and Arm.
void record_hash(const Floats& results) {
  const testing::TestResult& test =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const std::string_view bytes(reinterpret_cast<const char*>(results.data()),
                               results.size() * sizeof(float));
  testing::Test::RecordProperty("bits_" + std::to_string(test.test_property_count()),
                                std::to_string(std::hash<std::string_view>()(bytes)));
}

void expect_conformance(const Case& each, const Scenario& scenario,
                        CacheType cache = CacheType::f16,
                        const RandomWeights& weights = RandomWeights()) {
  const program::Program compiled = program::compile(each.recorded);
  const auto reference = make_reference_backend();
  Rig reference_rig(*reference, compiled, weights, cache);
  const Floats expected = scenario(reference_rig);
  record_hash(expected);
  const auto check = [&](const std::unique_ptr<Backend>& backend) {
    Rig rig(*backend, compiled, weights, cache);
    EXPECT_TRUE(same_bits(scenario(rig), expected))
        << each.name << " on " << backend->description();
  };
  for (const int threads : {1, 5}) {
    ThreadPool pool(threads);
    for (const std::string_view name : cpu_instruction_sets()) check(make_cpu_backend(pool, name));
  }
  // An instruction set that this CPU lacks runs on a model of its intrinsics.
  ThreadPool alone(1);
  for (const InstructionSet& model :
       {InstructionSet{"avx512", "a model of AVX-512", cpu::modelled_avx512_kernels},
        InstructionSet{"avx_vnni", "a model of AVX-VNNI", cpu::modelled_avx_vnni_kernels}}) {
    if (model.kernels() != nullptr && std::ranges::count(cpu_instruction_sets(), model.name) == 0) {
      check(make_cpu_backend(alone, model));
    }
  }
}

TEST(Conformance, RowOps) {
  for (const Case& each : row_cases()) expect_conformance(each, steps_of_many_sizes);
}

TEST(Conformance, EveryWeightFormat) {
  for (const Case& each : matmul_cases()) expect_conformance(each, steps_of_many_sizes);
}

TEST(Conformance, LowRankUpdates) {
  for (const Case& each : low_rank_cases()) expect_conformance(each, steps_of_many_adapters);
}

TEST(Conformance, Experts) {
  for (const Case& each : expert_cases()) expect_conformance(each, steps_of_many_sizes);
}

TEST(Conformance, TheLargestQuantsDoNotOverflow) {
  for (Case each : matmul_cases()) {
    // With a gain of zero, a layer norm gives its bias: here, the same value in every column.
    program::Builder model;
    const program::ValueId level = model.layer_norm(model.input(64), {"zero"}, {"level"}, 1);
    model.output("out", model.linear(level, 32, {"w"}));
    const program::WeightFormat format = each.recorded.weights[0].format;
    each.recorded = std::move(model).finish();
    each.recorded.weights.back().format = format;

    struct Extremes : RandomWeights {
      using RandomWeights::RandomWeights;
      void read(const program::Weight& weight, int first, std::span<std::byte> out) const override {
        if (weight.tensor.name == "w") RandomWeights::read(weight, first, out);
        if (weight.tensor.name == "level") std::ranges::fill(out, std::byte{0xBF});
      }
    };
    for (const int quant_byte : {0x00, 0xFF}) {
      expect_conformance(
          each,
          [](Rig& rig) {
            return rig.step({{0, 1}});
          },
          CacheType::f16, Extremes(quant_byte));
    }
  }
}

TEST(Conformance, Attention) {
  for (const Case& each : attention_cases()) {
    for (const CacheType cache : kCacheTypes) {
      expect_conformance(each, a_server_that_reuses_pages, cache);
    }
  }
}

TEST(Conformance, RecurrentOps) {
  for (const Case& each : recurrent_cases()) expect_conformance(each, a_busy_server);
}

TEST(Conformance, AttentionThatSeesLaterTokens) {
  for (const Case& each : encoder_cases()) expect_conformance(each, whole_sequences);
}

TEST(Conformance, AttentionThatSeesWholeImages) {
  for (const CacheType cache : {CacheType::f16, CacheType::q8}) {
    expect_conformance(whole_images_case(), a_server_that_reuses_pages, cache);
  }
}

TEST(Conformance, ATowerHasTheSameBitsInStepsOfAnySize) {
  const program::Program split =
      program::split_passes(program::compile(tower_case(program::kQ8).recorded));
  const Floats expected = run_in_passes(*make_reference_backend(), split, 140);
  ThreadPool pool(3);
  for (const std::string_view instructions : cpu_instruction_sets()) {
    for (const int rows : {3, 100}) {
      EXPECT_TRUE(
          same_bits(run_in_passes(*make_cpu_backend(pool, instructions), split, rows), expected))
          << instructions << " in steps of " << rows;
    }
  }
}

TEST(Conformance, ASoftCapDoesNotHideANaN) {
  program::Builder model;
  const program::ValueId huge = model.scale(model.scale(model.input(8), 1e30F), 1e30F);
  model.output("out", model.scale(model.rms_norm(huge, {"gain"}, 0), 1, 30));
  const program::Program compiled = program::compile(std::move(model).finish());
  const auto first_result = [&](Backend& backend) {
    return Rig(backend, compiled, RandomWeights()).step({{0, 1}})[0];
  };
  EXPECT_TRUE(std::isnan(first_result(*make_reference_backend())));
  ThreadPool pool(1);
  for (const std::string_view instructions : cpu_instruction_sets()) {
    EXPECT_TRUE(std::isnan(first_result(*make_cpu_backend(pool, instructions)))) << instructions;
  }
}

TEST(Invariance, ChunkingAndNeighboursChangeNoBit) {
  ThreadPool pool(3);
  const auto backend = make_cpu_backend(pool);
  for (const Case& each : attention_cases()) {
    const program::Program compiled = program::compile(each.recorded);
    for (const CacheType cache : {CacheType::f16, CacheType::q8}) {
      const Floats whole = Rig(*backend, compiled, RandomWeights(), cache).step({{0, 300}});
      for (const int chunk : {1, 5, 100}) {
        Rig rig(*backend, compiled, RandomWeights(), cache);
        Floats chunked;
        for (int done = 0; done < 300; done += chunk) {
          Floats both = rig.step({{0, chunk}, {1, 2}});
          both.resize(whole.size() / 300 * chunk);
          append(chunked, both);
        }
        EXPECT_TRUE(same_bits(chunked, whole)) << each.name << " in chunks of " << chunk;
      }
    }
  }
}

TEST(Invariance, ChunkingAndRejectedDraftsLeaveNoTraceInAState) {
  ThreadPool pool(3);
  const auto backend = make_cpu_backend(pool);
  for (const Case& each : recurrent_cases()) {
    const program::Program compiled = program::compile(each.recorded);
    const Floats whole = Rig(*backend, compiled, RandomWeights()).step({{0, 80}});
    for (const int chunk : {1, 5, 16, 40}) {
      Rig rig(*backend, compiled, RandomWeights());
      Floats chunked;
      for (int done = 0; done < 80; done += chunk) {
        append(chunked, rig.step({{0, chunk}}));
        rig.step({{1, 2}, {.sequence = 0, .tokens = 1 + done % 21, .is_rejected = true}});
      }
      EXPECT_TRUE(same_bits(chunked, whole)) << each.name << " in chunks of " << chunk;
    }
  }
}

TEST(Invariance, FusionChangesNoBit) {
  const auto backend = make_reference_backend();
  for (const Case& each : row_cases()) {
    program::Program unfused = each.recorded;
    program::split_output_stage(unfused);
    program::assign_buffers(unfused);
    EXPECT_TRUE(
        same_bits(Rig(*backend, program::compile(each.recorded), RandomWeights()).step({{0, 3}}),
                  Rig(*backend, unfused, RandomWeights()).step({{0, 3}})))
        << each.name;
  }
}

TEST(Invariance, ASequenceThatWentNaNDoesNotSpoilTheNextUserOfItsPage) {
  program::Builder model;
  const program::ValueId x = model.input(16);
  model.output("out", model.attention(x, x, x, {1, 1, 16, 1}));
  const program::Program compiled = program::compile(std::move(model).finish());
  ThreadPool pool(1);
  for (const std::string_view instructions : cpu_instruction_sets()) {
    const auto backend = make_cpu_backend(pool, instructions);
    for (const CacheType cache : kCacheTypes) {
      const auto executor =
          backend->bind(compiled, backend->load(compiled, RandomWeights(), {}), {16, 1, 1, cache});
      const std::vector<std::vector<PageId>> tables = {{0}};
      for (const auto& [tokens, input] :
           {std::pair{16, std::numeric_limits<float>::quiet_NaN()}, {2, 3.0F}}) {
        const Floats rows(tokens * 16, input);
        const Batch batch{std::vector<TokenId>(tokens), {{0, tokens, tables}}, {}, rows};
        executor->submit(batch);
        executor->wait();
      }
      executor->pick(std::vector{0});
      EXPECT_NEAR(executor->read("out")[0][5], 3, cache == CacheType::q8 ? 2e-3 : 0)
          << instructions;
    }
  }
}

}  // namespace
}  // namespace plait::backend
