#include "engine/plan/speed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace isotone {
namespace {

constexpr double kMicrosecond = 1e-6;

// Whether most of its products meet int8 activations, which a CPU multiplies about three times as fast as
// f32.
bool is_mostly_quantised(const Program& program) {
  int64_t lead = 0;
  for (const Weight& weight : program.weights)
    lead += (is_quantised(weight.matrix.type()) ? 1 : -1) * weight.matrix.rows() * weight.matrix.columns();
  return lead > 0;
}

// In decoding, by the share of all experts that the cache holds. Up to a quarter, these are the default
// policy's hit rates on traces of real models.
double hit_rate(double share) {
  constexpr std::array<std::pair<double, double>, 6> kPoints{
      {{0, 0}, {0.03, 0.28}, {0.1, 0.55}, {0.25, 0.8}, {0.5, 0.93}, {1, 1}}};
  size_t above = 1;
  while (above + 1 < kPoints.size() && kPoints[above].first < share) ++above;
  const auto [low, low_rate] = kPoints[above - 1];
  const auto [high, high_rate] = kPoints[above];
  return std::min(1.0, low_rate + (high_rate - low_rate) * (share - low) / (high - low));
}

double ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// The seconds to fetch what a step reads and the device lacks.
double fetching_seconds(const Division& division, const Rates& rates, double expert_bytes, int rows) {
  const Footprint& footprint = division.footprint;
  const PlacedWeights& weights = division.weights;
  const double share = std::min(1.0, ratio(weights.experts, footprint.experts));
  const double bytes =
      static_cast<double>(footprint.matrices - weights.matrices + footprint.head - weights.head) +
      expert_bytes * (1 - (rows == 1 ? hit_rate(share) : share));
  if (bytes == 0) return 0;
  if (!division.options.placement.direct_reads) return bytes / rates.from_host;
  const double hosted = std::min(1.0, ratio(division.hosted_weights, division.absent_weights()));
  return bytes * (hosted / rates.from_host + (1 - hosted) / rates.from_disk);
}

double step_seconds(const Program& program, const Division& division, const Rates& rates, int position,
                    int rows) {
  const std::vector<int32_t> tokens(rows);
  const StepSequence sequence{.rows = rows, .first_position = position};
  const int32_t last = rows - 1;
  const Step step{.tokens = tokens, .sequences = {&sequence, 1}, .output_rows = {&last, 1}};
  double seconds = 0;
  double expert_bytes = 0;
  for (const Operation& operation : program.operations) {
    const Action& action = operation.action;
    const Work work = count_work(program, action, step, division.options.kv_type, division.options.kv_store);
    const bool mixes = std::holds_alternative<Attention>(action) || std::holds_alternative<DeltaNet>(action);
    const bool routes = std::holds_alternative<Experts>(action);
    const double reading = static_cast<double>(work.bytes) / rates.bandwidth;
    const double computing = static_cast<double>(work.operations) / (mixes    ? rates.attention
                                                                     : routes ? rates.expert_products
                                                                              : rates.products);
    // A GPU expands a matrix before a large step multiplies it.
    seconds += rates.on_gpu && rows > 1 ? reading + computing : std::max(reading, computing);
    seconds += mixes ? rates.layer_seconds : routes ? rates.experts_seconds : 0;
    if (routes) expert_bytes += static_cast<double>(work.bytes);
  }
  const double fetching = fetching_seconds(division, rates, expert_bytes, rows);
  // A large step knows what it will need, and a disk or a bus fetches that beside the computing.
  const bool overlaps = rows > 1 && (rates.on_gpu || division.options.placement.direct_reads);
  return overlaps ? std::max(seconds, fetching) : seconds + fetching;
}

}  // namespace

Rates cpu_rates(double bandwidth, double products, const Program& program) {
  // Copying from the page cache and packing pass over the bytes several more times.
  constexpr double kCopies = 4;
  return {.bandwidth = bandwidth,
          .products = products,
          .expert_products = 0.9 * products,
          .attention = is_mostly_quantised(program) ? products / 3 : products * 2 / 3,
          .from_host = bandwidth / kCopies,
          .layer_seconds = 20 * kMicrosecond,
          .experts_seconds = 20 * kMicrosecond};
}

// The shares of each limit are those in docs/performance.md.
Rates rates_of(const Hardware& hardware, const Program& program, bool on_gpu) {
  if (on_gpu) {
    const Hardware::Gpu& gpu = hardware.gpu.value();
    return {.bandwidth = gpu.bandwidth,
            .products = 0.68 * gpu.operations,
            .expert_products = 0.37 * gpu.operations,
            .attention = 0.5 * gpu.operations,
            .from_host = gpu.bus,
            .from_disk = hardware.disk,
            .layer_seconds = 16 * kMicrosecond,
            .experts_seconds = 14 * kMicrosecond,
            .on_gpu = true};
  }
  Rates rates = cpu_rates(0.85 * hardware.bandwidth,
                          (is_mostly_quantised(program) ? 0.5 : 0.2) * hardware.operations, program);
  rates.from_disk = hardware.disk;
  return rates;
}

double prefill_speed(const Program& program, const Division& division, const Rates& rates, int tokens) {
  const int chunk = division.schedule.chunk;
  double seconds = 0;
  for (int done = 0; done < tokens; done += chunk)
    seconds += step_seconds(program, division, rates, done, std::min(chunk, tokens - done));
  return tokens / seconds;
}

double decode_speed(const Program& program, const Division& division, const Rates& rates, int position) {
  return 1 / step_seconds(program, division, rates, position, 1);
}

}  // namespace isotone
