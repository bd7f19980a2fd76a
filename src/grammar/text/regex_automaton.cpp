// From a parsed pattern to a graph of its positions, and from sets of those to an automaton.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "grammar/text/regex.h"
#include "grammar/text/text_sets.h"

namespace isotone::grammar {
namespace {

using Kind = Regex::Kind;

class Graph {
 public:
  Graph(const Regex& regex, Budget& budget) : budget_(budget) {
    add({.kind = Kind::sequence});  // kMatched
    entry_ = build(regex, kMatched);
    split_alphabet();
  }

  TextSet automaton() {
    std::vector<DraftState> draft;
    // The start is apart from every other state, because ^ holds only there.
    std::vector<const Positions*> states = {nullptr};
    const Positions start = reach({entry_}, true, false);
    std::map<Positions, int32_t> numbers;
    std::vector<int32_t> targets(class_count_);
    while (draft.size() < states.size()) {
      const bool first = draft.empty();
      const Positions& positions = first ? start : *states[draft.size()];
      for (size_t group = 0; group < class_count_; ++group) {
        const auto [found, added] = numbers.try_emplace(after(positions, group), states.size());
        if (added) {
          check_room_for_state(states.size(), budget_);
          states.push_back(&found->first);
        }
        targets[group] = found->second;
      }
      DraftState& state = draft.emplace_back();
      state.accepts = reach(positions, first, true) == Positions{kMatched};
      budget_.spend(2 * intervals_.size());
      for (const auto& [first_character, group] : intervals_) state.add(first_character, targets[group]);
    }
    return std::make_shared<const Automaton>(std::move(draft), budget_);
  }

 private:
  using Positions = std::vector<uint32_t>;
  static constexpr uint32_t kMatched = 0;

  // A choice goes on to both `next` and `other`.
  struct Position {
    Kind kind = Kind::choice;
    uint32_t next = 0;
    uint32_t other = 0;  // for characters, the number of the set
  };

  uint32_t add(Position position) {
    budget_.spend(10);
    positions_.push_back(position);
    return static_cast<uint32_t>(positions_.size() - 1);
  }

  // Returns the position from which `regex` leads to `next`.
  uint32_t build(const Regex& regex, uint32_t next) {
    budget_.spend(1 + regex.characters.size());
    switch (regex.kind) {
      case Kind::characters:
        return add({regex.kind, next, sets_.try_emplace(regex.characters, sets_.size()).first->second});
      case Kind::start:
      case Kind::end:
        return add({regex.kind, next});
      case Kind::sequence:
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) next = build(*part, next);
        return next;
      case Kind::choice: {
        uint32_t entry = build(regex.parts[0], next);
        for (const Regex& part : std::span(regex.parts).subspan(1))
          entry = add({Kind::choice, entry, build(part, next)});
        return entry;
      }
      case Kind::repeat:
        return build_repeat(regex, next);
      default:
        budget_.refuse("a lookahead in a pattern can be enforced only right after the opening ^");
    }
  }

  uint32_t build_repeat(const Regex& regex, uint32_t next) {
    uint32_t entry = next;
    if (regex.most == kUnbounded) {
      entry = add({Kind::choice, next});
      const uint32_t body = build(regex.parts[0], entry);
      positions_[entry].other = body;
    } else {
      for (uint32_t count = regex.least; count < regex.most; ++count) {
        entry = add({Kind::choice, next, build(regex.parts[0], entry)});
      }
    }
    for (uint32_t count = 0; count < regex.least; ++count) entry = build(regex.parts[0], entry);
    return entry;
  }

  // Characters that no set tells apart form one class.
  void split_alphabet() {
    std::map<char32_t, std::vector<uint32_t>> changes = {{0, {}}};
    for (const auto& [set, number] : sets_) {
      for (const auto& [first, last] : set) {
        changes[first].push_back(number);
        changes[last + 1].push_back(number);
      }
    }
    std::vector<bool> inside(sets_.size());
    std::map<std::vector<bool>, size_t> classes;
    for (const auto& [character, numbers] : changes) {
      budget_.spend(20 + sets_.size());
      for (const uint32_t number : numbers) inside[number] = !inside[number];
      const auto [found, added] = classes.try_emplace(inside, classes.size());
      if (added) membership_.push_back(inside);
      intervals_.emplace_back(character, found->second);
    }
    class_count_ = classes.size();
    visits_.resize(positions_.size());
  }

