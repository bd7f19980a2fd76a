#include "isotone/plan.h"

#include <algorithm>
#include <future>
#include <utility>

#include "base/fail.h"
#include "engine/embed/pooler.h"
#include "engine/load/device.h"
#include "engine/load/gpu_layers.h"
#include "engine/load/kind.h"
#include "engine/load/runtime.h"
#include "engine/load/tenants.h"
#include "engine/memory/opening.h"
#include "engine/plan/measure.h"
#include "system/resources.h"

namespace isotone {
namespace {

using Place = MemoryPlan::Place;

constexpr int kPromptTokens = 512;
constexpr int kEarlyPosition = 64;

// A described machine has nothing else to do.
Room room_of(const Hardware& hardware, Room here, bool on_gpu) {
  here.host = usable_part(hardware.memory);
  here.gpu = on_gpu ? hardware.gpu->memory : 0;
  here.multiprocessors = on_gpu ? hardware.gpu->multiprocessors : 0;
  return here;
}

void list_parts(const Program& program, const Division& division, MemoryPlan& plan) {
  for (const MemoryUse& use : division.uses) {
    plan.parts.push_back({use.name, use.on_device ? Place::gpu : Place::host, use.lone_bytes, use.bytes});
    MemoryPlan::Total& total = use.on_device ? plan.gpu : plan.host;
    total.peak_bytes += use.lone_bytes;
    total.most_bytes += use.bytes;
  }
  const Footprint& footprint = division.footprint;
  const PlacedWeights& weights = division.weights;
  const auto add = [&](const char* name, int64_t bytes) {
    if (bytes > 0) plan.parts.push_back({name, Place::disk, bytes, bytes});
  };
  if (plan.gpu.most_bytes > 0) {
    return add("weights that neither holds",
               division.absent_weights() + footprint.embedding - weights.embedding - division.hosted_weights);
  }
  add("matrices, streamed", footprint.matrices - weights.matrices);
  add("head, in chunks", footprint.head - weights.head);
  add("experts, on demand", footprint.experts - weights.experts);
  const Matrix& table = program.weights[0].matrix;
  const bool tied = std::none_of(program.weights.begin(), program.weights.end(),
                                 [](const Weight& weight) { return weight.role == Role::head; });
  if (weights.embedding == 0 && (!tied || footprint.head == 0))
    add("embedding, a row at a time", table.bytes());
}

// The layers that one device runs.
struct Share {
  const Program* program = nullptr;
  Division division;
  Rates rates;
};

Share share_of(const Program& program, const Division& division, const std::optional<Hardware>& hardware,
               bool on_gpu) {
  if (hardware) return {&program, division, rates_of(*hardware, program, on_gpu)};
  if (!on_gpu) return {&program, division, measure_cpu(program, division)};
  const std::optional<Hardware> known = hardware_with_card(query_gpu_memory().name);
  return {&program, division, known ? rates_of(*known, program, on_gpu) : Rates()};
}

std::vector<Share> shares_of(const Demand& demand, const Division& division,
                             const std::optional<Hardware>& hardware) {
  if (!demand.split) return {share_of(demand.program, division, hardware, demand.on_gpu)};
  const Division resident{.schedule = division.schedule, .options = cpu_part_options(division.options)};
  return {share_of(demand.split->front, resident, hardware, /*on_gpu=*/false),
          share_of(demand.split->back, division, hardware, /*on_gpu=*/true)};
}

void add_speeds(const std::vector<Share>& shares, bool generates, MemoryPlan& plan) {
  if (std::any_of(shares.begin(), shares.end(),
                  [](const Share& share) { return share.rates.bandwidth == 0; }))
    return;
  const auto in_turn = [&](auto speed, int position) {
    double seconds = 0;
    for (const Share& share : shares)
      seconds += 1 / speed(*share.program, share.division, share.rates, position);
    return 1 / seconds;
  };
  plan.prefill_speed = in_turn(prefill_speed, std::min(kPromptTokens, plan.context));
  if (!generates) return;
  plan.decode_speed = in_turn(decode_speed, std::min(kEarlyPosition, plan.context - 1));
  plan.decode_speed_when_full = in_turn(decode_speed, plan.context - 1);
}

}  // namespace

MemoryPlan plan(const std::string& name, const LoadOptions& load, const PlanOptions& options) {
  const int64_t earlier_peak = peak_resident_bytes();
  const Warn warn = warnings_of(load);
  std::optional<Hardware> hardware;
  if (!options.hardware.empty()) hardware = read_hardware(options.hardware);
  Config config = hardware ? read_config_quietly(load) : read_config(load);
  if (hardware) {
    config.set_default("engine.threads", std::to_string(hardware->cores), "--hardware");
    config.set_default("engine.device", hardware->gpu ? "cuda" : "cpu", "--hardware");
    warn_of_idle_keys(config, is_gpu(config.values().device), warn);
  }
  const Settings& settings = config.values();
  if (settings.device == "reference") fail_usage("the reference backend has no plan; use --device cpu");
  if (hardware && is_gpu(settings.device) && !hardware->gpu) fail_usage("{} has no GPU", hardware->name);

  // As loading does it, so that the process is left the same size.
  const std::shared_ptr<const Checkpoint> checkpoint =
      open_checkpoint(name, {.on_download = load.on_download});
  std::future<LoadedText> reading =
      std::async(std::launch::async, [&] { return load_configured_text(*checkpoint, settings); });
  const bool generates = kind_of(*checkpoint, settings) == ModelKind::generator;
  const LoadedModel model = load_configured(*checkpoint, settings, {.head = generates});
  const Program& program = model.program;
  Capacity capacity;
  Tenants tenants;
  if (generates) {
    tenants = open_tenants(name, *checkpoint, model, settings, load);
    capacity = shared_capacity(model, config, warn, {});
  } else {
    const EmbeddingSettings embedding =
        read_embedding_settings(*checkpoint, program.values[program.result].width);
    capacity = pooled_capacity(program, choose_pooled_context(model, embedding, settings, warn), settings);
  }
  const LoadedText text = reading.get();

  const std::string device = hardware ? settings.device : choose_device(settings, program);
  const bool on_gpu = is_gpu(device);
  Room room = measure_room(settings, on_gpu && !hardware, earlier_peak);
  if (hardware) room = room_of(*hardware, room, on_gpu);
  capacity.tenants = tenants.needs(settings, room.multiprocessors);
  const Demand demand = demand_of(program, capacity, settings, room, warn);
  const Accountant accountant(demand, room);
  const Division division = accountant.divide();
  for (const std::string& warning : division.warnings) warn(warning);

  const Accountant::Least least = accountant.least();
  const int longest = std::max(capacity.context, std::min(model.context_length, kMaxContext));
  MemoryPlan result{
      .hardware = hardware ? hardware->name : "this machine",
      .device = device,
      .host = {.budget_bytes = division.host_budget, .least_bytes = least.host},
      .gpu = {.budget_bytes = division.gpu_budget, .least_bytes = least.gpu},
      .context = division.context,
      .chunk = division.schedule.chunk,
      .cache_positions = int64_t{division.options.cache_blocks} * kBlockPositions,
      .longest_context = std::max(division.context, accountant.longest_context(longest, false)),
      .longest_resident_context = std::max(division.absent_weights() == 0 ? division.context : 0,
                                           accountant.longest_context(longest, true))};
  list_parts(program, division, result);
  if (options.speed) add_speeds(shares_of(demand, division, hardware), generates, result);
  return result;
}

std::optional<int64_t> spare_memory() { return MemoryAccount::least_left(); }

}  // namespace isotone
