#include "backend/cuda/gatherer.h"

#include <algorithm>
#include <numeric>

#include "backend/cuda/plan.h"

namespace isotone::cuda {
namespace {

std::vector<int32_t> wanted_rows(Embed::Index index, const Step& step) {
  if (index == Embed::Index::token) return {step.tokens.begin(), step.tokens.end()};
  std::vector<int32_t> rows(step.tokens.size());
  if (index == Embed::Index::segment) {
    std::copy(step.segments.begin(), step.segments.end(), rows.begin());
    return rows;
  }
  for (const StepSequence& sequence : step.sequences) {
    const auto first = rows.begin() + sequence.first_row;
    std::iota(first, first + sequence.rows, sequence.first_position);
  }
  return rows;
}

}  // namespace

void Gatherer::look_up(const Matrix& table, bool is_packed, Embed::Index index, const Step& step,
                       Activations output) {
  const std::vector<int32_t> wanted = wanted_rows(index, step);
  for (std::span<const int32_t> rest = wanted; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), kGatheredRows);
    look_up_rows(table, is_packed, rest.first(count), output);
    rest = rest.subspan(count);
    output.data += count * output.stride;
  }
}

// Even and odd rows are packed differently, so each row gets a pair of places and keeps its parity.
void Gatherer::look_up_rows(const Matrix& table, bool is_packed, std::span<const int32_t> rows,
                            const Activations& output) {
  const auto count = static_cast<int>(rows.size());
  std::vector<RowPlace> places(count);
  std::vector<std::byte> bytes(int64_t{2} * count * table.row_bytes());
  MatrixReader::Batch reads(loader_.reader());
  for (int i = 0; i < count; ++i) {
    places[i].token = 2 * i + rows[i] % 2;
    reads.read_into(table.slice_rows(rows[i], 1), &bytes[places[i].token * table.row_bytes()]);
  }
  reads.wait();

  const MatrixSource source{.even =
                                Matrix(table.type(), int64_t{2} * count, table.columns(), std::move(bytes))};
  const MatrixForm form = source.form(is_packed);
  constexpr int64_t kPlaceBytes = kGatheredRows * sizeof(RowPlace);
  memory_.reserve(kPlaceBytes + form.with_rows(2 * kGatheredRows).bytes());
  const PlacedMatrix matrix = PlacedMatrix::at(form, memory_.data<uint8_t>() + kPlaceBytes);
  loader_.add(source, matrix);
  loader_.flush();
  check(cudaMemcpyAsync(memory_.data(), places.data(), count * sizeof(RowPlace), cudaMemcpyHostToDevice,
                        device_.stream()));
  EmbedArguments arguments{.places = memory_.data<RowPlace>(), .output = output};
  if (is_packed) {
    arguments.packed = matrix.packed();
  } else {
    arguments.stored = matrix.stored();
  }
  device_.launch(device_.kernels().embed, over_elements(count, output.width), arguments);
}

}  // namespace isotone::cuda
