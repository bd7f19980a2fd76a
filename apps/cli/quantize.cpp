#include "isotone/quantize.h"

#include <fmt/core.h>

#include <utility>

#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "system/signals.h"

namespace isotone::cli {

void quantize_command(const Arguments& arguments) {
  const LoadOptions load = load_options(arguments);
  const std::string path = arguments.text("--out");
  ProgressBar bar("writing");
  bool begun = false;
  QuantizeOptions options{.threads = arguments.count("--threads", 0),
                          .overwrite = arguments.has("--overwrite"),
                          .on_warning = load.on_warning,
                          .on_download = load.on_download};
  if (arguments.has("--type")) options.type = arguments.text("--type");
  options.on_progress = [&](int64_t done, int64_t total) {
    if (!std::exchange(begun, true)) catch_interrupts();
    if (take_interrupt()) throw Error(fmt::format("stopped, so {} was not written", path));
    bar(path, done, total);
  };
  const int64_t bytes = quantize(arguments.text("MODEL"), path, options);
  print(fmt::format("wrote {} ({})\n", path, size_text(bytes)));
}

}  // namespace isotone::cli
