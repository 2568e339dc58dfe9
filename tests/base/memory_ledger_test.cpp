#include "base/memory_ledger.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "base/json.h"

namespace plait {
namespace {

constexpr size_t kLedgerBytes = 16 << 20;
constexpr MemoryUse kEveryUse[] = {MemoryUse::connections, MemoryUse::preparation, MemoryUse::queue,
                                   MemoryUse::replies};

class Ledger : public testing::Test {
 protected:
  void flood(MemoryUse use, size_t bytes) {
    while (held_.emplace_back(ledger_, use).try_resize(bytes)) continue;
  }

  bool has_room(MemoryUse use, size_t bytes) {
    return MemoryCharge(ledger_, use).try_resize(bytes);
  }

  std::shared_ptr<MemoryLedger> ledger_ = std::make_shared<MemoryLedger>(kLedgerBytes);
  std::vector<MemoryCharge> held_;
};

TEST_F(Ledger, CountsExactlyAndNeverPassesItsCapacity) {
  std::mt19937 random(1);
  held_.resize(64);
  for (int turn = 0; turn < 5000; ++turn) {
    MemoryCharge& charge = held_[random() % held_.size()];
    if (charge.bytes() == 0 || random() % 4 == 0) charge = {ledger_, kEveryUse[random() % 4]};
    const size_t before = charge.bytes();
    const size_t wanted = random() % (size_t{1} << random() % 24);
    const size_t expected = charge.try_resize(wanted) ? wanted : before;
    ASSERT_EQ(charge.bytes(), expected);
    size_t total = 0;
    for (const MemoryCharge& each : held_) total += each.bytes();
    ASSERT_EQ(ledger_->used(), total);
    ASSERT_LE(total, kLedgerBytes);
  }
  held_.clear();
  EXPECT_EQ(ledger_->used(), 0);
}

TEST_F(Ledger, CallsAShortageTemporaryExactlyIfTheChargeWouldFitAlone) {
  for (const MemoryUse use : kEveryUse) {
    const size_t max_bytes = ledger_->max_charge(use);
    EXPECT_TRUE(has_room(use, max_bytes));
    EXPECT_FALSE(has_room(use, max_bytes + 1));
    EXPECT_TRUE(ledger_->shortage(use, max_bytes).is_temporary());
    EXPECT_FALSE(ledger_->shortage(use, max_bytes + 1).is_temporary());
  }
}

TEST_F(Ledger, HasRoomToReadTheLargestBodyThatCanArrive) {
  held_.emplace_back(ledger_, MemoryUse::queue).resize(ledger_->max_charge(MemoryUse::connections));
  held_.emplace_back(ledger_, MemoryUse::replies).resize(100'000);
  EXPECT_TRUE(has_room(MemoryUse::preparation, ledger_->max_charge(MemoryUse::preparation)));
}

TEST_F(Ledger, CountsWhatWasGivenBackAsWork) {
  MemoryCharge charge(ledger_, MemoryUse::preparation);
  const WorkingMemory working(charge, /*max_work_bytes=*/1000);
  WorkingMemory::take_briefly(600);
  WorkingMemory::take_briefly(400);
  EXPECT_THROW(WorkingMemory::take(1), WorkLimitReached);
}

TEST_F(Ledger, AFloodLeavesRoomForSmallerChargesAndForOtherUses) {
  for (const MemoryUse flooded : kEveryUse) {
    flood(flooded, 30'000);
    for (const MemoryUse use : kEveryUse) EXPECT_TRUE(has_room(use, 20'000));
    held_.clear();
  }
}

TEST_F(Ledger, KeepsRoomForConnectionsWhenAllElseIsFull) {
  for (const MemoryUse use : {MemoryUse::queue, MemoryUse::replies, MemoryUse::preparation}) {
    flood(use, 1000);
  }
  EXPECT_TRUE(has_room(MemoryUse::connections, 64 << 10));
}

TEST_F(Ledger, StopsTheParserOfADocumentThatWouldSwell) {
  ledger_->set_capacity(1 << 20);
  std::string text = "[[]";
  for (int item = 0; item < 20'000; ++item) text += ",[]";
  text += "]";
  {
    MemoryCharge charge(ledger_, MemoryUse::preparation);
    const WorkingMemory working(charge);
    EXPECT_THROW(parse_json(text, "It"), MemoryShortage);
  }
  EXPECT_EQ(parse_json(text, "It").size(), 20'001);
}

}  // namespace
}  // namespace plait
