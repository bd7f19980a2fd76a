// Examples' tokens as the rows of one pass. Sequences that begin alike, as with one system prompt, share
// those rows in both directions, which leaves their gradients as they would be apart.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isotone::training {

struct TokenSequence {
  std::vector<int32_t> ids;
  std::vector<int32_t> learned;  // the positions whose tokens count in the loss: rising, from 1, never none
};

struct Batch {
  // A sequence's row for each of its positions. From `first_own` on they are its own, and consecutive.
  struct Strand {
    std::vector<int32_t> rows;
    int first_own = 0;
    int64_t earlier_positions = 0;  // of the strands before it
  };
  struct Output {
    int32_t row = 0;
    int32_t target = 0;  // the token that follows
    int strand = 0;
  };

  std::vector<int32_t> tokens;  // by row
  std::vector<int32_t> positions;
  std::vector<Strand> strands;
  std::vector<Output> outputs;
  int64_t strand_positions = 0;

  int rows() const { return static_cast<int>(tokens.size()); }
};

// Takes as many leading sequences as suit one pass, and at least one. That depends on nothing but them.
Batch take_batch(std::span<const TokenSequence> sequences);

}  // namespace isotone::training
