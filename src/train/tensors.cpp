#include "train/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone::training {

double sum_of_squares(std::span<const float> values) {
  using Quad = float __attribute__((vector_size(16)));
  constexpr size_t kStep = 8;
  constexpr size_t kRun = 256;  // values summed in f32
  const size_t whole = values.size() / kStep * kStep;
  double total = 0;
  for (size_t first = 0; first < whole; first += kRun) {
    Quad even{};
    Quad odd{};
    for (size_t i = first; i < std::min(whole, first + kRun); i += kStep) {
      Quad x[2];
      std::memcpy(x, &values[i], sizeof(x));
      even += x[0] * x[0];
      odd += x[1] * x[1];
    }
    even += odd;
    total += (even[0] + even[2]) + (even[1] + even[3]);
  }
  for (const float x : values.subspan(whole)) total += x * x;
  return total;
}

double checked_sum_of_squares(std::string_view name, const FloatTensor& gradient) {
  int64_t count = 1;
  for (const int64_t length : gradient.shape) count = checked_multiply(count, length, name);
  if (std::cmp_not_equal(count, gradient.values.size())) {
    fail_usage("the gradient of {} has {} values, but its shape needs {}", name, gradient.values.size(),
               count);
  }
  const double sum = sum_of_squares(gradient.values);
  if (!std::isfinite(sum)) fail("the gradient of {} is not finite; lower learning.rate", name);
  return sum;
}

FloatTensor zeros_like(const FloatTensor& tensor) {
  return {.shape = tensor.shape, .values = std::vector<float>(tensor.values.size())};
}

}  // namespace isotone::training
