// Multiplies out the logic of a condition into alternative shapes. expander.cpp applies assertions,
// negation.cpp their opposites, and exclusion.cpp sees to it that only one branch of a oneOf holds.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "grammar/schema/shape.h"

namespace isotone::grammar {

class Expander {
 public:
  explicit Expander(Budget& budget) : budget_(budget) {}

  // Every value of these shapes meets the condition. They are valid as long as the expander is.
  Shapes expand(const Condition& condition);

 private:
  // Each of these narrows `shapes`, and may divide or drop them.
  void apply(Term term, Shapes& shapes);
  void affirm(const Assertion& assertion, Shapes& shapes);
  void deny(const Assertion& assertion, Shapes& shapes);
  void affirm_one(const is::OneOf& one, Shapes& shapes);
  void deny_one(const is::OneOf& one, Shapes& shapes);
  void exclude(const Subschema& other, Shapes& shapes);
  // Makes `shapes` the union of what `narrow(index, copy)` leaves, for each index below `count`.
  void branch(Shapes& shapes, size_t count, const std::function<void(size_t, Shapes&)>& narrow);

  // For the assertions that are not logic.
  void affirm_simple(const Assertion& assertion, Shape& shape);
  void deny_simple(const Assertion& assertion, Shape& shape);
  void deny_values(const is::OneOfValues& claim, Shape& shape);
  void deny_in_members(const Assertion& assertion, Shapes& shapes);
  void apply_unevaluated(const is::Unevaluated& claim, Shape& shape);

  // These prove that no value exists. They may fail to, but are never wrong.
  bool is_empty(const Condition& condition, int depth);
  Types possible_types(const Shape& shape, int depth);
  bool separate(Shape& shape, const Shapes& overlap);

  Budget& budget_;
  std::vector<const Subschema*> active_;  // being applied to the present value
  bool proving_ = false;                  // then what is hard is left out, so shapes may have too many values
  std::deque<KeySet> key_sets_;
  std::map<std::pair<Condition, int>, bool> emptiness_;
};

}  // namespace isotone::grammar
