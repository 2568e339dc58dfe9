#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/decimal.h"
#include "base/error.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

// A chain such as a.b.c deepens the tree without deepening the parser.
constexpr int kMaxHeight = 400;

// These go from the lowest precedence to the highest. All are left-associative, even the power.
constexpr std::string_view kArithmetic[][4] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
constexpr std::string_view kComparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

void append(Expression& parent, Expression operand) {
  parent.height = checked_depth(std::max(parent.height, operand.height + 1), kMaxHeight);
  parent.operands.push_back(std::move(operand));
}

template <class Number>
Value number(const std::string& digits) {
  Number value{};
  if (from_decimal(digits, value).ec != std::errc()) {
    fail("the number {} is out of range", excerpt(digits));
  }
  return value;
}

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return rest_[std::min(ahead, rest_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  if (rest_.size() > 1) rest_ = rest_.subspan(1);
  return token;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::symbol || token.type == Token::Type::name) &&
         token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

void ExpressionParser::fail_expecting(std::string_view wanted) const {
  if (peek().type == Token::Type::end) fail("expected {}, but the template ends", wanted);
  fail("expected {}, got '{}'", wanted, excerpt(peek().text));
}

Expression ExpressionParser::node(Type type, Value value) const {
  return {.type = type, .line = line(), .value = std::move(value)};
}

Expression ExpressionParser::wrap(Type type, Expression operand, Value value) const {
  Expression result = node(type, std::move(value));
  append(result, std::move(operand));
  return result;
}

Expression ExpressionParser::combine(Type type, Expression left, Expression right) const {
  Expression result = wrap(type, std::move(left));
  append(result, std::move(right));
  return result;
}

Expression ExpressionParser::constant(Value value) const {
  return node(Type::constant, std::move(value));
}

Value ExpressionParser::name() {
  if (peek().type != Token::Type::name) fail_expecting("a name");
  return next().text;
}

Expression ExpressionParser::variable() { return node(Type::variable, name()); }

// Steps over the comma before the next item of a bracketed list, or over the list's end.
bool ExpressionParser::more_items(std::string_view closer, bool is_first) {
  if (!is_first && !at(closer) && !accept(",")) fail_expecting(fmt::format("',' or '{}'", closer));
  return !accept(closer);
}

Expression ExpressionParser::expressions(bool conditionals) {
  Expression first = conditionals ? expression() : disjunction();
  if (!at(",")) return first;
  Expression tuple = wrap(Type::tuple, std::move(first));
  while (accept(",") && !at(")") && !at("}}") && !at("%}")) {
    append(tuple, conditionals ? expression() : disjunction());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  const Nesting nesting = nest();
  Expression tuple = node(Type::tuple);
  do {
    Expression part;
    if (accept("(")) {
      part = target();
      expect(")");
    } else {
      part = variable();
      if (accept(".")) part = wrap(Type::attribute, std::move(part), name());
    }
    if (tuple.operands.empty() && !at(",")) return part;
    append(tuple, std::move(part));
  } while (accept(",") && !at("in") && !at("=") && !at(")"));
  return tuple;
}

std::vector<Expression> ExpressionParser::parameters() {
  std::vector<Expression> list;
  expect("(");
  while (more_items(")", list.empty())) {
    list.push_back(node(Type::keyword, name()));
    if (accept("=")) append(list.back(), expression());
  }
  return list;
}

Expression ExpressionParser::expression() {
  const Nesting nesting = nest();
  Expression value = disjunction();
  while (accept("if")) {
    value = combine(Type::conditional, disjunction(), std::move(value));
    append(value, accept("else") ? expression() : constant({}));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = combine(Type::logical_or, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = combine(Type::logical_and, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting = nest();
  return wrap(Type::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  const auto take_operator = [&]() -> BinaryOperator {
    if (at("not") && at("in", 1)) {
      rest_ = rest_.subspan(2);
      return find_operator("not in");
    }
    for (const std::string_view symbol : kComparisons) {
      if (accept(symbol)) return find_operator(symbol);
    }
    return nullptr;
  };
  Expression first = arithmetic(0);
  BinaryOperator compare = take_operator();
  if (compare == nullptr) return first;
  Expression chain = wrap(Type::comparison, std::move(first));
  for (; compare != nullptr; compare = take_operator()) {
    chain.operators.push_back(compare);
    append(chain, arithmetic(0));
  }
  return chain;
}

Expression ExpressionParser::arithmetic(size_t level) {
  if (level == std::size(kArithmetic)) return filtered(unary());
  const auto at_operator = [&] {
    return std::ranges::any_of(kArithmetic[level], [&](auto symbol) { return at(symbol); });
  };
  Expression first = arithmetic(level + 1);
  if (!at_operator()) return first;
  Expression chain = wrap(Type::arithmetic, std::move(first));
  while (at_operator()) {
    chain.operators.push_back(find_operator(next().text));
    append(chain, arithmetic(level + 1));
  }
  return chain;
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Nesting nesting = nest();
  const bool is_minus = next().text == "-";
  Expression negative = wrap(Type::negative, unary());
  if (is_minus) return negative;
  return wrap(Type::negative, std::move(negative));
}

Expression ExpressionParser::filtered(Expression value) {
  while (true) {
    if (accept("|")) {
      value = filter(std::move(value));
    } else if (accept("is")) {
      value =
          accept("not") ? wrap(Type::logical_not, test(std::move(value))) : test(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::filter(Expression input) {
  return with_arguments(wrap(Type::filter, std::move(input), name()));
}

Expression ExpressionParser::test(Expression subject) {
  Expression result = wrap(Type::test, std::move(subject), name());
  const bool at_value =
      at("[") || at("{") || (peek().type != Token::Type::symbol && peek().type != Token::Type::end);
  if (!at_value || at("else") || at("or") || at("and")) return with_arguments(std::move(result));
  append(result, postfix(primary()));
  return result;
}

Expression ExpressionParser::postfix(Expression value) {
  while (true) {
    if (accept(".")) {
      value = peek().type == Token::Type::integer ? combine(Type::item, std::move(value), primary())
                                                  : wrap(Type::attribute, std::move(value), name());
    } else if (accept("[")) {
      value = subscript(std::move(value));
      expect("]");
    } else if (at("(")) {
      value = with_arguments(wrap(Type::call, std::move(value)));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::subscript(Expression value) {
  const auto bound = [&] { return at(":") || at("]") ? constant(Value::none()) : expression(); };
  Expression result = combine(Type::item, std::move(value), at(":") ? bound() : expression());
  if (!accept(":")) return result;
  result.type = Type::slice;
  append(result, bound());
  accept(":");
  append(result, bound());
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (more_items(")", call.operands.size() == 1)) {
    if (at("*") || at("**")) {
      const bool is_named = next().text == "**";
      append(call, wrap(Type::spread, expression(), is_named));
    } else if (at("=", 1)) {
      const Value keyword = name();
      next();
      append(call, wrap(Type::keyword, expression(), keyword));
    } else {
      append(call, expression());
    }
  }
  return call;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(Value::none());
  if (accept("[")) return collection(Type::list, "]");
  if (accept("{")) return collection(Type::dict, "}");
  if (accept("(")) {
    Expression inner = at(")") ? node(Type::tuple) : expressions();
    expect(")");
    return inner;
  }
  if (peek().type == Token::Type::name) return variable();
  if (peek().type == Token::Type::integer) return constant(number<std::int64_t>(next().text));
  if (peek().type == Token::Type::real) return constant(number<double>(next().text));
  if (peek().type != Token::Type::string) fail_expecting("an expression");
  std::string text;
  while (peek().type == Token::Type::string) text += next().text;
  return constant(std::move(text));
}

Expression ExpressionParser::collection(Type type, std::string_view closer) {
  Expression result = node(type);
  while (more_items(closer, result.operands.empty())) {
    append(result, expression());
    if (type != Type::dict) continue;
    expect(":");
    append(result, expression());
  }
  return result;
}

}  // namespace plait::text::jinja
