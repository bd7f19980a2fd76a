#include "program/routing.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace isotone {

void route(const Routing& routing, std::span<const float> logits, const float* selection_bias,
           const float* expert_scales, float* scratch, ExpertChoice* choices) {
  const auto count = static_cast<int>(logits.size());
  float* scores = scratch;
  float* ranks = scratch + count;
  const bool softmax = routing.scoring == Routing::Scoring::softmax;
  const double highest = *std::max_element(logits.begin(), logits.end());
  // Rounding from double hides the last-bit differences between maths libraries.
  float total = 0;
  for (int i = 0; i < count; ++i) {
    scores[i] =
        static_cast<float>(softmax ? std::exp(logits[i] - highest) : 1 / (1 + std::exp(-double{logits[i]})));
    total += scores[i];
  }
  const bool spoiled = std::isnan(total);
  for (int i = 0; i < count; ++i) {
    if (softmax) scores[i] /= total;
    // Without a bias the logits give the same order, and do not round to ties.
    const float rank = selection_bias == nullptr ? logits[i] : scores[i] + selection_bias[i];
    ranks[i] = rank > std::numeric_limits<float>::lowest() ? rank : std::numeric_limits<float>::lowest();
  }
  for (int k = 0; k < routing.active; ++k) {
    float* best = std::max_element(ranks, ranks + count);
    choices[k] = {.expert = static_cast<int>(best - ranks), .weight = spoiled ? total : scores[best - ranks]};
    *best = -std::numeric_limits<float>::infinity();
  }
  const std::span<ExpertChoice> chosen(choices, routing.active);
  std::sort(chosen.begin(), chosen.end(), [](ExpertChoice a, ExpertChoice b) { return a.expert < b.expert; });
  float sum = 0;
  for (const ExpertChoice& choice : chosen) sum += choice.weight;
  for (ExpertChoice& choice : chosen) {
    if (routing.normalise) choice.weight /= sum + routing.epsilon;
    choice.weight *= routing.scale * (expert_scales == nullptr ? 1 : expert_scales[choice.expert]);
  }
}

}  // namespace isotone
