// One alternative of what a value may be, with no logic left at its own level. What its items and members
// must be is kept as conditions, which become shapes in their turn.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "grammar/schema/subschema.h"

namespace isotone::grammar {

struct Term {
  const Subschema* schema = nullptr;
  bool negated = false;

  auto operator<=>(const Term&) const = default;
};

// All its terms hold.
struct Condition {
  std::vector<Term> terms;
  bool impossible = false;  // a term is plainly false

  void add(Term term);
  void add(const Condition& other);
  auto operator<=>(const Condition&) const = default;
};

struct Shape {
  struct Property {
    std::string_view name;
    Condition value;  // apart from the key rules
    bool required = false;
  };

  struct KeyRule {
    const KeySet* keys = nullptr;
    Term value;
  };

  struct Contains {
    Term item;
    Lengths count;
    const Place* place = nullptr;
  };

  Types types = kAllTypes;
  std::optional<std::vector<const Scalar*>> values;  // if set, the value is one of these
  NumberLimits numbers;

  Lengths characters;
  std::vector<TextSet> patterns;

  Lengths items;
  std::vector<Condition> first_items;
  Condition other_items;
  std::vector<Contains> contains;
  const Place* unique = nullptr;  // where uniqueItems stands, if it applies

  Lengths members;
  const Place* members_place = nullptr;  // of the last keyword that limited them
  std::vector<Property> properties;
  std::vector<KeyRule> key_rules;
  Condition names;
  bool listed = false;

  // For the keywords that ask what is unevaluated: the assertions that have looked at items or members, and
  // for each such keyword whose schema is being applied, how many came before that.
  std::vector<const Assertion*> evaluations;
  std::vector<size_t> scopes;

  Lengths& sizes(Types type) { return type == kString ? characters : type == kArray ? items : members; }
  // These two add what is not there yet.
  Property& property(std::string_view name, Budget& budget);
  Condition& item(uint32_t index, Budget& budget);

  const Property* find(std::string_view name, Budget& budget) const;
  // With the key rules.
  Condition condition_of(const Property& property, Budget& budget) const;
  bool allows(const Scalar& value, Budget& budget) const;
  // Those of `values` that it allows.
  std::vector<const Scalar*> allowed_values(Budget& budget) const;
  // What all its patterns match.
  TextSet texts(Budget& budget) const;
  // Units that a copy costs.
  size_t weight() const;
};

using Shapes = std::vector<Shape>;

}  // namespace isotone::grammar
