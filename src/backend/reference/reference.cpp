#include "backend/reference/reference.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>

#include "base/thread_pool.h"
#include "tensor/half.h"

namespace isotone {
namespace {

using Row = std::vector<float>;

double dot(const float* a, const float* b, int64_t length) {
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

float activate(Activation activation, double x) {
  switch (activation) {
    case Activation::silu:
      return static_cast<float>(x / (1 + std::exp(-x)));
    case Activation::gelu_tanh:
      return static_cast<float>(
          x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))));
    case Activation::gelu_erf:
      return static_cast<float>(x / 2 * (1 + std::erf(x / std::numbers::sqrt2)));
    case Activation::relu:
      break;
  }
  return static_cast<float>(std::max(x, 0.0));
}

class ReferenceExecutor final : public Executor {
 public:
  ReferenceExecutor(Program program, const ExecutorOptions& options)
      : program_(std::move(program)), kv_type_(options.kv_type), pool_(options.threads) {}

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) override {
    step_ = step;
    places_.clear();
    for (const StepSequence& sequence : step.sequences) {
      for (int i = 0; i < sequence.rows; ++i)
        places_.push_back({sequence.first_position + i, sequence.blocks});
    }
    values_.assign(program_.values.size(), {});
    const auto began = std::chrono::steady_clock::now();
    const auto now = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    };
    int kernel = 0;
    for (const Operation& operation : program_.operations) {
      const double start = now();
      std::visit([this](const auto& op) { apply(op); }, operation.action);
      if (timings == nullptr) continue;
      const Work work = count_work(program_, operation.action, step, kv_type_);
      timings->push_back({kernel++, start, now() - start, work.bytes, work.operations});
    }
    auto out = result.begin();
    for (const Row& row : values_[program_.result]) out = std::copy(row.begin(), row.end(), out);
  }

  void copy_block(int32_t from, int32_t to) override { blocks_[to] = blocks_[from]; }

  std::string kernel_set() const override { return "reference"; }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> kernels;
    for (const Operation& operation : program_.operations) {
      kernels.push_back({{operation.id}, std::string(kind_name(operation.action)), "reference"});
    }
    return kernels;
  }

 private:
  struct Place {
    int position;
    std::span<const int32_t> blocks;
  };
  struct CacheEntry {
    Row keys;
    Row values;
  };

  const Matrix& matrix(WeightId weight) const { return program_.weights[weight].matrix; }

  CacheEntry& cached(int layer, const Place& place, int position) {
    std::vector<CacheEntry>& block = blocks_[place.blocks[position / kBlockPositions]];
    block.resize(program_.cache_layers.size() * kBlockPositions);
    return block[layer * kBlockPositions + position % kBlockPositions];
  }

  // Calls body(element of `output`, row, column) on a copy of `input`.
  template <class Body>
  void for_each_element(ValueId input, ValueId output, Body body) {
    std::vector<Row> rows = values_[input];
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t column = 0; column < rows[row].size(); ++column) body(rows[row][column], row, column);
    }
    values_[output] = std::move(rows);
  }

  std::vector<Row> multiply(ValueId input, const Matrix& weight) {
    const std::vector<Row>& rows = values_[input];
    std::vector<Row> products(rows.size(), Row(weight.rows()));
    if (rows.empty()) return products;
    constexpr int64_t kBand = 16;
    pool_.run(static_cast<int>((weight.rows() + kBand - 1) / kBand), [&](int task, int /*worker*/) {
      const int64_t first = task * kBand;
      const int64_t count = std::min(kBand, weight.rows() - first);
      const Row band = weight.read_floats(first, count);
      for (size_t row = 0; row < rows.size(); ++row) {
        for (int64_t i = 0; i < count; ++i) {
          products[row][first + i] =
              static_cast<float>(dot(rows[row].data(), &band[i * weight.columns()], weight.columns()));
        }
      }
    });
    return products;
  }

  void add_bias(WeightId bias, ValueId value) {
    if (bias == kNone) return;
    const Row terms = matrix(bias).read_floats(0, 1);
    for_each_element(value, value,
                     [&](float& x, size_t, size_t column) { x += terms[column % terms.size()]; });
  }

  void apply(const Embed& op) {
    for (size_t row = 0; row < places_.size(); ++row) {
      const int index = op.index == Embed::Index::token ? step_.tokens[row] : places_[row].position;
      values_[op.output].push_back(matrix(op.table).read_floats(index, 1));
    }
  }

  void apply(const Norm& op) {
    const Row scale = matrix(op.scale).read_floats(0, 1);
    const auto length = static_cast<double>(scale.size());
    values_[op.output] = values_[op.input];
    for (Row& row : values_[op.output]) {
      for (size_t first = 0; first < row.size(); first += scale.size()) {
        const std::span<float> run(&row[first], scale.size());
        double mean = 0;
        double variance = 0;
        if (op.kind == Norm::Kind::layer) {
          for (const float x : run) mean += x / length;
        }
        for (const float x : run) variance += (x - mean) * (x - mean) / length;
        for (size_t i = 0; i < run.size(); ++i) {
          run[i] = static_cast<float>((run[i] - mean) / std::sqrt(variance + op.epsilon) * scale[i]);
        }
      }
    }
    add_bias(op.bias, op.output);
  }

  void apply(const Matmul& op) {
    values_[op.output] = multiply(op.input, matrix(op.weight));
    add_bias(op.bias, op.output);
    if (op.residual != kNone) apply(Add{.left = op.output, .right = op.residual, .output = op.output});
  }

  void apply(const Activate& op) {
    for_each_element(op.input, op.output, [&](float& x, size_t row, size_t column) {
      x = activate(op.activation, x) * (op.factor == kNone ? 1 : values_[op.factor][row][column]);
    });
  }

  void apply(const GatedMatmul& op) {
    const std::vector<Row> up = multiply(op.input, matrix(op.up));
    values_[op.output] = multiply(op.input, matrix(op.gate));
    for_each_element(op.output, op.output, [&](float& x, size_t row, size_t column) {
      x = activate(op.activation, x) * up[row][column];
    });
  }

  void apply(const Add& op) {
    for_each_element(op.left, op.output,
                     [&](float& x, size_t row, size_t column) { x += values_[op.right][row][column]; });
  }

  void apply(const Rope& op) {
    const Rotary& rotary = program_.rotaries[op.rotary];
    const size_t pairs = rotary.frequencies.size();
    const bool halves = rotary.pairing == Rotary::Pairing::halves;
    Row cosines(pairs);
    Row sines(pairs);
    values_[op.output] = values_[op.input];
    for (size_t row = 0; row < places_.size(); ++row) {
      rotary.factors(places_[row].position, cosines.data(), sines.data());
      Row& heads = values_[op.output][row];
      for (size_t head = 0; head < heads.size(); head += op.head_dim) {
        for (size_t i = 0; i < pairs; ++i) {
          float& x = heads[head + (halves ? i : 2 * i)];
          float& y = heads[head + (halves ? i + pairs : 2 * i + 1)];
          y = std::exchange(x, x * cosines[i] - y * sines[i]) * sines[i] + y * cosines[i];
        }
      }
    }
  }

  Row as_stored(Row row, int layer) const {
    if (kv_type_ == DType::f32) return row;
    for (float& x : row) {
      if (std::abs(x) >= kF16Overflow) fail_cache_overflow(layer);
      x = f16_to_f32(f32_to_f16(x));
    }
    return row;
  }

  void apply(const StoreKv& op) {
    for (size_t row = 0; row < places_.size(); ++row) {
      cached(op.cache_layer, places_[row], places_[row].position) = {
          .keys = as_stored(values_[op.keys][row], op.cache_layer),
          .values = as_stored(values_[op.values][row], op.cache_layer)};
    }
  }

  void apply(const Attention& op) {
    const auto [kv_heads, head_dim] = program_.cache_layers[op.cache_layer];
    const int heads = program_.values[op.output].width / head_dim;
    values_[op.output] = values_[op.queries];
    for (size_t row = 0; row < places_.size(); ++row) {
      const int end = places_[row].position + 1;
      std::vector<const CacheEntry*> seen;
      for (int position = op.window > 0 ? std::max(0, end - op.window) : 0; position < end; ++position) {
        seen.push_back(&cached(op.cache_layer, places_[row], position));
      }
      for (int head = 0; head < heads; ++head) {
        const int offset = head / (heads / kv_heads) * head_dim;
        attend(seen, offset, op.scale,
               std::span(values_[op.output][row]).subspan(size_t{1} * head * head_dim, head_dim));
      }
    }
  }

  // Replaces one head's query by its output. The head's keys and values start at `offset`.
  static void attend(const std::vector<const CacheEntry*>& seen, int offset, double scale,
                     std::span<float> head) {
    std::vector<double> scores(seen.size());
    for (size_t i = 0; i < seen.size(); ++i)
      scores[i] = scale * dot(head.data(), &seen[i]->keys.at(offset), std::ssize(head));
    const double highest = *std::max_element(scores.begin(), scores.end());
    double total = 0;
    std::vector<double> sums(head.size());
    for (size_t i = 0; i < seen.size(); ++i) {
      const double weight = std::exp(scores[i] - highest);
      total += weight;
      for (size_t j = 0; j < head.size(); ++j) sums[j] += weight * seen[i]->values[offset + j];
    }
    for (size_t j = 0; j < head.size(); ++j) head[j] = static_cast<float>(sums[j] / total);
  }

  void apply(const SelectOutputs& op) {
    for (const int32_t row : step_.output_rows) values_[op.output].push_back(values_[op.input][row]);
  }

  Program program_;
  DType kv_type_;
  ThreadPool pool_;
  std::map<int32_t, std::vector<CacheEntry>> blocks_;  // each [layer, position in the block]
  Step step_;
  std::vector<Place> places_;             // by row
  std::vector<std::vector<Row>> values_;  // by ValueId
};

}  // namespace

std::unique_ptr<Executor> make_reference_executor(Program program, const ExecutorOptions& options) {
  return std::make_unique<ReferenceExecutor>(std::move(program), options);
}

}  // namespace isotone
