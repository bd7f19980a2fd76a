#include "backend/cuda/coded_attention.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "program/kv_codec.h"

namespace isotone::cuda {
namespace {

CodedView for_step(const Frame& frame, CodedView coded) {
  coded.hot.blocks = frame.step.window_blocks;
  coded.basis = frame.step.basis;
  return coded;
}

void launch_heads(const Frame& frame, const EncodeArguments& arguments, int rows) {
  const int heads = arguments.heads.heads + arguments.heads.cache.kv_heads;
  frame.device.launch(frame.device.kernels().coded.encode,
                      {.grid = dim3(rows, divide_up(heads, kCodingWarps)),
                       .block = dim3(32 * kCodingWarps),
                       .shared_bytes = kCodingWarps * kCodingArrays * arguments.coded.dim * 4},
                      arguments);
}

// Tiles take about half of the shared memory, and codes on their way the rest.
void launch_coded_tasks(const Frame& frame, CodedAttentionArguments arguments, const TaskList* list,
                        bool large) {
  constexpr int kScoreBytes = 4096;  // what the small kernel declares beyond any other
  constexpr int kMostTiles = 12;
  Device& device = frame.device;
  const int padded_dim = arguments.attention.cache.padded_dim;
  const int tile_bytes = kBlockPositions * padded_dim * 2;
  const int code_bytes = 2 * kBlockPieces * piece_bytes(padded_dim, arguments.coded.bits);
  const int resident =
      !large && padded_dim <= 128 && device.shared_bytes(2) - kScoreBytes >= 4 * tile_bytes ? 2 : 1;
  const int room = device.shared_bytes(resident) - kScoreBytes;
  const int tiles = std::clamp(room / 2 / tile_bytes, large ? 2 : 1, kMostTiles);
  arguments.attention.list = list;
  arguments.attention.slots = tiles;
  arguments.code_slots = std::min((room - tiles * tile_bytes) / code_bytes, kMostCodeSlots);
  if (arguments.code_slots < 1)
    fail("this GPU has too little shared memory for quantised heads of {}; use --kv f16",
         arguments.result_dim);
  const CodedKernels& kernels = device.kernels().coded;
  device.launch((large ? kernels.large : kernels.small)[std::countr_zero<unsigned>(padded_dim / 64)],
                {.grid = dim3(resident * device.multiprocessors()),
                 .block = dim3(large ? kLargeAttentionThreads : kSmallCodedThreads),
                 .shared_bytes = tiles * tile_bytes + arguments.code_slots * code_bytes},
                arguments);
}

}  // namespace

CodedView plan_coded_view(Planner& planner, int cache_layer) {
  const LayerPlace& place = planner.cache.layer(cache_layer);
  CodedView coded = place.coded;
  if (place.storage.kind != KvStore::Kind::basis) return coded;
  if (const std::optional<Rotary> rotary = key_rotary(planner.program, cache_layer)) {
    coded.frequencies = planner.weights.vector(rotary->frequencies);
    coded.pairs = static_cast<int>(rotary->frequencies.size());
    coded.halves = rotary->pairing == Rotary::Pairing::halves;
  }
  return coded;
}

void launch_encode(const Frame& frame, const HeadsArguments& heads, const CodedView& coded,
                   bool spreads_queries, int rows) {
  const EncodeArguments arguments{.heads = heads,
                                  .coded = for_step(frame, coded),
                                  .output_dim = heads.head_dim,
                                  .spreads_queries = spreads_queries};
  if (arguments.coded.basis != nullptr) {
    // A row may need the basis that an earlier row of the same step fills.
    EncodeArguments filling = arguments;
    filling.fills_basis = true;
    filling.heads.heads = 0;
    launch_heads(frame, filling, rows);
  }
  launch_heads(frame, arguments, rows);
}

void launch_coded_attention(const Frame& frame, const AttentionArguments& attention, const CodedView& coded,
                            bool are_spread) {
  const StepShape& shape = frame.step.shape;
  const int heads = attention.group * attention.cache.kv_heads;
  CodedAttentionArguments arguments{.attention = attention,
                                    .coded = for_step(frame, coded),
                                    .result = attention.output,
                                    .result_dim = attention.head_dim};
  AttentionArguments& padded = arguments.attention;
  padded.head_dim = coded.dim;
  const bool pads = coded.dim != attention.head_dim;
  if (pads) {
    // No product is under way, so their scratch is free.
    padded.output = {.data = reinterpret_cast<float*>(frame.workspace.narrow_rows().data),
                     .stride = heads * coded.dim,
                     .width = heads * coded.dim};
  }
  const bool spreads = !are_spread && arguments.coded.basis == nullptr;
  if (pads || spreads) {
    padded.queries = padded.output;
    launch_heads(frame,
                 {.heads = {.queries = {.input = attention.queries},
                            .output = padded.queries,
                            .places = attention.places,
                            .heads = heads,
                            .head_dim = attention.head_dim},
                  .coded = coded,
                  .output_dim = coded.dim,
                  .spreads_queries = spreads},
                 shape.rows);
  }
  const bool wide = coded.dim > kWidestLargeHead;
  if (shape.has_small_tasks) launch_coded_tasks(frame, arguments, frame.step.small_tasks, /*large=*/false);
  if (shape.has_large_tasks)
    launch_coded_tasks(frame, arguments, wide ? frame.step.wide_tasks : frame.step.large_tasks, !wide);
  const CodedKernels& kernels = frame.device.kernels().coded;
  if (shape.has_partials) {
    frame.device.launch(
        kernels.fold,
        {.grid = dim3(shape.rows, heads, divide_up(coded.dim, kFoldThreads)), .block = dim3(kFoldThreads)},
        arguments);
  }
  if (shape.has_whole_rows) {
    frame.device.launch(kernels.spread_outputs,
                        {.grid = dim3(shape.rows, divide_up(heads, kCodingWarps), divide_up(coded.dim, 128)),
                         .block = dim3(32 * kCodingWarps)},
                        arguments);
  }
}

}  // namespace isotone::cuda