  // A match may begin anywhere, and once there is one the rest of the text is free.
  Positions after(const Positions& positions, size_t group) {
    budget_.spend(15 + positions.size());
    Positions moved = {entry_};
    for (const uint32_t index : positions) {
      const Position& position = positions_[index];
      if (index == kMatched) return {kMatched};
      if (position.kind == Kind::characters && membership_[group][position.other])
        moved.push_back(position.next);
    }
    return reach(std::move(moved), false, false);
  }

  // The positions that wait for a character or for the end, or else kMatched alone.
  Positions reach(Positions pending, bool at_start, bool at_end) {
    ++visit_;
    Positions result;
    while (!pending.empty()) {
      const uint32_t index = pending.back();
      pending.pop_back();
      if (index == kMatched) return {kMatched};
      if (std::exchange(visits_[index], visit_) == visit_) continue;
      budget_.spend(2);
      const Position& position = positions_[index];
      if (position.kind == Kind::choice) {
        pending.insert(pending.end(), {position.next, position.other});
      } else if ((position.kind == Kind::start && at_start) || (position.kind == Kind::end && at_end)) {
        pending.push_back(position.next);
      } else if (position.kind != Kind::start) {
        result.push_back(index);
      }
    }
    std::sort(result.begin(), result.end());
    return result;
  }

  Budget& budget_;
  std::vector<Position> positions_;
  uint32_t entry_ = 0;
  std::map<CharacterSet, uint32_t> sets_;
  std::vector<std::pair<char32_t, size_t>> intervals_;  // where each begins, and its class
  std::vector<std::vector<bool>> membership_;           // [class][set]
  size_t class_count_ = 0;
  std::vector<uint32_t> visits_;
  uint32_t visit_ = 0;
};

}  // namespace

Lengths take_lengths(Regex& regex) {
  std::vector<Regex>& parts = regex.parts[0].parts;
  if (regex.parts.size() > 1 || parts.empty() || parts[0].kind != Kind::start ||
      parts.back().kind != Kind::end)
    return {};
  uint64_t fixed = 0;
  Regex* varying = nullptr;
  for (Regex& part : parts) {
    const bool repeats = part.kind == Kind::repeat && part.parts[0].kind == Kind::characters;
    if (repeats && part.least != part.most && varying == nullptr) {
      varying = &part;
    } else if (part.kind == Kind::characters || (repeats && part.least == part.most)) {
      fixed += repeats ? part.least : 1;
    } else if (part.kind == Kind::repeat || part.kind == Kind::sequence) {
      return {};
    }
  }
  if (varying == nullptr || varying->most == kUnbounded || fixed > kMaxAutomatonStates) return {};
  return {static_cast<uint32_t>(fixed + std::exchange(varying->least, 0)),
          static_cast<uint32_t>(fixed + std::exchange(varying->most, kUnbounded))};
}

TextSet texts_matching(Regex regex, Budget& budget) {
  TextSet result = any_text();
  // A lookahead at the start is one more condition on the whole text.
  std::vector<Regex>& parts = regex.parts[0].parts;
  const bool anchored = regex.parts.size() == 1 && !parts.empty() && parts[0].kind == Kind::start;
  for (size_t index = 1; anchored && index < parts.size(); ++index) {
    const Kind kind = parts[index].kind;
    if (kind != Kind::lookahead && kind != Kind::negative_lookahead) break;
    Regex condition = std::exchange(parts[index], {});
    condition.kind = Kind::sequence;
    condition.parts.insert(condition.parts.begin(), Regex{.kind = Kind::start});
    const TextSet set = Graph(condition, budget).automaton();
    result = both(result, kind == Kind::lookahead ? set : complement(set, budget), budget);
  }
  return both(result, Graph(regex, budget).automaton(), budget);
}

TextSet built_in_texts(std::string_view pattern) {
  Budget budget("a built-in pattern");
  return texts_matching(parse_regex(fmt::format("^(?:{})$", pattern), budget), budget);
}

}  // namespace isotone::grammar
