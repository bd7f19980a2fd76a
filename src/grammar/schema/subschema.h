// A schema once it is read: each subschema is a list of simple assertions, and references are resolved.
#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "grammar/number_leaf.h"
#include "grammar/text/text_leaf.h"

namespace isotone::grammar {

// A set of kinds of JSON value.
using Types = unsigned;
constexpr Types kNull = 1, kTrue = 2, kFalse = 4, kNumber = 8, kString = 16, kArray = 32, kObject = 64;
constexpr Types kAllTypes = 127;

struct Subschema;

struct Scalar {
  Types type = kNull;
  Number number = 0;
  std::string text;  // a string's characters, or the JSON of another value

  bool operator<(const Scalar& other) const;
};

// The keys that match `pattern`, if there is one, and none of the exceptions.
struct KeySet {
  TextSet pattern;
  std::set<std::string, std::less<>> except_names;
  std::vector<TextSet> except_patterns;

  bool contains(std::string_view name, Budget& budget) const;
};

// An assertion about one type of value holds for all others, as in JSON Schema.
namespace is {

struct Type {
  Types types;
};
struct OneOfValues {
  std::set<Scalar> values;
};
struct Bounded {
  NumberLimits::Bound bound;
  bool upper;
};
struct Multiple {
  Number divisor;
};
struct Sized {
  Types type;
  uint32_t size;
  bool upper;
};
struct Matching {
  TextSet texts;
  bool exact;  // a format's set has only its usual forms
};
struct WithItem {
  uint32_t index;
  const Subschema* schema;
};
struct WithItems {
  uint32_t first;
  const Subschema* schema;
};
struct Containing {
  const Subschema* schema;
  Lengths count;
};
struct Unique {};
struct WithProperty {
  std::string name;
  const Subschema* schema;
};
struct Requiring {
  std::string name;
};
struct WithKeys {
  KeySet keys;
  const Subschema* schema;
};
struct WithNames {
  const Subschema* schema;
};
// True of any value. It says that the schema describes an object's members, so no others are made up.
struct Listed {};
struct Unevaluated {
  Types type;
  const Subschema* schema;
};
struct Also {
  const Subschema* schema;
};
struct Not {
  const Subschema* schema;
};
struct AnyOf {
  std::vector<const Subschema*> schemas;
};
struct OneOf {
  std::vector<const Subschema*> schemas;
};

}  // namespace is

struct Assertion {
  const Place* place = nullptr;
  std::variant<is::Type, is::OneOfValues, is::Bounded, is::Multiple, is::Sized, is::Matching, is::WithItem,
               is::WithItems, is::Containing, is::Unique, is::WithProperty, is::Requiring, is::WithKeys,
               is::WithNames, is::Listed, is::Unevaluated, is::Also, is::Not, is::AnyOf, is::OneOf>
      claim;
};

struct Subschema {
  const Place* place = nullptr;
  std::vector<Assertion> assertions;
};

struct Document {
  std::deque<Place> places;
  std::deque<Subschema> subschemas;  // the root is first
};

// Refuses a keyword that is malformed or unknown, wherever it stands.
void read_document(std::string_view text, std::string_view source, Document& document, Budget& budget);

}  // namespace isotone::grammar
