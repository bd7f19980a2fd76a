// What an executor will take of the GPU's memory, at the most.
#include <algorithm>
#include <set>
#include <tuple>

#include "backend/cuda/cache_sizes.h"
#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"
#include "program/fuse.h"

namespace isotone::cuda {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// What the driver keeps for the kernels and for a full set of graphs.
constexpr int64_t kDriverHostBytes = 256 * kMebibyte;
// Each of the executor's allocations is rounded up, and the step's table and the counters are small.
constexpr int64_t kSmallBuffers = 12 * kDriverUnit;

template <class... Ops>
bool is_one_of(const Operation& operation) {
  return (std::holds_alternative<Ops>(operation.action) || ...);
}

// True for every two operations in a row that the plan gives one stage, and for few others.
bool may_share_stage(const Operation& before, const Operation& next) {
  if (is_one_of<Matmul>(before) && is_one_of<Matmul>(next))
    return std::get<Matmul>(before.action).input == std::get<Matmul>(next.action).input;
  return (is_one_of<Norm>(before) && is_one_of<Matmul, GatedMatmul>(next)) ||
         (is_one_of<Norm, Rope>(before) && is_one_of<Norm, Rope, StoreKv>(next)) ||
         (is_one_of<Matmul>(before) && is_one_of<Experts>(next)) ||
         (is_one_of<Experts>(before) && is_one_of<Add>(next));
}

std::vector<std::span<const Operation>> likely_stages(const Program& program) {
  std::vector<std::span<const Operation>> stages;
  for (std::span<const Operation> rest = program.operations; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && may_share_stage(rest[count - 1], rest[count])) ++count;
    stages.push_back(rest.first(count));
    rest = rest.subspan(count);
  }
  return stages;
}

class Tally {
 public:
  Tally(const Program& program, const ExecutorOptions& options, const GpuOptions& gpu_options)
      : program_(program), options_(options), gpu_options_(gpu_options), kinds_(classify_weights(program)) {}

  Footprint total(int multiprocessors) {
    const std::vector<std::span<const Operation>> stages = likely_stages(program_);
    for (const std::span<const Operation> stage : stages) {
      stage_bytes_ = 0;
      for (const Operation& operation : stage) add(operation);
      landing_bytes_ = std::max(landing_bytes_, stage_bytes_);
    }
    total_.fixed += context_bytes(multiprocessors) + kSmallBuffers + (gpu_options_.graphs ? kGraphBytes : 0) +
                    workspace_bytes(place_values(program_, stages));
    const int waves = active_ > 0 ? 2 * wave_experts(total_.largest_expert, active_, experts_) : 0;
    const int64_t batch_bytes = loading_batch_bytes(program_);
    total_.streaming =
        2 * landing_bytes_ + waves * total_.largest_expert + gather_bytes_ + batch_bytes + 4 * kDriverUnit;
    total_.host = kDriverHostBytes + 3 * batch_bytes;
    return total_;
  }

 private:
  const Matrix& matrix(WeightId weight) const { return program_.weights[weight].matrix; }

  void add(const Operation& operation) {
    for (const WeightId weight : weights_of(operation.action)) {
      const Matrix& found = matrix(weight);
      // The biases of experts are filled up to whole bands.
      if (kinds_[weight] == WeightKind::fixed)
        total_.fixed += round_up(found.bytes(), kBandRows * kFloatBytes);
    }
    if (const auto* embed = std::get_if<Embed>(&operation.action)) {
      add_table(embed->table);
    } else if (const auto* matmul = std::get_if<Matmul>(&operation.action)) {
      add_product(operation, matmul->weight, kNone);
    } else if (const auto* gated = std::get_if<GatedMatmul>(&operation.action)) {
      add_product(operation, gated->gate, gated->up);
    } else if (const auto* experts = std::get_if<Experts>(&operation.action)) {
      add_experts(*experts, are_narrowed(program_, operation, options_, gpu_options_));
    } else if (const auto* rope = std::get_if<Rope>(&operation.action)) {
      total_.fixed +=
          round_up(kFloatBytes * std::ssize(program_.rotaries[rope->rotary].frequencies), kWeightAlignment);
    } else if (const auto* attention = std::get_if<Attention>(&operation.action)) {
      const int head_dim = program_.cache_layers[attention->cache_layer].head_dim;
      const int heads = program_.values[attention->output].width / head_dim;
      partial_floats_ = std::max(partial_floats_, heads * (padded_head_dim(head_dim) + kPartialExtra));
      narrow_columns_ = std::max<int64_t>(
          narrow_columns_,
          padded_heads_columns(program_.cache_layers[attention->cache_layer], heads * head_dim, options_));
    }
  }

  void add_matrix(WeightId weight, WeightId odd_rows, const MatrixForm& form) {
    if (!seen_.emplace(weight, odd_rows, form.is_packed).second) return;
    const WeightKind kind = kinds_[weight];
    (kind == WeightKind::matrix      ? total_.matrices
     : kind == WeightKind::embedding ? total_.embedding
     : kind == WeightKind::head      ? total_.head
                                     : total_.fixed) += form.bytes();
  }

