#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "isotone/tools.h"

namespace isotone::cli {
namespace {

std::string shapes_text(const Description& description) {
  Table tensors{{"tensor", "role", "type", "shape", "size"}};
  int64_t parameters = 0;
  int64_t bytes = 0;
  for (const Description::Tensor& tensor : description.tensors) {
    const std::string stack = tensor.count > 1 ? fmt::format("{} x ", tensor.count) : "";
    tensors.push_back({tensor.name, tensor.role, tensor.type,
                       fmt::format("{}{} x {}", stack, tensor.rows, tensor.columns),
                       size_text(tensor.bytes)});
    parameters += tensor.count * tensor.rows * tensor.columns;
    bytes += tensor.bytes;
  }
  Table summary;
  for (const auto& [name, value] : description.summary) summary.push_back({name, value});
  summary.push_back({"parameters", std::to_string(parameters)});
  summary.push_back({"weights", size_text(bytes)});
  return table_text(summary, "<<") + "\n" + table_text(tensors, "<<<>>");
}

std::string settings_text(const Description& description) {
  Table table{{"setting", "value", "source"}};
  for (const Setting& setting : description.settings)
    table.push_back({setting.key, setting.value, setting.source});
  return table_text(table, "<<<");
}

std::string program_text(const Description& description) {
  Table table{{"kind", "kernel", "operations"}};
  for (const Kernel& kernel : description.kernels)
    table.push_back({kernel.kind, kernel.name, kernel.operation});
  return table_text(table, "<<<");
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  const bool settings = arguments.has("--config");
  const bool program = arguments.has("--program");
  LoadOptions options = load_options(arguments);
  options.weights = program;
  const Description description = inspect(arguments.text("MODEL"), options);
  if (settings) print(settings_text(description));
  if (program) print((settings ? "\n" : "") + program_text(description));
  if (!settings && !program) print(shapes_text(description));
}

}  // namespace isotone::cli
