// The values for which an assertion fails, as `not`, `if` and `oneOf` need them.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "grammar/schema/expander.h"
#include "grammar/text/text_sets.h"

namespace isotone::grammar {
namespace {

constexpr std::string_view kCannotNegate =
    "this cannot be enforced where it must fail, as under not, if, or a oneOf whose branches overlap; anyOf "
    "has no such limit";

// Each digit of each mask is tried against them all.
void deny_multiple(Number divisor, std::vector<Number>& denied, const Budget& budget) {
  constexpr size_t kMost = 64;
  if (std::find(denied.begin(), denied.end(), divisor) != denied.end()) return;
  if (denied.size() == kMost) budget.refuse(fmt::format("a number must fail more than {} multipleOf", kMost));
  denied.push_back(divisor);
}

}  // namespace

void Expander::deny(const Assertion& assertion, Shapes& shapes) {
  budget_.move_to(assertion.place);
  const auto keep_only = [&](Types types) { affirm({assertion.place, is::Type{types}}, shapes); };
  const auto in_members = [&] {
    keep_only(kObject);
    deny_in_members(assertion, shapes);
  };
  std::visit(Overloaded{[&](const is::Also& claim) {
                          apply({claim.schema, true}, shapes);
                        },
                        [&](const is::Not& claim) { apply({claim.schema}, shapes); },
                        [&](const is::AnyOf& claim) {
                          for (const Subschema* schema : claim.schemas) apply({schema, true}, shapes);
                        },
                        [&](const is::OneOf& claim) { deny_one(claim, shapes); },
                        [&](const is::Containing& claim) {
                          keep_only(kArray);
                          branch(shapes, 2, [&](size_t too_many, Shapes& copy) {
                            if (too_many != 0 ? claim.count.most == kUnbounded : claim.count.least == 0)
                              copy.clear();
                            const Lengths count = too_many != 0 ? Lengths{claim.count.most + 1}
                                                                : Lengths{0, claim.count.least - 1};
                            for (Shape& shape : copy)
                              shape.contains.push_back({{claim.schema}, count, assertion.place});
                          });
                        },
                        [&](const is::WithKeys& /*claim*/) { in_members(); },
                        [&](const is::WithNames& /*claim*/) { in_members(); },
                        [&](const auto& /*simple*/) {
                          for (Shape& shape : shapes) deny_simple(assertion, shape);
                        }},
             assertion.claim);
}

// No branch holds, or two do.
void Expander::deny_one(const is::OneOf& one, Shapes& shapes) {
  branch(shapes, one.schemas.size() + 1, [&](size_t first, Shapes& copy) {
    if (first == one.schemas.size()) {
      for (const Subschema* schema : one.schemas) apply({schema, true}, copy);
      return;
    }
    apply({one.schemas[first]}, copy);
    branch(copy, first, [&](size_t second, Shapes& pair) { apply({one.schemas[second]}, pair); });
  });
}

// A shape that lists its members fails a rule for keys in one of those members.
void Expander::deny_in_members(const Assertion& assertion, Shapes& shapes) {
  const auto* rule = std::get_if<is::WithKeys>(&assertion.claim);
  const Shapes before = std::exchange(shapes, {});
  for (const Shape& shape : before) {
    if (rule != nullptr && rule->schema->assertions.empty()) continue;
    if (rule == nullptr || !shape.listed) budget_.refuse(kCannotNegate);
    for (size_t index = 0; index < shape.properties.size(); ++index) {
      const Shape::Property& property = shape.properties[index];
      if (property.value.impossible || !rule->keys.contains(property.name, budget_)) continue;
      budget_.spend(4 * shape.weight());
      Shape::Property& failing = shapes.emplace_back(shape).properties[index];
      failing.required = true;
      failing.value.add({rule->schema, true});
    }
  }
}

void Expander::deny_values(const is::OneOfValues& claim, Shape& shape) {
  if (shape.values) {
    budget_.spend(5 * shape.values->size());
    std::erase_if(*shape.values, [&](const Scalar* value) { return claim.values.contains(*value); });
    if (shape.values->empty()) shape.types = 0;
    return;
  }
  budget_.spend(4 * claim.values.size());
  std::vector<std::string_view> strings;
  for (const Scalar& value : claim.values) {
    if ((value.type & shape.types) == 0) continue;
    if (value.type == kString) {
      strings.push_back(value.text);
    } else if (value.type == kNumber) {
      shape.numbers.excluded.push_back(value.number);
    } else {
      shape.types &= ~value.type;
    }
  }
  if (!strings.empty()) shape.patterns.push_back(complement(exactly(strings, budget_), budget_));
}

void Expander::deny_simple(const Assertion& assertion, Shape& shape) {
  // An assertion fails only for values of its own type.
  const auto remains = [&](Types type) { return (shape.types &= type) != 0; };
  const auto affirm_instead = [&](auto claim) { affirm_simple({assertion.place, std::move(claim)}, shape); };
  const auto refuse_for = [&](Types type) {
    if (remains(type)) budget_.refuse(kCannotNegate);
  };
  std::visit(
      Overloaded{[&](const is::Type& claim) { remains(~claim.types); },
                 [&](const is::OneOfValues& claim) { deny_values(claim, shape); },
                 [&](const is::Bounded& claim) {
                   if (remains(kNumber))
                     affirm_instead(is::Bounded{{claim.bound.value, !claim.bound.exclusive}, !claim.upper});
                 },
                 [&](const is::Multiple& claim) {
                   if (remains(kNumber)) deny_multiple(claim.divisor, shape.numbers.non_divisors, budget_);
                 },
                 [&](const is::Sized& claim) {
                   if (!remains(claim.upper || claim.size > 0 ? claim.type : 0)) return;
                   affirm_instead(
                       is::Sized{claim.type, claim.upper ? claim.size + 1 : claim.size - 1, !claim.upper});
                 },
                 [&](const is::Matching& claim) {
                   if (!claim.exact) refuse_for(kString);
                   if (remains(kString)) shape.patterns.push_back(complement(claim.texts, budget_));
                 },
                 [&](const is::WithItem& claim) {
                   if (!remains(kArray)) return;
                   shape.item(claim.index, budget_).add({claim.schema, true});
                   affirm_instead(is::Sized{kArray, claim.index + 1, false});
                 },
                 [&](const is::WithItems& claim) {
                   Condition failing;
                   failing.add({claim.schema, true});
                   if (!remains(failing.impossible ? 0 : kArray)) return;
                   if (failing.terms.empty())
                     return affirm_instead(is::Sized{kArray, claim.first + 1, false});
                   if (claim.first > 0) refuse_for(kArray);
                   shape.contains.push_back({{claim.schema, true}, {.least = 1}, assertion.place});
                 },
                 [&](const is::Unique& /*claim*/) { refuse_for(kArray); },
                 [&](const is::WithProperty& claim) {
                   if (!remains(kObject)) return;
                   Shape::Property& property = shape.property(claim.name, budget_);
                   property.required = true;
                   property.value.add({claim.schema, true});
                   if (property.value.impossible) remains(0);
                 },
                 [&](const is::Requiring& claim) {
                   if (!remains(kObject)) return;
                   Shape::Property& property = shape.property(claim.name, budget_);
                   property.value.impossible = true;
                   if (property.required) remains(0);
                 },
                 [&](const is::Listed& /*claim*/) { remains(0); },
                 [&](const is::Unevaluated& claim) { refuse_for(claim.type); },
                 [](const auto& /*left to deny()*/) {}},
      assertion.claim);
}

}  // namespace isotone::grammar
