#include "server/field.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

#include "server/http.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// NaN unless it is a number. The parser refuses one that is too large, so only a tiny one can fail here.
double value_of(const JsonNode& node) {
  return node.kind == JsonNode::Kind::number ? parse_number<double>(node.text).value_or(0) : NAN;
}

bool is_whole(double value, double least, double most) {
  return value >= least && value <= most && value == std::floor(value);
}

}  // namespace

Field Field::operator[](std::string_view name) const {
  if (!*this) return member(nullptr, name);
  if (!is_object()) reject("must be an object");
  const JsonNode* last = nullptr;
  for (const JsonNode& child : node_->children) {
    if (child.key != name) continue;
    child.asked_for = true;
    last = &child;
  }
  return member(last, name);
}

Field Field::either(std::initializer_list<std::string_view> names) const {
  Field chosen = (*this)[*names.begin()];
  for (const std::string_view name : names) {
    if (Field other = (*this)[name]; other && !chosen) chosen = std::move(other);
  }
  return chosen;
}

std::vector<Field> Field::members() const {
  if (!*this) return {};
  if (!is_object()) reject("must be an object");
  std::vector<Field> fields;
  for (const JsonNode& child : node_->children) fields.push_back(member(&child, excerpt(child.key)));
  return fields;
}

std::vector<Field> Field::items(size_t most) const {
  if (!*this) return {};
  if (!is_list()) reject("must be a list");
  if (const size_t count = node_->children.size(); count > most) {
    reject(fmt::format("has {} items, but the limit is {}", count, most));
  }
  std::vector<Field> fields;
  for (const JsonNode& child : node_->children) {
    fields.push_back(Field(&child, fmt::format("{}[{}]", path_, fields.size())));
  }
  return fields;
}

std::optional<bool> Field::flag() const {
  if (!*this) return std::nullopt;
  if (!is_flag()) reject("must be true or false");
  return node_->text == "true";
}

std::optional<double> Field::number(double least, double most) const {
  if (!*this) return std::nullopt;
  const double value = value_of(*node_);
  if (!(value >= least && value <= most)) reject(fmt::format("must be a number from {} to {}", least, most));
  return value;
}

std::optional<int> Field::integer(int least, int most) const {
  if (!*this) return std::nullopt;
  const double value = value_of(*node_);
  if (!is_whole(value, least, most)) reject(fmt::format("must be a whole number from {} to {}", least, most));
  return static_cast<int>(value);
}

std::optional<int> Field::capped(int least, int most) const {
  if (!*this) return std::nullopt;
  const double value = value_of(*node_);
  if (!is_whole(value, least, INFINITY)) reject(fmt::format("must be a whole number from {}", least));
  return static_cast<int>(std::min<double>(value, most));
}

std::optional<uint64_t> Field::bits() const {
  if (!*this) return std::nullopt;
  if (is_number()) {
    if (const auto value = parse_number<uint64_t>(node_->text)) return value;
    if (const auto value = parse_number<int64_t>(node_->text)) return static_cast<uint64_t>(*value);
    if (const double value = value_of(*node_); is_whole(value, 0, 0x1p53))
      return static_cast<uint64_t>(value);
  }
  reject("must be a whole number of at most 64 bits");
}

std::string Field::text_or(std::string_view otherwise) const {
  return *this ? text() : std::string(otherwise);
}

const Field& Field::required() const {
  if (!*this) reject("is required");
  return *this;
}

const std::string& Field::text() const {
  if (!required().is_text()) reject("must be a string");
  return node_->text;
}

const std::string& Field::one_of(std::initializer_list<std::string_view> choices) const {
  if (std::find(choices.begin(), choices.end(), text()) == choices.end()) {
    reject(fmt::format("is \"{}\", which is not supported; use {}{}", excerpt(text()),
                       choices.size() > 1 ? "one of " : "", fmt::join(choices, ", ")));
  }
  return text();
}

int32_t Field::id() const { return *required().integer(0, INT_MAX); }

std::vector<int32_t> Field::ids() const {
  if (!required().is_list()) reject("must be a list of token ids");
  std::vector<int32_t> result;
  for (const JsonNode& child : node_->children) {
    const double value = value_of(child);
    if (!is_whole(value, 0, INT_MAX))
      reject(fmt::format("must be a list of token ids, and item {} is not one", result.size()));
    result.push_back(static_cast<int32_t>(value));
  }
  return result;
}

std::string Field::object_json() const {
  if (!required().is_object()) reject("must be an object");
  return json().text();
}

std::vector<Field> Field::inputs(size_t most) const {
  if (required().is_text()) return {*this};
  if (!is_list() || node_->children.empty())
    reject("must be a string, token ids, or a list of at least one of those");
  return node_->children[0].kind == JsonNode::Kind::number ? std::vector{*this} : items(most);
}

JsonText Field::json() const { return *this ? write(*node_) : JsonText(); }

void Field::reject(std::string_view complaint) const {
  throw HttpError(400, fmt::format("{} {}", path_.empty() ? "the body" : path_, complaint), path_);
}

void Field::refuse(std::string_view remedy) const {
  if (!*this || (is_flag() && !*flag()) || (node_->text.empty() && node_->children.empty())) return;
  reject(fmt::format("is not supported; {}", remedy));
}

Field Field::member(const JsonNode* node, std::string_view name) const {
  return {node, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", name)};
}

JsonText Field::write(const JsonNode& node) const {
  if (node.kind == JsonNode::Kind::text) return node.text;
  if (node.kind == JsonNode::Kind::list) {
    JsonText result = list();
    for (const JsonNode& child : node.children) result.push(write(child));
    return result;
  }
  if (node.kind != JsonNode::Kind::object) return JsonText::verbatim(node.text);
  if (node.children.size() > kMaxSchemaKeys) {
    reject(fmt::format("holds an object with more than {} keys", kMaxSchemaKeys));
  }
  JsonText result = object();
  for (const JsonNode& child : node.children) result.add(child.key, write(child));
  return result;
}

}  // namespace isotone::server
