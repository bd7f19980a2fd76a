// Attention, and the work on each head that leads up to it.
#include <algorithm>
#include <bit>

#include "backend/cuda/coded_attention.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace isotone::cuda {
namespace {

// A value on its way through a norm of each head and a rotation, either of which may be missing.
struct Chain {
  ValueId input = kNone;
  ValueId output = kNone;
  const Norm* norm = nullptr;
  const Rope* rope = nullptr;
  int head_dim = 0;
};

// Adds the operation to the chain that it continues, or starts one. False if it fits nowhere.
bool extend(const Planner& planner, std::vector<Chain>& chains, const Action& action) {
  Chain link;
  if (const auto* norm = std::get_if<Norm>(&action); norm != nullptr && !planner.covers_row(*norm)) {
    link = {norm->input, norm->output, norm, nullptr,
            static_cast<int>(planner.program.weights[norm->scale].matrix.columns())};
  } else if (const auto* rope = std::get_if<Rope>(&action)) {
    link = {rope->input, rope->output, nullptr, rope, rope->head_dim};
  } else {
    return false;
  }
  if (!chains.empty() && link.head_dim != chains[0].head_dim) return false;
  for (Chain& chain : chains) {
    if (chain.output != link.input) continue;
    if (chain.rope != nullptr || link.rope == nullptr || planner.readers[link.input] != 1) return false;
    chain.rope = link.rope;
    chain.output = link.output;
    return true;
  }
  chains.push_back(link);
  return true;
}

// The queries, and the keys and values, that one launch handles.
struct HeadWork {
  Chain queries;
  Chain keys;
  const StoreKv* store = nullptr;
  size_t operations = 0;
};

// Takes a StoreKv together with the chains of its keys and of the queries, or else one operation.
HeadWork find_head_work(const Planner& planner, std::span<const Operation> operations) {
  std::vector<Chain> chains;
  size_t count = 0;
  while (count < operations.size() && extend(planner, chains, operations[count].action)) ++count;
  if (const auto* store = action_at<StoreKv>(operations, count)) {
    const int head_dim = planner.program.cache_layers[store->cache_layer].head_dim;
    HeadWork work{
        .keys = {.input = store->keys, .head_dim = head_dim}, .store = store, .operations = count + 1};
    bool fits = true;
    for (const Chain& chain : chains) {
      const bool is_keys = chain.output == store->keys;
      fits = fits && chain.head_dim == head_dim && chain.output != store->values &&
             planner.program.values[chain.input].rows == Rows::tokens &&
             (is_keys ? planner.readers[chain.output] == 1 : work.queries.input == kNone);
      (is_keys ? work.keys : work.queries) = chain;
    }
    if (fits) return work;
  }
  chains.clear();
  if (!extend(planner, chains, operations[0].action)) return {};
  return {.queries = chains[0], .operations = 1};
}

HeadSource head_source(Planner& planner, const Chain& chain) {
  HeadSource source;
  if (chain.norm != nullptr) source.norm = planner.normaliser(*chain.norm);
  if (chain.rope == nullptr) return source;
  const Rotary& rotary = planner.program.rotaries[chain.rope->rotary];
  source.frequencies = planner.weights.vector(rotary.frequencies);
  source.pairs = static_cast<int>(rotary.frequencies.size());
  source.halves = rotary.pairing == Rotary::Pairing::halves;
  source.magnitude = rotary.magnitude;
  return source;
}

// Whether the queries are read only by the attention that follows, which needs them spread but not padded.
bool can_spread_queries(const Planner& planner, const HeadWork& work, std::span<const Operation> operations) {
  const auto* attention = action_at<Attention>(operations, work.operations);
  if (attention == nullptr || work.store == nullptr) return false;
  const LayerPlace& place = planner.cache.layer(work.store->cache_layer);
  return attention->cache_layer == work.store->cache_layer && attention->queries == work.queries.output &&
         planner.readers[attention->queries] == 1 && place.is_coded() &&
         place.storage.kind != KvStore::Kind::basis && place.coded.dim == work.queries.head_dim;
}

// The step's list of blocks for a layer.
std::byte* const* blocks_of(const Frame& frame, bool in_window_pool) {
  return in_window_pool ? frame.step.window_blocks : frame.step.blocks;
}

void launch_tasks(const Frame& frame, AttentionArguments arguments) {
  Device& device = frame.device;
  const StepShape& shape = frame.step.shape;
  const int padded_dim = arguments.cache.padded_dim;
  constexpr int kSmallSlots = 6;  // of tiles of keys or values
  constexpr int kLargeSlots = 12;
  constexpr int kScoreBytes = 4096;  // what the small kernel declares beyond any other
  const bool wide = padded_dim > kWidestLargeHead;
  const bool varied =
      wide || arguments.soft_cap != 0 || arguments.sinks != nullptr || arguments.origins != nullptr;
  const FlashKernels& kernels =
      varied ? device.kernels().mixers.varied_attention : device.kernels().attention;
  const int size = std::countr_zero<unsigned>(padded_dim / 64);
  const int tile_bytes = kBlockPositions * padded_dim * 2;
  const auto launch = [&](Kernel<AttentionArguments> kernel, const TaskList* list, int blocks, int threads,
                          int slots) {
    arguments.list = list;
    arguments.slots = std::min(slots, (device.shared_bytes(1) - kScoreBytes) / tile_bytes);
    device.launch(
        kernel, {.grid = dim3(blocks), .block = dim3(threads), .shared_bytes = arguments.slots * tile_bytes},
        arguments);
  };
  if (shape.has_small_tasks) {
    launch(kernels.small[size], frame.step.small_tasks, 2 * device.multiprocessors(), kSmallAttentionThreads,
           kSmallSlots);
  }
  if (shape.has_partials) {
    device.launch(kernels.fold_segments,
                  {.grid = dim3(shape.rows, arguments.group * arguments.cache.kv_heads,
                                divide_up(padded_dim, kFoldThreads)),
                   .block = dim3(kFoldThreads)},
                  arguments);
  }
  if (shape.has_large_tasks && wide) {
    launch(kernels.small[size], frame.step.wide_tasks, device.multiprocessors(), kSmallAttentionThreads,
           kSmallSlots);
  } else if (shape.has_large_tasks) {
    launch(kernels.large[size], frame.step.large_tasks, device.multiprocessors(), kLargeAttentionThreads,
           kLargeSlots);
  }
}

}  // namespace

