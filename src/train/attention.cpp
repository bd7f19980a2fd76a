#include "train/attention.h"

#include <utility>

#include "train/row_operations.h"

namespace isotone::training {
namespace {

using Memory = Workers::Memory;

constexpr int kBlockQueries = 24;
constexpr int kWidestVector = 16;

int64_t head_floats(int length, int dim) {
  return (4 * dim + 3 * kBlockQueries) * stride_for(length + kWidestVector);
}

int longest_strand(const Batch& batch) {
  return *std::max_element(batch.positions.begin(), batch.positions.end()) + 1;
}

// One query head of one strand.
class Head {
 public:
  Head(const BatchAttention& attention, const Workers& workers, int task, Memory& memory)
      : attention_(attention),
        workers_(workers),
        dim_(attention.layer.head_dim),
        heads_(attention.queries.width / dim_),
        head_(task % heads_),
        strand_(attention.batch.strands[task / heads_]),
        length_(static_cast<int>(strand_.rows.size())),
        stride_(stride_for(length_ + kWidestVector)),
        free_(memory.first.get(head_floats(length_, dim_))),
        probabilities_(take(kBlockQueries)),
        capped_(take(kBlockQueries)),
        keys_across_(gather_across(attention.keys)) {}

  void forward(const Grid& output) {
    const float* values = gather(attention_.values);
    for (int first = strand_.first_own; first < length_; first += kBlockQueries) {
      const Block block = find_probabilities(first);
      mix(block, probabilities_, values, output, /*add=*/false);
    }
  }

  // `sums` gets, for each position, the gradient of its key and then of its value: [head, position, 2 * dim].
  void backward(const Grid& output_gradient, const Gradient& query_gradient, float* sums) {
    sums += (strand_.earlier_positions * heads_ + int64_t{head_} * length_) * 2 * dim_;
    std::fill_n(sums, int64_t{length_} * 2 * dim_, 0.0F);
    const float* keys = gather(attention_.keys);
    const float* values_across = gather_across(attention_.values);
    float* const scores_gradient = take(kBlockQueries);
    for (int first = strand_.first_own; first < length_; first += kBlockQueries) {
      const Block block = find_probabilities(first);
      score(block, output_gradient, values_across, scores_gradient);
      for (int i = 0; i < block.queries; ++i) undo_softmax(block, i, scores_gradient + i * stride_);
      if (query_gradient) mix(block, scores_gradient, keys, query_gradient, !query_gradient.is_first);
      spread(block, scores_gradient, attention_.queries, sums);
      spread(block, probabilities_, output_gradient, sums + dim_);
    }
  }

 private:
  // Some consecutive queries, and the keys that any of them sees.
  struct Block {
    int first_query;
    int queries;
    int first_key;
    int keys;
  };

  float* take(int rows) { return std::exchange(free_, free_ + rows * stride_); }
  const float* kv_head(const Grid& grid, int position) const {
    return grid.row(strand_.rows[position]) + head_ / (heads_ / attention_.layer.kv_heads) * dim_;
  }
  float* query_head(const Grid& grid, const Block& block) const {
    return grid.row(strand_.rows[block.first_query]) + head_ * dim_;
  }
  int first_seen(int position) const {
    return attention_.op.window > 0 ? std::max(position - attention_.op.window + 1, 0) : 0;
  }

  // [position, dim]
  const float* gather(const Grid& grid) {
    float* const out = take(dim_);
    for (int64_t position = 0; position < length_; ++position) {
      std::copy_n(kv_head(grid, static_cast<int>(position)), dim_, out + position * dim_);
    }
    return out;
  }

  // [dim, position]
  const float* gather_across(const Grid& grid) {
    float* const out = take(dim_);
    for (int i = 0; i < dim_; ++i) std::fill_n(out + i * stride_ + length_, kWidestVector, 0.0F);
    for (int position = 0; position < length_; ++position) {
      const float* row = kv_head(grid, position);
      for (int i = 0; i < dim_; ++i) out[i * stride_ + position] = row[i];
    }
    return out;
  }

  // scores[query, key] = the dot product of the query's row and the key's column
  void score(const Block& block, const Grid& rows, const float* across, float* scores) const {
    workers_.training.multiply({.left = query_head(rows, block),
                                .left_stride = rows.stride(),
                                .right = across + block.first_key,
                                .right_stride = stride_,
                                .sums = scores,
                                .sums_stride = stride_,
                                .rows = block.queries,
                                .columns = round_up(block.keys, kWidestVector),
                                .depth = dim_});
  }

  // Each query's row of `out` gets the keys' rows, weighted.
  void mix(const Block& block, const float* weights, const float* rows, const Grid& out, bool add) const {
    workers_.training.multiply({.left = weights,
                                .left_stride = stride_,
                                .right = rows + int64_t{block.first_key} * dim_,
                                .right_stride = dim_,
                                .sums = query_head(out, block),
                                .sums_stride = out.stride(),
                                .rows = block.queries,
                                .columns = dim_,
                                .depth = block.keys,
                                .add = add});
  }

