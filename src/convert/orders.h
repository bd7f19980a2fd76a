// Where GGUF orders a tensor's rows or columns otherwise than the model's own format does.
#pragma once

#include <string_view>

#include "model/spec.h"

namespace isotone::convert {

// `matrix` is a part's weight in a layer; a vector is one column. Rotary pairs become neighbours or halves,
// as `pairing` says, and a delta net's value heads are tiled.
Matrix in_gguf_order(const Matrix& matrix, std::string_view part, const ModelSpec& spec, int layer,
                     Rotary::Pairing pairing);

}  // namespace isotone::convert
