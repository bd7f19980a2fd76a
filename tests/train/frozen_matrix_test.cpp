// Products with the base model's weights, forwards and backwards.
#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/cpu.h"
#include "train/frozen_matrix.h"
#include "train/random.h"

namespace isotone::training {
namespace {

struct OwnedGrid {
  OwnedGrid(int width, int rows) : floats(stride_for(width) * rows), grid{floats.data(), width, rows} {}
  std::vector<float> floats;
  Grid grid;
};

// The largest difference from `left` x `right` in double, over the largest element.
double product_error(const Grid& left, const std::vector<float>& right, bool transposed, const Grid& got) {
  double error = 0;
  double largest = 0;
  for (int row = 0; row < got.rows; row += got.rows - 1) {
    for (int column = 0; column < got.width; ++column) {
      const float* weights = &right[transposed ? column : column * left.width];
      const float* inputs = left.row(row);
      double sum = 0;
      for (int i = 0; i < left.width; ++i) sum += double{inputs[i]} * weights[transposed ? i * got.width : i];
      const double difference = std::abs(sum - got.row(row)[column]);
      if (!(difference <= error)) error = std::isnan(difference) ? INFINITY : difference;
      largest = std::max(largest, std::abs(sum));
    }
  }
  return error / largest;
}

TEST(FrozenMatrix, BothProductsMatchPlainSumsInEveryFormatAndKernelSet) {
  constexpr int kTokens = 15;
  Random random(1, 0);
  for (const DTypeInfo& type : kDTypes) {
    const int rows = type.type == DType::bf16 || type.type == DType::q4_0 ? 289 : 17;
    const int columns = type.block_values > 1 ? 2 * type.block_values : 291;
    std::vector<float> weights(rows * columns);
    for (float& weight : weights) weight = random.uniform();
    FrozenMatrix frozen(Matrix::from_floats(rows, columns, weights).converted(type.type));
    const Matrix matrix = Matrix::from_floats(rows, columns, weights).converted(type.type);
    weights = matrix.read_floats(0, rows);
    OwnedGrid input(columns, kTokens);
    OwnedGrid gradient(rows, kTokens);
    for (OwnedGrid* grid : {&input, &gradient}) {
      for (float& value : grid->floats) value = random.uniform();
    }
    for (const std::string& set : usable_cpu_kernel_sets()) {
      SCOPED_TRACE(std::string(type.name) + " " + set);
      Workers workers(1, set, nullptr);
      std::vector<std::byte> scratch;
      std::vector<float> widened(round_up(columns, cpu::kChunk));
      workers.training.widen({type.type, matrix.read(0, 1, scratch).data(), 0, 1, 0, columns}, widened.data(),
                             0);
      EXPECT_TRUE(std::equal(weights.begin(), weights.begin() + columns, widened.begin()));
      for (const bool exact : {true, false}) {
        OwnedGrid output(rows, kTokens);
        frozen.multiply(workers, exact, input.grid, output.grid);
        EXPECT_LT(product_error(input.grid, weights, false, output.grid), exact                     ? 2e-6
                                                                          : is_quantised(type.type) ? 2e-2
                                                                                                    : 1e-3);
        OwnedGrid sums(columns, kTokens);
        frozen.multiply_transposed(workers, exact, gradient.grid, {sums.grid, /*is_first=*/true});
        EXPECT_LT(product_error(gradient.grid, weights, true, sums.grid), exact ? 2e-6 : 1e-3);
      }
    }
  }
}

TEST(FrozenMatrix, TheLargestPairsDoNotOverflow) {
  constexpr int kSize = cpu::kPairStretch;
  FrozenMatrix frozen(Matrix::from_floats(kSize, kSize, std::vector<float>(kSize * kSize, -3)));
  Workers workers(1, usable_cpu_kernel_sets()[0], nullptr);
  OwnedGrid input(kSize, 1);
  OwnedGrid output(kSize, 1);
  std::fill(input.floats.begin(), input.floats.end(), -7.0F);
  frozen.multiply(workers, /*exact=*/false, input.grid, output.grid);
  EXPECT_NEAR(output.floats[0], 21 * kSize, 0.01);
  frozen.multiply_transposed(workers, /*exact=*/false, input.grid, {output.grid, /*is_first=*/false});
  EXPECT_NEAR(output.floats[0], 42 * kSize, 0.01);
}

}  // namespace
}  // namespace isotone::training
