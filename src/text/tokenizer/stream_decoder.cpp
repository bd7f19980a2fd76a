#include "text/stream_decoder.h"

#include <utility>

#include "text/tokenizer/utf8.h"

namespace isotone {

StreamDecoder::StreamDecoder(Tokenizer tokenizer, bool starts_text)
    : tokenizer_(std::move(tokenizer)), starts_text_(starts_text) {}

std::string StreamDecoder::push(int32_t id) {
  std::string_view bytes = tokenizer_.bytes(id);
  if (bytes.empty()) return {};
  if (starts_text_ && bytes[0] == ' ' && tokenizer_.drops_leading_space()) bytes.remove_prefix(1);
  starts_text_ = false;
  pending_ += bytes;
  std::string text;
  pending_.erase(0, pending_.size() - append_repaired(text, pending_).size());
  return text;
}

std::string StreamDecoder::finish() {
  return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacementCharacter);
}

}  // namespace isotone
