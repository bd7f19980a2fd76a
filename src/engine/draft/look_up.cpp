#include "engine/draft/look_up.h"

#include "grammar/vocabulary.h"

namespace isotone {
namespace {

constexpr size_t kMostForcedBytes = 24;

struct Candidate {
  int32_t id = -1;
  GuessKind kind;
};

// The longest token that `bytes` begins with, or -1. Of equal ones the later is no byte fallback.
int32_t longest_token(const grammar::TokenTree& tree, std::string_view bytes) {
  int32_t id = -1;
  uint32_t node = 0;
  uint32_t end = tree.size();
  for (const char byte : bytes) {
    while (node < end && tree[node].byte != static_cast<uint8_t>(byte)) node = tree[node].end;
    if (node == end) break;
    if (!tree.tokens_at(node).empty()) id = tree.tokens_at(node).back().id;
    end = tree[node++].end;
  }
  return id;
}

// Advances the matcher over the result, unless that is no token.
Candidate fit_to_grammar(grammar::Matcher& matcher, const grammar::Vocabulary& vocabulary, Candidate found) {
  const std::string bytes = matcher.forced_bytes(kMostForcedBytes);
  const int32_t forced = longest_token(vocabulary.tree(), bytes);
  const auto size_of = [&](int32_t id) {
    return id < 0 || id >= vocabulary.tokenizer().size() ? 0 : vocabulary.tokenizer().bytes(id).size();
  };
  if (size_of(found.id) > 0 && size_of(found.id) >= size_of(forced) && matcher.advance(found.id))
    return forced < 0 ? found : Candidate{found.id, GuessKind::of_forced(true)};
  if (!matcher.advance(forced)) return {};
  return {forced, GuessKind::of_forced(size_of(forced) < bytes.size())};
}

}  // namespace

void catch_up(Draft& draft, std::span<const int32_t> tokens, Odds& odds) {
  size_t place = draft.known();
  for (const Guess& guess : draft.guesses) {
    if (place == tokens.size()) break;
    const bool right = draft.text[place] == tokens[place];
    odds.learn(guess.kind, right, draft.leaning);
    // The leaning has had its lesson.
    if (Leaning same = draft.leaning; guess.kind.source == GuessKind::drafter)
      odds.learn(GuessKind::of_unmade(), right, same);
    if (!right) break;
    ++place;
  }
  draft.cut(0);
  draft.text.insert(draft.text.end(), tokens.begin() + draft.known(), tokens.end());
  draft.index.extend(draft.text);
}

void look_up(Job& job, const Odds& odds, int most, float least_chance) {
  Draft& draft = job.draft;
  std::optional<grammar::Matcher> matcher = matcher_after_draft(job);
  while (draft.size() < most && draft.chance() >= least_chance) {
    const Continuation match = draft.index.find(draft.text);
    Candidate next{match.id, GuessKind::of_match(match)};
    if (matcher) next = fit_to_grammar(*matcher, *job.request.grammar->vocabulary, next);
    // Nothing follows a stop token, so its row would be of no use.
    if (next.id < 0 || job.is_stop(next.id)) return;
    draft.add(next.id, next.kind, odds);
  }
}

std::optional<grammar::Matcher> matcher_after_draft(const Job& job) {
  std::optional<grammar::Matcher> matcher = job.picker.matcher;
  for (const int32_t id : job.draft.ids()) {
    if (matcher) matcher->advance(id);
  }
  return matcher;
}

}  // namespace isotone
