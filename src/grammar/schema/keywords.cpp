// What each keyword asserts. A keyword that nothing here takes is refused.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "grammar/schema/reader.h"

namespace isotone::grammar {
namespace {

using Source = Reader::Source;

// They say nothing about which values are valid. So do those that begin with "x-".
constexpr std::string_view kAnnotations[] = {"$id",
                                             "id",
                                             "$anchor",
                                             "$dynamicAnchor",
                                             "$comment",
                                             "$vocabulary",
                                             "title",
                                             "description",
                                             "default",
                                             "examples",
                                             "example",
                                             "deprecated",
                                             "readOnly",
                                             "writeOnly",
                                             "contentEncoding",
                                             "contentMediaType",
                                             "contentSchema",
                                             "discriminator",
                                             "components",
                                             "externalDocs",
                                             "xml",
                                             "markdownDescription",
                                             "enumDescriptions",
                                             "markdownEnumDescriptions",
                                             "enumNames",
                                             "deprecationMessage",
                                             "errorMessage",
                                             "propertyOrdering",
                                             "name",
                                             "strict",
                                             "optional"};

constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"null", kNull},     {"boolean", kTrue | kFalse}, {"number", kNumber}, {"integer", kNumber},
    {"string", kString}, {"array", kArray},           {"object", kObject}};

class Keywords {
 public:
  Keywords(Reader& reader, Source schema, std::string_view base) : reader_(reader), base_(base) {
    for (const auto& [name, value] : reader.members(schema)) untaken_.emplace(name, value);
  }

  // The order is that in which an object's members are first named, and so written.
  std::vector<Assertion> read() {
    read_header();
    read_type();
    read_references();
    read_values();
    read_numbers();
    read_strings();
    read_arrays();
    read_objects();
    read_logic();
    if (const Source rest = take("unevaluatedItems")) add(rest, is::Unevaluated{kArray, schema(rest)});
    if (const Source rest = take("unevaluatedProperties")) add(rest, is::Unevaluated{kObject, schema(rest)});
    for (const auto& [name, value] : untaken_) {
      if (name.starts_with("x-") || std::count(std::begin(kAnnotations), std::end(kAnnotations), name) > 0)
        continue;
      reader_.refuse(value.place,
                     fmt::format("the keyword {} is unknown or cannot be enforced; remove it, or begin "
                                 "its name with x- if it is a note",
                                 excerpt(name)));
    }
    return std::move(assertions_);
  }

 private:
  Source take(std::string_view name) {
    const auto node = untaken_.extract(name);
    return node ? node.mapped() : Source();
  }

  template <class Claim>
  void add(Source source, Claim claim) {
    assertions_.push_back({source.place, std::move(claim)});
  }

  template <class... Claims>
  const Subschema* all(Source source, Claims... claims) {
    return reader_.make(source.place, {Assertion{.claim = std::move(claims)}...});
  }

  const Subschema* schema(Source source) { return reader_.read(source, base_); }

  std::vector<const Subschema*> schemas(Source array) {
    std::vector<const Subschema*> result;
    for (const Source element : reader_.elements(array)) result.push_back(schema(element));
    return result;
  }

  void read_header() {
    if (const Source dialect = take("$schema");
        dialect && reader_.text(dialect).find("//json-schema.org/") == std::string::npos) {
      reader_.refuse(dialect.place, "only the dialects of json-schema.org are known");
    }
    for (const std::string_view keyword : {"$defs", "definitions"}) {
      for (const auto& member : reader_.members(take(keyword))) schema(member.second);
    }
  }

  void read_type() {
    const Source type = take("type");
    const Source nullable = take("nullable");
    Types types = nullable && reader_.flag(nullable) ? kNull : 0;
    if (!type) return;
    bool fractions = false;
    for (const Source one : type.json->is_array() ? reader_.elements(type) : std::vector{type}) {
      const std::string& name = reader_.text(one);
      const auto* known = std::find_if(std::begin(kTypeNames), std::end(kTypeNames),
                                       [&](const auto& entry) { return entry.first == name; });
      if (known == std::end(kTypeNames)) {
        reader_.refuse(
            one.place,
            excerpt(name) + " is not a type; use null, boolean, integer, number, string, array or object");
      }
      types |= known->second;
      fractions = fractions || name == "number";
    }
    add(type, is::Type{types});
    if ((types & kNumber) != 0 && !fractions) add(type, is::Multiple{1});
  }

