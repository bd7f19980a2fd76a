#include "backend/cuda/experts.h"

#include <algorithm>

#include "backend/cuda/product_shapes.h"
#include "backend/cuda/workspace.h"
#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

// Two small tiles take about as long as a large one.
constexpr int kMostSmallRows = 2 * kSmallExpertTile;
constexpr int kJobWarps = 8;  // in a block of the kernels that give each warp a job of its own

class ExpertLaunches {
 public:
  ExpertLaunches(const Frame& frame, const PlannedExperts& planned, int rows)
      : frame_(frame),
        device_(frame.device),
        kernels_(frame.device.kernels().experts),
        planned_(planned),
        scratch_(frame.workspace.experts()),
        rows_(rows),
        active_(planned.route.routing.active),
        pairs_(rows * active_),
        logits_(frame.workspace.value(planned.logits)),
        output_(frame.workspace.value(planned.output)) {}

  void run() {
    RouteArguments route = planned_.route;
    route.logits = logits_;
    route.choices = scratch_.choices();
    route.counts = scratch_.counts() + planned_.first_count;
    const int route_bytes = logits_.width <= kFewExperts ? 0 : 8 * round_up(logits_.width, kFewExperts);
    device_.launch(route_bytes == 0 ? kernels_.route_few : kernels_.route,
                   {.grid = dim3(rows_), .block = dim3(32), .shared_bytes = route_bytes}, route);
    if (!planned_.is_narrowed) return run_plain();
    // Streaming reads an expert again for each of its pairs, and few of these share one.
    const bool is_few = (rows_ == 1 || 2 * pairs_ <= logits_.width) &&
                        (planned_.cache == nullptr || planned_.cache->holds_at_once(pairs_));
    const bool fits =
        matvec_shape(planned_.last.product, true) &&
        std::all_of(planned_.first.begin(), planned_.first.end(), [&](const ExpertMatrix& matrix) {
          return matvec_shape(matrix.product, false).has_value();
        });
    if (!is_few || !fits) return run_grouped();
    in_waves(/*at_once=*/true, [this] { run_streamed(); });
  }

 private:
  // Calls `launch` for the experts that shifts_ then names, until each has had its turn.
  template <class Launch>
  void in_waves(bool at_once, Launch launch) {
    if (planned_.cache == nullptr) return launch();
    planned_.cache->serve(planned_.layer, {scratch_.choices(), static_cast<size_t>(pairs_)}, rows_, at_once,
                          [&](ExpertShifts shifts) {
                            shifts_ = shifts;
                            launch();
                          });
  }

  Activations hidden(int index) const { return scratch_.hidden(planned_.hidden_width, index); }

  RowSource input_source() const {
    return {.input = frame_.workspace.value(planned_.input),
            .norm = planned_.norm,
            .guard = frame_.guard,
            .padded_columns = planned_.first[0].product.padded_columns};
  }

  RowSource hidden_source() const {
    return {
        .input = hidden(0), .guard = frame_.guard, .padded_columns = planned_.last.product.padded_columns};
  }

  // Calls multiply(matrix, output) for each of the first matrices, and leaves the result in hidden(0).
  template <class Multiply>
  void compute_hidden(Multiply multiply) const {
    for (int i = 0; i < std::ssize(planned_.first); ++i) multiply(planned_.first[i], hidden(i));
    if (planned_.first.size() == 1) return;
    device_.launch(kernels_.gate, over_elements(pairs_, planned_.hidden_width),
                   {.gates = hidden(0),
                    .factors = hidden(1),
                    .gate = planned_.gate,
                    .choices = scratch_.choices(),
                    .shifts = shifts_});
  }

  void combine() const {
    device_.launch(kernels_.combine, over_elements(rows_, divide_up(output_.width, 4)),
                   {.input = scratch_.outputs(output_.width),
                    .output = output_,
                    .residual = frame_.workspace.value(planned_.residual).data,
                    .choices = scratch_.choices(),
                    .active = active_});
  }

  void run_plain() {
    const auto multiply = [&](const ExpertMatrix& matrix, const Activations& input, int pairs_per_row,
                              const Activations& output) {
      device_.launch(kernels_.plain_matmul,
                     {.grid = dim3(pairs_, divide_up(output.width, kJobWarps)), .block = dim3(32, kJobWarps)},
                     {.weights = matrix.stored,
                      .bias = matrix.product.parts[0].bias,
                      .input = input,
                      .output = output,
                      .choices = scratch_.choices(),
                      .pairs_per_row = pairs_per_row,
                      .shifts = shifts_});
    };
    in_waves(/*at_once=*/false, [&] {
      compute_hidden([&](const ExpertMatrix& matrix, const Activations& output) {
        multiply(matrix, frame_.workspace.value(planned_.input), active_, output);
      });
      multiply(planned_.last, hidden(0), 1, scratch_.outputs(output_.width));
    });
    combine();
  }

