#include "grammar/schema/reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/saved_text.h"
#include "grammar/schema/formats.h"
#include "grammar/schema/uri.h"
#include "grammar/text/regex.h"

namespace isotone::grammar {
namespace {

constexpr size_t kMaxSchemaBytes = 1 << 20;
constexpr int kMaxMembers = 5000;

// Finding a key takes time linear in the size of its object.
void check_object_sizes(std::string_view text, std::string_view source) {
  std::vector<int> members = {0};
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string || c == '"') {
      in_string = in_string != (c == '"');
      at += c == '\\' ? 1 : 0;
    } else if (c == '{') {
      members.push_back(0);
    } else if (c == '}' && members.size() > 1) {
      members.pop_back();
    } else if (c == ':' && ++members.back() > kMaxMembers) {
      fail("{}: an object has more than {} members", source, kMaxMembers);
    }
  }
}

Json parse_schema(std::string_view text, std::string_view source) try {
  if (text.size() > kMaxSchemaBytes) {
    fail("{}: it has {} bytes, but the most is {}", source, text.size(), kMaxSchemaBytes);
  }
  check_object_sizes(decode_saved_text(text, source), source);
  return parse_json(text, source);
} catch (const Error& error) {
  fail_usage("{}", error.what());
}

}  // namespace

bool Scalar::operator<(const Scalar& other) const {
  if (type != other.type) return type < other.type;
  return type == kNumber ? number < other.number : text < other.text;
}

bool KeySet::contains(std::string_view name, Budget& budget) const {
  budget.spend((1 + except_patterns.size()) * (1 + name.size()));
  const auto matches = [&](const TextSet& set) { return set->matches(name); };
  return (!pattern || matches(pattern)) && !except_names.contains(name) &&
         std::none_of(except_patterns.begin(), except_patterns.end(), matches);
}

void read_document(std::string_view text, std::string_view source, Document& document, Budget& budget) {
  Reader(document, budget).read_all(parse_schema(text, source));
}

void Reader::read_all(const Json& root) {
  const Source source{&root, &document_.places.emplace_back()};
  read(source, named_.emplace("", source).first->first);
  // Resolving one may read a subschema that has more.
  for (size_t index = 0; index < references_.size(); ++index) {
    const Reference reference = references_[index];
    reference.holder->assertions.push_back({reference.uri.place, is::Also{resolve(reference)}});
  }
}

const Subschema* Reader::read(Source source, std::string_view base) {
  if (const auto found = read_.find(source.json); found != read_.end()) return found->second;
  budget_.spend(100);
  Subschema& schema = document_.subschemas.emplace_back(Subschema{.place = source.place});
  read_[source.json] = &schema;
  if (source.json->is_object()) {
    schema.assertions = read_keywords(*this, source, identify(source, base));
  } else if (!source.json->is_boolean()) {
    refuse(source.place, "a schema must be an object, true or false");
  } else if (!flag(source)) {
    schema.assertions.push_back({source.place, is::Type{0}});
  }
  return &schema;
}

// Notes the names that a schema gives itself, and returns its own base.
std::string_view Reader::identify(Source schema, std::string_view base) {
  const auto name = [&](const std::string& uri, Source keyword) -> std::string_view {
    budget_.spend(uri.size());
    const auto [entry, added] = named_.emplace(uri, schema);
    if (!added && entry->second.json != schema.json)
      refuse(keyword.place, "another subschema has the same name");
    return entry->first;
  };
  for (const std::string_view keyword : {"$id", "id"}) {
    const Source id = member(schema, keyword);
    if (!id) continue;
    const Uri uri = resolve_uri(base, text(id));
    if (uri.resource != base) base = name(uri.resource, id);
    // Generators of older drafts give a subschema its own pointer as an id.
    if (!uri.fragment.empty() && uri.fragment[0] != '/') name(uri.resource + "#" + uri.fragment, id);
  }
  for (const std::string_view keyword : {"$anchor", "$dynamicAnchor"}) {
    const Source anchor = member(schema, keyword);
    if (!anchor) continue;
    name(std::string(base) + "#" + text(anchor), anchor);
    if (keyword == "$dynamicAnchor") ++dynamic_anchors_[text(anchor)];
  }
  return base;
}

const Subschema* Reader::reference(Source uri, std::string_view base, bool dynamic) {
  Subschema& holder = document_.subschemas.emplace_back(Subschema{.place = uri.place});
  references_.push_back({&holder, uri, base, dynamic});
  return &holder;
}

