#include "text/jinja/budget.h"

#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/units.h"

namespace plait::text::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget() {
  PLAIT_CHECK(current == nullptr);
  current = this;
}

Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t steps) {
  if (current == nullptr) return;
  if (steps > current->steps_left_) {
    current->has_run_out_ = true;
    fail("it takes more than {} steps", format_count(kSteps));
  }
  current->steps_left_ -= steps;
}

Reservation::Reservation(size_t bytes) : budget_(current) { grow(bytes); }

Reservation::~Reservation() {
  if (budget_ == nullptr) return;
  budget_->bytes_left_ += bytes_;
  WorkingMemory::give_back(bytes_);
}

void Reservation::grow(size_t count, size_t bytes_each) {
  if (budget_ == nullptr || bytes_each == 0) return;
  if (count > budget_->bytes_left_ / bytes_each) {
    budget_->has_run_out_ = true;
    fail("it needs more than {} of memory", format_bytes(Budget::kBytes));
  }
  const size_t bytes = count * bytes_each;
  Budget::spend_on_bytes(bytes);
  WorkingMemory::take(bytes);
  budget_->bytes_left_ -= bytes;
  bytes_ += bytes;
}

Writer& Writer::operator<<(std::string_view text) {
  memory_.grow(text.size());
  text_.append(text, origin_);
  return pay_for_marks();
}

Writer& Writer::write(const MarkedText& text, std::string_view part) {
  memory_.grow(part.size());
  text_.append(text, part);
  return pay_for_marks();
}

void Writer::repeat(const MarkedText& text, size_t count) {
  if (text.text().empty()) return;
  memory_.grow(count, text.text().size());
  Budget::spend(count);
  for (size_t copy = 0; copy < count; ++copy) {
    text_.append(text);
    pay_for_marks();
  }
}

Writer& Writer::pay_for_marks() {
  if (const size_t bytes = text_.mark_bytes(); bytes > paid_mark_bytes_) {
    memory_.grow(bytes - paid_mark_bytes_);
    paid_mark_bytes_ = bytes;
  }
  return *this;
}

Nesting::Nesting(int& depth, int limit) : depth_(depth) { depth = checked_depth(depth + 1, limit); }

int checked_depth(int depth, int limit) {
  if (depth > limit) fail("it is nested more than {} levels deep", limit);
  return depth;
}

}  // namespace plait::text::jinja
