// Writes the file a band of rows at a time, so that memory does not grow with the model.
#include "isotone/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fail.h"
#include "base/lowercase.h"
#include "base/thread_pool.h"
#include "convert/check.h"
#include "convert/sources.h"
#include "engine/load/loading.h"
#include "model/spec.h"
#include "system/draft_file.h"
#include "system/resources.h"

namespace isotone {
namespace {

struct FileType {
  std::string_view name;
  int number;  // general.file_type
};

constexpr auto kFileTypes = std::to_array<FileType>({{"f32", 0},
                                                     {"f16", 1},
                                                     {"bf16", 32},
                                                     {"q8_0", 7},
                                                     {"q6_k", 18},
                                                     {"q5_k_m", 17},
                                                     {"q5_k_s", 16},
                                                     {"q5_1", 9},
                                                     {"q5_0", 8},
                                                     {"q4_k_m", 15},
                                                     {"q4_k_s", 14},
                                                     {"q4_1", 3},
                                                     {"q4_0", 2},
                                                     {"iq4_nl", 25},
                                                     {"iq4_xs", 30},
                                                     {"q3_k_l", 13},
                                                     {"q3_k_m", 12},
                                                     {"q3_k_s", 11},
                                                     {"q2_k", 10}});

FileType find_file_type(const std::string& name) {
  const std::string lower = lowercase(name);
  std::vector<std::string_view> names;
  for (const FileType& type : kFileTypes) {
    if (type.name == lower) return type;
    names.push_back(type.name);
  }
  fail_usage("cannot write the type {:?}; use one of {}", name, fmt::join(names, ", "));
}

void check_destination(const std::string& name, const std::string& path, bool overwrite) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (path.empty()) fail_usage("the file to write has no name");
  if (!fs::is_directory(fs::absolute(path).parent_path(), absent))
    fail("{}: its folder does not exist", path);
  if (!fs::exists(path, absent)) return;
  if (!fs::is_regular_file(path, absent)) fail_usage("{} is not a file; name one, such as model.gguf", path);
  if (fs::equivalent(name, path, absent)) fail_usage("{} is the model itself; choose another file", path);
  if (!overwrite) fail_usage("{} exists already; choose another file, or give --overwrite", path);
}

struct Band {
  Matrix rows;
  int64_t offset = 0;  // in the file
};

std::vector<Band> cut_into_bands(const convert::Output& output, const GgufLayout& layout) {
  constexpr int64_t kBandValues = 1 << 19;
  std::vector<Band> bands;
  for (size_t index = 0; index < output.tensors.size(); ++index) {
    int64_t offset = layout.offsets[index];
    for (const Matrix& stored : output.tensors[index].pieces) {
      const Matrix piece = stored.converted(output.tensors[index].entry.type);
      const int64_t step = std::max<int64_t>(kBandValues / piece.columns(), 1);
      for (int64_t first = 0; first < piece.rows(); first += step)
        bands.push_back({piece.slice_rows(first, std::min(step, piece.rows() - first)),
                         offset + first * piece.row_bytes()});
      offset += piece.bytes();
    }
  }
  return bands;
}

void write_bands(std::span<const Band> bands, const DraftFile& file, ThreadPool& pool) {
  pool.run(static_cast<int>(bands.size()), [&](int task, int) {
    const Band& band = bands[task];
    std::vector<std::byte> scratch;
    file.write(band.offset, band.rows.read(0, band.rows.rows(), scratch));
    band.rows.release(0, band.rows.rows());
  });
}

void check_draft(const DraftFile& file, const LoadedModel& expected, const Warn& warn) {
  LoadedModel written;
  try {
    written = load_model(*open_model(file.draft_path()), {.head = expected.spec->head});
  } catch (const Error& error) {
    std::string_view cause = error.what();
    if (cause.starts_with(file.draft_path())) cause.remove_prefix(file.draft_path().size() + 2);
    fail("a GGUF cannot describe this model ({}); use the model as it is, with --quantize",
         cause.substr(0, cause.rfind("; ")));
  }
  convert::check_same_program(expected.program, written.program, warn);
}

}  // namespace

int64_t quantize(const std::string& name, const std::string& path, const QuantizeOptions& options) {
  constexpr int kMostThreads = 1024;
  constexpr int kQuantizationVersion = 2;
  const FileType type = find_file_type(options.type);
  if (options.threads < 0 || options.threads > kMostThreads)
    fail_usage("the threads must be from 0 to {}, not {}", kMostThreads, options.threads);
  check_destination(name, path, options.overwrite);
  const LoadOptions load{.on_warning = options.on_warning, .on_download = options.on_download};
  const Warn warn = warnings_of(load);
  auto [output, expected] =
      convert::plan_conversion(*open_checkpoint(name, load), std::string(type.name), warn);
  output.set("general.file_type", type.number);
  output.set("general.quantization_version", kQuantizationVersion);

  std::vector<GgufTensor> entries;
  entries.reserve(output.tensors.size());
  for (const convert::OutputTensor& tensor : output.tensors) entries.push_back(tensor.entry);
  const GgufLayout layout = lay_out_gguf(output.keys, entries);
  std::vector<Band> bands = cut_into_bands(output, layout);
  DraftFile file(path, layout.bytes);
  file.write(0, std::as_bytes(std::span(layout.header)));

  // Loading a model reads only some vectors, so a file that would be wrong is found before the real work.
  ThreadPool pool(options.threads > 0 ? options.threads : usable_physical_cores());
  const auto matrices = std::stable_partition(bands.begin(), bands.end(),
                                              [](const Band& band) { return band.rows.columns() == 1; });
  write_bands({bands.begin(), matrices}, file, pool);
  if (expected) check_draft(file, *expected, warn);
  for (std::span<const Band> left(matrices, bands.end()); !left.empty();) {
    if (options.on_progress) options.on_progress(left[0].offset, layout.bytes);
    const size_t count = std::min<size_t>(left.size(), size_t{16} * pool.size());
    write_bands(left.first(count), file, pool);
    left = left.subspan(count);
  }
  if (options.on_progress) options.on_progress(layout.bytes, layout.bytes);
  file.publish();
  return layout.bytes;
}

}  // namespace isotone
