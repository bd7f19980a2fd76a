// Attention. A task is one KV head for a run of tokens. When that gives too few tasks, as in decode,
// each segment of the keys becomes a task, and a second pass folds them in order.
#include <algorithm>

#include "backend/cpu/stage.h"
#include "base/arithmetic.h"
#include "program/kv_layout.h"

namespace isotone::cpu {
namespace {

// Enough queries to amortise widening a block, and few enough to stay near the core.
constexpr int kTaskQueries = 96;
constexpr int kTasksPerThread = 8;
constexpr int kEverything = 1 << 29;  // further than any position, yet safe to add to one

class AttentionStage {
 public:
  AttentionStage(Machine& machine, const Attention& op)
      : machine_(machine),
        op_(op),
        layer_(machine.program.cache_layers[op.cache_layer]),
        queries_(*machine.want_floats(op.queries)),
        output_(machine.buffers[op.output]),
        group_(output_.width / layer_.head_dim / layer_.kv_heads),
        run_tokens_(std::max(1, kTaskQueries / group_)),
        padded_dim_(machine.cache.head(op.cache_layer, 0).padded_dim),
        state_floats_(padded_dim_ + kStateTail),
        behind_(op.window > 0 ? std::min(op.window - 1, kEverything) : kEverything),
        ahead_(op.causal ? 0 : behind_),
        kind_(machine.cache.kind(op.cache_layer)),
        whole_chunks_(group_ * layer_.head_dim % kChunk == 0) {
    if (!whole_chunks_) machine.want_floats(op.output);
    const int64_t queries = run_tokens_ * group_;
    spread_offset_ = queries * state_floats_ + attention_scratch_floats(queries, padded_dim_);
    const int64_t spread_rows = kind_ == KvStore::Kind::basis    ? 2 * queries + kBlockPositions / 2
                                : kind_ == KvStore::Kind::floats ? 0
                                                                 : queries;
    machine.want_scratch(spread_offset_ + spread_rows * padded_dim_);
  }

  void operator()() {
    plan();
    if (parts_.size() > runs_.size() &&
        std::ssize(runs_) * layer_.kv_heads < kTasksPerThread * machine_.pool.size()) {
      run_by_segments();
    } else {
      // The last tokens see the most keys, so they go first.
      machine_.pool.run(static_cast<int>(runs_.size()) * layer_.kv_heads, [this](int task, int worker) {
        const Run& run = runs_[runs_.size() - 1 - task % runs_.size()];
        const int head = task / static_cast<int>(runs_.size());
        attend(run, head, run.first_segment, run.end_segment, machine_.scratch(worker), worker);
        finish(run, head, machine_.scratch(worker), worker);
      });
    }
    if (!whole_chunks_) commit_rows(machine_, output_);
  }

 private:
  // Consecutive tokens of one sequence.
  struct Run {
    StepSequence tokens;
    size_t sequence;   // its place in the step
    int end_position;  // of the whole sequence
    int first_segment;
    int end_segment;
    int64_t first_state;  // of [KV head, segment, token, query head] states
  };
  struct Part {
    int run;
    int segment;
  };

  void plan() {
    runs_.clear();
    parts_.clear();
    state_count_ = 0;
    for (const StepSequence& sequence : machine_.step.sequences) {
      for (int done = 0; done < sequence.rows; done += run_tokens_) {
        const int position = sequence.first_position + done;
        const int rows = std::min(run_tokens_, sequence.rows - done);
        const int end_position = sequence.first_position + sequence.rows;
        const int first = std::max(0, position - behind_) / kSegmentPositions;
        const int end = divide_up(std::min(position + rows + ahead_, end_position), kSegmentPositions);
        for (int segment = first; segment < end; ++segment)
          parts_.push_back({static_cast<int>(runs_.size()), segment});
        runs_.push_back({{sequence.first_row + done, rows, position, sequence.blocks, sequence.window_blocks},
                         static_cast<size_t>(&sequence - machine_.step.sequences.data()),
                         end_position,
                         first,
                         end,
                         state_count_});
        state_count_ += int64_t{layer_.kv_heads} * (end - first) * rows * group_;
      }
    }
  }

  float* segment_states(const Run& run, int head, int segment) const {
    const int64_t index = head * (run.end_segment - run.first_segment) + segment - run.first_segment;
    return machine_.segment_states.data() +
           (run.first_state + index * run.tokens.rows * group_) * state_floats_;
  }

  void run_by_segments() {
    std::vector<float>& states = machine_.segment_states;
    states.resize(std::max<size_t>(states.size(), state_count_ * state_floats_));
    machine_.pool.run(static_cast<int>(parts_.size()) * layer_.kv_heads, [this](int task, int worker) {
      const Part part = parts_[task / layer_.kv_heads];
      const int head = task % layer_.kv_heads;
      const Run& run = runs_[part.run];
      attend(run, head, part.segment, part.segment + 1, segment_states(run, head, part.segment), worker);
    });
    machine_.pool.run(static_cast<int>(runs_.size()) * layer_.kv_heads, [this](int task, int worker) {
      const Run& run = runs_[task / layer_.kv_heads];
      const int head = task % layer_.kv_heads;
      float* totals = segment_states(run, head, run.first_segment);
      for (int segment = run.first_segment + 1; segment < run.end_segment; ++segment) {
        const float* later = segment_states(run, head, segment);
        for (int at = 0; at < run.tokens.rows * group_ * state_floats_; at += state_floats_) {
          machine_.kernels.fold_state(totals + at, later + at, padded_dim_);
        }
      }
      finish(run, head, totals, worker);
    });
  }

