#include "cli/load_options.h"

#include <fmt/format.h>

#include <filesystem>

#include "cli/json_output.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

std::string setting_value(const Flag& flag, std::span<const std::string> values) {
  if (flag.value.empty()) return "true";
  if (!flag.list) return values.back();
  return flag.value != "ID" ? json_list(values) : fmt::format("{}", fmt::join(values, ","));
}

void protect_model_file(const Arguments& arguments) {
  for (const char* output : {"--out", "--trace"}) {
    std::error_code absent;
    if (std::filesystem::equivalent(arguments.text(output), arguments.text("MODEL"), absent)) {
      wrong_usage(fmt::format("{} would overwrite the model; choose another file", output));
    }
  }
}

}  // namespace

std::string read_schema(const Arguments& arguments) {
  if (!arguments.has("--schema")) return {};
  const std::string path = arguments.text("--schema");
  if (path == "-" && !arguments.has("PROMPT") && !arguments.has("--ids")) {
    wrong_usage("--schema cannot read standard input, because the prompt comes from there");
  }
  std::string schema = read_saved_text(path);
  if (schema.empty()) wrong_usage(fmt::format("{} is empty; write {{}} in it for any JSON", path));
  return schema;
}

LoadOptions with_reserve(LoadOptions options, int64_t bytes) {
  options.settings.push_back({"engine.memoryReserve", std::to_string(bytes), "default"});
  return options;
}

LoadOptions load_options(const Arguments& arguments) {
  protect_model_file(arguments);
  LoadOptions options{
      .on_warning = [](std::string_view message) { note(fmt::format("warning: {}\n", message)); },
      .on_download = ProgressBar("downloading")};
  for (const std::string& file : arguments.all("--config")) {
    if (file.empty()) continue;
    if (!options.config_file.empty()) wrong_usage("--config takes one file; add to it with --set");
    options.config_file = file;
  }
  for (const std::string& assignment : arguments.all("--set")) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      wrong_usage(fmt::format("--set needs KEY=VALUE, such as sampling.topK=40, not \"{}\"", assignment));
    }
    options.settings.push_back({assignment.substr(0, equals), assignment.substr(equals + 1), "--set"});
  }
  for (const Flag& flag : arguments.command->flags) {
    if (flag.setting.empty() || !arguments.has(flag.name)) continue;
    options.settings.push_back(
        {std::string(flag.setting), setting_value(flag, arguments.all(flag.name)), std::string(flag.name)});
  }
  if (arguments.has("--trace")) options.settings.push_back({"generation.profile", "true", "--trace"});
  return options;
}

}  // namespace isotone::cli
