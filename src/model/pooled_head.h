// What follows pooling in an embedder or a cross-encoder. It sees one vector a text, so it runs on
// the host, in one fixed order.
#pragma once

#include <variant>
#include <vector>

#include "program/operation.h"
#include "tensor/matrix.h"

namespace isotone {

class PooledHead {
 public:
  struct Product {
    std::vector<float> weight;
    std::vector<float> bias;
    Activation activation = Activation::identity;
  };
  struct UnitLength {};
  using Stage = std::variant<Product, UnitLength>;

  explicit PooledHead(int width) : width_(width) {}

  // The width of the result so far.
  int width() const { return width_; }
  const std::vector<Stage>& stages() const { return stages_; }

  // Appends activation(weight x vector + bias). `weight` is [outputs, width()], and `bias` is empty
  // or [outputs]. The activation is identity, tanh, sigmoid or relu.
  void add_product(const Matrix& weight, std::vector<float> bias, Activation activation);
  void add_unit_length();
  // Drops the elements after the first `count`. Nothing may be added after it.
  void keep_first(int count);

  std::vector<float> apply(std::vector<float> vector) const;

 private:
  int width_;
  std::vector<Stage> stages_;
};

}  // namespace isotone
