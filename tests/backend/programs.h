// Seeded random programs, and a plain way to run token sequences through them.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "program/executor.h"

namespace isotone::testing {

using Tokens = std::vector<int32_t>;
using Logits = std::vector<float>;  // [position, width]

constexpr int kVocabulary = 75;

// Builds a program from random parts.
class RandomProgram {
 public:
  explicit RandomProgram(uint32_t seed) : random_(seed) {}

  // Quantised blocks are random bytes under sane scales, so every code and sub-scale occurs.
  Matrix matrix(DType type, int rows, int columns, float deviation);
  WeightId weight(DType type, int rows, int columns);
  WeightId vector(int length, float centre);
  ValueId input(int width, float deviation = 1);
  ValueId add(Action action);
  int rotary(int pairs, Rotary::Pairing pairing);
  // Stores random keys and values, and attends to them.
  ValueId attention(int heads, CacheLayer layer, int window);
  Program finish(ValueId result);

  Program& program() { return program_; }

 private:
  std::mt19937 random_;
  Program program_;
};

// A small decoder with a tied head whose matrices all have one type.
Program random_decoder(DType type, uint32_t seed);

// Adapts every product but each `skip`-th.
std::shared_ptr<const BoundAdapter> random_adapter(const Program& program, int rank, int skip);

Tokens random_tokens(int count, uint32_t seed);

// Runs the sequences together, each step taking up to `chunk` tokens of each, in scattered blocks.
// Sequence i has state slot i, and adapters[i] if there are any.
std::vector<Logits> run_batch(Executor& executor, const Program& program,
                              const std::vector<Tokens>& sequences, int chunk,
                              const std::vector<std::vector<WeightedAdapter>>& adapters = {});
Logits run_alone(Executor& executor, const Program& program, const Tokens& tokens, int chunk = 512);
Logits run_reference(const Program& program, const Tokens& tokens, const ExecutorOptions& options = {});

// The largest |found - expected| / |expected| among the rows; NaN if any value is.
double relative_error(const Logits& found, const Logits& expected, size_t rows);
bool same_bits(const Logits& a, const Logits& b);

}  // namespace isotone::testing
