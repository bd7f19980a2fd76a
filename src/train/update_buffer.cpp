#include "isotone/update_buffer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fail.h"
#include "train/tensors.h"

namespace isotone {

void UpdateBuffer::add(NamedTensors gradients, int64_t tokens) {
  if (tokens < 1) fail_usage("a gradient stands for at least one token, not {}", tokens);
  for (const auto& [name, gradient] : gradients) {
    if (const auto known = shapes_.find(name); known != shapes_.end() && known->second != gradient.shape) {
      fail_usage("the gradient of {} has the shape [{}], but had [{}]; reset the buffer first", name,
                 fmt::join(gradient.shape, ", "), fmt::join(known->second, ", "));
    }
    training::checked_sum_of_squares(name, gradient);
  }
  for (const auto& [name, gradient] : gradients) shapes_.try_emplace(name, gradient.shape);
  // This moves the new names over, and leaves those that have a sum already.
  update_.gradients.merge(gradients);
  for (const auto& [name, gradient] : gradients) {
    std::vector<float>& sums = update_.gradients.at(name).values;
    std::transform(sums.begin(), sums.end(), gradient.values.begin(), sums.begin(), std::plus<>());
  }
  update_.tokens += tokens;
}

UpdateBuffer::Update UpdateBuffer::flush() { return std::exchange(update_, {}); }

void UpdateBuffer::reset() { *this = {}; }

}  // namespace isotone
