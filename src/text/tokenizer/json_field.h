// A value inside tokenizer.json that knows its path, so that every error can name it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace isotone {

// The most steps that a normaliser, pre-tokenizer, post-processor or decoder may have.
constexpr int kMaxTokenizerSteps = 64;

// Reading a value as a type that it does not have throws.
class JsonField {
 public:
  // Parses `text`.
  JsonField(std::string_view text, std::string_view source);

  // A member that is missing is null.
  JsonField operator[](std::string_view key) const;
  bool is_null() const;

  std::string_view string() const;
  std::string_view string_or(std::string_view fallback) const { return is_null() ? fallback : string(); }
  bool boolean_or(bool fallback) const;
  double number_or(double fallback) const;
  int32_t id_under(int32_t limit) const;
  // None for null.
  std::vector<JsonField> items() const;
  // This object, or if its type is Sequence the steps listed under `key`, flattened. None for null.
  std::vector<JsonField> steps(std::string_view key) const;

  // The file and the path.
  std::string name() const;
  [[noreturn]] void must_be(std::string_view what) const;
  [[noreturn]] void unsupported() const;

 private:
  JsonField child(const Json* value, std::string path) const;

  std::shared_ptr<const Json> document_;
  const Json* value_;  // null when missing
  std::string_view source_;
  std::string path_;
};

}  // namespace isotone
