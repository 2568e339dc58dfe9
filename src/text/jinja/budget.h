// Limits on the time, memory and stack of one rendering. Templates are programs from strangers.
#pragma once
#include <cstddef>
#include <string>
#include <string_view>

#include "text/marked_text.h"

namespace plait::text::jinja {

// While one exists, it pays for all template work on its thread, so that no operation has to be
// handed a budget or can forget one. It must outlive the values made in that time.
class Budget {
 public:
  static constexpr size_t kSteps = 50'000'000;  // A step takes some tens of nanoseconds.
  static constexpr size_t kBytes = size_t{64} << 20;

  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void spend(size_t steps = 1);
  static void spend_on_bytes(size_t bytes) { spend(1 + bytes / 64); }

  bool has_run_out() const { return has_run_out_; }  // Of steps or of memory.

 private:
  friend class Reservation;

  bool has_run_out_ = false;
  size_t steps_left_ = kSteps;
  size_t bytes_left_ = kBytes;
};

// Memory taken from the thread's budget, if it has one, until this is destroyed.
class Reservation {
 public:
  explicit Reservation(size_t bytes = 0);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  void grow(size_t count, size_t bytes_each = 1);

 private:
  Budget* budget_;
  size_t bytes_ = 0;
};

// Builds a marked text, which is paid for as it grows.
class Writer {
 public:
  // Plain strings count as the template's own, unless set_origin() has named another.
  Writer& operator<<(std::string_view text);
  void set_origin(Origin origin) { origin_ = origin; }

  Writer& operator<<(const MarkedText& text) { return write(text, text.text()); }
  Writer& write(const MarkedText& text, std::string_view part);
  void repeat(const MarkedText& text, size_t count);
  MarkedText take() { return std::move(text_); }

 private:
  Writer& pay_for_marks();

  MarkedText text_;
  Origin origin_;
  Reservation memory_;
  size_t paid_mark_bytes_ = 0;
};

// One level of recursion, counted in `depth` for as long as this lives.
class Nesting {
 public:
  Nesting(int& depth, int limit);
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

// Returns `depth`, or throws if it is past the limit.
int checked_depth(int depth, int limit);

}  // namespace plait::text::jinja
