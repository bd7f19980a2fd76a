#include "text/tokenizer/token_decoder.h"

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/normalizer.h"

namespace isotone {

void TokenDecoder::append(std::string& bytes, std::string_view token) const {
  size_t start = bytes.size();
  if (continuation && token.starts_with(*continuation)) {
    token.remove_prefix(continuation->size());
  } else if (separate_with_spaces) {
    bytes += ' ';
  }
  // Only WordPiece's replacements see the space.
  if (!continuation) start = bytes.size();
  if (const std::optional<char> byte = byte_fallback ? parse_byte_token(token) : std::nullopt) {
    bytes += *byte;
    return;
  }
  if (byte_alphabet) {
    append_from_byte_alphabet(bytes, token);
  } else {
    bytes += token;
  }
  for (const Replacement& replacement : replacements) {
    const std::string_view added = std::string_view(bytes).substr(start);
    bytes.replace(start, added.size(),
                  replace_all(added, replacement.from, replacement.to, Growth(token.size())));
  }
}

}  // namespace isotone
