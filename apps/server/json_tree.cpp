// The server's only file that includes nlohmann/json, whose own objects find a key in linear time.
#include "server/json_tree.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "server/http.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

using NodeKind = JsonNode::Kind;

// Takes the events of nlohmann's parser.
class TreeBuilder {
 public:
  bool null() { return add(NodeKind::null, "null"); }
  bool boolean(bool value) { return add(NodeKind::flag, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(NodeKind::number, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return add(NodeKind::number, std::to_string(value)); }
  bool number_float(double, const std::string& text) { return add(NodeKind::number, text); }
  bool string(std::string& text) { return add(NodeKind::text, std::move(text)); }
  bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(NodeKind::object); }
  bool start_array(size_t) { return open(NodeKind::list); }
  bool end_object() { return end_array(); }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool key(std::string& text) {
    key_ = std::move(text);
    return true;
  }

  bool parse_error(size_t, const std::string&, const std::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    constexpr size_t kLongest = 200;
    throw HttpError(400, fmt::format("the body is not valid JSON: {}",
                                     reason.substr(0, std::min(reason.find("; last read"), kLongest))));
  }

  JsonNode take() { return std::move(holder_.children.at(0)); }

 private:
  bool add(NodeKind kind, std::string text) {
    if (++values_ > kMaxJsonValues) {
      throw HttpError(413, fmt::format("the body has more than {} JSON values", kMaxJsonValues));
    }
    open_.back()->children.push_back({.kind = kind, .key = std::exchange(key_, {}), .text = std::move(text)});
    return true;
  }

  bool open(NodeKind kind) {
    if (open_.size() > kMaxJsonNesting) {
      throw HttpError(400,
                      fmt::format("the body's JSON is nested more than {} levels deep", kMaxJsonNesting));
    }
    add(kind, "");
    open_.push_back(&open_.back()->children.back());
    return true;
  }

  JsonNode holder_;
  std::vector<JsonNode*> open_{&holder_};
  std::string key_;
  size_t values_ = 0;
};

}  // namespace

JsonNode parse_tree(std::string_view text) {
  TreeBuilder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace isotone::server
