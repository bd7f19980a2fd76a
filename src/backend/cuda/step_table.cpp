#include "backend/cuda/step_table.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/cuda/sizes.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

// A sequence with a few rows, such as a draft, is still better served by the kernel for decoding.
constexpr int kMostSmallTasks = 5;
constexpr size_t kLeastBlockRoom = 64;
constexpr size_t kAlignment = 16;
constexpr size_t kLeastTableBytes = 64 << 10;

struct Header {
  Status status;
  TaskList small_tasks;
  TaskList large_tasks;
  TaskList wide_tasks;
  BasisList basis;
};

// A list, and where in the table it goes.
template <class T>
struct Section {
  std::span<const T> items;
  size_t offset = 0;

  Section(std::span<const T> list, size_t& end) : items(list), offset(end) {
    end += round_up(list.size_bytes(), kAlignment);
  }
  T* in(std::byte* table) const { return reinterpret_cast<T*>(table + offset); }
  void copy_to(std::byte* table) const { std::copy(items.begin(), items.end(), in(table)); }
};

}  // namespace

StepTable::StepTable(Device& device, Cache& cache, const StepNeeds& needs)
    : device_(device),
      cache_(cache),
      needs_(needs),
      table_(device, "the description of a step"),
      adapters_(device) {}

void StepTable::list_rows_and_blocks(const Step& step) {
  places_.clear();
  origins_.clear();
  sequences_.clear();
  saved_states_.clear();
  blocks_.clear();
  window_blocks_.clear();
  small_tasks_.clear();
  large_tasks_.clear();
  wide_tasks_.clear();
  partial_rows_ = 0;
  for (const StepSequence& sequence : step.sequences) {
    const auto first_block = static_cast<int32_t>(blocks_.size());
    for (int i = 0; i < sequence.rows; ++i) {
      places_.push_back({.token = step.tokens[sequence.first_row + i],
                         .position = sequence.first_position + i,
                         .first_block = first_block});
    }
    const int blocks = divide_up(sequence.first_position + sequence.rows, kBlockPositions);
    for (const int32_t block : sequence.blocks.first(blocks)) blocks_.push_back(cache_.blocks.address(block));
    if (cache_.window_blocks.block_bytes() > 0) {
      for (const int32_t block : sequence.window_blocks.first(blocks))
        window_blocks_.push_back(block < 0 ? nullptr : cache_.window_blocks.address(block));
    }
    if (needs_.sequences) list_sequence(step, sequence);
    if (needs_.query_group > 0) list_tasks(sequence, first_block);
  }
  if (!window_blocks_.empty()) blocks_.resize(std::bit_ceil(std::max(blocks_.size(), kLeastBlockRoom)));
  // The longest start first.
  for (std::vector<AttentionTask>* tasks : {&large_tasks_, &wide_tasks_}) {
    std::sort(tasks->begin(), tasks->end(), [](const AttentionTask& left, const AttentionTask& right) {
      return left.first_position > right.first_position;
    });
  }
}

void StepTable::list_sequence(const Step& step, const StepSequence& sequence) {
  for (int row = sequence.first_row; row < sequence.first_row + sequence.rows; ++row) {
    origins_.push_back({.sequence = static_cast<int32_t>(sequences_.size()),
                        .segment = step.segments.empty() ? 0 : step.segments[row]});
  }
  sequences_.push_back({.state = reinterpret_cast<float*>(cache_.states.address(sequence.state)),
                        .first_row = sequence.first_row,
                        .rows = sequence.rows,
                        .first_position = sequence.first_position,
                        .saved_count = static_cast<int32_t>(sequence.saved_states.size())});
  for (const int32_t slot : sequence.saved_states)
    saved_states_.push_back(reinterpret_cast<float*>(cache_.states.address(slot)));
}

