#include "server/adapter_json.h"

#include <fmt/core.h>

namespace isotone::server {
namespace {

using Stage = LearnerProgress::Stage;

JsonText curve_json(const std::vector<double>& curve) {
  return std::vector<float>(curve.begin(), curve.end());
}

JsonText control_json(const Control& control) {
  return object({{"examples", control.examples},
                 {"own_loss", control.own_loss},
                 {"shuffled_loss", control.shuffled_loss},
                 {"chance", control.chance}});
}

JsonText evidence_json(const Evidence& evidence) {
  return object({{"claim", name_of(evidence.claim)},
                 {"verdict", evidence.verdict},
                 {"trained_examples", evidence.trained_examples},
                 {"held_out_examples", evidence.held_out_examples},
                 {"held_out_before", evidence.held_out_before},
                 {"held_out_after", evidence.held_out_after},
                 {"general_base", evidence.general_base},
                 {"general_after", evidence.general_after},
                 {"control", evidence.control ? control_json(*evidence.control) : nullptr},
                 {"scale", evidence.scale},
                 {"seconds", evidence.seconds},
                 {"curve", curve_json(evidence.curve)}});
}

JsonText version_json(const AdapterVersion& version) {
  return object({{"version", version.number},
                 {"parent", version.parent},
                 {"created", version.created},
                 {"bytes", version.bytes},
                 {"full_bytes", version.full_bytes},
                 {"digest", version.digest},
                 {"evidence", evidence_json(version.evidence)}});
}

AdapterState collecting(const AdapterHistory& history) {
  const std::string wanted =
      history.needed == 1
          ? "1 more example, with a new question, is needed"
          : fmt::format("{} more examples, each with a new question, are needed", history.needed);
  if (history.refused) {
    return {"refused", fmt::format("The last round published nothing. {} {} to try again.",
                                   history.refused->verdict, wanted)};
  }
  return {"collecting",
          wanted + (history.versions.empty() ? " before learning begins, since some are held out as a test."
                                             : " for the next version.")};
}

}  // namespace

AdapterReport report_on(const std::string& name, const AdapterStore& store, const Learner* learner) {
  AdapterReport report{.name = name};
  if (learner != nullptr) report.progress = learner->progress(name);
  try {
    report.history = store.history(name);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::usage) throw;
    report.error = error.what();
  }
  return report;
}

AdapterState state_of(const AdapterReport& report) {
  if (!report.error.empty()) return {"failed", report.error};
  if (!report.history) return {"plain", "It was not learned here, and has no versions."};
  if (report.history->needed > 0) return collecting(*report.history);
  if (!report.progress) return {"waiting", "There are enough new examples for a server with --learn."};
  const LearnerProgress& progress = *report.progress;
  if (progress.stage == Stage::failed) return {"failed", "Learning will be tried again: " + progress.error};
  if (progress.stage == Stage::judging)
    return {"judging", "The result is being tested on held-out examples."};
  if (progress.steps == 0) return {"waiting", "Learning begins when the server is idle."};
  return {"training", fmt::format("Training, at step {} of {}.", progress.step, progress.steps)};
}

std::string_view name_of(Evidence::Claim claim) {
  return claim == Evidence::Claim::answers ? "answers"
         : claim == Evidence::Claim::style ? "style"
                                           : "nothing";
}

JsonText summary_json(const AdapterReport& report) {
  const AdapterState state = state_of(report);
  JsonText json =
      object({{"id", report.name}, {"object", "adapter"}, {"state", state.word}, {"status", state.sentence}});
  if (!report.history) return json;
  return json.add("version", report.history->current)
      .add("examples", report.history->examples)
      .add("set_aside", report.history->set_aside)
      .add("needed", report.history->needed)
      .add("style_only", report.history->style_only);
}

JsonText details_json(const AdapterReport& report) {
  JsonText json = summary_json(report);
  if (!report.history) return json;
  JsonText versions = list();
  for (const AdapterVersion& version : report.history->versions) versions.push(version_json(version));
  const auto& progress = report.progress;
  const bool in_round = progress && progress->steps > 0 && report.history->needed == 0;
  return json.add("versions", versions)
      .add("refused", report.history->refused ? evidence_json(*report.history->refused) : nullptr)
      .add("round", in_round ? object({{"step", progress->step},
                                       {"steps", progress->steps},
                                       {"curve", curve_json(progress->curve)}})
                             : nullptr);
}

}  // namespace isotone::server