const Subschema* Reader::resolve(const Reference& reference) {
  const std::string& written = text(reference.uri);
  budget_.move_to(reference.uri.place);
  budget_.spend(reference.base.size() + written.size());
  const Uri uri = resolve_uri(reference.base, written);
  auto found = named_.find(uri.resource);
  if (found == named_.end())
    budget_.refuse(excerpt(written) + " is outside this schema, and nothing is fetched");
  const std::string_view base = found->first;
  const auto fail_absent = [&] { budget_.refuse(excerpt(written) + " names no part of this schema"); };

  if (!uri.fragment.empty() && uri.fragment[0] != '/') {
    found = named_.find(uri.resource + "#" + uri.fragment);
    if (found == named_.end()) fail_absent();
    if (reference.dynamic && dynamic_anchors_[uri.fragment] > 1 && member(found->second, "$dynamicAnchor")) {
      budget_.refuse("a $dynamicRef with several possible targets cannot be enforced");
    }
    return read(found->second, base);
  }
  Source target = found->second;
  for (const std::string& step : pointer_steps(uri.fragment)) {
    size_t index = 0;
    const char* end = step.data() + step.size();
    if (target.json->is_object()) {
      target = member(target, step);
    } else if (target.json->is_array() && std::from_chars(step.data(), end, index).ptr == end &&
               !step.empty() && index < target.json->size()) {
      target = child(target, (*target.json)[index], step);
    } else {
      target = {};
    }
    if (!target) fail_absent();
  }
  return read(target, base);
}

const Subschema* Reader::make(const Place* place, std::vector<Assertion> assertions) {
  budget_.spend(40 + 40 * assertions.size());
  for (Assertion& assertion : assertions) assertion.place = place;
  return &document_.subschemas.emplace_back(Subschema{place, std::move(assertions)});
}

TextSet Reader::key_pattern(std::string_view pattern, const Place* place) {
  budget_.move_to(place);
  return texts_matching(parse_regex(pattern, budget_), budget_);
}

const std::vector<Assertion>& Reader::pattern(Source pattern) {
  std::vector<Assertion>& assertions = patterns_[text(pattern)];
  if (!assertions.empty()) return assertions;
  budget_.move_to(pattern.place);
  Regex regex = parse_regex(text(pattern), budget_);
  if (const Lengths lengths = take_lengths(regex); lengths.most != kUnbounded) {
    assertions = {{.claim = is::Sized{kString, lengths.least, false}},
                  {.claim = is::Sized{kString, lengths.most, true}}};
  }
  assertions.push_back({.claim = is::Matching{texts_matching(std::move(regex), budget_), true}});
  return assertions;
}

const std::vector<Assertion>& Reader::format(Source name) {
  if (const auto found = formats_.find(text(name)); found != formats_.end()) return found->second;
  std::optional<std::vector<Assertion>> assertions = format_assertions(text(name));
  if (!assertions)
    refuse(name.place,
           "the format " + excerpt(text(name)) + " cannot be enforced; remove it, or use a pattern");
  return formats_[text(name)] = std::move(*assertions);
}

Reader::Source Reader::child(Source parent, const Json& json, std::string name) {
  budget_.spend(15 + name.size() / 4);
  return {&json, &document_.places.emplace_back(Place{parent.place, std::move(name)})};
}

Reader::Source Reader::member(Source object, std::string_view name) {
  budget_.spend(object.json->size() / 4);
  for (const auto& [key, value] : object.json->get_ref<const Json::object_t&>()) {
    if (key == name) return child(object, value, key);
  }
  return {};
}

Reader::Members Reader::members(Source object) {
  Members result;
  if (!object) return result;
  if (!object.json->is_object()) refuse(object.place, "this must be an object");
  for (const auto& [key, value] : object.json->get_ref<const Json::object_t&>()) {
    result.emplace_back(key, child(object, value, key));
  }
  return result;
}

std::vector<Reader::Source> Reader::elements(Source array) {
  std::vector<Source> result;
  if (!array) return result;
  if (!array.json->is_array()) refuse(array.place, "this must be an array");
  for (const Json& element : *array.json)
    result.push_back(child(array, element, std::to_string(result.size())));
  return result;
}

const std::string& Reader::text(Source source) {
  if (!source.json->is_string()) refuse(source.place, "this must be a string");
  return source.json->get_ref<const std::string&>();
}

Number Reader::number(Source source) {
  if (!source.json->is_number()) refuse(source.place, "this must be a number");
  return source.json->get<Number>();
}

uint32_t Reader::count(Source source) {
  constexpr Number kLargest = 1e9;  // no reply is so long
  const Number value = number(source);
  if (value < 0 || value != std::floor(value)) refuse(source.place, "this must be a whole number from 0");
  return static_cast<uint32_t>(std::min(value, kLargest));
}

bool Reader::flag(Source source) {
  if (!source.json->is_boolean()) refuse(source.place, "this must be true or false");
  return source.json->get<bool>();
}

void Reader::refuse(const Place* place, std::string_view reason) {
  budget_.move_to(place);
  budget_.refuse(reason);
}

}  // namespace isotone::grammar
