#include "backend/cuda/workspace.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr std::string_view kPurpose = "the activations";
constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kPartialSumBytes = kFloat * Workspace::kPartialTiles * kBandRows * 32;
constexpr int kLargestTile = 256;

int stride_of(const Value& value) { return row_stride(value.width); }
size_t kind_of(const Value& value) { return static_cast<size_t>(value.rows); }

// Few sizes, so that memory seldom moves.
int round_capacity(int count) {
  return count > kLargestTile ? round_up(count, kLargestTile)
                              : static_cast<int>(std::bit_ceil<unsigned>(count));
}

}  // namespace

Workspace::Workspace(Device& device, const Program& program, const Plan& plan)
    : program_(program),
      narrow_columns_(plan.narrow_columns),
      partial_floats_(plan.partial_floats),
      places_(program.values.size()),
      token_values_(device, kPurpose),
      output_values_(device, "the logits"),
      narrow_(device, kPurpose),
      partial_sums_(device, kPurpose),
      attention_partials_(device, kPurpose),
      arrivals_(device, kPurpose),
      surveys_(device, "sampling"),
      candidates_(device, "sampling"),
      sampled_(device, "sampling"),
      experts_(device, plan) {
  place_values(plan);
}

void Workspace::place_values(const Plan& plan) {
  std::vector<size_t> last_use(places_.size());
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    for (const Operation& operation : plan.stages[stage].operations) {
      for (const ValueId input : inputs_of(operation.action)) last_use[input] = stage;
      if (output_of(operation.action) != kNone) last_use[output_of(operation.action)] = stage;
    }
  }
  last_use[program_.result] = plan.stages.size();
  if (const ValueId hidden = hidden_value(program_); hidden != kNone) last_use[hidden] = plan.stages.size();
  for (const Operation& operation : program_.operations) {
    if (const auto* select = std::get_if<SelectOutputs>(&operation.action)) {
      places_[select->output].selected_from = select->input;
      last_use[select->input] = std::max(last_use[select->input], last_use[select->output]);
    }
  }

  std::vector<ValueId> tenants;  // the latest value in each place
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    for (const Operation& operation : plan.stages[stage].operations) {
      const ValueId id = output_of(operation.action);
      if (id == kNone) continue;
      const Value& value = program_.values[id];
      const auto vacant = std::find_if(tenants.begin(), tenants.end(), [&](ValueId tenant) {
        const Value& old = program_.values[tenant];
        return last_use[tenant] < stage && old.rows == value.rows && old.width == value.width;
      });
      if (vacant == tenants.end()) {
        places_[id].offset = row_floats_[kind_of(value)];
        row_floats_[kind_of(value)] += stride_of(value);
        tenants.push_back(id);
      } else {
        places_[id].offset = places_[std::exchange(*vacant, id)].offset;
      }
    }
  }
}

void Workspace::prepare(const StepView& step, int steps) {
  const int rows = std::max(capacity_[0], round_capacity(step.shape.rows));
  const int outputs = std::max(capacity_[1], round_capacity(step.shape.outputs));
  token_values_.reserve(kFloat * rows * row_floats_[0]);
  output_values_.reserve(kFloat * outputs * row_floats_[1]);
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

int64_t Workspace::bytes_for(int rows, int outputs) const {
  const int64_t row_bytes = kFloat * (row_floats_[0] + 1 + partial_floats_) + int64_t{2} * narrow_columns_;
  const int64_t output_bytes =
      kFloat * (row_floats_[1] + int64_t{2} * program_.values[program_.result].width);
  return round_up(rows, kLargestTile) * row_bytes + round_capacity(outputs) * output_bytes +
         kPartialSumBytes + experts_.bytes_for(round_capacity(rows));
}

Activations Workspace::value(ValueId id) const {
  if (id == kNone) return {};
  if (selects_all_ && places_[id].selected_from != kNone) return value(places_[id].selected_from);
  const Value& value = program_.values[id];
  const Buffer& buffer = value.rows == Rows::tokens ? token_values_ : output_values_;
  return {.data = buffer.data<float>() + places_[id].offset * capacity_[kind_of(value)],
          .stride = stride_of(value),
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
