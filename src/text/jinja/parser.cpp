#include "text/jinja/parser.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/jinja/expression_parser.h"

namespace plait::text::jinja {
namespace {

// The longest templates in use have about 20 KiB, and a tree takes up to 200 times its source.
constexpr std::int64_t kMaxSourceBytes = 256 * kKiB;

class Parser {
 public:
  explicit Parser(std::span<const Token> tokens) : in_(tokens) {}

  Block run() {
    try {
      return block_until({});
    } catch (const Error& error) {
      fail("line {}: {}", in_.line(), error.what());
    }
  }

 private:
  using Type = Statement::Type;
  using Enders = std::initializer_list<std::string_view>;

  // Stops at the name of a tag among `enders`, or at the end if there are none.
  Block block_until(Enders enders) {
    const Nesting nesting = in_.nest();
    Block block;
    while (in_.peek().type != Token::Type::end) {
      if (in_.peek().type == Token::Type::text) {
        block.emplace_back().expressions.push_back(in_.constant(in_.next().text));
      } else if (in_.accept("{{")) {
        block.emplace_back().expressions.push_back(in_.expressions());
        in_.expect("}}");
      } else {
        in_.expect("{%");
        if (std::ranges::any_of(enders, [&](auto ender) { return in_.at(ender); })) return block;
        read_statement(block.emplace_back());
        in_.expect("%}");
      }
    }
    if (!std::empty(enders)) in_.fail_expecting(fmt::format("'{}'", *std::rbegin(enders)));
    return block;
  }

  // Starts before the end of the opening tag.
  Block body_until(Enders enders) {
    in_.accept(":");
    in_.expect("%}");
    return block_until(enders);
  }

  Block whole_body(std::string_view ender) {
    Block body = body_until({ender});
    in_.next();
    return body;
  }

  void read_statement(Statement& out) {
    if (in_.accept("if")) return read_choice(out);
    if (in_.accept("for")) return read_loop(out);
    if (in_.accept("set")) return read_assignment(out);
    if (in_.accept("macro")) return read_macro(out);
    if (in_.accept("call")) return read_call(out);
    if (in_.accept("with")) return read_scope(out);
    if (in_.accept("filter")) {
      out.type = Type::filter;
      out.expressions.push_back(filters(in_.filter({.type = Expression::Type::block})));
      out.body = whole_body("endfilter");
    } else if (in_.accept("generation")) {  // Marks the assistant's text, for training.
      out.type = Type::scope;
      out.body = whole_body("endgeneration");
    } else if (in_.at("break") || in_.at("continue")) {
      if (!in_loop_) fail("'{}' is outside a loop", in_.peek().text);
      out.type = in_.next().text == "break" ? Type::loop_break : Type::loop_continue;
    } else {
      in_.fail_expecting("a tag that can stand here");
    }
  }

  void read_choice(Statement& out) {
    out.type = Type::choice;
    do {
      Statement& branch = out.body.emplace_back();
      branch.type = Type::branch;
      branch.expressions.push_back(in_.expressions(false));
      branch.body = body_until({"elif", "else", "endif"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) out.otherwise = body_until({"endif"});
    in_.next();
  }

  void read_loop(Statement& out) {
    out.type = Type::loop;
    out.expressions.push_back(in_.target());
    in_.expect("in");
    out.expressions.push_back(in_.expressions(false));
    if (in_.accept("if")) out.expressions.push_back(in_.expression());
    if (in_.at("recursive")) fail("recursive loops are not supported; use a macro");
    const bool was_in_loop = std::exchange(in_loop_, true);
    out.body = body_until({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (in_.accept("else")) out.otherwise = body_until({"endfor"});
    in_.next();
  }

  void read_assignment(Statement& out) {
    out.expressions.push_back(in_.target());
    if (in_.accept("=")) {
      out.type = Type::assignment;
      out.expressions.push_back(in_.expressions());
    } else {
      out.type = Type::set_block;
      out.expressions.push_back(filters({.type = Expression::Type::block}));
      out.body = whole_body("endset");
    }
  }

  void read_scope(Statement& out) {
    out.type = Type::scope;
    while (!in_.at("%}")) {
      if (!out.expressions.empty()) in_.expect(",");
      out.expressions.push_back(in_.target());
      in_.expect("=");
      out.expressions.push_back(in_.expression());
    }
    out.body = whole_body("endwith");
  }

  void read_macro(Statement& out) {
    out.type = Type::macro;
    Expression name = in_.variable();
    out.expressions = in_.parameters();
    out.expressions.insert(out.expressions.begin(), std::move(name));
    read_macro_body(out, "endmacro");
  }

  void read_call(Statement& out) {
    out.type = Type::call;
    if (in_.at("(")) out.expressions = in_.parameters();
    out.expressions.insert(out.expressions.begin(), in_.expression());
    if (out.expressions[0].type != Expression::Type::call) in_.fail_expecting("a call");
    read_macro_body(out, "endcall");
  }

  void read_macro_body(Statement& out, std::string_view ender) {
    const Token* first = &in_.peek();
    const bool was_in_loop = std::exchange(in_loop_, false);
    out.body = whole_body(ender);
    in_loop_ = was_in_loop;
    for (const Token& token : std::span(first, &in_.peek())) {
      if (token.type != Token::Type::name) continue;
      out.reads_varargs |= token.text == "varargs";
      out.reads_kwargs |= token.text == "kwargs";
    }
  }

  Expression filters(Expression input) {
    while (in_.accept("|")) input = in_.filter(std::move(input));
    return input;
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  if (std::ssize(source) > kMaxSourceBytes) {
    fail("it has {}, and the limit is {}", format_bytes(std::ssize(source)),
         format_bytes(kMaxSourceBytes));
  }
  const std::vector<Token> tokens = tokenize(source);
  return Parser(tokens).run();
}

}  // namespace plait::text::jinja
