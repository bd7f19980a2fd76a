#include "grammar/text/text_sets.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace isotone::grammar {
namespace {

TextSet finish(std::vector<DraftState> draft, Budget& budget) {
  return std::make_shared<const Automaton>(std::move(draft), budget);
}

DraftState always_to(int32_t target, bool accepts) { return {.ranges = {{0, target}}, .accepts = accepts}; }

// A tree of texts, whose root is the first node.
struct Prefix {
  std::map<char32_t, int32_t> children;
  bool whole = false;
};

template <class Texts>
std::vector<Prefix> prefixes_of(const Texts& texts, Budget& budget) {
  std::vector<Prefix> nodes(1);
  for (const std::string_view text : texts) {
    budget.spend(3 * text.size() + 1);
    int32_t node = 0;
    for (const char32_t c : code_points(text)) {
      const auto [child, added] = nodes[node].children.try_emplace(c, static_cast<int32_t>(nodes.size()));
      node = child->second;
      if (!added) continue;
      check_room_for_state(nodes.size(), budget);
      nodes.emplace_back();
    }
    nodes[node].whole = true;
  }
  return nodes;
}

DraftState branching(const std::map<char32_t, int32_t>& targets, int32_t otherwise, bool accepts) {
  DraftState state = always_to(otherwise, accepts);
  for (const auto& [c, target] : targets) {
    state.add(c, target);
    state.add(c + 1, otherwise);
  }
  return state;
}

}  // namespace

TextSet any_text() {
  static const TextSet kAny = [] {
    Budget budget("");
    return finish({always_to(0, true)}, budget);
  }();
  return kAny;
}

TextSet exactly(std::span<const std::string_view> texts, Budget& budget) {
  std::vector<DraftState> draft;
  for (const Prefix& node : prefixes_of(texts, budget))
    draft.push_back(branching(node.children, kDead, node.whole));
  return finish(std::move(draft), budget);
}

TextSet at_least(uint32_t characters, Budget& budget) {
  check_room_for_state(characters, budget);
  const auto last = static_cast<int32_t>(characters);
  std::vector<DraftState> draft;
  for (int32_t state = 0; state <= last; ++state)
    draft.push_back(always_to(std::min(state + 1, last), state == last));
  return finish(std::move(draft), budget);
}

// A state is the longest ending of the text that begins one of those to avoid.
TextSet avoiding(std::span<const std::string> without, std::string_view terminator, Budget& budget) {
  std::set<std::u32string> banned;
  std::set<char32_t> alphabet;
  const std::u32string ending = code_points(terminator);
  for (const std::string& text : without) banned.insert(code_points(text));
  banned.insert(ending);
  banned.erase(U"");
  std::map<std::u32string, int32_t> numbers = {{U"", 0}};
  for (const std::u32string& text : banned) {
    alphabet.insert(text.begin(), text.end());
    for (size_t size = 1; size < text.size(); ++size) {
      check_room_for_state(numbers.size(), budget);
      budget.spend(size);
      numbers.try_emplace(text.substr(0, size), static_cast<int32_t>(numbers.size()));
    }
  }
  const auto state_of = [&](std::u32string text) {
    budget.spend(text.size() + banned.size());
    for (const std::u32string& one : banned) {
      if (text.ends_with(one)) return kDead;
    }
    while (!numbers.contains(text)) text.erase(0, 1);
    return numbers.at(text);
  };
  std::vector<DraftState> draft(numbers.size());
  for (const auto& [prefix, number] : numbers) {
    std::map<char32_t, int32_t> targets;
    for (const char32_t c : alphabet) targets[c] = state_of(prefix + c);
    draft[number] = branching(targets, 0, ending.empty() || (prefix + ending).find(ending) == prefix.size());
  }
  return finish(std::move(draft), budget);
}

TextSet both(const TextSet& left, const TextSet& right, Budget& budget) {
  if (left->empty() || right == any_text() || left == right) return left;
  if (right->empty() || left == any_text()) return right;
  std::vector<std::pair<int32_t, int32_t>> pairs;
  std::unordered_map<size_t, int32_t> numbers;
  const auto number_of = [&](int32_t one, int32_t other) {
    if (one == kDead || other == kDead) return kDead;
    const auto [found, added] =
        numbers.try_emplace(one * kMaxAutomatonStates + other, static_cast<int32_t>(pairs.size()));
    if (added) {
      check_room_for_state(pairs.size(), budget);
      pairs.emplace_back(one, other);
    }
    return found->second;
  };
  number_of(0, 0);
  std::vector<DraftState> draft;
  while (draft.size() < pairs.size()) {
    const DraftState& one = left->states()[pairs[draft.size()].first];
    const DraftState& other = right->states()[pairs[draft.size()].second];
    budget.spend(2 * (one.ranges.size() + other.ranges.size()));
    DraftState& state = draft.emplace_back();
    state.accepts = one.accepts && other.accepts;
    const auto start = [](const DraftState& of, size_t index) {
      return index < of.ranges.size() ? of.ranges[index].first : kLastCodePoint + 1;
    };
    size_t i = 0;
    size_t j = 0;
    for (char32_t first = 0; first <= kLastCodePoint;) {
      state.add(first, number_of(one.ranges[i].target, other.ranges[j].target));
      first = std::min(start(one, i + 1), start(other, j + 1));
      if (start(one, i + 1) == first) ++i;
      if (start(other, j + 1) == first) ++j;
    }
  }
  return finish(std::move(draft), budget);
}

TextSet complement(const TextSet& set, Budget& budget) {
  std::vector<DraftState> draft = set->states();
  check_room_for_state(draft.size(), budget);
  const auto outside = static_cast<int32_t>(draft.size());
  for (DraftState& state : draft) {
    state.accepts = !state.accepts;
    for (DraftState::Range& range : state.ranges) {
      if (range.target == kDead) range.target = outside;
    }
  }
  draft.push_back(always_to(outside, true));
  return finish(std::move(draft), budget);
}

}  // namespace isotone::grammar