  // A worker's scratch holds one task's states, the kernel's own memory, spread heads, and a basis job's
  // memory.
  float* kernel_scratch(int worker) const {
    return machine_.scratch(worker) + run_tokens_ * group_ * state_floats_;
  }

  void attend(const Run& run, int head, int first_segment, int end_segment, float* states, int worker) const {
    AttentionJob job{.cache = machine_.cache.head(op_.cache_layer, head),
                     .blocks = machine_.cache.blocks(op_.cache_layer, run.tokens),
                     .queries = queries_.row(run.tokens.first_row) + head * group_ * layer_.head_dim,
                     .query_stride = queries_.width,
                     .group = group_,
                     .tokens = run.tokens.rows,
                     .first_position = run.tokens.first_position,
                     .behind = behind_,
                     .ahead = ahead_,
                     .end_position = run.end_position,
                     .scale = op_.scale,
                     .soft_cap = op_.soft_cap,
                     .first_segment = first_segment,
                     .end_segment = end_segment,
                     .states = states,
                     .scratch = kernel_scratch(worker)};
    float* spread_queries = machine_.scratch(worker) + spread_offset_;
    BasisJob basis;
    if (kind_ == KvStore::Kind::basis) {
      basis = machine_.cache.basis()->job(op_.cache_layer, head, run.sequence);
      basis.queries = job.queries;
      basis.query_stride = job.query_stride;
      basis.head_dim = layer_.head_dim;
      basis.scratch = spread_queries + run_tokens_ * group_ * padded_dim_;
      job.basis = &basis;
    } else if (kind_ == KvStore::Kind::tiered) {
      job.hot = machine_.cache.hot_head(op_.cache_layer, head);
      job.hot_blocks = run.tokens.window_blocks.data();
      job.hot_reach = machine_.options.kv_store.hot_blocks();
    }
    if (kind_ != KvStore::Kind::floats) spread_into(job, spread_queries);
    machine_.kernels.attend(job);
  }

  // Makes the job read its queries as the codes need them.
  void spread_into(AttentionJob& job, float* queries) const {
    const size_t dim = layer_.head_dim;
    for (int q = 0; q < job.tokens * group_; ++q) {
      spread({job.queries + int64_t{q / group_} * job.query_stride + q % group_ * dim, dim},
             queries + q * padded_dim_);
    }
    job.queries = queries;
    job.query_stride = group_ * padded_dim_;
  }

  void finish_head(const float* state, const float* sink, float* output, int worker) const {
    if (kind_ == KvStore::Kind::floats)
      return machine_.kernels.finish_state(state, sink, layer_.head_dim, padded_dim_, output);
    const std::span<float> head(machine_.scratch(worker) + spread_offset_, padded_dim_);
    machine_.kernels.finish_state(state, sink, padded_dim_, padded_dim_, head.data());
    hadamard(head);
    std::copy_n(head.begin(), layer_.head_dim, output);
  }

  void finish(const Run& run, int head, const float* states, int worker) const {
    const int width = group_ * layer_.head_dim;
    for (int row = run.tokens.first_row; row < run.tokens.first_row + run.tokens.rows; ++row) {
      float* out = output_.place(row, head * width, kernel_scratch(worker));
      for (int first = 0; first < width; first += layer_.head_dim, states += state_floats_) {
        const float* sink = op_.sinks == kNone ? nullptr
                                               : machine_.weights.vector(op_.sinks) +
                                                     (head * width + first) / layer_.head_dim;
        finish_head(states, sink, out + first, worker);
      }
      if (whole_chunks_) output_.commit(row, head * width, width, out);
    }
  }

  Machine& machine_;
  Attention op_;
  CacheLayer layer_;
  const Buffer& queries_;
  const Buffer& output_;
  int group_;  // query heads for each KV head
  int run_tokens_;
  int padded_dim_;
  int state_floats_;
  int behind_;
  int ahead_;
  KvStore::Kind kind_;
  int64_t spread_offset_ = 0;  // in a worker's scratch
  bool whole_chunks_;          // a KV head's outputs can be encoded without its neighbours'
  std::vector<Run> runs_;
  std::vector<Part> parts_;
  int64_t state_count_ = 0;
};

}  // namespace

Stage make_stage(Machine& machine, const Attention& op) {
  KvStore store = machine.options.kv_store;
  store.kind = machine.cache.kind(op.cache_layer);
  return {.run = AttentionStage(machine, op), .detail = kv_store_name(store, machine.options.kv_type)};
}

}  // namespace isotone::cpu
