#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "cli/report.h"
#include "isotone/tools.h"

namespace isotone::cli {
namespace {

std::string benchmark_text(const Benchmark& result, const BenchOptions& options) {
  Table table{{"phase", "tokens", "depth", "sequences", "tokens/s", "slowest", "fastest", "GB/s", "Gop/s"}};
  const auto add = [&](const char* phase, int tokens, const Benchmark::Speed& speed) {
    if (speed.samples.empty()) return;
    const auto [slowest, fastest] = std::minmax_element(speed.samples.begin(), speed.samples.end());
    const auto figure = [](double value) { return fmt::format("{:.1f}", value); };
    table.push_back({phase, std::to_string(tokens), std::to_string(options.depth),
                     std::to_string(options.sequences), figure(speed.tokens_per_second), figure(*slowest),
                     figure(*fastest), figure(speed.tokens_per_second * speed.bytes_per_token / 1e9),
                     figure(speed.tokens_per_second * speed.operations_per_token / 1e9)});
  };
  add("prefill", options.prompt_tokens, result.prefill);
  add("decode", options.new_tokens, result.decode);
  return fmt::format("{}, {} of weights, on {} ({}) with {} threads; loaded in {:.2f} s, peak memory {}\n",
                     result.info.family, size_text(result.weight_bytes), result.info.device,
                     result.info.kernel_set, result.info.threads, result.load_ms / 1000,
                     size_text(result.memory_bytes)) +
         table_text(table, "<>>>>>>>>");
}

}  // namespace

void bench_command(const Arguments& arguments) {
  const BenchOptions defaults;
  const BenchOptions options{.prompt_tokens = arguments.count("-p", defaults.prompt_tokens),
                             .new_tokens = arguments.count("-n", defaults.new_tokens),
                             .depth = arguments.count("-d", defaults.depth),
                             .sequences = arguments.count("-b", defaults.sequences),
                             .repeats = arguments.count("-r", defaults.repeats),
                             .rows = arguments.count("--rows", defaults.rows)};
  const Benchmark result = bench(arguments.text("MODEL"), load_options(arguments), options);
  print(arguments.has("--json") ? benchmark_json(result, options) : benchmark_text(result, options));
  report_profile(result.profile, arguments);
}

}  // namespace isotone::cli
