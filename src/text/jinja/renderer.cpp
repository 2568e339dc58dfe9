#include "text/jinja/renderer.h"

#include "base/error.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/function.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

constexpr size_t kStepsPerIteration = 4;  // Each iteration of a loop allocates a scope.

// Only the statement that opened a scope owns it. Macros, which it holds, refer to it weakly.
using ScopePointer = std::shared_ptr<Scope>;

ScopePointer open_scope(const ScopePointer& parent) {
  return std::make_shared<Scope>(parent.get());
}

class Renderer {
 public:
  explicit Renderer(std::chrono::system_clock::time_point now) : evaluator_(now) {}

  MarkedText render(const Block& statements, Entries variables) {
    const ScopePointer scope = open_scope(nullptr);
    scope->variables = std::move(variables);
    try {
      Writer out;
      run(statements, scope, out);
      return out.take();
    } catch (const Error& error) {
      fail("line {}: {}", evaluator_.line(), error.what());
    }
  }

 private:
  using Type = Statement::Type;
  enum class Flow { onward, next_iteration, leave_loop };

  Flow run(const Block& block, const ScopePointer& scope, Writer& out) {
    const Nesting nesting = evaluator_.nest();
    for (const Statement& statement : block) {
      Budget::spend();
      if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Statement& statement, const ScopePointer& scope, Writer& out) {
    const std::vector<Expression>& parts = statement.expressions;
    switch (statement.type) {
      case Type::output:
        print(out, evaluator_.evaluate(parts[0], *scope));
        break;
      case Type::choice:
        return run(chosen_block(statement, *scope), scope, out);
      case Type::loop:
        return run_loop(statement, scope, out);
      case Type::assignment:
        evaluator_.assign(parts[0], evaluator_.evaluate(parts[1], *scope), *scope);
        break;
      case Type::set_block:
      case Type::filter:
        return run_filtered(statement, scope, out);
      case Type::scope:
        return run_scope(statement, scope, out);
      case Type::macro:
        evaluator_.assign(parts[0], define_macro(statement, scope), *scope);
        break;
      case Type::call:
        print(out, call_with_caller(statement, scope));
        break;
      case Type::loop_break:
        return Flow::leave_loop;
      case Type::loop_continue:
        return Flow::next_iteration;
      case Type::branch:  // Runs as part of its choice.
        break;
    }
    return Flow::onward;
  }

  const Block& chosen_block(const Statement& choice, const Scope& scope) {
    for (const Statement& branch : choice.body) {
      if (evaluator_.evaluate(branch.expressions[0], scope).truthy()) return branch.body;
    }
    return choice.otherwise;
  }

  Flow run_loop(const Statement& statement, const ScopePointer& scope, Writer& out) {
    const std::vector<Expression>& parts = statement.expressions;
    const auto condition = [&](const Value& item) {
      if (parts.size() < 3) return true;
      Scope trial(scope.get());
      evaluator_.assign(parts[0], item, trial);
      return evaluator_.evaluate(parts[2], trial).truthy();
    };
    const auto loop = std::make_shared<Loop>(evaluator_.evaluate(parts[1], *scope), condition);
    const Value name = "loop";
    bool completed_an_iteration = false;
    for (Flow flow = Flow::onward; flow != Flow::leave_loop && loop->advance();) {
      Budget::spend(kStepsPerIteration);
      const ScopePointer iteration = open_scope(scope);
      iteration->variables.emplace_back(name, Value(loop));
      evaluator_.assign(parts[0], loop->current(), *iteration);
      flow = run(statement.body, iteration, out);
      completed_an_iteration |= flow == Flow::onward;
    }
    loop->finish();
    return completed_an_iteration ? Flow::onward : run(statement.otherwise, open_scope(scope), out);
  }

  Flow run_filtered(const Statement& statement, const ScopePointer& scope, Writer& out) {
    Writer captured;
    const Flow flow = run(statement.body, open_scope(scope), captured);
    if (flow != Flow::onward) return flow;
    Value result = evaluator_.filter_block(statement.expressions.back(), captured.take(), *scope);
    if (statement.type == Type::filter) {
      print(out, result);
    } else {
      evaluator_.assign(statement.expressions[0], std::move(result), *scope);
    }
    return Flow::onward;
  }

  Flow run_scope(const Statement& statement, const ScopePointer& scope, Writer& out) {
    const std::vector<Expression>& parts = statement.expressions;
    const ScopePointer inner = open_scope(scope);
    for (size_t at = 0; at < parts.size(); at += 2) {
      evaluator_.assign(parts[at], evaluator_.evaluate(parts[at + 1], *scope), *inner);
    }
    return run(statement.body, inner, out);
  }

  Value define_macro(const Statement& macro, const ScopePointer& scope) {
    return make_function([this, &macro, home = std::weak_ptr(scope)](const Arguments& arguments) {
      if (home.expired()) fail("a macro is called after the block that defined it has ended");
      const ScopePointer inner = open_scope(home.lock());
      bind_parameters(macro, arguments, *inner);
      Writer out;
      run(macro.body, inner, out);
      return Value(out.take());
    });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    Entries& variables = scope.variables;
    const Items& positional = arguments.positional;
    auto unused = positional.begin();
    Entries named = arguments.named;
    for (const Expression& parameter : std::span(macro.expressions).subspan(1)) {
      Value value = Value::missing(parameter.value);
      if (unused != positional.end()) {
        value = *unused++;
      } else if (const Value* given = find_entry(named, parameter.value)) {
        value = *given;
        std::erase_if(named,
                      [&](const auto& entry) { return equal(entry.first, parameter.value); });
      } else if (!parameter.operands.empty()) {
        value = evaluator_.evaluate(parameter.operands[0], scope);
      }
      set_entry(variables, parameter.value, std::move(value));
    }
    if (!named.empty() && named.back().first.text() == "caller") {
      variables.push_back(named.back());
      named.pop_back();
    }
    if (macro.reads_varargs) {
      variables.emplace_back("varargs", Value(Items(unused, positional.end()), Kind::tuple));
    } else if (unused != positional.end()) {
      fail("a macro takes at most {} arguments", macro.expressions.size() - 1);
    }
    if (macro.reads_kwargs) {
      variables.emplace_back("kwargs", Value(std::move(named)));
    } else if (!named.empty()) {
      fail("a macro has the unexpected argument '{}'", excerpt(named[0].first.text()));
    }
  }

  Value call_with_caller(const Statement& statement, const ScopePointer& scope) {
    const Expression& call = statement.expressions[0];
    const Value callee = evaluator_.evaluate(call.operands[0], *scope);
    Arguments arguments = evaluator_.arguments(call, *scope);
    arguments.named.emplace_back("caller", define_macro(statement, scope));
    const Reservation memory(arguments.positional.size() * sizeof(Value));
    return callee.object().call(arguments);
  }

  Evaluator evaluator_;
};

}  // namespace

MarkedText render(const Block& statements, Entries variables,
                  std::chrono::system_clock::time_point now) {
  return Renderer(now).render(statements, std::move(variables));
}

}  // namespace plait::text::jinja
