#include "text/jinja/evaluator.h"

#include "base/error.h"

namespace plait::text::jinja {

using Type = Expression::Type;

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  Budget::spend();
  line_ = expression.line;
  const Nesting nesting = nest();
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  switch (expression.type) {
    case Type::constant:
      return expression.value;
    case Type::variable:
      return look_up(expression.value, scope);
    case Type::attribute:
      return get_attribute(operand(0), expression.value);
    case Type::negative:
      return negate(operand(0));
    case Type::logical_not:
      return !operand(0).truthy();
    case Type::logical_and:
    case Type::logical_or: {
      Value left = operand(0);
      return left.truthy() == (expression.type == Type::logical_or) ? std::move(left) : operand(1);
    }
    case Type::conditional:
      return operand(operand(0).truthy() ? 1 : 2);
    case Type::arithmetic:
    case Type::comparison:
      return chain(expression, scope);
    case Type::call:
    case Type::filter:
    case Type::test:
      return invoke(expression, operand(0), scope);
    default:
      return operate(expression, scope);
  }
}

Value Evaluator::look_up(const Value& name, const Scope& scope) {
  for (const Scope* level = &scope; level != nullptr; level = level->parent) {
    if (const Value* found = find_entry(level->variables, name)) return *found;
  }
  return globals_.find(name);
}

// Evaluates the expressions that need all their operands.
Value Evaluator::operate(const Expression& expression, const Scope& scope) {
  const Reservation memory(expression.operands.size() * sizeof(Value));
  Items values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  if (expression.type == Type::item) return get_item(values[0], values[1]);
  if (expression.type == Type::slice) return slice(values[0], values[1], values[2], values[3]);
  if (expression.type == Type::list) return Value(std::move(values));
  if (expression.type == Type::tuple) return Value(std::move(values), Kind::tuple);
  PLAIT_CHECK(expression.type == Type::dict);
  Entries entries;
  for (size_t at = 0; at < values.size(); at += 2) set_entry(entries, values[at], values[at + 1]);
  return Value(std::move(entries));
}

Value Evaluator::chain(const Expression& expression, const Scope& scope) {
  const bool compares = expression.type == Type::comparison;
  Value left = evaluate(expression.operands[0], scope);
  for (size_t index = 0; index < expression.operators.size(); ++index) {
    Value right = evaluate(expression.operands[index + 1], scope);
    line_ = expression.operands[index + 1].line;
    Value result = expression.operators[index](left, right);
    if (compares && !result.truthy()) return false;
    left = std::move(compares ? right : result);
  }
  return compares ? Value(true) : left;
}

Value Evaluator::invoke(const Expression& expression, const Value& subject, const Scope& scope) {
  const Arguments given = arguments(expression, scope);
  const Reservation memory((given.positional.size() + 2 * given.named.size()) * sizeof(Value));
  line_ = expression.line;
  if (expression.type == Type::call) return subject.object().call(given);
  if (expression.type == Type::test) return apply_test(expression.value.text(), subject, given);
  return apply_filter(expression.value.text(), subject, given);
}

Value Evaluator::filter_block(const Expression& filters, Value text, const Scope& scope) {
  if (filters.type == Type::block) return text;
  const Nesting nesting = nest();
  return invoke(filters, filter_block(filters.operands[0], std::move(text), scope), scope);
}

Arguments Evaluator::arguments(const Expression& call, const Scope& scope) {
  Arguments result;
  Reservation memory;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    memory.grow(2, sizeof(Value));
    if (argument.type == Type::keyword) {
      set_entry(result.named, argument.value, evaluate(argument.operands[0], scope));
    } else if (argument.type != Type::spread) {
      result.positional.push_back(evaluate(argument, scope));
    } else {
      const Value source = evaluate(argument.operands[0], scope);
      for (const Value& element : source.elements()) {
        memory.grow(2, sizeof(Value));
        if (argument.value.truthy()) {
          if (!element.is_text()) element.fail_as_not("a string");
          set_entry(result.named, element, get_item(source, element));
        } else {
          result.positional.push_back(element);
        }
      }
    }
  }
  return result;
}

void Evaluator::assign(const Expression& target, Value value, Scope& scope) {
  if (target.type == Type::variable) {
    set_entry(scope.variables, target.value, std::move(value));
  } else if (target.type == Type::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* space = owner.is(Kind::object) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
    if (space == nullptr) owner.fail_as_not("a namespace");
    space->set(target.value, std::move(value));
  } else {
    const Items parts = value.elements();
    if (parts.size() != target.operands.size()) {
      fail("cannot unpack {} values into {} names", parts.size(), target.operands.size());
    }
    for (size_t at = 0; at < parts.size(); ++at) assign(target.operands[at], parts[at], scope);
  }
}

}  // namespace plait::text::jinja
