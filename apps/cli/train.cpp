#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "isotone/json.h"
#include "isotone/training_run.h"
#include "system/signals.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void announce(const TrainingReport& report) {
  note(fmt::format("{} example{} to learn and {} held out, in {} step{}\n", report.examples,
                   report.examples == 1 ? "" : "s", report.held_out, report.steps,
                   report.steps == 1 ? "" : "s"));
  if (report.step == report.steps) {
    note("this run has taken all its steps already\n");
  } else if (report.step > 0) {
    note(fmt::format("resuming after step {}\n", report.step));
  }
}

// A bar that is redrawn on a terminal; elsewhere, a line for each twentieth.
void show_progress(const TrainingReport& report) {
  constexpr int64_t kWidth = 20;
  const int64_t filled = kWidth * report.step / report.steps;
  const bool terminal = is_terminal(StandardStream::error);
  if (!terminal && report.step > report.first_step + 1 && filled == kWidth * (report.step - 1) / report.steps)
    return;
  const std::string line = fmt::format(
      "[{:<{}}] {}/{}  loss {:.4f}  {:.0f} tokens/s  {} left", std::string(filled, '='), kWidth, report.step,
      report.steps, report.loss, report.tokens_per_second(), duration_text(report.seconds_left));
  note(terminal ? fmt::format("\r{}\x1b[K{}", line, report.step == report.steps ? "\n" : "") : line + "\n");
}

void print_summary(const TrainingReport& report, const std::string& folder) {
  const double before = report.held_out_before.mean();
  const double after = report.held_out_after.mean();
  if (report.held_out > 0) print(fmt::format("held-out loss {:.4f} -> {:.4f}\n", before, after));
  print(fmt::format("the adapter is in {}; give that folder to --adapter{}\n", folder,
                    report.has_messages ? "" : ", with a --raw prompt"));
}

}  // namespace

void train_command(const Arguments& arguments) {
  const std::string data = arguments.text("DATA");
  if (std::error_code absent; data != "-" && !std::filesystem::exists(data, absent)) {
    throw Error(fmt::format("{}: no such file; give a file of JSON Lines, one example on each", data));
  }
  TrainingOptions options{.folder = arguments.text("--out"),
                          .load = load_options(arguments),
                          .overwrite = arguments.has("--overwrite")};
  options.save_seconds = arguments.count("--save-every", static_cast<int>(options.save_seconds));
  options.cancelled = take_interrupt;
  options.on_progress = [](const TrainingReport& report) {
    if (report.step > report.first_step) return show_progress(report);
    announce(report);
    catch_interrupts();
  };
  const TrainingReport report = train(arguments.text("MODEL"), data, options);
  if (!report.finished) {
    if (is_terminal(StandardStream::error)) note("\n");
    throw Error(fmt::format("stopped after step {} of {}; run the same command{} to go on", report.step,
                            report.steps, options.overwrite ? " without --overwrite" : ""));
  }
  if (report.held_out > 0 && !(report.held_out_after.mean() < report.held_out_before.mean())) {
    note("warning: the held-out loss did not fall; try a lower --rate, fewer --epochs or more examples\n");
  }
  if (arguments.has("--json")) return print(to_json(report) + "\n");
  print_summary(report, options.folder);
}

}  // namespace isotone::cli