void StepTable::list_tasks(const StepSequence& sequence, int first_block) {
  const auto task_from = [&](int done, int rows) {
    if (needs_.tasks_within_blocks)
      rows = std::min(rows, kBlockPositions - (sequence.first_position + done) % kBlockPositions);
    return AttentionTask{.first_row = sequence.first_row + done,
                         .rows = std::min(rows, sequence.rows - done),
                         .first_position = sequence.first_position + done,
                         .first_block = first_block,
                         .settled_blocks = sequence.first_position / kBlockPositions,
                         .first_partial = partial_rows_};
  };
  const int group = needs_.query_group;
  const bool small =
      group <= kSmallTaskQueries && sequence.rows * group <= kMostSmallTasks * kSmallTaskQueries;
  if (!small && needs_.wide_query_group > 0) {
    const int rows = kSmallTaskQueries / needs_.wide_query_group;
    for (int done = 0; done < sequence.rows; done += wide_tasks_.back().rows)
      wide_tasks_.push_back(task_from(done, rows));
  }
  const int task_rows = (small ? kSmallTaskQueries : kLargeTaskQueries) / group;
  for (int done = 0; done < sequence.rows;) {
    AttentionTask task = task_from(done, task_rows);
    done += task.rows;
    task.segments = divide_up(task.first_position + task.rows, kSegmentPositions);
    if (!small || needs_.looks_ahead || task.segments == 1 ||
        partial_rows_ + task.segments * task.rows > kMostPartialRows) {
      (small ? small_tasks_ : large_tasks_).push_back(task);
      continue;
    }
    for (int row = 0; row < task.rows; ++row, partial_rows_ += task.segments)
      places_[task.first_row + row].first_partial = partial_rows_;
    for (task.segment = 0; task.segment < task.segments; ++task.segment) small_tasks_.push_back(task);
  }
}

void StepTable::list_basis_rows(const Step& step) {
  BasisIndex& index = cache_.basis_index;
  index.begin(step);
  basis_rows_.clear();
  for (size_t sequence = 0; sequence < step.sequences.size(); ++sequence) {
    for (const int32_t row : index.rows_of(sequence)) basis_rows_.push_back(cache_.basis_row(row));
    basis_rows_.resize(round_up<size_t>(basis_rows_.size(), kBlockPositions));
  }
  basis_firsts_.clear();
  for (int row = 0; row < std::ssize(step.tokens); ++row)
    basis_firsts_.push_back(index.is_first(row) ? 1 : 0);
}

void StepTable::list_orders(const StepDraws& draws) {
  orders_.clear();
  ids_.clear();
  const auto outputs = static_cast<int>(draws.draws.size());
  for (int output = 0; output < outputs; ++output) {
    const Draw& draw = draws.draws[output];
    const int window = draw.rule.penalty == 1 ? 0 : draw.rule.penalty_window;
    const int unknown = std::min(window, draws.ahead);
    const auto known = draw.history.last(std::min<size_t>(window - unknown, draw.history.size()));
    ids_.insert(ids_.end(), known.begin(), known.end());
    for (int ahead = draws.ahead - unknown; ahead < draws.ahead; ++ahead)
      ids_.push_back(future_token(ahead, output, outputs));
    ids_.insert(ids_.end(), draw.stop_ids.begin(), draw.stop_ids.end());
    orders_.push_back({.rule = draw.rule,
                       .n = draw.n + draws.ahead,
                       .penalised_count = static_cast<int32_t>(known.size()) + unknown,
                       .stop_count = static_cast<int32_t>(draw.stop_ids.size()),
                       .sampled_index = -1 - future_token(draws.ahead, output, outputs),
                       .result = draws.results + output});
  }
}

