// A place in a request's JSON. A value of the wrong kind throws an HttpError that names the place.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/json_text.h"
#include "server/json_tree.h"

namespace isotone::server {

class Field {
 public:
  // `root` must outlive it.
  explicit Field(const JsonNode& root) : node_(&root) {}

  // Null is the same as absent.
  explicit operator bool() const { return !is(JsonNode::Kind::null); }
  bool is_flag() const { return is(JsonNode::Kind::flag); }
  bool is_number() const { return is(JsonNode::Kind::number); }
  bool is_text() const { return is(JsonNode::Kind::text); }
  bool is_list() const { return is(JsonNode::Kind::list); }
  bool is_object() const { return is(JsonNode::Kind::object); }

  // An absent field has no members or items.
  Field operator[](std::string_view name) const;
  // The first of these members that is present, or else the first.
  Field either(std::initializer_list<std::string_view> names) const;
  std::vector<Field> members() const;
  std::vector<Field> items(size_t most = SIZE_MAX) const;
  const std::string& key() const { return node_->key; }
  bool was_asked_for() const { return node_->asked_for; }

  // These are unset if the field is absent.
  std::optional<bool> flag() const;
  std::optional<double> number(double least, double most) const;
  std::optional<int> integer(int least, int most) const;
  // A whole number from `least`, of which anything above `most` counts as `most`.
  std::optional<int> capped(int least, int most) const;
  // A signed or unsigned whole number.
  std::optional<uint64_t> bits() const;
  std::string text_or(std::string_view otherwise) const;

  // These need it to be present.
  const Field& required() const;
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const;
  int32_t id() const;
  std::vector<int32_t> ids() const;
  std::string object_json() const;
  // Of a text, a list of token ids, or a list of those: each text or list of ids.
  std::vector<Field> inputs(size_t most) const;

  JsonText json() const;

  // `complaint` follows the field's name, as in "must be a list".
  [[noreturn]] void reject(std::string_view complaint) const;
  // Rejects it as not supported, unless it is absent, false or empty.
  void refuse(std::string_view remedy) const;

 private:
  Field(const JsonNode* node, std::string path) : node_(node), path_(std::move(path)) {}

  bool is(JsonNode::Kind kind) const {
    return (node_ != nullptr ? node_->kind : JsonNode::Kind::null) == kind;
  }
  Field member(const JsonNode* node, std::string_view name) const;
  JsonText write(const JsonNode& node) const;

  const JsonNode* node_;
  std::string path_;
};

}  // namespace isotone::server
