// How many of each sequence's guesses a step should verify.
#pragma once

#include <span>
#include <vector>

namespace isotone {

struct Offer {
  std::vector<float> chances;  // of each guess, if those before it are right
  int length = 0;              // how many to verify
};

// Sets the lengths that give the most tokens for the time, and returns that rate. There is an offer for
// every sequence of the step. `costs` has the time of the step by its drafted rows, as many as there is room
// for, and `overhead` is time that is spent anyway.
double choose_lengths(std::span<Offer> offers, std::span<const double> costs, double overhead);

// Whether a drafter should read a text first, which takes as long as so many plain `steps`, for a reply that
// has `generated` of at most `most` tokens.
bool reading_pays(double steps, int generated, int most);

}  // namespace isotone
