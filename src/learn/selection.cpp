#include "learn/selection.h"

#include <algorithm>
#include <map>

namespace isotone::learn {
namespace {

// A long queue is learned in parts, so that versions come soon and a restart loses little.
constexpr int kRoundExamples = 512;

int questions_needed(const Selection& selection, const Head& head, int next_question) {
  auto held_out = std::ssize(selection.fresh.held_out);
  auto training = std::ssize(selection.fresh.training);
  int needed = 0;
  for (; held_out < kFewestHeldOut || training < kFewestHeldOut * (kHoldOneIn - 1); ++needed)
    ++(is_held_out(next_question + needed) ? held_out : training);
  if (!head.refused) return needed;

  // Asking the same held-out examples again and again would let chance through the gate.
  int seen = 0;
  int unseen = 0;
  for (const std::vector<int>* side : {&selection.fresh.training, &selection.fresh.held_out}) {
    for (const int example : *side) ++(example < head.refused_end ? seen : unseen);
  }
  return std::max(needed, std::max(kHoldOneIn, seen / 4) - unseen);
}

bool contains(const Ranges& ranges, int example) {
  return std::ranges::any_of(ranges,
                             [&](auto range) { return example >= range.first && example < range.second; });
}

// For each question, the example that last changed its answer.
class LatestAnswers {
 public:
  explicit LatestAnswers(std::span<const ExampleKey> examples) : examples_(examples) {}

  bool has(int question) const { return latest_.contains(question); }
  void forget(int question) { latest_.erase(question); }

  void add(int example) {
    int& known = latest_.try_emplace(examples_[example].question, example).first->second;
    if (examples_[known].content != examples_[example].content) known = example;
  }

  // Those from example `first` on.
  Side side(int first) const {
    Side side;
    for (const auto& [question, example] : latest_) {
      if (example >= first) (is_held_out(question) ? side.held_out : side.training).push_back(example);
    }
    std::ranges::sort(side.training);
    std::ranges::sort(side.held_out);
    return side;
  }

 private:
  std::span<const ExampleKey> examples_;
  std::map<int, int> latest_;
};

Selection select_until(int end, std::span<const ExampleKey> examples, const Head& head,
                       const Ranges& learned) {
  LatestAnswers answers(examples);
  for (int example = head.first_new; example < end; ++example) {
    // Repeating an answer that has been learned adds nothing.
    int earlier = answers.has(examples[example].question) ? -1 : examples[example].previous;
    while (earlier >= 0 && !contains(learned, earlier)) earlier = examples[earlier].previous;
    if (earlier >= 0) answers.add(earlier);
    answers.add(example);
  }
  Selection selection{.fresh = answers.side(head.first_new), .end = end};
  int questions = 0;
  for (const ExampleKey& example : examples) questions = std::max(questions, example.question + 1);
  selection.needed = questions_needed(selection, head, questions);
  return selection;
}

}  // namespace

bool is_held_out(int question) {
  uint64_t mixed = static_cast<uint64_t>(question / kHoldOneIn + 1) * 0x9E3779B97F4A7C15U;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9U;
  return static_cast<int>((mixed >> 32) % kHoldOneIn) == question % kHoldOneIn;
}

Selection select_fresh(std::span<const ExampleKey> examples, const Head& head, const Ranges& learned) {
  const int part = std::max(head.first_new, head.refused_end) + kRoundExamples;
  if (part + kRoundExamples / 2 < head.examples) {
    Selection selection = select_until(part, examples, head, learned);
    if (selection.needed == 0) return selection;
  }
  return select_until(head.examples, examples, head, learned);
}

Selection select_examples(std::span<const ExampleKey> examples, const Head& head, const Ranges& learned) {
  Selection selection = select_fresh(examples, head, learned);
  LatestAnswers answers(examples);
  for (const auto& [first, last] : learned) {
    for (int example = first; example < std::min(last, selection.end); ++example) answers.add(example);
  }
  for (const std::vector<int>* side : {&selection.fresh.training, &selection.fresh.held_out}) {
    for (const int example : *side) answers.forget(examples[example].question);
  }
  selection.learned = answers.side(0);
  return selection;
}

}  // namespace isotone::learn
