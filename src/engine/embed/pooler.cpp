#include "engine/embed/pooler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "engine/load/device.h"
#include "engine/load/gpu_layers.h"
#include "engine/load/kv_choice.h"
#include "engine/memory/opening.h"
#include "program/kv_layout.h"

namespace isotone {
namespace {

// Each text in a step needs a cache block, and in a recurrent model a state that takes megabytes.
constexpr int kMostTexts = 64;
constexpr int kMostRecurrentTexts = 8;

int length_of(const PooledText& text) { return static_cast<int>(text.tokens.ids.size()); }

// The positions [first, second) whose mean is the result.
std::pair<int, int> pooled_positions(const PooledText& text, Pooling pooling) {
  if (pooling == Pooling::last) return {length_of(text) - 1, length_of(text)};
  return {text.first_pooled, pooling == Pooling::cls ? text.first_pooled + 1 : length_of(text)};
}

}  // namespace

Capacity pooled_capacity(const Program& program, int context, const Settings& settings) {
  return {.context = context,
          .sequences = program.state_layers.empty() ? kMostTexts : kMostRecurrentTexts,
          .may_shrink = !settings.context,
          .pooled = true};
}

Pooler::Pooler(Program program, int context, int64_t earlier_peak, const Settings& settings, const Warn& warn)
    : width_(program.values[program.result].width),
      max_texts_(pooled_capacity(program, context, settings).sequences) {
  Capacity capacity = pooled_capacity(program, context, settings);
  capacity.earlier_peak = earlier_peak;
  const std::string device = choose_device(settings, program);
  const Opening opening = divide_memory(program, capacity, settings, device, warn);
  const ExecutorOptions& options = opening.division.options;
  context_ = opening.division.context;
  chunk_ = opening.division.schedule.chunk;
  max_rows_ = options.max_rows;
  blocks_.resize(options.cache_blocks);
  std::iota(blocks_.begin(), blocks_.end(), 0);
  if (const KvStore store = read_kv_store(settings); store.kind != KvStore::Kind::floats) {
    warn("an embedder keeps no keys or values between texts, so it uses f16, not " +
         kv_store_name(store, DType::f16));
  }
  executor_ =
      opening.split    ? make_split_executor(*opening.split, options, opening.gpu_options, settings, warn)
      : is_gpu(device) ? make_gpu_executor(std::move(program), options, opening.gpu_options, settings, warn)
                       : make_executor(std::move(program), options, settings, warn);
  account_ = opening.open_account(settings);
}

std::vector<std::vector<float>> Pooler::run_first(std::span<const PooledText> texts, Pooling pooling) {
  const std::span<const PooledText> group = texts.first(count_group(texts));
  std::vector<std::vector<double>> sums(group.size(), std::vector<double>(width_));
  // Only a text that is alone can take more than one step.
  for (int first = 0; first < length_of(group[0]); first += max_rows_) {
    run_step(group, first, first + max_rows_, pooling, sums);
  }
  std::vector<std::vector<float>> pooled(group.size());
  for (size_t index = 0; index < group.size(); ++index) {
    const auto [first, end] = pooled_positions(group[index], pooling);
    for (const double sum : sums[index]) pooled[index].push_back(static_cast<float>(sum / (end - first)));
  }
  return pooled;
}

size_t Pooler::count_group(std::span<const PooledText> texts) const {
  size_t count = 1;
  for (int rows = length_of(texts[0]); count < std::min(texts.size(), max_texts_); ++count) {
    rows += length_of(texts[count]);
    if (rows > chunk_) break;
  }
  return count;
}

void Pooler::run_step(std::span<const PooledText> group, int first, int end, Pooling pooling,
                      std::span<std::vector<double>> sums) {
  SegmentedIds rows;
  std::vector<StepSequence> sequences;
  std::vector<int32_t> output_rows;
  std::vector<size_t> owners;  // of each output row
  std::span<const int32_t> free_blocks = blocks_;
  for (size_t index = 0; index < group.size(); ++index) {
    const PooledText& text = group[index];
    const int stop = std::min(end, length_of(text));
    const size_t blocks = divide_up(stop, kBlockPositions);
    sequences.push_back({.first_row = static_cast<int>(rows.ids.size()),
                         .rows = stop - first,
                         .first_position = first,
                         .blocks = free_blocks.first(blocks),
                         .state = static_cast<int32_t>(index)});
    free_blocks = free_blocks.subspan(blocks);
    const auto [first_pooled, end_pooled] = pooled_positions(text, pooling);
    for (int position = first; position < stop; ++position) {
      if (position >= first_pooled && position < end_pooled) {
        output_rows.push_back(static_cast<int32_t>(rows.ids.size()));
        owners.push_back(index);
      }
      rows.ids.push_back(text.tokens.ids[position]);
      rows.segments.push_back(text.tokens.segments.empty() ? 0 : text.tokens.segments[position]);
    }
  }
  std::vector<float> states(output_rows.size() * width_);
  executor_->run(
      {.tokens = rows.ids, .sequences = sequences, .output_rows = output_rows, .segments = rows.segments},
      states, nullptr);
  // Added in order of position, so that the steps' boundaries do not matter.
  for (size_t row = 0; row < owners.size(); ++row) {
    for (int column = 0; column < width_; ++column)
      sums[owners[row]][column] += states[row * width_ + column];
  }
}

}  // namespace isotone
