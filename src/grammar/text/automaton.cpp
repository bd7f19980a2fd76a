#include "grammar/text/automaton.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "text/tokenizer/utf8.h"

namespace isotone::grammar {
namespace {

constexpr char32_t kFirstSurrogate = 0xD800;
constexpr char32_t kAfterSurrogates = 0xE000;

// Calls `visit(first, last, target)` for each range.
template <class Visit>
void each_range(const DraftState& state, const Visit& visit) {
  for (size_t index = 0; index < state.ranges.size(); ++index) {
    const char32_t last =
        index + 1 < state.ranges.size() ? state.ranges[index + 1].first - 1 : kLastCodePoint;
    visit(state.ranges[index].first, last, state.ranges[index].target);
  }
}

DraftState without_surrogates(const DraftState& state) {
  DraftState result{.accepts = state.accepts};
  each_range(state, [&](char32_t first, char32_t last, int32_t target) {
    if (first < kFirstSurrogate) result.add(first, target);
    if (first <= kFirstSurrogate && last >= kFirstSurrogate) result.add(kFirstSurrogate, kDead);
    if (last >= kAfterSurrogates) result.add(std::max(first, kAfterSurrogates), target);
  });
  return result;
}

std::vector<uint32_t> distances_to_acceptance(const std::vector<DraftState>& states) {
  std::vector<std::vector<int32_t>> sources(states.size());
  std::vector<uint32_t> distances(states.size(), kUnbounded);
  std::vector<int32_t> queue;
  for (int32_t state = 0; std::cmp_less(state, states.size()); ++state) {
    for (const DraftState::Range& range : states[state].ranges) {
      if (range.target != kDead) sources[range.target].push_back(state);
    }
    if (!states[state].accepts) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (size_t head = 0; head < queue.size(); ++head) {
    for (const int32_t source : sources[queue[head]]) {
      if (distances[source] != kUnbounded) continue;
      distances[source] = distances[queue[head]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

}  // namespace

void DraftState::add(char32_t first, int32_t target) {
  if (first > kLastCodePoint) return;
  if (!ranges.empty() && ranges.back().first == first) ranges.pop_back();
  if (ranges.empty() || ranges.back().target != target) ranges.push_back({first, target});
}

Automaton::Automaton(std::vector<DraftState> draft, Budget& budget) {
  for (DraftState& state : draft) {
    budget.spend(100 + 3 * state.ranges.size());
    state = without_surrogates(state);
  }
  const std::vector<uint32_t> distances = distances_to_acceptance(draft);
  if (distances[0] == kUnbounded) return;
  std::vector<int32_t> numbers(draft.size(), kDead);
  std::vector<int32_t> kept = {0};
  numbers[0] = 0;
  for (size_t index = 0; index < kept.size(); ++index) {
    DraftState& state = states_.emplace_back();
    state.accepts = draft[kept[index]].accepts;
    for (const auto& [first, target] : draft[kept[index]].ranges) {
      const bool live = target != kDead && distances[target] != kUnbounded;
      if (live && numbers[target] == kDead) {
        numbers[target] = static_cast<int32_t>(kept.size());
        kept.push_back(target);
      }
      state.add(first, live ? numbers[target] : kDead);
    }
    distances_.push_back(distances[kept[index]]);
  }
  lookups_.reserve(states_.size());
  for (int32_t state = 0; std::cmp_less(state, states_.size()); ++state) add_lookup(state);
}

void Automaton::add_lookup(int32_t state) {
  Lookup& lookup = lookups_.emplace_back();
  lookup.beyond_ascii = states_[state].ranges.back().target;
  hash_ = hash_ * 31 + (states_[state].accepts ? 1 : 0);
  each_range(states_[state], [&](char32_t first, char32_t last, int32_t target) {
    for (char32_t c = first; c <= last && c < lookup.ascii.size(); ++c) {
      lookup.ascii[c] = static_cast<int16_t>(target);
      if (target != kDead) lookup.ascii_bits[c / 64] |= uint64_t{1} << (c % 64);
    }
    const bool surrogates = first == kFirstSurrogate && last == kAfterSurrogates - 1;
    if (last >= lookup.ascii.size() && !surrogates && target != lookup.beyond_ascii)
      lookup.beyond_ascii = kMixed;
    hash_ = (hash_ * 31 + first) * 1'000'003 + static_cast<uint32_t>(target);
  });
  memory_bytes_ +=
      sizeof(Lookup) + sizeof(DraftState) + states_[state].ranges.size() * sizeof(DraftState::Range);
}

const DraftState::Range* Automaton::range_at(int32_t state, char32_t code_point) const {
  const std::vector<DraftState::Range>& ranges = states_[state].ranges;
  return &*(std::partition_point(ranges.begin(), ranges.end(),
                                 [&](const DraftState::Range& range) { return range.first <= code_point; }) -
            1);
}

uint32_t Automaton::distance_through(int32_t state, char32_t first, char32_t last) const {
  if (first > last || (first >= kFirstSurrogate && last < kAfterSurrogates)) return kUnbounded;
  const Lookup& lookup = lookups_[state];
  if (first >= lookup.ascii.size() && lookup.beyond_ascii != kMixed) {
    return lookup.beyond_ascii == kDead ? kUnbounded : distances_[lookup.beyond_ascii] + 1;
  }
  const std::vector<DraftState::Range>& ranges = states_[state].ranges;
  uint32_t best = kUnbounded;
  for (size_t index = range_at(state, first) - ranges.data(); index < ranges.size(); ++index) {
    if (ranges[index].first > last) break;
    if (ranges[index].target != kDead) best = std::min(best, distances_[ranges[index].target] + 1);
  }
  return best;
}

bool Automaton::matches(std::string_view text) const {
  int32_t state = empty() ? kDead : 0;
  while (state != kDead && !text.empty()) {
    const Utf8Character character = first_character(text);
    state = next(state, character.code_point);
    text.remove_prefix(character.size);
  }
  return state != kDead && states_[state].accepts;
}

bool Automaton::stretches() const {
  for (int32_t state = 0; std::cmp_less(state, states_.size()); ++state) {
    if (states_[state].accepts && distance_through(state, 0, kLastCodePoint) != 1) return false;
  }
  return true;
}

void check_room_for_state(size_t states, Budget& budget) {
  if (states < kMaxAutomatonStates) return;
  budget.refuse(
      fmt::format("the text's constraints need more than {} states; simplify them, or use maxLength "
                  "in place of a long repetition",
                  kMaxAutomatonStates));
}

std::u32string code_points(std::string_view text) {
  std::u32string result;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    result += character.code_point;
    text.remove_prefix(character.size);
  }
  return result;
}

}  // namespace isotone::grammar
