// The choice of kernels at start-up, with faults planted in the best ones.
#include <gmock/gmock.h>

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "support/errors.h"

namespace plait::backend {
namespace {
using cpu::Kernels;
using testing::HasSubstr;

const Kernels* sound_kernels() {
  return choose_instruction_set(cpu_instruction_sets().back()).kernels();
}
const Kernels& sound() { return *sound_kernels(); }

// It moves by two ulps, since a later rounding may undo one.
void nudge(float& x) { x = std::nextafter(std::nextafter(x, 0.0F), 0.0F); }

template <int bits>
const Kernels* with_a_faulty_matmul() {
  static Kernels faulty = sound();
  faulty.matmul = [](const cpu::PanelMatMul& job) {
    sound().matmul(job);
    if (job.format->bits == bits) nudge(job.sums[0]);
  };
  return &faulty;
}

template <CacheType type>
const Kernels* with_faulty_attention() {
  static Kernels faulty = sound();
  faulty.attend = [](const cpu::SplitAttention& split) {
    sound().attend(split);
    float* last = split.states + (split.visible.size() - 1) * split.layout.state_floats();
    if (split.layout.type == type) nudge(last[split.layout.total_at()]);
  };
  return &faulty;
}

TEST(SelfCheck, TheBestKernelsOfThisCpuPass) {
  EXPECT_EQ(choose_instruction_set().name, cpu_instruction_sets().front());
  RecordProperty("kernels", std::string(choose_instruction_set().name));
}

TEST(SelfCheck, AnErrorInTheLastBitsBringsAWarningAndTheNextKernels) {
  for (const auto faulty :
       {with_a_faulty_matmul<4>, with_a_faulty_matmul<5>, with_a_faulty_matmul<6>,
        with_a_faulty_matmul<8>, with_a_faulty_matmul<16>, with_a_faulty_matmul<32>,
        with_faulty_attention<CacheType::f32>, with_faulty_attention<CacheType::f16>,
        with_faulty_attention<CacheType::q8>}) {
    const std::vector<InstructionSet> sets = {
        {"absent", "", []() -> const Kernels* { return nullptr; }},
        {"planted", "", faulty},
        {"sound", "", sound_kernels}};
    testing::internal::CaptureStderr();
    EXPECT_EQ(first_sound(sets).name, "sound");
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("The planted kernels"));
  }
}

TEST(SelfCheck, IfNoKernelsPassThatIsAnError) {
  const std::vector<InstructionSet> sets = {{"planted", "", with_a_faulty_matmul<4>}};
  EXPECT_THAT(test::error_of([&] { first_sound(sets); }), HasSubstr("PLAIT_CPU_KERNELS"));
}

}  // namespace
}  // namespace plait::backend
