#include "grammar/schema/uri.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace isotone::grammar {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += escape ? static_cast<char>(byte) : text[at];
    at += escape ? 2 : 0;
  }
  return result;
}

std::string resolve_resource(std::string_view base, std::string_view path) {
  if (path.empty()) return std::string(base);
  if (const size_t mark = path.find_first_of(":/?"); mark != kAbsent && path[mark] == ':')
    return std::string(path);
  if (path.starts_with("//")) return std::string(base.substr(0, base.find(':') + 1)).append(path);
  const size_t authority = base.find("//");
  const size_t root = authority == kAbsent ? 0 : std::min(base.find('/', authority + 2), base.size());
  std::string folder(path.starts_with('/') ? "" : base.substr(root));
  folder.resize(folder.rfind('/') == kAbsent ? 0 : folder.rfind('/'));
  if (path.starts_with('/')) path.remove_prefix(1);
  while (path.starts_with("./") || path.starts_with("../")) {
    if (path.starts_with("../") && !folder.empty())
      folder.resize(folder.rfind('/') == kAbsent ? 0 : folder.rfind('/'));
    path.remove_prefix(path.find('/') + 1);
  }
  return std::string(base.substr(0, root)).append(folder).append("/").append(path);
}

}  // namespace

Uri resolve_uri(std::string_view base, std::string_view reference) {
  const size_t hash = reference.find('#');
  return {resolve_resource(base, reference.substr(0, hash)),
          hash == kAbsent ? "" : percent_decoded(reference.substr(hash + 1))};
}

std::vector<std::string> pointer_steps(std::string_view pointer) {
  std::vector<std::string> steps;
  for (size_t at = 0; at < pointer.size(); ++at) {
    if (pointer[at] == '/') {
      steps.emplace_back();
    } else if (pointer.substr(at, 2) == "~0" || pointer.substr(at, 2) == "~1") {
      steps.back() += pointer[++at] == '0' ? '~' : '/';
    } else {
      steps.back() += pointer[at];
    }
  }
  return steps;
}

}  // namespace isotone::grammar
