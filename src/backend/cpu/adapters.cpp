#include "backend/cpu/adapters.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone::cpu {
namespace {

std::vector<float> pack_up(const LowRank& low) {
  if (low.rank == 0) return {};
  const int64_t rows = std::ssize(low.up) / low.rank;
  std::vector<float> packed(round_up<int64_t>(rows, kChunk) * low.rank);
  for (int64_t row = 0; row < rows; ++row) {
    float* place = &packed[row / kChunk * low.rank * kChunk + row % kChunk];
    for (int64_t r = 0; r < low.rank; ++r) place[r * kChunk] = low.up[row * low.rank + r];
  }
  return packed;
}

}  // namespace

void Adapters::begin(const Step& step) {
  std::erase_if(packed_, [](const auto& entry) { return entry.second.source.expired(); });
  any_ = std::any_of(step.sequences.begin(), step.sequences.end(),
                     [](const StepSequence& sequence) { return !sequence.adapters.empty(); });
  if (!any_) return;
  output_rows_ = step.output_rows;
  uses_.resize(std::max(uses_.size(), step.sequences.size()));
  sequence_of_.clear();
  for (size_t index = 0; index < step.sequences.size(); ++index) {
    sequence_of_.insert(sequence_of_.end(), step.sequences[index].rows, static_cast<int>(index));
    uses_[index].clear();
    for (const auto& [adapter, weight] : step.sequences[index].adapters) {
      Packed& packed = packed_[adapter.get()];
      if (packed.source.expired()) {
        for (const LowRank& low : adapter->weights) packed.ups.push_back(pack_up(low));
        packed.source = adapter;
      }
      uses_[index].push_back({adapter.get(), &packed, weight});
    }
  }
}

bool Adapters::project_down(const KernelSet& kernels, ThreadPool& pool, const Buffer& input, bool of_outputs,
                            std::span<const Target> targets) {
  if (!any_) return false;
  of_outputs_ = of_outputs;
  targets_ = targets;
  stride_ = 0;
  for (int token = 0; token < input.rows; ++token) {
    for (const Target& target : targets) {
      int64_t ranks = 0;
      for (const Use& use : uses_of(token)) ranks += use.adapter->weights[target.weight].rank;
      stride_ = std::max(stride_, ranks);
    }
  }
  if (stride_ == 0) return false;
  const auto count = static_cast<int>(targets.size());
  narrow_.resize(std::max<size_t>(narrow_.size(), stride_ * count * input.rows));
  inputs_.resize(pool.size());
  for (std::vector<float>& values : inputs_)
    values.resize(std::max<size_t>(values.size(), round_up(input.width, kChunk)));

  constexpr int kTaskTokens = 8;
  pool.run(divide_up(input.rows, kTaskTokens) * count, [&](int task, int worker) {
    const Target& target = targets[task % count];
    const Operand& operand = input.operands[target.operand];
    float* const values = inputs_[worker].data();
    const int first = task / count * kTaskTokens;
    for (int token = first; token < std::min(first + kTaskTokens, input.rows); ++token) {
      if (uses_of(token).empty()) continue;
      operand.encoding.decode(operand.data, token, input.rows, input.width, values);
      float* narrow = &narrow_[(int64_t{token} * count + task % count) * stride_];
      for (const Use& use : uses_of(token)) {
        const LowRank& low = use.adapter->weights[target.weight];
        kernels.project_down(low.down.data(), low.rank, input.width, values, low.scale * use.weight, narrow);
        narrow += low.rank;
      }
    }
  });
  return true;
}

void Adapters::add_up(const KernelSet& kernels, int target, int token, int first_row, int chunks,
                      float* sums) const {
  const WeightId weight = targets_[target].weight;
  const float* narrow = &narrow_[(token * std::ssize(targets_) + target) * stride_];
  for (const Use& use : uses_of(token)) {
    const int rank = use.adapter->weights[weight].rank;
    if (rank == 0) continue;
    kernels.project_up(&use.packed->ups[weight][int64_t{first_row} * rank], rank, chunks, narrow, sums);
    narrow += rank;
  }
}

}  // namespace isotone::cpu
