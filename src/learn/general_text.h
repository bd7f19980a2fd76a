// The text on which an adapter must do about as well as the bare model.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "isotone/training.h"

namespace isotone::learn {

// The text's paragraphs, or the built-in ones if it is empty, cut until each fits.
std::vector<Example> general_examples(std::string_view text, const std::function<bool(const Example&)>& fits);

}  // namespace isotone::learn
