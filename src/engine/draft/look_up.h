// Guesses that need no model: what a grammar forces, and what followed the same tokens before.
#pragma once

#include <optional>

#include "engine/job.h"

namespace isotone {

// Learns from the tokens that the job has gained since its last guesses, and forgets those guesses.
void catch_up(Draft& draft, std::span<const int32_t> tokens, Odds& odds);

// Adds guesses until there are `most`, or the chance that all are right is under `least_chance`.
void look_up(Job& job, const Odds& odds, int most, float least_chance);

// The job's place in its grammar, if it has one, after its guesses.
std::optional<grammar::Matcher> matcher_after_draft(const Job& job);

}  // namespace isotone
