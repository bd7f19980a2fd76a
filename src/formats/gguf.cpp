#include "formats/gguf.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/gguf_file.h"
#include "formats/model_file.h"

namespace isotone {
namespace {

constexpr int64_t kMaxParts = 99'999;
constexpr std::string_view kPartPattern = "-00000-of-00000.gguf";  // a zero stands for any digit

// `index` counts from zero, as split.no does.
std::string part_suffix(int64_t index, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

Checkpoint join_parts(const Checkpoint& given, int64_t count) {
  const std::string suffix = part_suffix(given.metadata["split.no"].integer(0, count - 1), count);
  if (!given.path.ends_with(suffix)) {
    fail("{}: this is one of {} parts, which are found by name; rename it to end with {}", given.path, count,
         suffix);
  }
  const std::string stem = given.path.substr(0, given.path.size() - suffix.size());
  Checkpoint whole;
  for (int64_t index = 0; index < count; ++index) {
    const std::string path = stem + part_suffix(index, count);
    if (!file_exists(path)) fail("{}: part {} of {} is missing; download it", path, index + 1, count);
    Checkpoint part = path == given.path ? given : read_gguf_file(path);
    if (part.metadata["split.no"].integer(0, kMaxParts) != index ||
        part.metadata["split.count"].integer(0, kMaxParts) != count) {
      fail("{}: its header does not say that it is part {} of {}; download it again", path, index + 1, count);
    }
    if (index == 0) {
      whole = std::move(part);
      continue;
    }
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      fail("{}: tensor {} is also in an earlier part; download all parts again", path,
           printable(part.tensors.begin()->first));
    }
  }
  const Field total = whole.metadata["split.tensors.count"];
  if (total && total.number() != static_cast<double>(whole.tensors.size())) {
    total.reject(fmt::format("the parts hold {}; download all parts again", whole.tensors.size()));
  }
  return whole;
}

}  // namespace

Checkpoint read_gguf(const std::string& path) {
  Checkpoint checkpoint = read_gguf_file(path);
  const Field count = checkpoint.metadata["split.count"];
  if (const int64_t parts = count ? count.integer(0, kMaxParts) : 1; parts > 1) {
    checkpoint = join_parts(checkpoint, parts);
  }
  if (checkpoint.tensors.empty()) {
    checkpoint.why_no_tensors =
        fmt::format("{}: has no weights, so it can only tokenize; give a GGUF with a whole model", path);
  }
  return checkpoint;
}

bool is_later_gguf_part(const std::string& name) {
  if (name.size() < kPartPattern.size()) return false;
  const std::string_view suffix = std::string_view(name).substr(name.size() - kPartPattern.size());
  const auto matches = [](char wanted, char c) { return wanted == '0' ? c >= '0' && c <= '9' : c == wanted; };
  return std::equal(kPartPattern.begin(), kPartPattern.end(), suffix.begin(), matches) &&
         !suffix.starts_with("-00001");
}

}  // namespace isotone