  void read_references() {
    if (const Source uri = take("$ref")) add(uri, is::Also{reader_.reference(uri, base_, false)});
    if (const Source uri = take("$dynamicRef")) add(uri, is::Also{reader_.reference(uri, base_, true)});
    const Source parts = take("allOf");
    for (const Subschema* part : schemas(parts)) add(parts, is::Also{part});
  }

  void read_values() {
    if (const Source value = take("const")) add(value, is::Also{equal_to(value)});
    const Source values = take("enum");
    if (!values) return;
    is::OneOfValues scalars;
    is::AnyOf alternatives;
    for (const Source value : reader_.elements(values)) {
      if (value.json->is_structured()) {
        alternatives.schemas.push_back(equal_to(value));
      } else {
        scalars.values.insert(scalar(value));
      }
    }
    if (alternatives.schemas.empty()) return add(values, std::move(scalars));
    alternatives.schemas.push_back(all(values, std::move(scalars)));
    add(values, std::move(alternatives));
  }

  Scalar scalar(Source value) {
    const Json& json = *value.json;
    if (json.is_string()) return {.type = kString, .text = reader_.text(value)};
    if (json.is_null()) return {.type = kNull, .text = "null"};
    if (json.is_boolean()) return {.type = reader_.flag(value) ? kTrue : kFalse, .text = json.dump()};
    const Number number = reader_.number(value);
    const bool whole = number == std::floor(number) && std::fabs(number) < 1e18L;
    return {kNumber, number, whole ? std::to_string(static_cast<int64_t>(number)) : json.dump()};
  }

  const Subschema* equal_to(Source value) {
    if (!value.json->is_structured()) return all(value, is::OneOfValues{{scalar(value)}});
    const Types type = value.json->is_array() ? kArray : kObject;
    const auto size = static_cast<uint32_t>(value.json->size());
    std::vector<Assertion> parts = {{.claim = is::Type{type}}, {.claim = is::Sized{type, size, true}}};
    if (type == kArray) {
      parts.push_back({.claim = is::Sized{type, size, false}});
      uint32_t index = 0;
      for (const Source element : reader_.elements(value))
        parts.push_back({.claim = is::WithItem{index++, equal_to(element)}});
    } else {
      for (const auto& [name, member] : reader_.members(value)) {
        parts.push_back({.claim = is::WithProperty{std::string(name), equal_to(member)}});
        parts.push_back({.claim = is::Requiring{std::string(name)}});
      }
    }
    return reader_.make(value.place, std::move(parts));
  }

  void read_numbers() {
    for (const bool upper : {false, true}) {
      const Source bound = take(upper ? "maximum" : "minimum");
      const Source exclusive = take(upper ? "exclusiveMaximum" : "exclusiveMinimum");
      const bool is_flag = exclusive && bound && exclusive.json->is_boolean();  // as in draft 4
      if (bound) add(bound, is::Bounded{{reader_.number(bound), is_flag && reader_.flag(exclusive)}, upper});
      if (exclusive && !is_flag) add(exclusive, is::Bounded{{reader_.number(exclusive), true}, upper});
    }
    if (const Source divisor = take("multipleOf")) {
      if (reader_.number(divisor) <= 0) reader_.refuse(divisor.place, "this must be above 0");
      add(divisor, is::Multiple{reader_.number(divisor)});
    }
  }

  void read_sizes(Types type, std::string_view least, std::string_view most) {
    if (const Source size = take(least)) add(size, is::Sized{type, reader_.count(size), false});
    if (const Source size = take(most)) add(size, is::Sized{type, reader_.count(size), true});
  }

  void read_strings() {
    read_sizes(kString, "minLength", "maxLength");
    if (const Source pattern = take("pattern")) {
      for (const Assertion& assertion : reader_.pattern(pattern)) add(pattern, assertion.claim);
    }
    if (const Source name = take("format")) {
      for (const Assertion& assertion : reader_.format(name)) add(name, assertion.claim);
    }
  }

