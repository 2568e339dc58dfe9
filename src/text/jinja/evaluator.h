// Computes the values of expressions, and keeps the variables that they read.
#pragma once
#include "text/jinja/builtins.h"
#include "text/jinja/globals.h"
#include "text/jinja/syntax.h"

namespace plait::text::jinja {

// The variables of the template, of one iteration of a loop, or of one call of a macro.
struct Scope {
  explicit Scope(const Scope* enclosing) : parent(enclosing) {}

  const Scope* parent;
  mutable Entries variables;  // An inner scope may change a list in them.
};

class Evaluator {
 public:
  explicit Evaluator(std::chrono::system_clock::time_point now) : globals_(now) {}

  int line() const { return line_; }  // Error messages give this line.
  [[nodiscard]] Nesting nest() { return {depth_, kMaxDepth}; }

  Value evaluate(const Expression& expression, const Scope& scope);
  Value filter_block(const Expression& filters, Value text, const Scope& scope);
  Arguments arguments(const Expression& call, const Scope& scope);
  void assign(const Expression& target, Value value, Scope& scope);

 private:
  static constexpr int kMaxDepth = 600;  // Each level takes under 1 KiB of stack.

  Value look_up(const Value& name, const Scope& scope);
  Value operate(const Expression& expression, const Scope& scope);
  Value chain(const Expression& expression, const Scope& scope);
  Value change_list(const Expression& call, const Scope& scope);
  Value invoke(const Expression& expression, const Value& subject, const Scope& scope);

  Globals globals_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace plait::text::jinja
