#include "formats/json_fields.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/saved_text.h"
#include "formats/model_file.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

// Receives the parser's events.
class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view source) : source_(source) {}

  FieldValue take() { return std::move(root_); }

  bool null() { return add(std::monostate()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    const bool fits = value <= std::numeric_limits<int64_t>::max();
    return fits ? add(static_cast<int64_t>(value)) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(FieldValue::List()); }
  bool start_object(size_t /*size*/) { return open(FieldValue::Object()); }

  bool key(const std::string& key) {
    std::get<FieldValue::Object>(open_.back()->data).push_back({.key = key});
    return true;
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool end_object() {
    // Look-up finds the first of equal keys, so the later one is put first.
    auto& object = std::get<FieldValue::Object>(open_.back()->data);
    std::reverse(object.begin(), object.end());
    std::stable_sort(object.begin(), object.end(),
                     [](const auto& a, const auto& b) { return a.key < b.key; });
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) const {
    const std::string_view reason = error.what();
    fail("{}: not valid JSON ({}); correct the file or download it again", source_,
         printable(reason.substr(reason.find("] ") + 2)));
  }

 private:
  FieldValue& next() {
    if (++values_ > kMaxJsonValues) fail("{}: the JSON has more than {} values", source_, kMaxJsonValues);
    if (open_.empty()) return root_;
    if (auto* list = std::get_if<FieldValue::List>(&open_.back()->data)) return list->emplace_back();
    return std::get<FieldValue::Object>(open_.back()->data).back().value;
  }

  template <class T>
  bool add(T value) {
    next().data.emplace<T>(std::move(value));
    return true;
  }

  template <class T>
  bool open(T empty) {
    if (open_.size() == kMaxJsonDepth) {
      fail("{}: JSON is nested more than {} levels deep", source_, kMaxJsonDepth);
    }
    FieldValue& value = next();
    value.data = std::move(empty);
    open_.push_back(&value);
    return true;
  }

  std::string_view source_;
  FieldValue root_;
  std::vector<FieldValue*> open_;
  size_t values_ = 0;
};

}  // namespace

Field parse_json_fields(std::string_view text, const std::string& source) {
  if (text.size() > kMaxJsonBytes) fail("{}: the JSON is longer than {} bytes", source, kMaxJsonBytes);
  TreeBuilder builder(source);
  Json::sax_parse(decode_saved_text(text, source), &builder);
  return {builder.take(), source};
}

Field read_json_fields(const std::string& path) {
  if (!file_exists(path)) return {FieldValue(), path};
  Field root = parse_json_fields(open_model_file(path)->text(), path);
  if (!root.is_object()) root.expected("an object");
  return root;
}

}  // namespace isotone