  void read_arrays() {
    read_sizes(kArray, "minItems", "maxItems");
    Source prefix = take("prefixItems");
    Source rest = take("items");
    const Source additional = take("additionalItems");  // as before 2020
    if (rest && rest.json->is_array() && !prefix) {
      prefix = std::exchange(rest, additional);
    } else if (additional && prefix && !rest) {
      rest = additional;
    } else if (additional) {
      schema(additional);  // no item is additional to `items`
    }
    uint32_t index = 0;
    for (const Subschema* item : schemas(prefix)) add(prefix, is::WithItem{index++, item});
    if (rest) add(rest, is::WithItems{index, schema(rest)});

    const Source least = take("minContains");
    const Source most = take("maxContains");
    const Lengths count{least ? reader_.count(least) : 1, most ? reader_.count(most) : kUnbounded};
    if (const Source wanted = take("contains")) add(wanted, is::Containing{schema(wanted), count});
    if (const Source unique = take("uniqueItems"); unique && reader_.flag(unique)) add(unique, is::Unique());
  }

  void read_objects() {
    read_sizes(kObject, "minProperties", "maxProperties");
    KeySet others;
    const Source properties = take("properties");
    const Source patterns = take("patternProperties");
    if (properties || patterns) add(properties ? properties : patterns, is::Listed());
    for (const auto& [name, value] : reader_.members(properties)) {
      add(value, is::WithProperty{std::string(name), schema(value)});
      others.except_names.emplace(name);
    }
    for (const auto& [pattern, value] : reader_.members(patterns)) {
      const TextSet keys = others.except_patterns.emplace_back(reader_.key_pattern(pattern, value.place));
      add(value, is::WithKeys{{.pattern = keys}, schema(value)});
    }
    if (const Source rest = take("additionalProperties"))
      add(rest, is::WithKeys{std::move(others), schema(rest)});
    if (const Source names = take("propertyNames")) add(names, is::WithNames{schema(names)});
    for (const Source name : reader_.elements(take("required"))) add(name, is::Requiring{reader_.text(name)});
  }

  void read_logic() {
    if (const Source list = take("anyOf")) add(list, is::AnyOf{schemas(list)});
    if (const Source list = take("oneOf")) add(list, is::OneOf{schemas(list)});
    if (const Source other = take("not")) add(other, is::Not{schema(other)});

    const Source condition = take("if");
    const auto branch = [&](Source source) { return source ? schema(source) : all(condition); };
    const Source then = take("then");
    const Source otherwise = take("else");
    if (condition && (then || otherwise)) {
      add(condition, is::AnyOf{{all(condition, is::Also{schema(condition)}, is::Also{branch(then)}),
                                all(condition, is::Not{schema(condition)}, is::Also{branch(otherwise)})}});
    }
    for (const Source part : {condition, then, otherwise}) {
      if (part) schema(part);
    }

    for (const std::string_view keyword : {"dependentRequired", "dependentSchemas", "dependencies"}) {
      for (const auto& [name, value] : reader_.members(take(keyword)))
        add_dependency(std::string(name), value);
    }
  }

  void add_dependency(const std::string& name, Source value) {
    std::vector<Assertion> present = {{.claim = is::Type{kObject}}, {.claim = is::Requiring{name}}};
    if (value.json->is_array()) {
      for (const Source other : reader_.elements(value))
        present.push_back({.claim = is::Requiring{reader_.text(other)}});
    } else {
      present.push_back({.claim = is::Also{schema(value)}});
    }
    add(value, is::AnyOf{{all(value, is::WithProperty{name, all(value, is::Type{0})}),
                          reader_.make(value.place, std::move(present))}});
  }

  Reader& reader_;
  std::string_view base_;
  std::map<std::string_view, Source> untaken_;
  std::vector<Assertion> assertions_;
};

}  // namespace

std::vector<Assertion> read_keywords(Reader& reader, Reader::Source schema, std::string_view base) {
  return Keywords(reader, schema, base).read();
}

}  // namespace isotone::grammar
