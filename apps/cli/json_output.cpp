#include "cli/json_output.h"

#include <nlohmann/json.hpp>

#include "base/json_member.h"
#include "cli/report.h"
#include "isotone/json.h"

namespace isotone::cli {
namespace {

using Object = nlohmann::ordered_json;

void add_experts(Object& object, const std::vector<ExpertLoad>& experts) {
  for (const ExpertLoad& load : experts) {
    object["experts"].push_back({{"operation", load.operation}, {"tokens", load.tokens}});
  }
}

void add_profile(Object& object, const Profile& profile) {
  for (const ProfileLine& line : summarise(profile)) {
    object["profile"].push_back({{"phase", line.phase},
                                 {"kind", line.kind},
                                 {"kernel", line.kernel},
                                 {"runs", line.runs},
                                 {"ms", line.ms},
                                 {"bytes", line.bytes},
                                 {"operations", line.operations}});
  }
}

void add_speed(Object& object, const std::string& phase, const Benchmark::Speed& speed) {
  const auto unless_skipped = [&](double value) { return speed.samples.empty() ? Object() : Object(value); };
  object[phase + "_tokens_per_second"] = unless_skipped(speed.tokens_per_second);
  object[phase + "_bytes_per_token"] = unless_skipped(speed.bytes_per_token);
  object[phase + "_operations_per_token"] = unless_skipped(speed.operations_per_token);
  object[phase + "_samples"] = speed.samples;
}

}  // namespace

std::string json_text(std::string_view text) { return dump_json(text); }

std::string json_list(std::span<const std::string> texts) {
  return dump_json(std::vector<std::string>(texts.begin(), texts.end()));
}

std::string reply_json(const Reply& reply) {
  Object object = Object::parse(to_json(reply));
  add_experts(object["stats"], reply.stats.experts);
  add_profile(object, reply.profile);
  return dump_json(object) + "\n";
}

std::string perplexity_json(const Perplexity& result, int context, bool compared) {
  Object object = {{"perplexity", result.perplexity},
                   {"standard_error", result.standard_error},
                   {"context", context},
                   {"chunks", result.chunks},
                   {"tokens", result.tokens}};
  if (compared) {
    object["against_perplexity"] = result.against_perplexity;
    object["kl_divergence"] = result.kl_divergence;
    object["same_top_token"] = result.same_top_token;
  }
  return dump_json(object) + "\n";
}

std::string benchmark_json(const Benchmark& result, const BenchOptions& options) {
  Object object = {{"device", result.info.device},        {"kernel_set", result.info.kernel_set},
                   {"threads", result.info.threads},      {"prompt_tokens", options.prompt_tokens},
                   {"new_tokens", options.new_tokens},    {"depth", options.depth},
                   {"sequences", options.sequences},      {"load_ms", result.load_ms},
                   {"weight_bytes", result.weight_bytes}, {"memory_bytes", result.memory_bytes}};
  add_speed(object, "prefill", result.prefill);
  add_speed(object, "decode", result.decode);
  add_profile(object, result.profile);
  add_experts(object, result.profile.experts);
  return dump_json(object) + "\n";
}

}  // namespace isotone::cli
