// Which type --quantize gives each matrix. The mixes follow llama-quantize's.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"

namespace isotone {

// Where a matrix sits in the model.
struct MatrixPlace {
  std::string_view part;  // "value", "down", ...; "head" for an embedding that is also the head
  int layer = 0;
  int layers = 1;
  int heads_per_kv_head = 1;
  int experts = 0;  // in the layer
};

class Quantizer {
 public:
  // `name` is one of quantize_names(), in either case, or empty to keep the stored types.
  explicit Quantizer(std::string_view name);

  // Always a type whose blocks divide `columns`.
  DType choose(const MatrixPlace& place, DType stored, int64_t columns) const;

  struct Mix;

 private:
  const Mix* mix_ = nullptr;
};

}  // namespace isotone
