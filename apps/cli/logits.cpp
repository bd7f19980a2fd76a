#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output.h"

namespace isotone::cli {
namespace {

constexpr size_t kRowsAtOnce = 64;

// Version 1.0 of NumPy's format: a magic string, the length of a dictionary, and the dictionary.
std::string npy_header(size_t rows, int columns) {
  using namespace std::string_literals;
  constexpr int kDictionaryBytes = 118;  // the data starts at byte 128
  const std::string dictionary =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return "\x93NUMPY\x01\x00"s + static_cast<char>(kDictionaryBytes) + '\0' +
         fmt::format("{:<{}}\n", dictionary, kDictionaryBytes - 1);
}

}  // namespace

void logits_command(const Arguments& arguments) {
  const std::vector<int32_t> ids = parse_ids(arguments.text("--ids"), "--ids");
  const Model model(arguments.text("MODEL"), load_options(arguments));
  // Asking for no rows checks the ids before the file is touched.
  model.logits(ids, ids.size());
  OutputFile file(arguments.text("--out"));
  file.write(npy_header(ids.size(), model.info().vocabulary));
  for (size_t first = 0; first < ids.size(); first += kRowsAtOnce) {
    const std::vector<float> rows =
        model.logits(std::span(ids).first(std::min(ids.size(), first + kRowsAtOnce)), first);
    file.write({reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(float)});
  }
  file.finish();
}

}  // namespace isotone::cli
