// A place in JSON that a user wrote. It knows its path, so a wrong type is a usage error that names it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"

namespace isotone {

struct JsonMember {
  const Json* value = nullptr;
  std::string path;
  bool is_root = false;  // then `path` is a description, and starts no other path

  // A null counts as absent.
  explicit operator bool() const;
  JsonMember operator[](const char* key) const;
  // Both are empty if it is absent.
  std::vector<JsonMember> items() const;
  std::vector<std::pair<std::string, JsonMember>> members() const;
  // Throws if it has any other key.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  bool is_text() const;
  bool is_list() const;
  bool is_object() const;
  // Each throws if it is absent.
  std::string text() const;
  bool boolean() const;
  double number() const;
  int64_t integer(int64_t lowest, int64_t highest) const;

  std::string text_or_empty() const { return *this ? text() : ""; }
  // As JSON; empty if it is absent.
  std::string dump() const;
};

// Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value);

}  // namespace isotone
