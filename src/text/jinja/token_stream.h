// The parser's view of the tokens. Errors carry no place: the caller adds line().
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "text/jinja/lexer.h"

namespace isotone::jinja {

class TokenStream {
 public:
  static constexpr int kMaxNesting = 100;

  // One level of brackets or blocks.
  class Nested {
   public:
    explicit Nested(TokenStream& tokens) : tokens_(tokens) {
      if (++tokens_.nesting_ > kMaxNesting) {
        fail("blocks and brackets are nested more than {} levels deep", kMaxNesting);
      }
    }
    ~Nested() { --tokens_.nesting_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    TokenStream& tokens_;
  };

  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const {
    return at_ + ahead < tokens_.size() ? tokens_[at_ + ahead] : tokens_.back();
  }
  int line() const { return peek().line; }

  bool is(Token::Kind kind) const { return peek().kind == kind; }
  // Whether a name or a symbol with this spelling comes next.
  bool is(std::string_view spelling, size_t ahead = 0) const {
    return peek(ahead).kind != Token::Kind::data && peek(ahead).spelling == spelling;
  }

  const Token& take() {
    const Token& token = peek();
    ++at_;
    return token;
  }

  bool accept(std::string_view spelling) {
    const bool found = is(spelling);
    if (found) ++at_;
    return found;
  }

  void expect(std::string_view spelling) {
    if (!accept(spelling)) fail_expecting(fmt::format("'{}'", spelling));
  }

  std::string_view expect_name() {
    if (!is(Token::Kind::name)) fail_expecting("a name");
    return take().spelling;
  }

  [[noreturn]] void fail_expecting(std::string_view expected) const {
    if (is(Token::Kind::end)) fail("expected {}, but the template ends", expected);
    fail("expected {}, not '{}'", expected, peek().spelling);
  }

 private:
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace isotone::jinja
