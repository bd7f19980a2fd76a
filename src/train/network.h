// Runs a program's tape over batches: the losses, and the gradients of the corrections that are trained.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "isotone/training.h"
#include "system/pages.h"
#include "train/projection.h"
#include "train/row_operations.h"
#include "train/tape.h"

namespace isotone::training {

struct NetworkOptions {
  bool exact = false;                            // f32 products throughout
  bool releases = false;                         // each weight's file pages after use
  int64_t recompute_above = int64_t{512} << 20;  // bytes of values kept for the way back
  // Told all that the network is about to hold, whenever that grows. It throws if that is too much.
  std::function<void(int64_t bytes)> reserve;
};

class Network {
 public:
  // Both must outlive it. Throws for a program that cannot be trained.
  Network(const Program& program, Workers& workers, NetworkOptions options);

  // The loss of each sequence, which does not depend on the others.
  std::vector<Loss> run(std::span<const TokenSequence> sequences, const Corrections& corrections);
  // Of all passes so far.
  int64_t rows_computed() const { return rows_computed_; }

 private:
  const Tape& tape_for(const Corrections& corrections, bool recompute);
  const Tape& make_room(const Batch& batch, const Corrections& corrections);
  void reserve(const Batch& batch, const Tape& tape, const Corrections& corrections);
  Operands locate(const Tape& tape, const Instruction& instruction, const Batch& batch) const;
  std::vector<double> run_pass(const Batch& batch, const Corrections& corrections);
  Projection projection_of(const Operation& operation, const Corrections& corrections);
  const float* vector(WeightId weight) const { return weight == kNone ? nullptr : vectors_[weight].data(); }

  const Program& program_;
  Workers& workers_;
  NetworkOptions options_;
  int head_;
  std::map<WeightId, FrozenMatrix> matrices_;
  std::vector<std::vector<float>> vectors_;  // by WeightId
  int64_t fixed_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t reserved_bytes_ = 0;
  Pages arena_;
  std::vector<int> tape_key_;
  std::array<std::optional<Tape>, 2> tapes_;  // for that key: without and with recomputing
  int64_t rows_computed_ = 0;
};

}  // namespace isotone::training
