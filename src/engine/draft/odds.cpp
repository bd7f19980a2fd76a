#include "engine/draft/odds.h"

#include <algorithm>
#include <cmath>

namespace isotone {
namespace {

// A match's evidence is its length, by these bounds, and how far its occurrences agree.
constexpr std::array kLengthBounds{1, 2, 3, 4, 6, 9, 15, 31};
enum Agreement { divided, mostly, single, unanimous };
constexpr int kAgreements = 4;

// The starting log odds, fitted to chat replies. Those of a match are the sum of two terms.
constexpr std::array kByLength{-1.7F, -0.8F, -0.1F, 0.4F, 0.9F, 1.4F, 2.0F, 2.7F, 3.8F};
constexpr std::array kByAgreement{-0.6F, 0.2F, 0.0F, 1.0F};
constexpr std::array kByForce{-0.5F, 2.0F};

constexpr std::array kProbabilityBounds{0.1F, 0.25F, 0.45F, 0.7F, 0.9F};
constexpr std::array kByProbability{0.6F, -1.4F, -0.7F, 0.0F, 0.8F, 1.7F, 3.0F};  // the first is of_unmade()

constexpr float kSharedRate = 0.05F;
constexpr float kOwnRate = 0.1F;

template <class Bounds>
int class_of(const Bounds& bounds, typename Bounds::value_type value) {
  return static_cast<int>(std::lower_bound(bounds.begin(), bounds.end(), value) - bounds.begin());
}

}  // namespace

GuessKind GuessKind::of_match(const Continuation& match) {
  Agreement agreement = match.votes > 1 ? unanimous : single;
  if (match.rivals > 0) agreement = match.votes > match.rivals ? mostly : divided;
  return {look_up, class_of(kLengthBounds, match.length) * kAgreements + agreement};
}

GuessKind GuessKind::of_suggestion(float probability) {
  return {drafter, 1 + class_of(kProbabilityBounds, probability)};
}

Odds::Odds() {
  static_assert(kByLength.size() * kAgreements == kMostEvidence);
  for (int evidence = 0; evidence < kMostEvidence; ++evidence) {
    log_odds_[GuessKind::look_up][evidence] =
        kByLength[evidence / kAgreements] + kByAgreement[evidence % kAgreements];
  }
  std::copy(kByForce.begin(), kByForce.end(), log_odds_[GuessKind::grammar].begin());
  std::copy(kByProbability.begin(), kByProbability.end(), log_odds_[GuessKind::drafter].begin());
}

float Odds::chance(GuessKind kind, const Leaning& leaning) const {
  return 1 / (1 + std::exp(-log_odds_[kind.source][kind.evidence] - leaning[kind.source]));
}

// A step of logistic regression.
void Odds::learn(GuessKind kind, bool right, Leaning& leaning) {
  const float error = (right ? 1.0F : 0.0F) - chance(kind, leaning);
  log_odds_[kind.source][kind.evidence] += kSharedRate * error;
  leaning[kind.source] += kOwnRate * error;
}

}  // namespace isotone
