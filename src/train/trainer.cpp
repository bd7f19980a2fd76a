#include <utility>

#include "train/token_trainer.h"

namespace isotone {

using training::TokenSequence;

struct Trainer::State : training::TokenTrainer {
  using TokenTrainer::TokenTrainer;

  // `ends` gets the number of sequences up to the end of each example.
  std::vector<TokenSequence> tokenize_all(std::span<const Example> examples,
                                          std::vector<size_t>& ends) const {
    std::vector<TokenSequence> sequences;
    for (const Example& example : examples) {
      for (TokenSequence& sequence : tokenize(example)) sequences.push_back(std::move(sequence));
      ends.push_back(sequences.size());
    }
    return sequences;
  }
};

Trainer::Trainer(const Model& model, TrainerOptions options)
    : state_(std::make_unique<State>(model, std::move(options))) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::check(const Example& example) const { state_->tokenize(example); }

Loss Trainer::accumulate(std::span<const Example> examples) {
  std::vector<size_t> ends;
  return state_->accumulate(state_->tokenize_all(examples, ends));
}

double Trainer::step(double rate_scale) { return state_->step(rate_scale); }

std::vector<Loss> Trainer::evaluate(std::span<const Example> examples, const Adapter* adapter) {
  std::vector<size_t> ends;
  const std::vector<Loss> by_sequence = state_->evaluate(state_->tokenize_all(examples, ends), adapter);
  std::vector<Loss> losses;
  for (size_t first = 0; const size_t end : ends) {
    losses.push_back(training::total_of(std::span(by_sequence).subspan(first, end - first)));
    first = end;
  }
  return losses;
}

Adapter Trainer::adapter() const { return state_->parameters().adapter(); }

}  // namespace isotone
