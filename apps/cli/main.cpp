#include <fmt/core.h>

#include <new>

#include "cli/commands.h"
#include "cli/output.h"
#include "system/signals.h"

namespace {

enum ExitStatus { kDone, kFailed, kWrongUsage };

ExitStatus report(const char* message, ExitStatus status) {
  isotone::cli::note(fmt::format("error: {}\n", message));
  return status;
}

}  // namespace

int main(int count, char** words) {
  using namespace isotone;
  ignore_broken_pipes();
  ignore_file_size_signals();
  try {
    const std::vector<cli::Command> commands = cli::all_commands();
    if (const auto arguments = cli::parse(commands, count, words)) arguments->command->run(*arguments);
    return kDone;
  } catch (const cli::OutputClosed&) {
    return kDone;
  } catch (const Error& error) {
    return report(error.what(), error.kind() == Error::Kind::usage ? kWrongUsage : kFailed);
  } catch (const std::bad_alloc&) {
    return report("out of memory; try a smaller model, --quantize or --context", kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}
