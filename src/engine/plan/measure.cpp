#include "engine/plan/measure.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu.h"
#include "base/arithmetic.h"
#include "base/stopwatch.h"
#include "system/resources.h"
#include "tensor/matrix_source.h"

namespace isotone {
namespace {

// More than the last-level cache of a few cores holds, and of many.
constexpr int64_t kLeastSampleBytes = 256 << 20;
constexpr int64_t kSampleBytesPerThread = 32 << 20;
constexpr int64_t kFileSampleBytes = 96 << 20;
constexpr int64_t kPrefillSampleBytes = 12 << 20;  // for each thread
constexpr int kPrefillRows = 256;
constexpr int kRowUnit = 32;

class Blank final : public Matrix::Source {
 public:
  explicit Blank(int64_t row_bytes) : row_bytes_(row_bytes) {}
  std::span<const std::byte> read(int64_t /*first*/, int64_t count, std::vector<std::byte>& scratch,
                                  FileAccess /*access*/) const override {
    scratch.assign(count * row_bytes_, std::byte{0});
    return scratch;
  }
  void release(int64_t /*first*/, int64_t /*count*/) const override {}

 private:
  int64_t row_bytes_;
};

Matrix blank(DType type, int64_t rows, int64_t columns) {
  return Matrix::Source::make_matrix(type, rows, columns, std::make_shared<Blank>(byte_size(type, columns)));
}

// Those that one token multiplies by; without `head`, those that every row of a prompt does.
std::vector<Matrix> token_matrices(const Program& program, bool head) {
  std::vector<Matrix> matrices;
  for (const Operation& operation : program.operations) {
    const auto* matmul = std::get_if<Matmul>(&operation.action);
    if (matmul != nullptr && (head || program.values[matmul->output].rows == Rows::tokens))
      matrices.push_back(program.weights[matmul->weight].matrix);
    const auto* layer = std::get_if<Experts>(&operation.action);
    for (int i = 0; layer != nullptr && i < layer->routing.active; ++i) {
      for (const WeightId weight : {layer->experts[i].gate, layer->experts[i].up, layer->experts[i].down})
        matrices.push_back(program.weights[weight].matrix);
    }
  }
  return matrices;
}

// About `bytes` of them, in the same mix. A matrix is cut short only if it is large beside that.
std::vector<Matrix> sample(const std::vector<Matrix>& matrices, int64_t bytes) {
  int64_t total = 0;
  for (const Matrix& matrix : matrices) total += matrix.bytes();
  if (total <= bytes) return matrices;
  const double share = static_cast<double>(bytes) / static_cast<double>(total);
  std::vector<Matrix> chosen;
  double credit = 0;
  for (const Matrix& matrix : matrices) {
    const int64_t rows =
        round_up<int64_t>(static_cast<int64_t>(share * static_cast<double>(matrix.rows())) + 1, kRowUnit);
    if (matrix.bytes() > bytes / 16) {
      chosen.push_back(matrix.slice_rows(0, std::min(rows, matrix.rows())));
    } else if ((credit += share * static_cast<double>(matrix.bytes())) > 0) {
      chosen.push_back(matrix);
      credit -= static_cast<double>(matrix.bytes());
    }
  }
  return chosen;
}

std::vector<Matrix> blanks(std::vector<Matrix> matrices) {
  for (Matrix& matrix : matrices) matrix = blank(matrix.type(), matrix.rows(), matrix.columns());
  return matrices;
}

struct Speed {
  double bytes = 0;
  double operations = 0;
};

// Of steps that multiply `rows` rows by each matrix: the median, after a warm-up.
Speed time_products(const std::vector<Matrix>& matrices, ExecutorOptions options, int rows, int steps) {
  Program program;
  std::vector<std::pair<int64_t, ValueId>> inputs;  // by width
  Work work;
  for (const Matrix& matrix : matrices) {
    const std::string id = std::to_string(program.operations.size());
    const auto has_width = [&](const auto& input) { return input.first == matrix.columns(); };
    if (std::none_of(inputs.begin(), inputs.end(), has_width)) {
      const WeightId table = program.add_weight(id, Role::embedding, blank(DType::f32, 1, matrix.columns()));
      inputs.emplace_back(matrix.columns(), program.add("input." + id, Embed{.table = table}));
    }
    program.add(id, Matmul{.input = std::find_if(inputs.begin(), inputs.end(), has_width)->second,
                           .weight = program.add_weight(id, Role::matmul, matrix)});
    work.bytes += matrix.bytes();
    work.operations += 2 * rows * matrix.rows() * matrix.columns();
  }
  program.result = program.add("result", SelectOutputs{.input = inputs.at(0).second});
  options.max_rows = rows;
  const std::unique_ptr<Executor> executor = make_cpu_executor(std::move(program), options);
  const std::vector<int32_t> tokens(rows);
  const StepSequence sequence{.rows = rows};
  std::vector<double> times;
  for (int step = 0; step <= steps; ++step) {
    const Stopwatch stopwatch;
    executor->run({.tokens = tokens, .sequences = {&sequence, 1}}, {}, nullptr);
    if (step > 0) times.push_back(stopwatch.ms() / 1000);
  }
  std::sort(times.begin(), times.end());
  const double seconds = times[times.size() / 2];
  return {static_cast<double>(work.bytes) / seconds, static_cast<double>(work.operations) / seconds};
}

}  // namespace

Rates measure_cpu(const Program& program, const Division& division) {
  const std::vector<std::string> sets = usable_cpu_kernel_sets();
  const std::string& set = division.options.kernel_set;
  ExecutorOptions options{.threads = division.options.threads,
                          .f32_activations = division.options.f32_activations,
                          .kernel_set = std::count(sets.begin(), sets.end(), set) > 0 ? set : ""};
  const std::vector<Matrix> matrices = token_matrices(program, /*head=*/true);
  const std::vector<Matrix> body = token_matrices(program, /*head=*/false);
  if (body.empty()) return {};
  const int64_t bytes = std::min(std::max(kLeastSampleBytes, options.threads * kSampleBytesPerThread),
                                 available_memory_bytes() / 4);
  const Speed decode = time_products(blanks(sample(matrices, bytes)), options, 1, 15);
  const int64_t few = std::min(bytes, options.threads * kPrefillSampleBytes);
  const Speed prefill = time_products(blanks(sample(body, few)), options, kPrefillRows, 3);
  Rates rates = cpu_rates(decode.bytes, prefill.operations, program);
  rates.from_disk = kUsualDisk;

  std::vector<Matrix> stored = matrices;
  std::erase_if(stored, [](const Matrix& matrix) { return !Matrix::Source::locate_rows(matrix, 0, 1); });
  if (division.absent_weights() == 0 || stored.empty()) return rates;
  options.placement = {.matrix_bytes = 0, .direct_reads = division.options.placement.direct_reads};
  const double streamed = time_products(sample(stored, kFileSampleBytes), options, 1, 5).bytes;
  if (options.placement.direct_reads) {
    rates.from_disk = streamed;
  } else {
    // That time includes the multiplying, which is counted apart.
    rates.from_host = 1 / std::max(1 / streamed - 1 / rates.bandwidth, 1 / rates.bandwidth);
  }
  return rates;
}

}  // namespace isotone
