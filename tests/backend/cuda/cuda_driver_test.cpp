// The CUDA driver, on the machines and with the failures that the stand-in simulates.
#include <gmock/gmock.h>

#include "backend/cuda/fatbins.h"
#include "backend/cuda/stand_in/stand_in.h"
#include "backend/gpu/driver_options.h"
#include "support/errors.h"

namespace plait::backend::gpu {
namespace {
using stand_in::machine;
using test::error_of;
using testing::AllOf;
using testing::HasSubstr;

class Cuda : public testing::Test {
 protected:
  Cuda() { machine() = {.capability = cuda::embedded_architectures().back()}; }

  std::unique_ptr<Recording> record_a_kernel(Device& device, const Buffer& out) {
    return device.record(
        std::vector<Command>{Dispatch{"multiply_at_peak", {}, {whole(out)}, parameters_of(1)},
                             Barrier{}, Fill{whole(out), 7}});
  }

  std::unique_ptr<Driver> driver_ = make_cuda_driver({.patience = std::chrono::milliseconds(20)});
};

TEST_F(Cuda, ListsEachCardWithWhatIsFreeAndOpensNoContext) {
  machine().gpus = 2;
  machine().used_bytes = kGiB;
  const DeviceList list = driver_->list();
  ASSERT_EQ(list.devices.size(), 2);
  EXPECT_EQ(list.devices[1].kind, DeviceKind::discrete);
  EXPECT_EQ(list.devices[1].total_bytes, 4 * kGiB);
  EXPECT_EQ(list.devices[1].free_bytes, 3 * kGiB);
  EXPECT_NE(list.devices[0].uuid, list.devices[1].uuid);
  EXPECT_EQ(list.devices[0].free_bytes, 4 * kGiB) << "NVML does not know this one";
  EXPECT_EQ(machine().contexts_opened, 0);
  machine().has_nvml = false;
  EXPECT_EQ(driver_->list().devices.at(1).free_bytes, 4 * kGiB);
  EXPECT_EQ(driver_->open(1)->info().free_bytes, 3 * kGiB);
}

TEST_F(Cuda, OnlyAJetsonTriesAFailedAllocationAgainAndOnlyOnce) {
  const auto fails = [&](bool is_integrated, int refusals) {
    machine().is_integrated = is_integrated;
    const auto device = driver_->open(0, Features::integer_dot);
    machine().refused_allocations = refusals;
    return error_of([&] { device->allocate(kMiB, Memory::device, "a test"); }).find("no room") !=
           std::string::npos;
  };
  EXPECT_FALSE(fails(true, 1));
  EXPECT_TRUE(fails(true, 2));
  EXPECT_TRUE(fails(false, 1));
}

TEST_F(Cuda, TuringUsesTensorCoresOnlyIfTheyAreTheFaster) {
  machine().capability = 75;
  if (driver_->list().devices.at(0).features != Features::tensor_cores) {
    GTEST_SKIP() << "needs a build for compute capability 7.5";
  }
  EXPECT_EQ(driver_->open(0)->info().features, Features::tensor_cores);
  machine().slow_peak = "tensor_cores";
  EXPECT_EQ(driver_->open(0)->info().features, Features::integer_dot);
}

TEST_F(Cuda, AJetsonSharesMemoryAndItsFileCacheDoesNotCountAsUsed) {
  machine().is_integrated = true;
  machine().used_bytes = 3 * kGiB;
  const DeviceInfo info = driver_->open(0)->info();
  EXPECT_EQ(info.kind, DeviceKind::integrated);
  EXPECT_TRUE(info.shares_host_memory);
  EXPECT_EQ(info.free_bytes, 4 * kGiB);
}

TEST_F(Cuda, SaysWhyThereIsNoDevice) {
  machine().driver_version = 10020;
  EXPECT_THAT(driver_->list().problem, HasSubstr("driver is for CUDA 10.2, and this build needs"));
  machine() = {.gpus = 0};
  EXPECT_THAT(error_of([&] { driver_->open(0); }), HasSubstr("driver found no GPU"));
}

TEST_F(Cuda, SaysThatACardIsTooOldOrTaken) {
  machine().opening = CUDA_ERROR_DEVICE_UNAVAILABLE;
  EXPECT_THAT(error_of([&] { driver_->open(0); }), HasSubstr("could not open"));
  machine() = {.capability = 52};
  EXPECT_THAT(driver_->list().devices.at(0).problem, HasSubstr("compute capability is 5.2"));
  EXPECT_THAT(error_of([&] { driver_->open(0); }), HasSubstr("compute capability is 5.2"));
}

TEST_F(Cuda, NativeKernelsAndTensorCoresCanBeRuledOutButDotProductsCannot) {
  EXPECT_EQ(driver_->open(0)->info().features, Features::native);
  EXPECT_EQ(driver_->open(0, Features::tensor_cores)->info().features, Features::tensor_cores);
  EXPECT_EQ(driver_->open(0, Features::baseline)->info().features, Features::integer_dot);
}

TEST_F(Cuda, ARecordingIsOneLaunchAndNothingIsLeftBehind) {
  {
    const auto device = driver_->open(0);
    machine().graph_launches = 0;
    const auto out = device->allocate(512, Memory::readback, "a test");
    device->submit(*record_a_kernel(*device, *out));
    EXPECT_EQ(machine().graph_launches, 1);
    EXPECT_EQ(out->host()[508], std::byte{7});  // The recording's destructor has waited.
  }
  EXPECT_EQ(machine().live_objects, 0);
}

TEST_F(Cuda, AFailedAllocationSaysWhatItWasForAndTheDeviceGoesOn) {
  machine().total_bytes = 8 * kMiB;
  const auto device = driver_->open(0);
  EXPECT_THAT(error_of([&] { device->allocate(9 * kMiB, Memory::device, "the KV cache"); }),
              AllOf(HasSubstr("no room for 9.0 MiB more for the KV cache"),
                    HasSubstr("--gpu-memory-utilization")));
  EXPECT_EQ(device->allocate(kMiB, Memory::device, "less")->bytes(), kMiB);
}

TEST_F(Cuda, ADriverThatCannotCompileOurPtxIsNamed) {
  machine().loading = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  const auto device = driver_->open(0, Features::integer_dot);
  const auto out = device->allocate(512, Memory::device, "a test");
  EXPECT_THAT(error_of([&] { record_a_kernel(*device, *out); }), HasSubstr("Update the driver"));
}

TEST_F(Cuda, AFaultLosesTheDeviceForGoodYetAllIsFreed) {
  {
    const auto device = driver_->open(0);
    const auto out = device->allocate(512, Memory::device, "a test");
    const auto recording = record_a_kernel(*device, *out);
    device->submit(*recording);
    machine().running = CUDA_ERROR_ILLEGAL_ADDRESS;
    EXPECT_THAT(error_of([&] { device->wait(); }),
                AllOf(HasSubstr("Lost the GPU"), HasSubstr("CUDA error 700")));
    machine().running = CUDA_SUCCESS;
    EXPECT_THROW(device->submit(*recording), EngineFailure);
    EXPECT_THROW(device->wait(), EngineFailure);
  }
  EXPECT_EQ(machine().live_objects, 0);
}

TEST_F(Cuda, AHungCardIsGivenUpAndNotTouchedAgain) {
  int live = 0;
  {
    const auto device = driver_->open(0);
    const auto out = device->allocate(512, Memory::device, "a test");
    const auto recording = record_a_kernel(*device, *out);
    machine().running = CUDA_ERROR_NOT_READY;
    device->submit(*recording);
    EXPECT_THAT(error_of([&] { device->wait(); }), HasSubstr("gave no answer"));
    live = machine().live_objects;
  }
  EXPECT_EQ(machine().live_objects, live);  // Freeing would wait for the card.
}

}  // namespace
}  // namespace plait::backend::gpu
