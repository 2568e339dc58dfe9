// A parsed template.
#pragma once
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace plait::text::jinja {

struct Expression {
  enum class Type {
    constant,     // value
    variable,     // The one named `value`.
    block,        // The text of the block that a filter is applied to.
    list,         // [operands...]
    tuple,        // (operands...)
    dict,         // {0: 1, 2: 3, ...}
    attribute,    // 0.value
    item,         // 0[1]
    slice,        // 0[1:2:3]
    arithmetic,   // 0 + 1 - 2 ..., from the left.
    comparison,   // 0 < 1 <= 2 ..., which holds if each pair does.
    negative,     // -0
    logical_not,  // not 0
    logical_and,  // 0 and 1
    logical_or,   // 0 or 1
    conditional,  // 1 if 0 else 2
    call,         // 0(1...)
    filter,       // 0 | value(1...)
    test,         // 0 is value(1...)
    keyword,      // value=0, as an argument. A macro's parameter may lack the operand.
    spread,       // *0 or, if `value` is true, **0, as an argument.
  };

  Type type = Type::constant;
  int line = 0;
  Value value;
  std::vector<Expression> operands;       // A number in a comment above is an index into this.
  std::vector<BinaryOperator> operators;  // Those between the operands.
  int height = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Type {
    output,      // {{ 0 }}, and plain text.
    choice,      // A `branch` for the if and each elif, else `otherwise`.
    branch,      // if 0
    loop,        // for 0 in 1 if 2, else `otherwise`.
    assignment,  // set 0 = 1
    set_block,   // set 0 | 1
    filter,      // filter 0
    scope,       // with 0 = 1, 2 = 3, ...
    macro,       // macro 0(1...)
    call,        // call(1...) 0
    loop_break,
    loop_continue,
  };

  Type type = Type::output;
  std::vector<Expression> expressions;  // A number in a comment above is an index into this.
  Block body;
  Block otherwise;
  // A macro takes surplus arguments only if it reads `varargs` or `kwargs`.
  bool reads_varargs = false;
  bool reads_kwargs = false;
};

}  // namespace plait::text::jinja
