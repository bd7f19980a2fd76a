#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#include "base/fail.h"
#include "text/tokenizer/pattern_syntax.h"
#include "text/tokenizer/unicode_versions.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

// What one search may spend: a fixed allowance, and more for each byte of the text.
constexpr size_t kBaseSteps = 10'000'000;
constexpr size_t kStepsPerByte = 64;
constexpr size_t kBaseStack = size_t{1} << 20;
constexpr size_t kStackPerByte = 128;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Searches one text, which is valid UTF-8: checking that at every search would be quadratic.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {}

  // PCRE2's status: negative for no match or an error.
  int run(size_t from) {
    const int status = attempt(from);
    if (context_ || (status != PCRE2_ERROR_JIT_STACKLIMIT && status != PCRE2_ERROR_MATCHLIMIT)) return status;
    raise_limits();
    return attempt(from);
  }

  TextRange match() const {
    const size_t* offsets = pcre2_get_ovector_pointer(data_.get());
    return {offsets[0], offsets[1]};
  }

 private:
  int attempt(size_t from) {
    return pcre2_match(code_, code_units(text_), text_.size(), from, PCRE2_NO_UTF_CHECK, data_.get(),
                       context_.get());
  }

  void raise_limits() {
    context_ = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    stack_.reset(pcre2_jit_stack_create(kBaseStack, kBaseStack + kStackPerByte * text_.size(), nullptr));
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
    const size_t steps = kBaseSteps + kStepsPerByte * text_.size();
    pcre2_set_match_limit(context_.get(), std::min<size_t>(steps, std::numeric_limits<uint32_t>::max()));
  }

  const pcre2_code* code_;
  std::string_view text_;
  Owned<pcre2_match_data> data_ = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context_{nullptr, pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
};

}  // namespace

struct Pattern::Compiled {
  Owned<pcre2_code> code;
  std::string source;
  bool uses_properties = false;
};

Pattern::Pattern(std::string_view expression, std::string_view source) {
  const std::string translated = to_pcre2_syntax(expression, source);
  const auto context = own(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  size_t offset = 0;
  pcre2_code* code =
      pcre2_compile(code_units(translated), translated.size(), kOptions, &error, &offset, context.get());
  if (code == nullptr) fail("{}: the pattern {:?} is not valid: {}", source, expression, describe(error));
  // Where executable memory is forbidden this fails, and the interpreter gives the same matches.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  const bool uses_properties =
      translated.find("\\p") != std::string::npos || translated.find("\\P") != std::string::npos;
  compiled_ =
      std::make_shared<Compiled>(Compiled{own(code, pcre2_code_free), std::string(source), uses_properties});
}

Pattern Pattern::literal(std::string_view text, std::string_view source) {
  std::string expression;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    expression += byte < 0x80 ? fmt::format("\\x{{{:x}}}", byte) : std::string(1, c);
  }
  return {expression, source};
}

std::vector<TextRange> Pattern::find_all(std::string_view text) const {
  std::vector<TextRange> matches;
  if (text.empty()) return matches;
  const auto older = compiled_->uses_properties ? with_older_characters(text) : std::nullopt;
  Search search(compiled_->code.get(), older ? *older : text);
  for (size_t from = 0; from <= text.size();) {
    const int status = search.run(from);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      fail("{}: one of the tokenizer's patterns backtracks too much on this text ({})", compiled_->source,
           describe(status));
    }
    const TextRange match = search.match();
    const bool empty = match.begin == match.end;
    if (!empty || matches.empty() || matches.back().end != match.end) matches.push_back(match);
    if (match.end == text.size()) break;
    from = match.end + (empty ? first_character(text.substr(match.end)).size : 0);
  }
  return matches;
}

}  // namespace isotone
