// The reference arithmetic of the operations that need more than a line, on plain rows.
#pragma once

#include <span>
#include <vector>

#include "program/low_rank.h"
#include "program/operation.h"

namespace isotone::reference {

using Row = std::vector<float>;

double dot(const float* a, const float* b, int64_t length);
float activate(Activation activation, double x);
double soft_capped(double x, double cap);
float gate(const Experts& op, double gate, double up);

void add_low_rank(const LowRank& low, float weight, const Row& input, Row& output);

// Replaces one head's query by its output. keys[i] and values[i] are the head's part of each
// position that it sees; `sink` may be null.
void attend(const Attention& op, const std::vector<const float*>& keys,
            const std::vector<const float*>& values, const float* sink, std::span<float> head);

// One token of each recurrence. They update `state`, and Convolve's bias and activation come after.
Row convolve(const Row& taps, const Row& input, Row& state);
Row delta_step(const DeltaNet& op, const Row& input, const Row& decays, const Row& write_input, Row& state);

}  // namespace isotone::reference
