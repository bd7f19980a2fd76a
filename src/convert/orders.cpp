#include "convert/orders.h"

#include <numeric>

#include "convert/parts.h"
#include "tensor/reordered.h"

namespace isotone::convert {
namespace {

using Order = std::vector<int64_t>;

Order unchanged(int64_t size) {
  Order order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// `period` is the rows of a head, with any gates.
Order pairs_order(int64_t rows, int period, int dim, Rotary::Pairing wanted) {
  Order order = unchanged(rows);
  for (int64_t head = 0; head < rows; head += period) {
    for (int half = 0; half < dim; ++half) {
      const int adjacent = half % (dim / 2) * 2 + half / (dim / 2);
      const bool to_adjacent = wanted == Rotary::Pairing::adjacent;
      order[head + (to_adjacent ? adjacent : half)] = head + (to_adjacent ? half : adjacent);
    }
  }
  return order;
}

// The value heads are the last of `size` elements, and have `dim` each.
Order tiled_order(int64_t size, const DeltaNetSpec& net, int64_t dim) {
  Order order = unchanged(size);
  const int64_t first = size - net.value_heads * dim;
  for (int64_t head = 0; head < net.value_heads; ++head) {
    const int64_t grouped = head % net.key_heads * (net.value_heads / net.key_heads) + head / net.key_heads;
    std::iota(order.begin() + first + head * dim, order.begin() + first + (head + 1) * dim,
              first + grouped * dim);
  }
  return order;
}

Matrix tiled(const Matrix& matrix, std::string_view part, const DeltaNetSpec& net) {
  if (net.sharing == DeltaNet::Sharing::tiled || net.key_heads == net.value_heads) return matrix;
  if (part == "delta_output")
    return reorder_columns(matrix, tiled_order(matrix.columns(), net, net.value_dim));
  if (part == "delta_input" || part == "delta_gate" || part == "convolution")
    return reorder_rows(matrix, tiled_order(matrix.rows(), net, net.value_dim));
  if (part == "delta_write" || part == "delta_decay" || part == "decay_rate" || part == "decay")
    return reorder_rows(matrix, tiled_order(matrix.rows(), net, 1));
  return matrix;
}

}  // namespace

Matrix in_gguf_order(const Matrix& matrix, std::string_view part, const ModelSpec& spec, int layer,
                     Rotary::Pairing pairing) {
  const MixerSpec& mixer = spec.layers[layer].mixer;
  if (const auto* net = std::get_if<DeltaNetSpec>(&mixer)) return tiled(matrix, part, *net);
  const auto* attention = std::get_if<AttentionSpec>(&mixer);
  if (attention == nullptr ||
      (part != "query" && part != "key" && part != "query_norm" && part != "key_norm"))
    return matrix;
  // A layer that rotates nothing is ordered like the others, as adapters for the file expect.
  const std::optional<RotarySpec>& rotary =
      attention->rotary ? attention->rotary : usual_attention(spec).rotary;
  if (!rotary || rotary->pairing == pairing) return matrix;
  const int period = attention->head_dim * (part == "query" && attention->output_gate ? 2 : 1);
  return reorder_rows(matrix, pairs_order(matrix.rows(), period, rotary->dim, pairing));
}

}  // namespace isotone::convert
