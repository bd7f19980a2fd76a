// Follows one reply through a grammar, token by token.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "grammar/recognizer.h"
#include "grammar/token_tree.h"

namespace isotone::grammar {

class TextTokens;
class Vocabulary;

struct Grammar {
  std::shared_ptr<const void> owner;  // of what the machine calls
  Machine machine;
  std::vector<int32_t> markers;  // sorted
  std::shared_ptr<const Vocabulary> vocabulary;
};

// What it allows depends only on the tokens so far. A copy goes its own way.
class Matcher {
 public:
  Matcher(std::shared_ptr<const Grammar> grammar, std::vector<int32_t> stop_ids);

  // The tokens that may come next; ids beyond it may not. Valid until the next call.
  const Mask& mask();
  // False, with nothing changed, for a token that the mask does not allow.
  bool advance(int32_t id);

  // Whether the reply may end here, and whether it must.
  bool accepts() const { return recognizer_.accepts(); }
  bool is_finished();
  // The bytes that every continuation begins with, up to so many.
  std::string forced_bytes(size_t most);

 private:
  struct Text {
    Recognizer::Item item;
    const Automaton* set;
    std::shared_ptr<const TextTokens> tokens;
  };

  void find_texts();
  bool waits_for_token() const;
  // The bytes that can come next, but no more than two.
  std::string probe();
  void walk(const TokenTree& tree, const Lengths& characters);

  std::shared_ptr<const Grammar> grammar_;
  std::vector<int32_t> stop_ids_;
  Recognizer recognizer_;
  Mask mask_;
  std::vector<Text> texts_;
};

}  // namespace isotone::grammar