  // Nothing if a block cannot hold its share.
  std::optional<LaunchShape> matvec_shape(const Product& product, bool combines) const {
    const int block_pairs = combines ? active_ : 1;
    const int most_panels = kMostExpertTasks / (block_pairs * product.segments);
    if (most_panels == 0) return std::nullopt;
    const int groups = pairs_ / block_pairs;
    const int shares = std::clamp(device_.multiprocessors() / groups, divide_up(product.panels, most_panels),
                                  product.panels);
    const int tile_bytes = product.parts[0].weights.tile_bytes;
    const int input_bytes = block_pairs * product.padded_columns * 2;
    const bool leads = !combines && shares * groups <= device_.multiprocessors();
    const int shared_bytes = matvec_shared_bytes(device_, leads, tile_bytes, input_bytes)
                                 .value_or(kMatvecWarps * kMatvecSlots * tile_bytes + input_bytes);
    if (shared_bytes > device_.shared_bytes(1)) return std::nullopt;
    return LaunchShape{
        .grid = dim3(shares, groups), .block = dim3(kRowThreads), .shared_bytes = shared_bytes};
  }

  void run_streamed() const {
    const auto multiply = [&](Product product, bool combines, const Activations& output) {
      product.parts[0].output = output;
      if (combines) product.parts[0].residual = frame_.workspace.value(planned_.residual).data;
      device_.launch(combines ? kernels_.last_matvec : kernels_.first_matvec,
                     matvec_shape(product, combines).value(),
                     {.product = product,
                      .gate = planned_.gate,
                      .source = combines ? hidden_source() : input_source(),
                      .choices = scratch_.choices(),
                      .active = active_,
                      .ring_bytes = kMatvecSlots * product.parts[0].weights.tile_bytes,
                      .shifts = shifts_});
    };
    compute_hidden([&](const ExpertMatrix& matrix, const Activations& output) {
      multiply(matrix.product, false, output);
    });
    multiply(planned_.last.product, true, output_);
  }

  void multiply_tiles(const ExpertMatrix& matrix, const Activations& output) const {
    ExpertMatmulArguments arguments{
        .matmul = {.product = matrix.product,
                   .input = scratch_.narrow_rows(),
                   .weight_slot_bytes = kBandPanels * matrix.product.parts[0].weights.tile_bytes},
        .gate = planned_.gate,
        .shifts = shifts_};
    arguments.matmul.product.parts[0].output = output;
    for (const int size : {kLargeExpertTile, kSmallExpertTile}) {
      const bool is_large = size == kLargeExpertTile;
      if (is_large && rows_ <= kMostSmallRows) continue;
      arguments.list = scratch_.tiles(is_large);
      const int most_tiles = std::min(pairs_, pairs_ / size + logits_.width);
      const LaunchShape shape =
          lay_out_rings(device_, size, most_tiles * matrix.product.bands, arguments.matmul);
      device_.launch(is_large ? kernels_.large_matmul : kernels_.small_matmul, shape, arguments);
    }
  }

  void run_grouped() {
    device_.launch(kernels_.group_pairs,
                   {.grid = dim3(1), .block = dim3(kGroupThreads), .shared_bytes = 4 * logits_.width},
                   {.choices = scratch_.choices(),
                    .pairs = pairs_,
                    .experts = logits_.width,
                    .most_small_rows = kMostSmallRows,
                    .small_tiles = scratch_.tiles(false),
                    .large_tiles = scratch_.tiles(true)});
    PairNarrowArguments narrow{.source = input_source(),
                               .output = scratch_.narrow_rows(),
                               .choices = scratch_.choices(),
                               .active = active_,
                               .pairs = pairs_};
    device_.launch(
        kernels_.narrow_inputs,
        {.grid = dim3(rows_), .block = dim3(kRowThreads), .shared_bytes = 2 * narrow.source.padded_columns},
        narrow);
    narrow.source = hidden_source();
    in_waves(/*at_once=*/false, [&] {
      compute_hidden(
          [&](const ExpertMatrix& matrix, const Activations& output) { multiply_tiles(matrix, output); });
      narrow.shifts = shifts_;
      device_.launch(kernels_.narrow_hidden,
                     {.grid = dim3(divide_up(pairs_, kJobWarps)), .block = dim3(32, kJobWarps)}, narrow);
      multiply_tiles(planned_.last, scratch_.outputs(output_.width));
    });
    combine();
  }

  const Frame& frame_;
  Device& device_;
  const ExpertKernels& kernels_;
  const PlannedExperts& planned_;
  const ExpertScratch& scratch_;
  int rows_;
  int active_;
  int pairs_;
  Activations logits_;
  Activations output_;
  ExpertShifts shifts_;
};

}  // namespace

void launch_experts(const Frame& frame, const PlannedExperts& planned, int rows) {
  ExpertLaunches(frame, planned, rows).run();
}

}  // namespace isotone::cuda
