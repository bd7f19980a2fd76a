// A model as backends see it: a flat list of operations over values and weights. Every value is
// written once, before it is read. Only the number of rows is left open.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "program/operation.h"
#include "tensor/matrix.h"

namespace isotone {

enum class Role { embedding, position, head, norm, matmul, router, expert, convolution };

std::string_view role_name(Role role);

// A tied head is the embedding's weight, used by two operations. A bias has its owner's role.
struct Weight {
  std::string name;
  Role role = Role::matmul;
  Matrix matrix;
};

// A value has a row for each token of the step or, after SelectOutputs, for each wanted output.
enum class Rows { tokens, outputs };

struct Value {
  std::string name;
  int width = 0;
  Rows rows = Rows::tokens;
};

// A rotary encoding. At position p, pair i turns by the f32 product p * frequencies[i], and its
// cosine and sine are multiplied by `magnitude`.
struct Rotary {
  enum class Pairing {
    halves,    // pair i is elements i and i + frequencies.size()
    adjacent,  // pair i is elements 2i and 2i + 1
  };
  Pairing pairing = Pairing::halves;
  std::vector<float> frequencies;
  float magnitude = 1;

  bool operator==(const Rotary&) const = default;
  // Fills frequencies.size() entries of each.
  void factors(int position, float* cosines, float* sines) const;
};

struct CacheLayer {
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;  // if above zero, no attention reads further back, so old blocks can be given up
};

// What a recurrent operation carries from one step of a sequence to the next.
struct StateLayer {
  int64_t floats = 0;
};

struct Program {
  std::vector<Weight> weights;
  std::vector<Value> values;
  std::vector<Rotary> rotaries;
  std::vector<CacheLayer> cache_layers;
  std::vector<StateLayer> state_layers;
  std::vector<Operation> operations;
  ValueId result = kNone;  // the logits, or an embedder's hidden states; has Rows::outputs

  WeightId add_weight(std::string name, Role role, Matrix matrix);
  // Appends an operation whose `output` is unset, and returns its new value, named `id` (kNone for
  // StoreKv). Throws, naming `id`, when the shapes disagree.
  ValueId add(std::string id, Action action);
};

}  // namespace isotone
