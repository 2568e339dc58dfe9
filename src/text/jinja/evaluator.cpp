#include "text/jinja/evaluator.h"

#include "base/error.h"

namespace plait::text::jinja {

using Type = Expression::Type;

namespace {

bool changes_a_list(const Expression& callee) {
  return callee.type == Type::attribute &&
         (callee.value.text() == "append" || callee.value.text() == "pop");
}

// Gives what the method returns.
Value change_items(Items& items, std::string_view method, const Arguments& arguments) {
  Budget::spend(items.size());
  if (method == "append") {
    items.push_back(arguments.bind({{"object"}})[0]);
    return Value::none();
  }
  std::int64_t index = arguments.bind({{"index", -1}})[0].integer();
  if (index < 0) index += std::ssize(items);
  if (index < 0 || index >= std::ssize(items)) fail("pop's index is out of range");
  Value item = std::move(items[index]);
  items.erase(items.begin() + index);
  return item;
}

}  // namespace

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
      if (changes_a_list(expression.operands[0])) return change_list(expression, scope);
      [[fallthrough]];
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

// Lists never change, so the variable or the namespace gets a new one. That is as in Python only if
// nothing else has the old one.
Value Evaluator::change_list(const Expression& call, const Scope& scope) {
  const std::string& method = call.operands[0].value.text();
  const Expression& place = call.operands[0].operands[0];
  const Arguments given = arguments(call, scope);
  const Value owner = place.type == Type::attribute ? evaluate(place.operands[0], scope) : Value();
  auto* space = owner.is(Kind::object) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
  const Scope* level = place.type == Type::variable ? &scope : nullptr;
  while (level != nullptr && find_entry(level->variables, place.value) == nullptr) {
    level = level->parent;
  }
  const Value* list = space != nullptr   ? space->find(place.value)
                      : level != nullptr ? find_entry(level->variables, place.value)
                                         : nullptr;
  line_ = call.line;
  if (list == nullptr || !list->is(Kind::list) || list->has_copies()) {
    fail("{} takes only a list that one variable or one namespace has", method);
  }
  Items items = list->items();
  Value result = change_items(items, method, given);
  if (space != nullptr) {
    space->set(place.value, Value(std::move(items)));
  } else {
    set_entry(level->variables, place.value, Value(std::move(items)));
  }
  return result;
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
