// Makes grammars for one tokenizer, and keeps what requests can share: the tree of its tokens, recent
// schemas and recent masks.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "grammar/expression.h"
#include "grammar/schema.h"
#include "text/tokenizer.h"

namespace isotone::grammar {

// An expression bound to a vocabulary. A Matcher follows one reply through it.
struct Grammar;

// Safe from many threads. It costs nothing until it is used.
class Compiler {
 public:
  explicit Compiler(Tokenizer tokenizer);

  // Schema::parse(), remembered. It costs `shared` the same either way.
  Schema schema(std::string_view text, std::string_view source, SharedBudget* shared = nullptr) const;
  // `markers` are added tokens that, like special ones, match only where token() or FreeText names them.
  // A stop token is allowed where it is named, and wherever `root` may end.
  std::shared_ptr<const Grammar> compile(const Expression& root, std::span<const int32_t> markers = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace isotone::grammar
