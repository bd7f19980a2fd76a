// A file of examples as tokens, split into those to learn and those to hold out.
#pragma once

#include <string>
#include <vector>

#include "train/token_trainer.h"

namespace isotone::training {

using TokenExample = std::vector<TokenSequence>;

struct DataSet {
  std::vector<TokenExample> learned;
  std::vector<TokenExample> held_out;
  bool has_messages = false;
  std::string digest;  // of the tokens, so the file's spelling does not count
};

// Throws, naming the line, at the first example that cannot be learned. Copies of an example stay together.
DataSet read_data_set(const std::string& path, const TokenTrainer& trainer);

}  // namespace isotone::training
