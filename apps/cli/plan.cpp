#include "isotone/plan.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/load_options.h"
#include "cli/output.h"

namespace isotone::cli {
namespace {

using Place = MemoryPlan::Place;

const char* name_of(Place place) {
  return place == Place::gpu ? "gpu" : place == Place::host ? "host" : "disk";
}

std::string speed_json(double speed) { return speed > 0 ? fmt::format("{:.4g}", speed) : "null"; }

std::string total_json(const MemoryPlan::Total& total) {
  return fmt::format(R"({{"peak_bytes":{},"most_bytes":{},"budget_bytes":{},"least_bytes":{}}})",
                     total.peak_bytes, total.most_bytes, total.budget_bytes, total.least_bytes);
}

std::string plan_json(const MemoryPlan& plan) {
  const bool on_gpu = plan.gpu.most_bytes > 0;
  std::string parts;
  for (const MemoryPlan::Part& part : plan.parts) {
    parts +=
        fmt::format(R"({}{{"name":{},"place":"{}","bytes":{},"most_bytes":{}}})", parts.empty() ? "" : ",",
                    json_text(part.name), name_of(part.place), part.bytes, part.most_bytes);
  }
  return fmt::format(
      R"({{"peak_bytes":{},"hardware":{},"device":{},"context":{},"chunk":{},"cache_positions":{},)"
      R"("longest_context":{},"longest_resident_context":{},"prefill_tokens_per_second":{},)"
      R"("decode_tokens_per_second":{},"decode_tokens_per_second_when_full":{},"host":{},"gpu":{},"parts":[{}]}})"
      "\n",
      (on_gpu ? plan.gpu : plan.host).peak_bytes, json_text(plan.hardware), json_text(plan.device),
      plan.context, plan.chunk, plan.cache_positions, plan.longest_context, plan.longest_resident_context,
      speed_json(plan.prefill_speed), speed_json(plan.decode_speed), speed_json(plan.decode_speed_when_full),
      total_json(plan.host), on_gpu ? total_json(plan.gpu) : "null", parts);
}

std::string parts_text(const MemoryPlan& plan) {
  Table table{{"", "", "one request", "any load"}};
  for (const Place place : {Place::gpu, Place::host, Place::disk}) {
    const size_t first = table.size();
    for (const MemoryPlan::Part& part : plan.parts) {
      if (part.place != place) continue;
      table.push_back({table.size() == first ? name_of(place) : "", part.name, size_text(part.bytes),
                       size_text(part.most_bytes)});
    }
    const MemoryPlan::Total& total = place == Place::gpu ? plan.gpu : plan.host;
    if (table.size() == first || place == Place::disk) continue;
    table.push_back({"", "peak, in a budget of " + size_text(total.budget_bytes), size_text(total.peak_bytes),
                     size_text(total.most_bytes)});
  }
  return table_text(table, "<<>>");
}

std::string speed_text(double speed) {
  return fmt::format("{:.{}f}", speed, speed < 1 ? 2 : speed < 100 ? 1 : 0);
}

std::string plan_text(const MemoryPlan& plan) {
  std::string text = fmt::format("On {} ({}), with a context of {} tokens in chunks of {}:\n\n{}\n",
                                 plan.hardware, plan.device, plan.context, plan.chunk, parts_text(plan));
  text += fmt::format("longest context  {} tokens", plan.longest_context);
  if (plan.longest_resident_context > 0 && plan.longest_resident_context < plan.longest_context)
    text += fmt::format(", or {} with no weight streamed", plan.longest_resident_context);
  text += fmt::format("\nsmallest budget  --memory {}M", plan.host.least_bytes >> 20);
  if (plan.gpu.least_bytes > 0) text += fmt::format(" --gpu-memory {}M", plan.gpu.least_bytes >> 20);
  if (plan.prefill_speed == 0)
    return text + "\nspeed            unknown here; describe this machine to --hardware\n";
  text += fmt::format("\nprefill          about {} tokens a second\n", speed_text(plan.prefill_speed));
  if (plan.decode_speed == 0) return text;
  return text + fmt::format("decode           about {} tokens a second, and {} with the context full\n",
                            speed_text(plan.decode_speed), speed_text(plan.decode_speed_when_full));
}

}  // namespace

void plan_command(const Arguments& arguments) {
  if (arguments.has("--hardware") && arguments.text("--hardware").empty())
    wrong_usage("--hardware must not be empty");
  const MemoryPlan result =
      plan(arguments.text("MODEL"), load_options(arguments), {.hardware = arguments.text("--hardware")});
  print(arguments.has("--json") ? plan_json(result) : plan_text(result));
}

}  // namespace isotone::cli
