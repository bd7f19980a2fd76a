#include "base/json.h"

#include <nlohmann/json.hpp>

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

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  const std::string clean = decode_saved_text(text, source);
  check_depth(clean, source);
  try {
    return Json::parse(clean);
  } catch (const Json::exception& error) {
    constexpr size_t kLongestReason = 200;
    const std::string_view reason = error.what();
    fail("{}: not valid JSON: {}", source, reason.substr(reason.find("] ") + 2, kLongestReason));
  }
}

}  // namespace isotone
