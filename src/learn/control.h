// The control of a round: a permutation test of whether held-out answers belong to their questions.
// Shuffled labels lower the held-out loss too, by teaching the form of an answer. But if answers have
// nothing to do with their questions, the true pairing is no better than any other, whatever was learned.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "isotone/adapter_store.h"
#include "isotone/training.h"

namespace isotone::learn {

// Of a group of examples: the loss of each answer after each question, [questions, answers].
using LossTable = std::vector<std::vector<double>>;

// Answers are dealt within each group.
Control permutation_test(std::span<const LossTable> groups);

// The most that Control::chance may be. Few examples cannot reach a lower one.
double allowed_chance(const Control& control);

struct Scorer {
  std::function<bool(const Example& example)> fits;
  std::function<std::vector<Loss>(std::span<const Example> examples)> losses;
};

// Unset if none of the examples has a question.
std::optional<Control> run_control(std::vector<Example> held_out, const Scorer& scorer);

}  // namespace isotone::learn
