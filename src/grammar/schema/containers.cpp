// The machines for arrays and objects. Their counters count items and members.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "grammar/schema/builder.h"
#include "grammar/text/text_sets.h"
#include "text/json_string.h"

namespace isotone::grammar {
namespace {

constexpr size_t kMaxUniqueValues = 64;
constexpr size_t kMaxKeyClasses = 256;

Edge space() { return {.leaf = whitespace_leaf()}; }

}  // namespace

const Machine& Builder::build_array(const Shape& shape) {
  if (shape.unique != nullptr && shape.items.most > 1) return build_unique_array(shape);
  if (shape.contains.size() > 1) {
    budget_.move_to(shape.contains[1].place);
    budget_.refuse("only one condition on what an array contains can be enforced");
  }
  Machine& machine = result_.containers.emplace_back();
  machine.counts = shape.items;

  // A state knows the item's index up to the end of the prefix, and how many items were of the wanted kind.
  const Shape::Contains* wanted = shape.contains.empty() ? nullptr : &shape.contains[0];
  const Lengths matches = wanted != nullptr ? wanted->count : Lengths();
  const bool limited = matches.most != kUnbounded;
  const size_t columns = size_t{1} + (limited ? matches.most : matches.least);
  const size_t last_row = shape.first_items.size();
  budget_.spend(50 * columns * (last_row + 1));
  const size_t first_state = machine.states.size();
  machine.states.resize(first_state + 2 * columns * (last_row + 1));
  const auto before_item = [&](size_t row, size_t column) {
    return static_cast<uint32_t>(first_state +
                                 2 * (std::min(row, last_row) * columns + std::min(column, columns - 1)));
  };
  const auto after_item = [&](size_t row, size_t column) { return before_item(row, column) + 1; };

  const uint32_t closing = machine.add_state();
  machine.link(closing, literal("]"), Machine::kEnd);
  const uint32_t opened = punctuate(machine, Machine::kStart, "[");
  machine.link(opened, {}, before_item(0, 0));
  if (matches.least == 0) machine.link(opened, {}, closing);
  for (size_t row = 0; row <= last_row; ++row) {
    Condition plain = row < last_row ? shape.first_items[row] : shape.other_items;
    Condition matching = plain;
    if (wanted != nullptr) matching.add(wanted->item);
    if (limited) plain.add({wanted->item.schema, !wanted->item.negated});
    for (size_t column = 0; column < columns; ++column) {
      machine.link(before_item(row, column), counted(plain), after_item(row + 1, column));
      if (column + 1 < columns)
        machine.link(before_item(row, column), counted(matching), after_item(row + 1, column + 1));
      machine.link(punctuate(machine, after_item(row, column), ","), {}, before_item(row, column));
      if (column >= matches.least) machine.link(after_item(row, column), space(), closing);
    }
  }
  return machine;
}

const Machine& Builder::build_unique_array(const Shape& shape) {
  std::set<std::string> texts;
  bool listed = shape.first_items.empty() && shape.contains.empty();
  for (const Shape& item : expander_.expand(shape.other_items)) {
    listed = listed && (item.values || (item.types & ~(kNull | kTrue | kFalse)) == 0);
    for (std::string& text : fixed_values(item, budget_)) texts.insert(std::move(text));
  }
  budget_.move_to(shape.unique);
  if (!listed || texts.size() > kMaxUniqueValues) {
    budget_.refuse(fmt::format("uniqueItems can be enforced only for items from an enum of up to {} values",
                               kMaxUniqueValues));
  }
  Machine& machine = result_.containers.emplace_back();
  machine.counts = {shape.items.least, std::min(shape.items.most, static_cast<uint32_t>(texts.size()))};
  const uint32_t opened = punctuate(machine, Machine::kStart, "[");
  const uint32_t before_item = machine.extend(opened, {});
  const uint32_t after_item = machine.add_state();
  const uint32_t closing = machine.extend(after_item, space());
  uint64_t bit = 1;
  for (const std::string& text : texts) {
    machine.link(before_item, {.leaf = literal(text).leaf, .counts = true, .once = bit}, after_item);
    bit <<= 1;
  }
  machine.link(punctuate(machine, after_item, ","), {}, before_item);
  machine.link(opened, {}, closing);
  machine.link(closing, literal("]"), Machine::kEnd);
  return machine;
}

// Divides the keys by which rules they meet.
std::vector<Builder::OtherKeys> Builder::other_keys(const Shape& shape, const Shapes& names) {
  struct KeyClass {
    TextSet keys;
    Condition value;
    bool described = false;
  };
  const bool invents = !shape.listed || shape.members.least > shape.properties.size();
  if (!invents && shape.key_rules.empty()) return {};
  std::vector<KeyClass> classes = {{.keys = any_text(), .described = invents}};
  for (const Shape::KeyRule& rule : shape.key_rules) {
    TextSet ruled = rule.keys->pattern ? rule.keys->pattern : any_text();
    for (const TextSet& except : rule.keys->except_patterns)
      ruled = both(ruled, complement(except, budget_), budget_);
    const TextSet free = complement(ruled, budget_);
    for (KeyClass& one : std::exchange(classes, {})) {
      budget_.spend(20 + one.value.terms.size());
      classes.push_back({both(one.keys, free, budget_), one.value, one.described});
      one.value.add(rule.value);
      classes.push_back({both(one.keys, ruled, budget_), one.value, true});
    }
    std::erase_if(classes, [](const KeyClass& one) { return one.keys->empty() || one.value.impossible; });
    if (classes.size() > kMaxKeyClasses) budget_.refuse("too many patterns of keys overlap");
  }
  std::erase_if(classes, [](const KeyClass& one) { return !one.described; });
  if (classes.empty()) return {};

  // A named key is left out, or a second member could replace its value.
  std::vector<std::string_view> named;
  for (const Shape::Property& property : shape.properties) named.push_back(property.name);
  const TextSet unnamed = named.empty() ? any_text() : complement(exactly(named, budget_), budget_);
  std::vector<OtherKeys> result;
  for (const Shape& name : names) {
    if ((name.types & kString) == 0 || name.values) continue;
    const TextSet allowed = both(unnamed, name.texts(budget_), budget_);
    for (const KeyClass& one : classes) {
      budget_.spend(100);
      LeafPointer leaf =
          text_leaf(both(allowed, one.keys, budget_), Spelling::json, name.characters, budget_);
      if (leaf) result.push_back({std::move(leaf), one.value});
    }
  }
  return result;
}

ObjectForm Builder::build_object(Shape shape) {
  const Place* place = budget_.place();
  const Shapes names = expander_.expand(shape.names);
  budget_.move_to(place);
  for (const Shape& name : names) {
    if (!name.values) continue;
    for (const Scalar* one : name.allowed_values(budget_)) {
      if (one->type == kString) shape.property(one->text, budget_);
    }
  }
  const auto is_allowed_name = [&](std::string_view text) {
    budget_.spend(text.size() / 16);
    const Scalar key{.type = kString, .text = std::string(text)};
    const auto is_key = [&](const Scalar* one) { return one->type == kString && one->text == text; };
    return std::any_of(names.begin(), names.end(), [&](const Shape& name) {
      budget_.spend(name.values ? name.values->size() / 4 : 1);
      return name.allows(key, budget_) &&
             (!name.values || std::any_of(name.values->begin(), name.values->end(), is_key));
    });
  };

  ObjectForm form;
  size_t required = 0;
  size_t past_required = 0;  // the index after the last required member
  for (const Shape::Property& property : shape.properties) {
    Condition condition = shape.condition_of(property, budget_);
    condition.impossible = condition.impossible || !is_allowed_name(property.name);
    if (condition.impossible && !property.required) continue;
    form.members.push_back({std::string(property.name), property.required, &value(condition)});
    if (!property.required) continue;
    ++required;
    past_required = form.members.size();
  }

  Machine& machine = result_.containers.emplace_back();
  form.machine = &machine;
  machine.counts = shape.members;
  const uint32_t closing = machine.add_state();
  machine.link(closing, literal("}"), Machine::kEnd);
  const uint32_t opened = punctuate(machine, Machine::kStart, "{");
  if (required == 0) machine.link(opened, {}, closing);
  uint32_t before_key = machine.extend(opened, {});
  for (size_t index = 0; index < form.members.size(); ++index) {
    const ObjectForm::Member& member = form.members[index];
    const uint32_t before_value = punctuate(machine, before_key, json_string(member.name) + ":");
    const uint32_t written = machine.extend(before_value, {.call = &member.value->machine, .counts = true});
    if (index + 1 >= past_required) machine.link(written, space(), closing);
    const uint32_t next = punctuate(machine, written, ",");
    if (!member.required) machine.link(before_key, {}, next);
    before_key = next;
  }

  const std::vector<OtherKeys> others = other_keys(shape, names);
  if (others.empty()) return form;
  // Keys that the model makes up may repeat, so only one of them can count towards a minimum.
  const bool only_one = shape.members.least > required + 1;
  if (shape.members.least > form.members.size() + 1) {
    budget_.move_to(shape.members_place);
    budget_.refuse(
        "a number of members that needs two keys or more beyond the named ones cannot be enforced");
  }
  const uint32_t in_key = machine.extend(before_key, literal("\""));
  const uint32_t written = machine.add_state();
  for (const OtherKeys& other : others) {
    machine.link(punctuate(machine, machine.extend(in_key, {.leaf = other.keys}), "\":"),
                 counted(other.value), written);
  }
  machine.link(written, space(), closing);
  if (!only_one) machine.link(punctuate(machine, written, ","), {}, before_key);
  return form;
}

}  // namespace isotone::grammar
