#include "base/json.h"

#include <map>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/saved_text.h"

namespace isotone {
namespace {

// Copying and printing a value recurse, so depth is limited before anything is built.
void check_depth(std::string_view text, std::string_view source) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) fail("{}: JSON is nested more than {} levels deep", source, kMaxJsonDepth);
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

// Takes the parser's events. nlohmann's own builder compares each key with all before it, and copies an
// object's members whenever it grows.
class Builder {
 public:
  explicit Builder(std::string_view source) : source_(source) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& text) { return add(std::move(text)); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }

  bool start_array(size_t /*size*/) {
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool key(std::string& text) {
    open_.back().keys.push_back(std::move(text));
    return true;
  }

  bool end_array() { return add(close().values); }

  // A repeated key keeps its first place and its last value.
  bool end_object() {
    Container given = close();
    Json::object_t members;
    members.reserve(given.keys.size());
    std::map<std::string_view, Json*> places;
    for (size_t index = 0; index < given.keys.size(); ++index) {
      Json*& place = places[given.keys[index]];
      if (place == nullptr) place = &members.emplace_back(given.keys[index], nullptr).second;
      *place = std::move(given.values[index]);
    }
    return add(std::move(members));
  }

  [[noreturn]] bool parse_error(size_t /*position*/, const std::string& /*token*/,
                                const std::exception& error) const {
    constexpr size_t kLongestReason = 200;
    const std::string_view reason = error.what();
    fail("{}: not valid JSON: {}", source_, reason.substr(reason.find("] ") + 2, kLongestReason));
  }

  Json take() { return std::move(open_[0].values.at(0)); }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  std::string_view source_;
  std::vector<Container> open_ = std::vector<Container>(1);  // the first holds the whole value
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  const std::string clean = decode_saved_text(text, source);
  check_depth(clean, source);
  Builder builder(source);
  Json::sax_parse(clean, &builder);
  return builder.take();
}

}  // namespace isotone
