#include "backend/cuda/sizes.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

// A narrowed row must fit in the shared memory of any card.
constexpr int kWidestNarrowedInput = 32768;
// A copy of this size reaches the bus's full speed.
constexpr int64_t kTransferBytes = 32 * kMebibyte;

}  // namespace

int64_t context_bytes(int multiprocessors) {
  constexpr int64_t kShared = 280 * kMebibyte;
  constexpr int64_t kStacks = 2 * kMebibyte;  // 1 KiB for each of 2,048 threads
  return kShared + multiprocessors * kStacks;
}

bool is_narrowed(const Weight& weight, const Operation& operation, const ExecutorOptions& options,
                 const GpuOptions& gpu_options) {
  if (operation.f32_activations.value_or(options.f32_activations)) return false;
  if (weight.matrix.type() != DType::f32) return true;
  const bool is_table = weight.role == Role::embedding || weight.role == Role::head;
  return weight.role != Role::router &&
         !(is_table ? gpu_options.keep_f32_tables : gpu_options.keep_f32_matrices);
}

bool are_narrowed(const Program& program, const Operation& operation, const ExecutorOptions& options,
                  const GpuOptions& gpu_options) {
  const auto& op = std::get<Experts>(operation.action);
  const auto narrowed = [&](WeightId weight) {
    return is_narrowed(program.weights[weight], operation, options, gpu_options);
  };
  const Expert& first = op.experts[0];
  return narrowed(first.gate) && narrowed(first.up) && narrowed(first.down) &&
         program.values[op.input].width <= kWidestNarrowedInput;
}

bool reads_packed(const Program& program, WeightId table, const ExecutorOptions& options,
                  const GpuOptions& gpu_options) {
  const Weight& weight = program.weights[table];
  if (!is_narrowed(weight, {}, options, gpu_options)) return false;
  if (weight.matrix.type() == DType::f32 && weight.role == Role::embedding) return true;
  return std::any_of(program.operations.begin(), program.operations.end(), [&](const Operation& operation) {
    const auto* matmul = std::get_if<Matmul>(&operation.action);
    return matmul != nullptr && matmul->weight == table &&
           is_narrowed(weight, operation, options, gpu_options);
  });
}

std::vector<WeightKind> classify_weights(const Program& program) {
  std::vector<WeightKind> kinds(program.weights.size(), WeightKind::fixed);
  for (const Operation& operation : program.operations) {
    if (const auto* embed = std::get_if<Embed>(&operation.action)) {
      if (kinds[embed->table] == WeightKind::fixed) kinds[embed->table] = WeightKind::embedding;
    } else if (const auto* matmul = std::get_if<Matmul>(&operation.action)) {
      const Role role = program.weights[matmul->weight].role;
      if (role == Role::router) continue;
      const bool is_head = role == Role::head || role == Role::embedding;
      kinds[matmul->weight] = is_head ? WeightKind::head : WeightKind::matrix;
    } else if (const auto* gated = std::get_if<GatedMatmul>(&operation.action)) {
      kinds[gated->gate] = kinds[gated->up] = WeightKind::matrix;
    } else if (const auto* experts = std::get_if<Experts>(&operation.action)) {
      for (const Expert& expert : experts->experts)
        kinds[expert.gate] = kinds[expert.up] = kinds[expert.down] = WeightKind::expert;
    }
  }
  return kinds;
}

MatrixForm MatrixForm::of(const Matrix& matrix, bool is_packed, int ways) {
  return {matrix.type(), matrix.rows() * ways, matrix.columns(), is_packed};
}

PackedMatrix MatrixForm::packed() const {
  const Layout layout = layout_of(type);
  return {.type = is_quantised(type) ? type : DType::f16,
          .panels = divide_up(static_cast<int>(rows), kPanelRows),
          .tiles_per_panel = round_up(static_cast<int>(columns), kColumnMultiple) / layout.tile_columns(),
          .tile_bytes = layout.tile_bytes(),
          .tile_chunks = layout.chunks};
}

StoredMatrix MatrixForm::stored() const {
  return {.type = type,
          .block_values = info(type).block_values,
          .block_bytes = info(type).block_bytes,
          .rows = static_cast<int>(rows),
          .columns = static_cast<int>(columns)};
}

int64_t MatrixForm::padded_rows() const { return is_packed ? round_up<int64_t>(rows, kBandRows) : rows; }