Stage plan_heads(Planner& planner, std::span<const Operation> operations) {
  const HeadWork work = find_head_work(planner, operations);
  if (work.operations == 0) return {};
  HeadsArguments fixed{.queries = head_source(planner, work.queries),
                       .keys = head_source(planner, work.keys),
                       .head_dim = std::max(work.queries.head_dim, work.keys.head_dim)};
  const LayerPlace place =
      work.store != nullptr ? planner.cache.layer(work.store->cache_layer) : LayerPlace();
  fixed.cache = place.view;
  const bool windowed = place.storage.in_window_pool;
  std::optional<CodedView> coded;
  if (place.is_coded()) coded = plan_coded_view(planner, work.store->cache_layer);
  const bool spreads = can_spread_queries(planner, work, operations);
  if (spreads) planner.spread_queries = work.queries.output;
  const auto launch = [fixed, work, windowed, coded, spreads](const Frame& frame, int rows) {
    constexpr int kWarps = 8;
    HeadsArguments arguments = fixed;
    arguments.queries.input = frame.workspace.value(work.queries.input);
    arguments.keys.input = frame.workspace.value(work.keys.input);
    arguments.values = frame.workspace.value(work.store != nullptr ? work.store->values : kNone);
    arguments.output = frame.workspace.value(work.queries.output);
    arguments.heads = arguments.output.width / arguments.head_dim;
    arguments.cache.blocks = blocks_of(frame, windowed);
    arguments.places = frame.step.places;
    arguments.status = frame.step.status;
    if (coded) return launch_encode(frame, arguments, *coded, spreads, rows);
    const dim3 grid(rows, divide_up(arguments.heads + arguments.cache.kv_heads, kWarps),
                    divide_up(arguments.head_dim, 64));
    frame.device.launch(frame.device.kernels().heads, {.grid = grid, .block = dim3(32, kWarps)}, arguments);
  };
  return {.operations = operations.first(work.operations),
          .kind = std::string(kind_name(operations[work.operations - 1].action)),
          .name = "heads",
          .launch = launch};
}

