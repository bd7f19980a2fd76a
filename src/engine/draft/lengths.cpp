#include "engine/draft/lengths.h"

#include <algorithm>

namespace isotone {
namespace {

constexpr double kDrafterSaving = 0.25;  // of a plain step, for each token
constexpr int kShortestReply = 16;

}  // namespace

// A guess gives a token if all up to it are right, so the best rows are always the starts of drafts.
double choose_lengths(std::span<Offer> offers, std::span<const double> costs, double overhead) {
  std::vector<double> survivals(offers.size(), 1);
  std::vector<size_t> order;  // whose each row is, the likeliest first
  auto tokens = static_cast<double>(offers.size());
  double best_rate = tokens / (costs[0] + overhead);
  size_t best_rows = 0;
  for (Offer& offer : offers) offer.length = 0;
  while (order.size() + 1 < costs.size()) {
    size_t likeliest = 0;
    double highest = -1;
    for (size_t index = 0; index < offers.size(); ++index) {
      const Offer& offer = offers[index];
      if (offer.length == std::ssize(offer.chances)) continue;
      const double survival = survivals[index] * offer.chances[offer.length];
      if (survival <= highest) continue;
      likeliest = index;
      highest = survival;
    }
    if (highest < 0) break;
    survivals[likeliest] = highest;
    ++offers[likeliest].length;
    order.push_back(likeliest);
    tokens += highest;
    if (const double rate = tokens / (costs[order.size()] + overhead); rate >= best_rate) {
      best_rate = rate;
      best_rows = order.size();
    }
  }
  for (const size_t index : std::span(order).subspan(best_rows)) --offers[index].length;
  return best_rate;
}

// A reply is expected to go on for as long as it has lasted.
bool reading_pays(double steps, int generated, int most) {
  return steps <= kDrafterSaving * std::min(std::max(generated, kShortestReply), most - generated);
}

}  // namespace isotone
