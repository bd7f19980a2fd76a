// From shapes to machines. builder.cpp does values, and containers.cpp arrays and objects.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "grammar/schema/compiled.h"
#include "grammar/schema/expander.h"

namespace isotone::grammar {

class Builder {
 public:
  Builder(CompiledSchema& result, Budget& budget) : result_(result), budget_(budget), expander_(budget) {}

  // Refuses a schema that no value satisfies.
  void build(const Subschema& root);

 private:
  // Keys that no property names, and what their values must be.
  struct OtherKeys {
    LeafPointer keys;
    Condition value;
  };

  // Its machine may be built later.
  const CompiledValue& value(const Condition& condition);
  void build_value(const Condition& condition, CompiledValue& result);
  const Machine& build_array(const Shape& shape);
  const Machine& build_unique_array(const Shape& shape);
  ObjectForm build_object(Shape shape);
  std::vector<OtherKeys> other_keys(const Shape& shape, const Shapes& names);
  void find_productive();
  [[noreturn]] void refuse_unsatisfiable();

  Edge literal(const std::string& text);
  Edge counted(const Condition& condition) { return {.call = &value(condition).machine, .counts = true}; }
  // Adds the text and whitespace, and returns the state after them.
  uint32_t punctuate(Machine& machine, uint32_t from, const std::string& text);

  CompiledSchema& result_;
  Budget& budget_;
  Expander expander_;
  std::map<Condition, const CompiledValue*> values_;
  std::vector<std::pair<const Condition*, const Place*>> origins_;  // of each value
  std::map<std::string, LeafPointer> literals_;
};

// The JSON of each value that the shape lists, or that its types leave no choice about.
std::vector<std::string> fixed_values(const Shape& shape, Budget& budget);

}  // namespace isotone::grammar
