#include "cli/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "cli/json_output.h"
#include "cli/output.h"

namespace isotone::cli {
namespace {

const char* phase_of(const Profile::Run& run) { return run.decode ? "decode" : "prefill"; }

std::string billions_per_second(int64_t amount, double ms) {
  return amount > 0 && ms > 0 ? fmt::format("{:.1f}", static_cast<double>(amount) / ms / 1e6) : "";
}

std::string profile_text(const Profile& profile) {
  std::map<std::string, double> phase_ms;
  for (const Profile::Run& run : profile.runs) phase_ms[phase_of(run)] += run.ms;
  Table table{{"phase", "operation", "kernel", "runs", "ms", "share", "GB/s", "Gop/s"}};
  for (const ProfileLine& line : summarise(profile)) {
    table.push_back(
        {line.phase, line.kind, line.kernel, std::to_string(line.runs), fmt::format("{:.2f}", line.ms),
         fmt::format("{:.1f}%", 100 * line.ms / phase_ms[line.phase]),
         billions_per_second(line.bytes, line.ms), billions_per_second(line.operations, line.ms)});
  }
  return table_text(table, "<<<>>>>>");
}

std::string experts_text(const std::vector<ExpertLoad>& experts) {
  Table table{{"routing", "choices", "experts used", "busiest", "its share"}};
  for (const ExpertLoad& load : experts) {
    const std::vector<int64_t>& tokens = load.tokens;
    const int64_t choices = std::accumulate(tokens.begin(), tokens.end(), int64_t{0});
    if (choices == 0) continue;
    const auto busiest = std::max_element(tokens.begin(), tokens.end());
    const int64_t used = std::ssize(tokens) - std::count(tokens.begin(), tokens.end(), 0);
    table.push_back(
        {load.operation, std::to_string(choices), fmt::format("{} of {}", used, tokens.size()),
         std::to_string(busiest - tokens.begin()),
         fmt::format("{:.1f}%", 100 * static_cast<double>(*busiest) / static_cast<double>(choices))});
  }
  return table_text(table, "<>>>>");
}

void write_trace(const Profile& profile, const std::string& path) {
  OutputFile file(path);
  file.write("{\"traceEvents\":[");
  for (const Profile::Run& run : profile.runs) {
    const Kernel& kernel = profile.kernels[run.kernel];
    file.write(fmt::format(R"({}{{"name":{},"cat":{},"ph":"X","pid":1,"tid":1,"ts":{:.3f},"dur":{:.3f},)"
                           R"("args":{{"phase":"{}","kernel":{},"bytes":{},"operations":{}}}}})",
                           &run == profile.runs.data() ? "\n" : ",\n", json_text(kernel.operation),
                           json_text(kernel.kind), 1000 * run.start_ms, 1000 * run.ms, phase_of(run),
                           json_text(kernel.name), run.bytes, run.operations));
  }
  file.write("\n]}\n");
  file.finish();
}

std::string rate_text(int tokens, double ms) {
  return tokens > 0 && ms > 0 ? fmt::format(" at {:.1f}/s", 1000 * tokens / ms) : "";
}

std::string expert_cache_text(const std::optional<ExpertCacheStats>& cache) {
  if (!cache) return "";
  return fmt::format(
      "expert cache: {:.1f}% hits, {} misses, {} evictions, {} experts ({} pinned) in {} of {}\n",
      100 * cache->hit_rate(), cache->misses, cache->evictions, cache->resident, cache->pinned,
      size_text(cache->used_bytes), size_text(cache->allowed_bytes));
}

}  // namespace

std::vector<ProfileLine> summarise(const Profile& profile) {
  std::map<std::tuple<bool, std::string_view, std::string_view>, size_t> places;
  std::vector<ProfileLine> lines;
  for (const Profile::Run& run : profile.runs) {
    const Kernel& kernel = profile.kernels[run.kernel];
    const auto [place, added] = places.try_emplace({run.decode, kernel.kind, kernel.name}, lines.size());
    if (added) lines.push_back({.phase = phase_of(run), .kind = kernel.kind, .kernel = kernel.name});
    ProfileLine& line = lines[place->second];
    ++line.runs;
    line.ms += run.ms;
    line.bytes += run.bytes;
    line.operations += run.operations;
  }
  std::sort(lines.begin(), lines.end(), [](const ProfileLine& left, const ProfileLine& right) {
    return std::tie(left.phase, left.ms) > std::tie(right.phase, right.ms);
  });
  return lines;
}

void report_profile(const Profile& profile, const Arguments& arguments) {
  if (!profile.runs.empty()) note(profile_text(profile));
  if (!profile.experts.empty()) note("\n" + experts_text(profile.experts));
  if (arguments.has("--trace")) write_trace(profile, arguments.text("--trace"));
}

void warn_of_full_context(const Reply& reply, int context) {
  if (reply.finish_reason == FinishReason::length &&
      reply.stats.prompt_tokens + reply.stats.generated_tokens == context) {
    note(fmt::format("warning: the reply filled the context of {} tokens\n", context));
  }
}

void warn_of_unfinished_json(const Reply& reply) {
  if (reply.finish_reason == FinishReason::length || !reply.stop_text.empty()) {
    note(fmt::format("warning: {} ended the reply, so its JSON may be unfinished\n",
                     reply.stop_text.empty() ? "the limit on tokens" : "a stop text"));
  }
}

std::string stats_text(const Reply& reply) {
  const Stats& stats = reply.stats;
  const std::string drafts =
      stats.drafted_tokens == 0
          ? ""
          : fmt::format(", {} of {} drafted accepted", stats.accepted_tokens, stats.drafted_tokens);
  const bool prefilled = stats.generated_tokens > 0;
  return fmt::format("{} prompt tokens{}{}, {} new{}{}, loaded in {:.2f} s, {}, seed {}\n",
                     stats.prompt_tokens,
                     stats.cached_tokens > 0 ? fmt::format(" ({} cached)", stats.cached_tokens) : "",
                     prefilled ? rate_text(stats.prompt_tokens - stats.cached_tokens, stats.prefill_ms) : "",
                     stats.generated_tokens, rate_text(stats.generated_tokens - 1, stats.decode_ms), drafts,
                     stats.load_ms / 1000, size_text(stats.memory_bytes), reply.seed) +
         expert_cache_text(stats.expert_cache);
}

std::string diagnostics_text(const Reply& reply) {
  std::string text;
  for (size_t index = 0; index < reply.diagnostics.size(); ++index) {
    const Diagnostics& token = reply.diagnostics[index];
    text += fmt::format("token {} is {}: logits from {:.3f} to {:.3f}, {} NaN, {} infinite\n", index + 1,
                        reply.ids[index], token.min_logit, token.max_logit, token.nans, token.infinities);
    for (const Diagnostics::Candidate& candidate : token.top) {
      text +=
          fmt::format("  {} {:>6} {:>9.3f} {:>7.2f}%  {}\n", candidate.id == reply.ids[index] ? '*' : ' ',
                      candidate.id, candidate.logit, 100 * candidate.probability, json_text(candidate.text));
    }
  }
  return text;
}

}  // namespace isotone::cli
