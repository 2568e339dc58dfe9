// Reads expressions from a stream of tokens, with Jinja's precedence.
#pragma once
#include <span>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace plait::text::jinja {

// Its errors do not give the line; that is line() when one is thrown.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::span<const Token> tokens) : rest_(tokens) {}

  int line() const { return peek().line; }
  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool at(std::string_view word, size_t ahead = 0) const;  // `word` is a symbol or a name.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  [[noreturn]] void fail_expecting(std::string_view wanted) const;
  [[nodiscard]] Nesting nest() { return {depth_, kMaxDepth}; }

  Expression constant(Value value) const;
  Expression variable();
  Expression expression();
  // Reads expressions that commas may join into a tuple. Without `conditionals`, `if` ends them.
  Expression expressions(bool conditionals = true);
  Expression target();                  // Reads the target of an assignment.
  Expression filter(Expression input);  // Starts after the bar.
  std::vector<Expression> parameters();

 private:
  static constexpr int kMaxDepth = 100;
  using Type = Expression::Type;

  Expression node(Type type, Value value = {}) const;
  Expression wrap(Type type, Expression operand, Value value = {}) const;
  Expression combine(Type type, Expression left, Expression right) const;
  Value name();
  bool more_items(std::string_view closer, bool is_first);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression unary();
  Expression filtered(Expression value);
  Expression test(Expression subject);
  Expression postfix(Expression value);
  Expression subscript(Expression value);
  Expression with_arguments(Expression call);
  Expression primary();
  Expression collection(Type type, std::string_view closer);

  std::span<const Token> rest_;
  int depth_ = 0;
};

}  // namespace plait::text::jinja
