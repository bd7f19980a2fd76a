// A compiled JSON Schema, or a part of one with its references. docs/structured-output.md says what is
// enforced. Immutable, cheap to copy, and safe from many threads.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/expression.h"

namespace isotone::grammar {

struct CompiledSchema;
struct CompiledValue;
struct Member;
struct SharedBudget;

class Schema {
 public:
  // Throws a usage error that names `source` and a JSON pointer if the schema is malformed, has a keyword
  // that cannot be enforced, is too large, or allows no value. Compiler::schema() does this with a cache.
  // The work counts against `shared`, unless that is null.
  static Schema parse(std::string_view text, std::string_view source, SharedBudget* shared = nullptr);

  // A JSON value, without whitespace around it.
  Expression json() const;
  // Whether json() matches this text.
  bool accepts(std::string_view json_text) const;

  // The rest is for calls whose arguments are not written as one JSON object.

  // Each form of object that the schema allows, as its named members in order. Empty if it allows no
  // object. Throws if the number of members is limited in a way that such a list cannot express.
  std::vector<std::vector<Member>> objects() const;
  // json() for objects alone, and for all but strings. Unset if there is no such value.
  std::optional<Expression> json_object() const;
  std::optional<Expression> json_except_strings() const;
  // A string without quotes or escapes, under its enum, pattern, format and lengths, and then the
  // terminator at its first occurrence. An empty terminator adds nothing, for a token to follow. Unset if
  // there is no such string.
  std::optional<Expression> raw_string(std::string_view terminator,
                                       const std::vector<std::string>& without = {},
                                       SharedBudget* shared = nullptr) const;
  bool allows_any_string() const;
  // The items of each form of array that allows any number of them above none, and asks nothing else.
  std::vector<Schema> list_items() const;

  // Counts against `shared` that a grammar is being composed from the parts above, and `more` units besides.
  void count_use(SharedBudget& shared, size_t more) const;

  // Roughly what the whole document takes.
  size_t memory_bytes() const;
  // What parse() spent.
  size_t work() const;

 private:
  Schema(std::shared_ptr<const CompiledSchema> document, const CompiledValue* value);

  std::shared_ptr<const CompiledSchema> document_;
  const CompiledValue* value_;
};

struct Member {
  std::string name;
  bool required = false;
  Schema value;
};

}  // namespace isotone::grammar
