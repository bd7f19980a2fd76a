#include "train/batch.h"

#include <algorithm>

namespace isotone::training {
namespace {

// Enough rows that reading the weights is a small part of a pass.
constexpr int kPassRows = 384;
constexpr int kRowsBesideLongSequence = 192;
// Attention keeps a gradient for each position of each strand, shared or not.
constexpr int kPositionsPerRow = 4;

// The rows of the longest beginning that the batch has already. A row with an output is never borrowed.
std::vector<int32_t> shared_rows(const Batch& batch, const TokenSequence& sequence) {
  std::span<const int32_t> best;
  const auto limit = sequence.ids.begin() + sequence.learned[0] - 1;
  for (const Batch::Strand& strand : batch.strands) {
    const auto end = std::mismatch(strand.rows.begin(), strand.rows.end(), sequence.ids.begin(), limit,
                                   [&](int32_t row, int32_t id) { return batch.tokens[row] == id; });
    if (end.first - strand.rows.begin() > std::ssize(best)) best = {strand.rows.begin(), end.first};
  }
  return {best.begin(), best.end()};
}

}  // namespace

Batch take_batch(std::span<const TokenSequence> sequences) {
  const int most_rows = std::max(kPassRows, sequences[0].learned.back() + kRowsBesideLongSequence);
  Batch batch;
  for (const TokenSequence& sequence : sequences) {
    const int length = sequence.learned.back();
    Batch::Strand strand{.rows = shared_rows(batch, sequence), .earlier_positions = batch.strand_positions};
    strand.first_own = static_cast<int>(strand.rows.size());
    if (batch.rows() + length - strand.first_own > most_rows ||
        batch.strand_positions + length > kPositionsPerRow * most_rows) {
      break;
    }
    for (int position = strand.first_own; position < length; ++position) {
      strand.rows.push_back(batch.rows());
      batch.tokens.push_back(sequence.ids[position]);
      batch.positions.push_back(position);
    }
    for (const int32_t position : sequence.learned) {
      batch.outputs.push_back({.row = strand.rows[position - 1],
                               .target = sequence.ids[position],
                               .strand = static_cast<int>(batch.strands.size())});
    }
    batch.strands.push_back(std::move(strand));
    batch.strand_positions += length;
  }
  return batch;
}

}  // namespace isotone::training
