// The tree of a parsed template.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

struct Expression {
  enum class Kind {
    constant,      // value
    variable,      // value is the name
    list,          // operands
    tuple,         // operands
    dict,          // operands: key, value, key, value...
    attribute,     // operands[0].value
    item,          // operands[0][operands[1]]
    slice,         // operands: object, start, stop, step
    call,          // operands: callee, arguments...
    filter,        // operands: input, arguments...; value is the name
    test,          // likewise
    named,         // the argument value=operands[0]
    spread,        // the argument *operands[0]
    spread_named,  // the argument **operands[0]
    negative,      // -operands[0]
    logical_not,   // not operands[0]
    logical_and,   // any number of operands
    logical_or,    // likewise
    concatenate,   // likewise, with ~
    arithmetic,    // two operands
    compare,       // a chain, with one comparison between each two operands
    conditional,   // operands: result, condition, and perhaps the alternative
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  Arithmetic arithmetic = Arithmetic::add;
  const Builtin* builtin = nullptr;  // null for an unknown filter or test
  Value value;
  std::vector<Expression> operands;
  std::vector<Comparison> comparisons;
};

// The variable through which the text of a block reaches its filters. No template can spell it.
constexpr std::string_view kBlockText = "block text";

struct Statement;
using Body = std::vector<Statement>;

struct Parameter {
  Value name;
  std::optional<Expression> fallback;
};

struct Signature {
  std::vector<Parameter> parameters;
  // Whether the body mentions these variables, which is how a macro asks for them.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
};

// A target is a variable, a tuple of targets, or an attribute of a namespace.
struct Statement {
  enum class Kind {
    print,         // expressions: what to print
    branch,        // a body for each condition in expressions, and perhaps one more for else
    loop,          // expressions: target, items, and perhaps a condition; bodies: the loop's, else
    assign,        // expressions: target, value
    assign_block,  // expressions: target, filters; one body
    filter_block,  // expressions: filters; one body
    scope,         // expressions: target, value, target, value...; one body
    macro,         // expressions: the name as a target; signature; one body
    call_block,    // expressions: the name `caller`, the call; signature; one body
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::print;
  int line = 0;
  bool recursive = false;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  Signature signature;
};

// Throws, naming `source` and the line.
Body parse(std::string_view text, std::string_view source);

}  // namespace isotone::jinja