  // Each key's row of `sums` gains the queries' rows, weighted.
  void spread(const Block& block, const float* weights, const Grid& rows, float* sums) const {
    workers_.training.multiply({.left = weights,
                                .left_stride = 1,
                                .left_step = stride_,
                                .right = query_head(rows, block),
                                .right_stride = rows.stride(),
                                .sums = sums + int64_t{block.first_key} * 2 * dim_,
                                .sums_stride = 2 * dim_,
                                .rows = block.keys,
                                .columns = dim_,
                                .depth = block.queries,
                                .add = true});
  }

  // The block's keys that query `i` sees, as [begin, end). The rest of `row` becomes zero.
  std::pair<int, int> mask(const Block& block, int i, float* row) const {
    const int begin = first_seen(block.first_query + i) - block.first_key;
    const int end = block.first_query + i + 1 - block.first_key;
    std::fill(row, row + begin, 0.0F);
    std::fill(row + end, row + block.keys, 0.0F);
    return {begin, end};
  }

  Block find_probabilities(int first) const {
    const Attention& op = attention_.op;
    const int queries = std::min(kBlockQueries, length_ - first);
    const Block block{first, queries, first_seen(first), first + queries - first_seen(first)};
    score(block, attention_.queries, keys_across_, probabilities_);
    for (int i = 0; i < queries; ++i) {
      float* const row = probabilities_ + i * stride_;
      workers_.kernels.scale(row, op.scale, op.soft_cap, round_up(block.keys, kWidestVector), row);
      if (op.soft_cap != 0) std::copy_n(row, block.keys, capped_ + i * stride_);
      const auto [begin, end] = mask(block, i, row);
      workers_.training.softmax(row + begin, end - begin,
                                attention_.sinks == nullptr ? nullptr : attention_.sinks + head_);
    }
    return block;
  }

  // From the gradient of one query's probabilities to that of its dot products.
  void undo_softmax(const Block& block, int i, float* row) const {
    const Attention& op = attention_.op;
    // A key that it does not see has no probability, and so gets no gradient.
    workers_.training.softmax_gradient(probabilities_ + i * stride_, row, block.keys);
    workers_.kernels.scale(row, op.scale, 0, round_up(block.keys, kWidestVector), row);
    for (int key = 0; op.soft_cap != 0 && key < block.keys; ++key) {
      row[key] *= soft_cap_slope(capped_[i * stride_ + key], op.soft_cap);
    }
  }

  const BatchAttention& attention_;
  const Workers& workers_;
  int dim_;
  int heads_;
  int head_;
  const Batch::Strand& strand_;
  int length_;
  int64_t stride_;
  float* free_;
  float* probabilities_;  // [query, key] of a block
  float* capped_;         // its scores, if there is a cap
  const float* keys_across_;
};

}  // namespace

void BatchAttention::forward(Workers& workers, const Grid& output) const {
  const int64_t length = longest_strand(batch);
  const int tasks = static_cast<int>(batch.strands.size()) * (queries.width / layer.head_dim);
  workers.run(tasks, 2 * length * length * layer.head_dim,
              [&](int task, Memory& memory) { Head(*this, workers, task, memory).forward(output); });
}

void BatchAttention::backward(Workers& workers, const Grid& output_gradient, const Gradient& query_gradient,
                              const Gradient& key_gradient, const Gradient& value_gradient) const {
  const int dim = layer.head_dim;
  const int heads = queries.width / dim;
  const int64_t length = longest_strand(batch);
  float* const sums = workers.operand.get(batch.strand_positions * 2 * queries.width);
  workers.run(static_cast<int>(batch.strands.size()) * heads, 5 * length * length * dim,
              [&](int task, Memory& memory) {
                Head(*this, workers, task, memory).backward(output_gradient, query_gradient, sums);
              });
  // Query heads share a KV head, and strands share rows, so their parts are added in a fixed order.
  const int group = heads / layer.kv_heads;
  const auto collect = [&](const Gradient& gradient, int kv_head, const float* parts) {
    for (int row = 0; gradient.is_first && row < gradient.rows; ++row) {
      std::fill_n(gradient.row(row) + kv_head * dim, dim, 0.0F);
    }
    for (const Batch::Strand& strand : batch.strands) {
      const float* part =
          parts + (strand.earlier_positions * heads + kv_head * group * std::ssize(strand.rows)) * 2 * dim;
      for (int head = 0; head < group; ++head) {
        for (const int32_t row : strand.rows) {
          float* const total = gradient.row(row) + kv_head * dim;
          workers.kernels.add(total, std::exchange(part, part + 2 * dim), dim, total);
        }
      }
    }
  };
  workers.run(layer.kv_heads, 16 * batch.strand_positions * group * dim, [&](int kv_head, Memory&) {
    if (key_gradient) collect(key_gradient, kv_head, sums);
    if (value_gradient) collect(value_gradient, kv_head, sums + dim);
  });
}

int64_t attention_scratch_bytes(const Batch& batch, int query_width, int head_dim, int threads) {
  return byte_size(DType::f32, batch.strand_positions * 2 * query_width +
                                   threads * head_floats(longest_strand(batch), head_dim));
}

}  // namespace isotone::training