int64_t MatrixForm::data_bytes() const {
  if (!is_packed) return rows * byte_size(type, columns);
  const PackedMatrix matrix = packed();
  return padded_rows() / kPanelRows * matrix.tiles_per_panel * matrix.tile_bytes;
}

int64_t MatrixForm::scale_bytes() const { return is_packed ? byte_size(DType::f32, padded_rows()) : 0; }

int64_t MatrixForm::bytes() const {
  return round_up(data_bytes(), kWeightAlignment) + round_up(scale_bytes(), kWeightAlignment);
}

int64_t piece_rows(const Matrix& matrix) {
  return std::max<int64_t>(kPieceBytes / matrix.row_bytes() / kBandRows, 1) * kBandRows;
}

int64_t loading_batch_bytes(const Program& program) {
  int64_t all = 0;
  int64_t largest = 0;
  for (const Operation& operation : program.operations) {
    for (const WeightId weight : weights_of(operation.action)) {
      const Matrix& matrix = program.weights[weight].matrix;
      all += round_up(matrix.bytes(), kWeightAlignment);
      largest = std::max(largest, std::min(piece_rows(matrix), 2 * matrix.rows()) * matrix.row_bytes());
    }
  }
  return round_up(std::max(largest, std::min(all, kPieceBytes)), kWeightAlignment);
}

int64_t head_chunk_rows(const MatrixForm& head, const Placement& placement) {
  const int64_t bands = placement.head_chunk_rows > 0
                            ? divide_up(placement.head_chunk_rows, kBandRows)
                            : divide_up(kTransferBytes, head.with_rows(kBandRows).bytes());
  return std::min(bands * kBandRows, round_up<int64_t>(head.rows, kBandRows));
}

std::vector<MatrixForm> expert_forms(const Program& program, const Experts& op, bool is_packed) {
  const Matrix& gate = program.weights[op.experts[0].gate].matrix;
  const Matrix& up = program.weights[op.experts[0].up].matrix;
  const MatrixForm last = MatrixForm::of(program.weights[op.experts[0].down].matrix, is_packed);
  if (is_packed && gate.type() == up.type()) return {MatrixForm::of(gate, is_packed, 2), last};
  return {MatrixForm::of(gate, is_packed), MatrixForm::of(up, is_packed), last};
}

int wave_experts(int64_t expert_bytes, int active, int experts) {
  const int64_t filling = std::min<int64_t>(kTransferBytes / expert_bytes, experts / 4);
  return static_cast<int>(std::max<int64_t>(filling, active));
}

int row_stride(int width) { return round_up(width, 8); }

int round_capacity(int count) {
  return count > kLargestTile ? round_up(count, kLargestTile)
                              : static_cast<int>(std::bit_ceil<unsigned>(count));
}

ValuePlaces place_values(const Program& program, std::span<const std::span<const Operation>> stages) {
  ValuePlaces places{.offsets = std::vector<int64_t>(program.values.size()),
                     .selected_from = std::vector<ValueId>(program.values.size(), kNone)};
  std::vector<size_t> last_use(program.values.size());
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const Operation& operation : stages[stage]) {
      for (const ValueId input : inputs_of(operation.action)) last_use[input] = stage;
      if (output_of(operation.action) != kNone) last_use[output_of(operation.action)] = stage;
    }
  }
  last_use[program.result] = stages.size();
  if (const ValueId hidden = hidden_value(program); hidden != kNone) last_use[hidden] = stages.size();
  for (const Operation& operation : program.operations) {
    if (const auto* select = std::get_if<SelectOutputs>(&operation.action)) {
      places.selected_from[select->output] = select->input;
      last_use[select->input] = std::max(last_use[select->input], last_use[select->output]);
    }
  }

  std::vector<ValueId> tenants;  // the latest value in each place
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const Operation& operation : stages[stage]) {
      const ValueId id = output_of(operation.action);
      if (id == kNone) continue;
      const Value& value = program.values[id];
      const auto vacant = std::find_if(tenants.begin(), tenants.end(), [&](ValueId tenant) {
        const Value& old = program.values[tenant];
        return last_use[tenant] < stage && old.rows == value.rows && old.width == value.width;
      });
      if (vacant == tenants.end()) {
        int64_t& floats = places.row_floats[static_cast<size_t>(value.rows)];
        places.offsets[id] = std::exchange(floats, floats + row_stride(value.width));
        tenants.push_back(id);
      } else {
        places.offsets[id] = places.offsets[std::exchange(*vacant, id)];
      }
    }
  }
  return places;
}

}  // namespace isotone::cuda
