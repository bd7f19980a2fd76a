// Where an adapter's matrices go in a program. An adapter has the names and the row order of PEFT or of
// GGUF, whichever format the model came from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/load.h"
#include "program/low_rank.h"

namespace isotone {

class Adapter;

// A linear module of the base model, as an adapter sees it.
struct AdapterModule {
  // A module that fuses several projections has a weight for each.
  struct Piece {
    WeightId weight = kNone;
    std::vector<int32_t> rows;  // row i of the weight is row rows[i] of the module
  };

  std::vector<std::string> names;  // the usual one first, such as model.layers.3.self_attn.q_proj
  int layer = -1;                  // -1 outside the layers
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Piece> pieces;
};

// Holds no weights, and is safe from many threads.
class AdapterTargets {
 public:
  // `name` is the model's, as the user gave it.
  AdapterTargets(const Checkpoint& checkpoint, const LoadedModel& model, std::string name);

  // In the program's order, the head included.
  std::vector<AdapterModule> peft_modules() const { return modules(/*gguf=*/false); }
  // Throws, naming both, if the adapter was made for another model.
  BoundAdapter bind(const Adapter& adapter) const;
  // The model's hub name if that is known, and otherwise its path.
  const std::string& base_name() const { return name_; }

 private:
  struct Site {
    std::string part;  // "query"
    int layer = -1;
    WeightId weight = kNone;
    int64_t rows = 0;
    int64_t columns = 0;
    int head_dim = 0;  // of its layer's attention
  };

  std::vector<AdapterModule> modules(bool gguf) const;

  std::string name_;
  std::string family_;
  bool gguf_ = false;
  bool multimodal_ = false;
  bool from_hub_ = false;
  size_t weights_ = 0;
  std::vector<Site> sites_;
};

}  // namespace isotone