StepView StepTable::write(const Step& step, const StepDraws& draws, PinnedBuffer& staging) {
  list_rows_and_blocks(step);
  list_orders(draws);
  adapters_.list(step);
  if (cache_.has_basis()) list_basis_rows(step);
  size_t size = round_up(sizeof(Header), kAlignment);
  const Section<RowPlace> places(places_, size);
  const Section<RowOrigin> origins(origins_, size);
  const Section<SequencePlace> sequences(sequences_, size);
  const Section<int32_t> output_rows(step.output_rows, size);
  const Section<DrawOrder> orders(orders_, size);
  const Section<AdapterTile> adapter_tiles(adapters_.tiles(), size);
  const Section<StackEntry> stack_entries(adapters_.entries(), size);
  const Section<std::byte*> blocks(blocks_, size);
  const Section<std::byte*> window_blocks(window_blocks_, size);
  const Section<AttentionTask> small_tasks(small_tasks_, size);
  const Section<AttentionTask> large_tasks(large_tasks_, size);
  const Section<AttentionTask> wide_tasks(wide_tasks_, size);
  const Section<int32_t> ids(ids_, size);
  const Section<std::byte*> basis_rows(basis_rows_, size);
  const Section<int32_t> basis_firsts(basis_firsts_, size);
  const Section<float*> saved_states(saved_states_, size);
  const auto capacity = static_cast<int64_t>(std::bit_ceil(std::max(size, kLeastTableBytes)));
  table_.reserve(capacity);
  staging.reserve(capacity);

  std::byte* table = table_.data();
  const int32_t* next_ids = ids.in(table);
  for (DrawOrder& order : orders_) {
    order.penalised = next_ids;
    order.stop_ids = order.penalised + order.penalised_count;
    next_ids = order.stop_ids + order.stop_count;
  }
  float* const* next_saved = saved_states.in(table);
  for (SequencePlace& sequence : sequences_) {
    sequence.saved = next_saved;
    next_saved += sequence.saved_count;
  }
  const Header header{.small_tasks = {small_tasks.in(table), static_cast<int32_t>(small_tasks_.size())},
                      .large_tasks = {large_tasks.in(table), static_cast<int32_t>(large_tasks_.size())},
                      .wide_tasks = {wide_tasks.in(table), static_cast<int32_t>(wide_tasks_.size())},
                      .basis = {basis_rows.in(table), basis_firsts.in(table)}};
  std::memcpy(staging.data(), &header, sizeof header);
  [&](const auto&... sections) { (sections.copy_to(staging.data()), ...); }(
      places, saved_states, origins, sequences, output_rows, orders, adapter_tiles, stack_entries, blocks,
      window_blocks, small_tasks, large_tasks, wide_tasks, ids, basis_rows, basis_firsts);
  check(cudaMemcpyAsync(table, staging.data(), size, cudaMemcpyHostToDevice, device_.stream()));

  auto* copied = table_.data<Header>();
  return {
      .shape = {.rows = static_cast<int>(places_.size()),
                .outputs = static_cast<int>(step.output_rows.size()),
                .has_small_tasks = !small_tasks_.empty(),
                .has_partials = partial_rows_ > 0,
                .has_whole_rows = std::any_of(places_.begin(), places_.end(),
                                              [](const RowPlace& place) { return place.first_partial < 0; }),
                .has_large_tasks = !large_tasks_.empty(),
                .samples = !orders_.empty(),
                .has_inputs = !step.inputs.empty(),
                .sequences = static_cast<int>(sequences_.size()),
                .block_room = window_blocks_.empty() ? 0 : static_cast<int>(blocks_.size()),
                .adapters = adapters_.shape()},
      .partial_rows = partial_rows_,
      .status = &copied->status,
      .small_tasks = &copied->small_tasks,
      .large_tasks = &copied->large_tasks,
      .wide_tasks = &copied->wide_tasks,
      .places = places.in(table),
      .origins = origins.in(table),
      .sequences = sequences.in(table),
      .output_rows = output_rows.in(table),
      .orders = orders.in(table),
      .blocks = blocks.in(table),
      .window_blocks = window_blocks.in(table),
      .basis = cache_.has_basis() ? &copied->basis : nullptr,
      .adapter_tiles = adapter_tiles.in(table),
      .stack_entries = stack_entries.in(table),
      .adapters = &adapters_};
}

}  // namespace isotone::cuda