Stage plan_attention(Planner& planner, std::span<const Operation> operations) {
  const auto* op = action_at<Attention>(operations, 0);
  if (op == nullptr) return {};
  const CacheLayer& layer = planner.program.cache_layers[op->cache_layer];
  const int heads = planner.program.values[op->output].width / layer.head_dim;
  const LayerPlace& place = planner.cache.layer(op->cache_layer);
  const AttentionArguments fixed{.cache = place.view,
                                 .head_dim = layer.head_dim,
                                 .group = heads / layer.kv_heads,
                                 .window = op->window,
                                 .scale = op->scale,
                                 .soft_cap = op->soft_cap,
                                 .sinks = planner.weights.vector(op->sinks)};
  const bool wide = layer.head_dim > kWidestLargeHead;
  const bool too_large =
      layer.head_dim > kWidestFlashHead || fixed.group > (wide ? kSmallTaskQueries : kLargeTaskQueries);
  const bool plain = !place.is_coded() && (planner.options.f32_activations || fixed.cache.is_f32 ||
                                           layer.head_dim % 2 != 0 || too_large);
  Plan& plan = planner.plan;
  std::optional<CodedView> coded;
  if (place.is_coded()) {
    if (too_large) {
      fail("{}: the GPU cannot read a quantised cache with heads of {} in groups of {}; use --kv f16",
           operations[0].id, layer.head_dim, fixed.group);
    }
    coded = plan_coded_view(planner, op->cache_layer);
    if (place.storage.kind == KvStore::Kind::tiered) plan.needs.tasks_within_blocks = true;
    plan.narrow_columns =
        std::max(plan.narrow_columns, padded_heads_columns(layer, heads * layer.head_dim, planner.options));
  }
  const bool are_spread = planner.spread_queries == op->queries;
  if (!op->causal) plan.needs.sequences = plan.needs.looks_ahead = true;
  if (!plain) {
    plan.needs.query_group = std::max(plan.needs.query_group, fixed.group);
    if (wide) plan.needs.wide_query_group = std::max(plan.needs.wide_query_group, fixed.group);
    plan.partial_floats = std::max(plan.partial_floats, heads * (fixed.cache.padded_dim + kPartialExtra));
  }
  const bool windowed = place.storage.in_window_pool;
  const auto launch = [fixed, op, heads, plain, windowed, coded, are_spread](const Frame& frame, int rows) {
    AttentionArguments arguments = fixed;
    arguments.queries = frame.workspace.value(op->queries);
    arguments.output = frame.workspace.value(op->output);
    arguments.cache.blocks = blocks_of(frame, windowed);
    arguments.origins = op->causal ? nullptr : frame.step.origins;
    arguments.sequences = frame.step.sequences;
    arguments.guard = frame.guard;
    arguments.places = frame.step.places;
    arguments.partials = frame.workspace.attention_partials();
    if (coded) return launch_coded_attention(frame, arguments, *coded, are_spread);
    if (!plain) return launch_tasks(frame, arguments);
    const MixerKernels& kernels = frame.device.kernels().mixers;
    frame.device.launch(fixed.cache.is_f32 ? kernels.plain_attention_f32 : kernels.plain_attention_f16,
                        {.grid = dim3(rows, heads), .block = dim3(32)}, arguments);
  };
  return {.operations = operations.first(1),
          .kind = "attention",
          .name = plain   ? "plain"
                  : coded ? "flash " + kv_store_name(planner.options.kv_store, DType::f16)
                          : "flash",
          .launch = launch};
}

}  // namespace isotone::cuda
