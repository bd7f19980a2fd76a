#include "base/json_member.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace isotone {
namespace {

void require_type(const JsonMember& member, bool (Json::*has_type)() const noexcept, const char* type) {
  if (!member) fail_usage("{} is missing", member.path);
  if (!(member.value->*has_type)()) fail_usage("{} must be {}", member.path, type);
}

}  // namespace

JsonMember::operator bool() const { return value != nullptr && !value->is_null(); }

bool JsonMember::is_text() const { return *this && value->is_string(); }
bool JsonMember::is_list() const { return *this && value->is_array(); }
bool JsonMember::is_object() const { return *this && value->is_object(); }

JsonMember JsonMember::operator[](const char* key) const {
  if (!is_object()) fail_usage("{} must be an object", path);
  const auto found = value->find(key);
  return {found == value->end() ? nullptr : &*found, is_root ? key : path + "." + key};
}

std::vector<JsonMember> JsonMember::items() const {
  std::vector<JsonMember> items;
  if (!*this) return items;
  require_type(*this, &Json::is_array, "a list");
  for (const Json& item : *value) items.push_back({&item, fmt::format("{}[{}]", path, items.size())});
  return items;
}

std::vector<std::pair<std::string, JsonMember>> JsonMember::members() const {
  std::vector<std::pair<std::string, JsonMember>> members;
  if (!*this) return members;
  require_type(*this, &Json::is_object, "an object");
  for (const auto& [key, item] : value->items())
    members.emplace_back(key, JsonMember{&item, is_root ? key : path + "." + key});
  return members;
}

void JsonMember::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, member] : members()) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end())
      fail_usage("{}: {:?} is not one of {}", path, key, fmt::join(keys, ", "));
  }
}

std::string JsonMember::text() const {
  require_type(*this, &Json::is_string, "a string; put it in quotes");
  return value->get<std::string>();
}

bool JsonMember::boolean() const {
  require_type(*this, &Json::is_boolean, "true or false");
  return value->get<bool>();
}

double JsonMember::number() const {
  require_type(*this, &Json::is_number, "a number");
  return value->get<double>();
}

int64_t JsonMember::integer(int64_t lowest, int64_t highest) const {
  require_type(*this, &Json::is_number_integer, "a whole number");
  if (number() < static_cast<double>(lowest) || number() > static_cast<double>(highest))
    fail_usage("{} must be from {} to {}, not {}", path, lowest, highest, dump());
  return value->get<int64_t>();
}

std::string JsonMember::dump() const { return *this ? dump_json(*value) : ""; }

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace isotone
