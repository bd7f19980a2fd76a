#include "grammar/compiler.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "base/fail.h"
#include "grammar/budget.h"
#include "grammar/expression_node.h"
#include "grammar/matcher.h"
#include "grammar/recent.h"
#include "grammar/vocabulary.h"

namespace isotone::grammar {
namespace {

constexpr size_t kSchemaCacheBytes = 32 << 20;

}  // namespace

struct Compiler::State {
  explicit State(Tokenizer given) : tokenizer(std::move(given)) {}

  Tokenizer tokenizer;
  Recent<std::string, Schema> schemas{kSchemaCacheBytes};
  std::mutex vocabulary_mutex;
  std::shared_ptr<const Vocabulary> vocabulary;  // made at first use
};

Compiler::Compiler(Tokenizer tokenizer) : state_(std::make_shared<State>(std::move(tokenizer))) {}

Schema Compiler::schema(std::string_view text, std::string_view source, SharedBudget* shared) const {
  // The source is part of the key, because a schema names it in later errors.
  const std::string key = fmt::format("{}:{}{}", source.size(), source, text);
  bool remembered = true;
  Schema found = state_->schemas.get(key, [&] {
    remembered = false;
    const Schema schema = Schema::parse(text, source, shared);
    return std::pair(schema, key.size() + schema.memory_bytes());
  });
  if (remembered) Budget(source, shared).spend(found.work());
  return found;
}

std::shared_ptr<const Grammar> Compiler::compile(const Expression& root,
                                                 std::span<const int32_t> markers) const {
  Grammar grammar{.owner = root, .machine = flatten(*root), .markers = {markers.begin(), markers.end()}};
  for (const Machine::State& state : grammar.machine.states) {
    for (const Edge& edge : state.edges) {
      if (edge.token >= 0) grammar.markers.push_back(edge.token);
    }
  }
  std::sort(grammar.markers.begin(), grammar.markers.end());
  grammar.markers.erase(std::unique(grammar.markers.begin(), grammar.markers.end()), grammar.markers.end());
  for (const int32_t id : grammar.markers) {
    if (id < 0 || id >= state_->tokenizer.size())
      fail("a grammar names the token {}, which the tokenizer lacks", id);
  }
  const std::lock_guard lock(state_->vocabulary_mutex);
  if (!state_->vocabulary) state_->vocabulary = std::make_shared<const Vocabulary>(state_->tokenizer);
  grammar.vocabulary = state_->vocabulary;
  return std::make_shared<const Grammar>(std::move(grammar));
}

}  // namespace isotone::grammar
