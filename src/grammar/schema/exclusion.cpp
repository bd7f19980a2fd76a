// A value of one branch of a oneOf must fail all the others. Negating each would multiply the shapes, so that
// is done only where the branches cannot be shown to be apart.
#include <algorithm>
#include <iterator>
#include <utility>

#include "grammar/schema/expander.h"

namespace isotone::grammar {
namespace {

constexpr int kProofDepth = 3;  // levels of items and members

}  // namespace

void Expander::affirm_one(const is::OneOf& one, Shapes& shapes) {
  branch(shapes, one.schemas.size(), [&](size_t chosen, Shapes& copy) {
    apply({one.schemas[chosen]}, copy);
    for (size_t other = 0; other < one.schemas.size() && !copy.empty(); ++other) {
      if (other != chosen) exclude(*one.schemas[other], copy);
    }
  });
}

void Expander::exclude(const Subschema& other, Shapes& shapes) {
  Shapes overlapping;
  for (Shape& shape : shapes) {
    budget_.spend(shape.weight());
    proving_ = true;
    Shapes overlap = {shape};
    apply({&other}, overlap);
    Types shared = 0;
    for (const Shape& both : overlap) shared |= possible_types(both, kProofDepth);
    if ((shared & kObject) != 0 && separate(shape, overlap)) shared &= ~kObject;
    proving_ = false;
    if (shared == 0) continue;
    budget_.spend(4 * shape.weight());
    overlapping.push_back(shape);
    overlapping.back().types = shared;
    shape.types &= ~shared;
  }
  std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
  apply({&other, true}, overlapping);
  std::move(overlapping.begin(), overlapping.end(), std::back_inserter(shapes));
}

// Keeps a shape's objects out of the overlap by always writing an optional tag that tells them apart, or by
// never writing a member that only the other branch names and requires. False if there is neither.
bool Expander::separate(Shape& shape, const Shapes& overlap) {
  const auto in_all = [&](const auto& holds) {
    return std::all_of(overlap.begin(), overlap.end(),
                       [&](const Shape& both) { return (both.types & kObject) == 0 || holds(both); });
  };
  for (size_t index = 0; index < shape.properties.size(); ++index) {
    Shape::Property& property = shape.properties[index];
    if (property.required) continue;
    const Condition own = shape.condition_of(property, budget_);
    const auto differs = [&](const Shape& both) {
      return both.properties[index].value != property.value && is_empty(both.properties[index].value, 1);
    };
    if (is_empty(own, 1) || !in_all(differs)) continue;
    const Shapes tags = expand(own);
    if (!std::all_of(tags.begin(), tags.end(), [](const Shape& tag) { return tag.values.has_value(); }))
      continue;
    property.required = true;
    return true;
  }

  if (!shape.listed) return false;
  std::vector<std::string_view> absent;
  const bool found = in_all([&](const Shape& both) {
    const auto added = std::span(both.properties).subspan(shape.properties.size());
    const auto required =
        std::find_if(added.begin(), added.end(), [](const auto& one) { return one.required; });
    if (required != added.end()) absent.push_back(required->name);
    return required != added.end();
  });
  for (const std::string_view name : absent) {
    if (found) shape.property(name, budget_).value.impossible = true;
  }
  return found;
}

bool Expander::is_empty(const Condition& condition, int depth) {
  if (condition.impossible || condition.terms.empty() || depth == 0) return condition.impossible;
  budget_.spend(30 + 4 * condition.terms.size());
  if (const auto known = emptiness_.find({condition, depth}); known != emptiness_.end()) return known->second;
  const Shapes shapes = expand(condition);
  return emptiness_[{condition, depth}] = std::all_of(shapes.begin(), shapes.end(), [&](const Shape& shape) {
           return possible_types(shape, depth) == 0;
         });
}

Types Expander::possible_types(const Shape& shape, int depth) {
  Types types = 0;
  if (shape.values) {
    for (const Scalar* value : shape.allowed_values(budget_)) types |= value->type;
    return types;
  }
  types = shape.types;
  const NumberLimits& numbers = shape.numbers;
  if (numbers.low.value >= numbers.high.value && !numbers.allows(numbers.low.value)) types &= ~kNumber;
  if ((types & kString) != 0 &&
      !text_leaf(shape.texts(budget_), Spelling::plain, {0, shape.characters.most}, budget_)) {
    types &= ~kString;
  }
  for (size_t index = 0;
       (types & kArray) != 0 && index < shape.items.least && index <= shape.first_items.size(); ++index) {
    if (is_empty(index < shape.first_items.size() ? shape.first_items[index] : shape.other_items, depth - 1))
      types &= ~kArray;
  }
  for (const Shape::Property& property : shape.properties) {
    if ((types & kObject) == 0 || !property.required) continue;
    const Condition value = shape.condition_of(property, budget_);
    // One term alone is not what keeps two branches apart.
    if ((value.impossible || value.terms.size() > 1) && is_empty(value, depth - 1)) types &= ~kObject;
  }
  return types;
}

}  // namespace isotone::grammar
