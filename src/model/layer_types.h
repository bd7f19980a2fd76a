// Which kind of mixer each layer has. Checkpoints say so with a list, a period or a first layer.
#pragma once

#include <vector>

namespace isotone {

class Family;

enum class LayerType { full_attention, sliding_attention, linear_attention, convolution };

std::vector<LayerType> read_layer_types(const Family& family);

// The positions that a window layer sees, or 0 if the window is off.
int read_window(const Family& family);

// The number of leading layers that compute keys and values. The rest read theirs.
int count_kv_owners(const Family& family);

}  // namespace isotone
