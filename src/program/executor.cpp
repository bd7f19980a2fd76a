#include "program/executor.h"

#include <algorithm>

#include "base/fail.h"
#include "program/kv_layout.h"

namespace isotone {
namespace {

Work attention_work(const Program& program, const Attention& op, const Step& step, DType kv_type,
                    const KvStore& kv_store) {
  const CacheLayer& layer = program.cache_layers[op.cache_layer];
  const auto seen = [&](int64_t positions, int rows) {
    return op.window > 0 ? std::min(positions, int64_t{op.window} + rows - 1) : positions;
  };
  Work work;
  for (const StepSequence& sequence : step.sequences) {
    const int64_t end = sequence.first_position + sequence.rows;
    work.bytes += kv_bytes_read(layer, kv_store, kv_type, seen(end, sequence.rows));
    for (int64_t position = sequence.first_position; position < end; ++position) {
      work.operations += 4 * seen(position + 1, 1) * program.values[op.output].width;
    }
  }
  return work;
}

[[noreturn]] void fail_no_export(const Executor& executor) {
  fail("the {} kernels cannot copy their cache out or in", executor.kernel_set());
}

}  // namespace

void Executor::read_hidden(std::span<float> /*rows*/) {
  fail("the {} kernels keep no hidden state", kernel_set());
}

void Executor::copy_window_block(int32_t /*from*/, int32_t /*to*/) {
  fail("the {} kernels keep no window pool", kernel_set());
}

void Executor::copy_state(int32_t /*from*/, int32_t /*to*/) {
  fail("the {} kernels keep no recurrent state", kernel_set());
}

int64_t Executor::part_bytes(CachePart /*part*/) const { fail_no_export(*this); }

void Executor::export_part(CachePart /*part*/, int32_t /*index*/, std::span<std::byte> /*bytes*/) {
  fail_no_export(*this);
}

void Executor::import_part(CachePart /*part*/, int32_t /*index*/, std::span<const std::byte> /*bytes*/) {
  fail_no_export(*this);
}

void Executor::read_cache(int /*cache_layer*/, const StepSequence& /*range*/, std::span<float> /*keys*/,
                          std::span<float> /*values*/) {
  fail_no_export(*this);
}

Work count_work(const Program& program, const Action& action, const Step& step, DType kv_type,
                const KvStore& kv_store) {
  if (const auto* attention = std::get_if<Attention>(&action)) {
    return attention_work(program, *attention, step, kv_type, kv_store);
  }
  Work work;
  if (std::holds_alternative<StoreKv>(action)) return work;
  const bool every_token = program.values[output_of(action)].rows == Rows::tokens;
  const auto rows = static_cast<int64_t>(every_token ? step.tokens.size() : step.output_rows.size());
  for (const WeightId weight : weights_of(action)) {
    const Matrix& matrix = program.weights[weight].matrix;
    if (std::holds_alternative<Embed>(action)) {
      work.bytes += rows * matrix.row_bytes();
    } else if (rows > 0) {
      work.bytes += matrix.bytes();
      work.operations += 2 * rows * matrix.rows() * matrix.columns();
    }
  }
  if (const auto* experts = std::get_if<Experts>(&action)) {
    // As if the rows chose different experts while there are any left.
    const int64_t count = std::ssize(experts->experts);
    work.bytes = work.bytes / count * std::min(count, rows * experts->routing.active);
    work.operations = work.operations / count * experts->routing.active;
  } else if (const auto* delta_net = std::get_if<DeltaNet>(&action)) {
    const int64_t state = program.state_layers[delta_net->state_layer].floats;
    work.bytes += std::ssize(step.sequences) * byte_size(DType::f32, state);
    work.operations += 7 * rows * state;
  }
  return work;
}

ValueId hidden_value(const Program& program) {
  ValueId hidden = kNone;
  for (const Operation& operation : program.operations) {
    if (const auto* norm = std::get_if<Norm>(&operation.action)) hidden = norm->input;
  }
  return hidden;
}

void fail_cache_overflow(int cache_layer) {
  fail("a key or value of layer {} is too large for an f16 cache; run with --kv f32", cache_layer);
}

}  // namespace isotone
