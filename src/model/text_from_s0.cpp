#include <fmt/format.h>

#include <charconv>
#include <filesystem>

#include "formats/json_fields.h"
#include "model/text_settings.h"

namespace isotone {
namespace {

constexpr int64_t kFirstMergeId = 262;
constexpr int32_t kBeginId = 1;
constexpr int32_t kEndId = 2;

// Decimal byte values joined by '+'.
std::string read_symbol(const Field& field) {
  const std::string_view text = field.text();
  const char* const end = text.data() + text.size();
  std::string bytes;
  for (const char* at = text.data();;) {
    uint8_t byte = 0;
    const auto [next, error] = std::from_chars(at, end, byte);
    if (error != std::errc() || (next != end && *next != '+'))
      field.expected("a list of bytes such as 116+104");
    bytes += static_cast<char>(byte);
    if (next == end) return bytes;
    at = next + 1;
  }
}

std::vector<ByteMerge> read_merges(const Field& list) {
  std::vector<ByteMerge> merges;
  for (const Field& item : list.items()) {
    const std::vector<Field> parts = item.items();
    if (parts.size() != 3) item.expected("a list of left, right and symbol");
    const ByteMerge& merge = merges.emplace_back(ByteMerge{read_symbol(parts[0]), read_symbol(parts[1])});
    if (read_symbol(parts[2]) != merge.left + merge.right) parts[2].expected("the join of its two halves");
  }
  return merges;
}

}  // namespace

LoadedText read_s0_text(const Checkpoint& checkpoint, const TokenizerOptions& options) {
  LoadedText text{.sampling = {{"topK", 0}, {"topP", 1}}};
  const auto embedding = checkpoint.tensors.find("tok.weight");
  const int64_t vocabulary = embedding == checkpoint.tensors.end() ? 0 : embedding->second.shape[0];
  Field list = checkpoint.metadata["tokenizer"]["merges"];
  if (!list) {
    list =
        read_json_fields(std::filesystem::path(checkpoint.path).replace_filename("tokenizer.json"))["merges"];
  }
  if (!list && vocabulary != kFirstMergeId) {
    text.why_no_tokenizer = fmt::format(
        "{}: has no merges, in itself or in a tokenizer.json beside it; give it token ids with --ids",
        checkpoint.path);
    return text;
  }
  const std::vector<ByteMerge> merges = read_merges(list);
  if (kFirstMergeId + std::ssize(merges) > vocabulary) {
    list.reject(
        fmt::format("that makes {} tokens, and tok.weight has {}; use the merges that it was trained with",
                    kFirstMergeId + merges.size(), vocabulary));
  }
  text.tokenizer = Tokenizer::from_byte_merges(merges, checkpoint.path, options);
  text.bos_id = kBeginId;
  text.eos_id = kEndId;
  text.add_bos = true;
  return text;
}

}  // namespace isotone
