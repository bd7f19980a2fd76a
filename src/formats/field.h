// A checkpoint's metadata, from JSON or from GGUF, as one tree. A Field is a place in that tree. It
// knows its file and its path, so a value of the wrong type is an error that names both.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace isotone {

class MappedFile;

struct FieldValue {
  struct Member;
  using List = std::vector<FieldValue>;
  using Object = std::vector<Member>;  // sorted by key
  // GGUF's arrays. The texts point into the mapped file.
  using Numbers = std::vector<double>;
  using Texts = std::vector<std::string_view>;

  std::variant<std::monostate, bool, int64_t, double, std::string, List, Object, Numbers, Texts> data;
};

struct FieldValue::Member {
  std::string key;
  FieldValue value;
};

// Copies share the tree. Views stay valid while any Field of the tree lives.
class Field {
 public:
  Field() = default;
  // A root. `file` is what its Texts point into.
  Field(FieldValue value, std::string source, std::shared_ptr<const MappedFile> file = nullptr);

  // Null counts as present, but not as set.
  bool present() const { return value_ != nullptr; }
  explicit operator bool() const { return present() && !holds<std::monostate>(); }
  bool is_text() const { return holds<std::string>(); }
  bool is_list() const { return holds<FieldValue::List>(); }
  bool is_number() const { return holds<int64_t>() || holds<double>(); }
  // A JSON list, or GGUF's array of numbers.
  bool is_array() const { return is_list() || holds<FieldValue::Numbers>(); }
  bool is_object() const { return holds<FieldValue::Object>(); }

  // Absent when the key is, or when this field is not set.
  Field operator[](std::string_view key) const;
  // Both are empty when this field is not set. A value that is no list is its own only item.
  std::vector<std::pair<std::string_view, Field>> members() const;
  std::vector<Field> items() const;
  // Throws unless this is an array that has such an item.
  Field item(size_t index) const;

  // Each throws unless the field is set and of that type.
  bool boolean() const;
  int64_t integer(int64_t lowest, int64_t highest) const;
  double number() const;  // finite
  std::string_view text() const;
  // Empty when this field is not set.
  std::span<const double> numbers() const;
  std::span<const std::string_view> texts() const;

  // The same field as part of the user's own settings, where an error is one of usage.
  Field as_setting() const;
  bool is_setting() const { return is_setting_; }

  const std::string& path() const { return path_; }
  // The value in a few words: `12`, `"silu"`, `a list`.
  std::string describe() const;
  // Throws "SOURCE: PATH is VALUE, but REASON".
  [[noreturn]] void reject(std::string_view reason) const;
  // Throws, saying that `wanted` is needed and how to get it.
  [[noreturn]] void expected(std::string_view wanted) const;

 private:
  struct Tree;

  template <class T>
  bool holds() const {
    return present() && std::holds_alternative<T>(value_->data);
  }
  template <class T>
  const T& get(std::string_view wanted) const;
  Field child(const FieldValue* value, std::string path) const;

  std::shared_ptr<const Tree> tree_;
  const FieldValue* value_ = nullptr;
  std::string path_;
  bool is_setting_ = false;
};

// Text from a file, made fit for a one-line message: short, and without control characters.
std::string printable(std::string_view text);

}  // namespace isotone
