// Arithmetic on whole tensors, in an order that is the same on every machine.
#pragma once

#include <span>
#include <string_view>

#include "isotone/adapter.h"

namespace isotone::training {

// Not finite if any value is not, or is too large to square.
double sum_of_squares(std::span<const float> values);

// The same for a gradient. Throws unless it is finite, and the values fill the shape.
double checked_sum_of_squares(std::string_view name, const FloatTensor& gradient);

FloatTensor zeros_like(const FloatTensor& tensor);

}  // namespace isotone::training