  void add_table(WeightId table) {
    const MatrixForm form =
        MatrixForm::of(matrix(table), reads_packed(program_, table, options_, gpu_options_));
    add_matrix(table, kNone, form);
    gather_bytes_ = std::max(gather_bytes_, form.with_rows(2 * kGatheredRows).bytes());
  }

  void add_product(const Operation& operation, WeightId weight, WeightId odd_rows) {
    const bool is_packed = is_narrowed(program_.weights[weight], operation, options_, gpu_options_);
    if (!is_packed && odd_rows != kNone) {
      add_product(operation, weight, kNone);
      return add_product(operation, odd_rows, kNone);
    }
    if (kinds_[weight] == WeightKind::fixed && !is_packed) return;
    const MatrixForm form = MatrixForm::of(matrix(weight), is_packed, odd_rows == kNone ? 1 : 2);
    add_matrix(weight, odd_rows, form);
    if (is_packed)
      narrow_columns_ = std::max(narrow_columns_, round_up<int64_t>(form.columns, kColumnMultiple));
    if (kinds_[weight] == WeightKind::matrix) stage_bytes_ += form.bytes();
    if (kinds_[weight] == WeightKind::head)
      stage_bytes_ += form.with_rows(head_chunk_rows(form, options_.placement)).bytes();
  }

  void add_experts(const Experts& op, bool is_packed) {
    const std::vector<MatrixForm> forms = expert_forms(program_, op, is_packed);
    int64_t bytes = 0;
    for (const MatrixForm& form : forms) {
      bytes += form.bytes();
      if (is_packed)
        expert_columns_ = std::max(expert_columns_, round_up<int64_t>(form.columns, kColumnMultiple));
    }
    total_.experts += bytes * std::ssize(op.experts);
    total_.largest_expert = std::max(total_.largest_expert, bytes);
    experts_ = std::max(experts_, static_cast<int>(op.experts.size()));
    active_ = std::max(active_, op.routing.active);
    const int hidden = row_stride(static_cast<int>(forms.back().columns));
    hidden_floats_ = std::max(hidden_floats_, (std::ssize(forms) - 1) * hidden);
    output_floats_ = std::max(output_floats_, row_stride(program_.values[op.output].width));
  }

  // As workspace.cpp and expert_scratch.cpp reserve it for the largest step.
  int64_t workspace_bytes(const ValuePlaces& places) const {
    const int64_t rows = round_capacity(options_.max_rows);
    const int64_t outputs = round_capacity(std::min(gpu_options_.max_outputs, options_.max_rows));
    const int64_t draws = round_capacity(std::min(gpu_options_.max_draws, options_.max_rows));
    const int64_t result_width = program_.values[program_.result].width;
    int64_t bytes = kFloatBytes * (rows * places.row_floats[0] + outputs * places.row_floats[1]) +
                    round_up<int64_t>(rows, kLargestTile) * (kFloatBytes + 2 * narrow_columns_) +
                    kPartialSumBytes + kFloatBytes * kMostPartialRows * partial_floats_;
    if (gpu_options_.max_draws > 0)
      bytes += draws * (int64_t{sizeof(Survey)} + result_width * int64_t{sizeof(uint64_t)});
    if (active_ == 0) return bytes;
    const int64_t places_count = rows * active_ + experts_ * kPlaceMultiple + 2 * kLargeExpertTile;
    return bytes + places_count * (2 * int64_t{sizeof(Choice)} + 2 * expert_columns_ +
                                   kFloatBytes * (hidden_floats_ + output_floats_));
  }

  const Program& program_;
  const ExecutorOptions& options_;
  const GpuOptions& gpu_options_;
  std::vector<WeightKind> kinds_;
  std::set<std::tuple<WeightId, WeightId, bool>> seen_;
  Footprint total_;
  int64_t stage_bytes_ = 0;
  // The largest so far.
  int64_t landing_bytes_ = 0;
  int64_t gather_bytes_ = 0;
  int64_t narrow_columns_ = 0;
  int64_t expert_columns_ = 0;
  int64_t hidden_floats_ = 0;
  int output_floats_ = 0;
  int partial_floats_ = 0;
  int experts_ = 0;
  int active_ = 0;
};

}  // namespace
}  // namespace isotone::cuda

namespace isotone {

Footprint cuda_footprint(const Program& program, const ExecutorOptions& options,
                         const GpuOptions& gpu_options, int multiprocessors) {
  const Program fused = fuse(program);
  return cuda::Tally(fused, options, gpu_options).total(multiprocessors);
}

int64_t cuda_shared_bytes(int multiprocessors) { return cuda::context_bytes(multiprocessors); }

int64_t cuda_rarely_used(const Program& program, const GpuOptions& gpu_options) {
  const int64_t draw_bytes =
      (cuda::kFloatBytes + int64_t{sizeof(uint64_t)}) * program.values[program.result].width;
  const int64_t graph_bytes = gpu_options.graphs ? cuda::kGraphBytes - cuda::kDriverUnit : 0;
  return graph_bytes + cuda::kSmallBuffers + std::max(gpu_options.max_draws - 1, 0) * draw_bytes;
}

}  // namespace isotone
