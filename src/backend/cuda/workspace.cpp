#include "backend/cuda/workspace.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr std::string_view kPurpose = "the activations";
constexpr int64_t kFloat = sizeof(float);

ValuePlaces place_stages(const Program& program, const Plan& plan) {
  std::vector<std::span<const Operation>> stages;
  for (const Stage& stage : plan.stages) stages.push_back(stage.operations);
  return place_values(program, stages);
}

}  // namespace

Workspace::Workspace(Device& device, const Program& program, const Plan& plan)
    : program_(program),
      narrow_columns_(plan.narrow_columns),
      partial_floats_(plan.partial_floats),
      places_(place_stages(program, plan)),
      token_values_(device, kPurpose),
      output_values_(device, "the logits"),
      narrow_(device, kPurpose),
      partial_sums_(device, kPurpose),
      attention_partials_(device, kPurpose),
      arrivals_(device, kPurpose),
      surveys_(device, "sampling"),
      candidates_(device, "sampling"),
      sampled_(device, "sampling"),
      experts_(device, plan) {}

void Workspace::prepare(const StepView& step, int steps) {
  const int rows = std::max(capacity_[0], round_capacity(step.shape.rows));
  const int outputs = std::max(capacity_[1], round_capacity(step.shape.outputs));
  token_values_.reserve(kFloat * rows * places_.row_floats[0]);
  output_values_.reserve(kFloat * outputs * places_.row_floats[1]);
  narrow_.reserve(round_up(rows, kLargestTile) * (kFloat + int64_t{2} * narrow_columns_));
  partial_sums_.reserve(narrow_columns_ > 0 ? kPartialSumBytes : 0);
  attention_partials_.reserve(kFloat * round_capacity(std::max(step.partial_rows, 64)) * partial_floats_);
  arrivals_.reserve(kFloat * kPartialTiles * kBandPanels);
  experts_.reserve(rows);
  if (step.shape.samples) {
    const int64_t draws = round_capacity(step.shape.outputs);
    surveys_.reserve(draws * int64_t{sizeof(Survey)});
    candidates_.reserve(draws * program_.values[program_.result].width * int64_t{sizeof(uint64_t)});
    sampled_.reserve(draws * steps * int64_t{sizeof(int32_t)});
  }
  capacity_ = {rows, outputs};
  selects_all_ = step.shape.rows == step.shape.outputs;
}

Activations Workspace::value(ValueId id) const {
  if (id == kNone) return {};
  if (selects_all_ && places_.selected_from[id] != kNone) return value(places_.selected_from[id]);
  const Value& value = program_.values[id];
  const Buffer& buffer = value.rows == Rows::tokens ? token_values_ : output_values_;
  return {.data = buffer.data<float>() + places_.offsets[id] * capacity_[static_cast<size_t>(value.rows)],
          .stride = row_stride(value.width),
          .width = value.width};
}

NarrowRows Workspace::narrow_rows() const {
  const int capacity = round_up(capacity_[0], kLargestTile);
  return {.data = reinterpret_cast<uint16_t*>(narrow_.data<float>() + capacity),
          .scales = narrow_.data<float>(),
          .capacity = capacity};
}

SamplerArguments Workspace::sampler() const {
  return {.logits = value(program_.result),
          .sampled = sampled_.data<int32_t>(),
          .surveys = surveys_.data<Survey>(),
          .candidates = candidates_.data<uint64_t>()};
}

}  // namespace isotone::cuda
