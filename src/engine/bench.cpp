#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "engine/copies.h"
#include "engine/expert_tally.h"
#include "engine/load/adapters.h"
#include "engine/load/runtime.h"
#include "engine/profile.h"
#include "isotone/tools.h"
#include "sampling/arithmetic.h"
#include "system/resources.h"

namespace isotone {
namespace {

constexpr int kMaxSequences = 1024;
constexpr int kMaxRows = 64;
constexpr int kMaxRepeats = 10000;

// Sequences of arbitrary tokens that all stand at one depth between runs.
class Workload {
 public:
  Workload(const Runtime& runtime, const Program& program, const BenchOptions& options,
           const AdapterStack& adapters)
      : runtime_(runtime), program_(program), scheduler_(runtime.schedule), sequences_(options.sequences) {
    for (Sequence& sequence : sequences_) {
      sequence.reuse_prefix = false;
      sequence.snapshot_at = {options.depth};
      sequence.adapters = adapters;
      scheduler_.add(sequence);
    }
    if (options.depth > 0) feed(options.depth, nullptr);
  }

  // `feeds` times, gives each sequence `tokens` more and computes the logits of the last.
  struct Phase {
    int feeds = 0;
    int tokens = 0;
    bool decode = false;
  };

  // The time spent in steps, in milliseconds. Adds to `work` and `profile` unless they are null.
  double run(const Phase& phase, Work* work, Profile* profile) {
    const int depth = sequences_[0].length();
    work_ = work;
    decode_ = phase.decode;
    const Stopwatch stopwatch;
    if (phase.decode && runtime_.gpu != nullptr && work == nullptr && profile == nullptr) {
      generate(phase.feeds, phase.tokens);
    } else {
      for (int i = 0; i < phase.feeds; ++i) feed(phase.tokens, profile);
    }
    const double ms = stopwatch.ms();
    for (Sequence& sequence : sequences_) sequence.rewind(depth);
    return ms;
  }

 private:
  void add_tokens(int tokens, int outputs) {
    for (Sequence& sequence : sequences_) {
      for (int i = 0; i < tokens; ++i) {
        sequence.tokens.push_back(
            static_cast<int32_t>(sampling::mulberry32(0, fed_++) % runtime_.token_limit));
      }
      sequence.first_output = sequence.length() - outputs;
    }
  }

  // As a reply is made on a GPU: it samples each token, by the default settings, and runs ahead.
  void generate(int feeds, int rows) {
    const Settings defaults;
    const Draw draw{.rule = {.top_k = defaults.top_k, .top_p = static_cast<float>(defaults.top_p)}};
    std::vector<Draw> draws;
    while (feeds > 0) {
      add_tokens(rows, rows);
      const Plan& plan = scheduler_.plan();
      const int steps = rows > 1 ? 1 : scheduler_.plan_ahead(std::min(feeds, runtime_.steps_ahead));
      draws.assign(plan.output_rows.size(), draw);
      make_copies(*runtime_.gpu, plan);
      runtime_.gpu->submit(plan.step(), draws, steps);
      for (int step = 0; step < steps; ++step) runtime_.gpu->collect();
      for (size_t part = 0; part < plan.parts.size(); ++part)
        plan.parts[part].sequence->advance(plan.sequences[part].rows + steps - 1);
      add_tokens(steps - 1, /*outputs=*/1);
      finish_steps(nullptr);
      feeds -= steps;
    }
  }

  void feed(int tokens, Profile* profile) {
    add_tokens(tokens, decode_ ? tokens : 1);
    finish_steps(profile);
  }

  void finish_steps(Profile* profile) {
    for (const Plan* plan = &scheduler_.plan(); !plan->parts.empty(); plan = &scheduler_.plan()) {
      make_copies(*runtime_.executor, *plan);
      run_step(plan->step(), profile);
      for (size_t part = 0; part < plan->parts.size(); ++part) scheduler_.commit(part);
    }
  }

  void run_step(const Step& step, Profile* profile) {
    const size_t size = step.output_rows.size() * runtime_.info.vocabulary;
    result_.resize(std::max(size, result_.size()));
    std::vector<KernelTiming> timings;
    const double start_ms = age_.ms();
    runtime_.executor->run(step, std::span(result_).first(size), profile != nullptr ? &timings : nullptr);
    if (profile != nullptr) add_step(*profile, timings, start_ms, decode_);
    if (work_ == nullptr) return;
    for (const Operation& operation : program_.operations) {
      const Work work = count_work(program_, operation.action, step, runtime_.kv_type, runtime_.kv_store);
      work_->bytes += work.bytes;
      work_->operations += work.operations;
    }
  }

  const Runtime& runtime_;
  const Program& program_;
  Scheduler scheduler_;
  std::vector<Sequence> sequences_;
  std::vector<float> result_;
  Stopwatch age_;
  uint32_t fed_ = 0;
  Work* work_ = nullptr;
  bool decode_ = false;
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Benchmark::Speed measure(Workload& workload, const Workload::Phase& phase, const BenchOptions& options,
                         Profile* profile) {
  const double tokens = static_cast<double>(phase.feeds) * phase.tokens * options.sequences;
  if (tokens == 0) return {};
  // The warm-up is a whole run, so it touches the cache's pages, and can count the work.
  Work work;
  workload.run(phase, &work, nullptr);
  Benchmark::Speed speed{.bytes_per_token = static_cast<double>(work.bytes) / tokens,
                         .operations_per_token = static_cast<double>(work.operations) / tokens};
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    speed.samples.push_back(1000 * tokens / workload.run(phase, nullptr, nullptr));
  }
  speed.tokens_per_second = median(speed.samples);
  if (profile != nullptr) workload.run(phase, nullptr, profile);
  return speed;
}

// The positions that each sequence needs.
int check_options(const BenchOptions& options) {
  const auto check = [](std::string_view name, int value, int least, int most) {
    if (value < least || value > most)
      fail_usage("{} must be from {} to {}, not {}", name, least, most, value);
  };
  check("the prompt tokens", options.prompt_tokens, 0, kMaxContext);
  check("the new tokens", options.new_tokens, 0, kMaxContext);
  check("the depth", options.depth, 0, kMaxContext);
  check("the sequences", options.sequences, 1, kMaxSequences);
  check("the repeats", options.repeats, 1, kMaxRepeats);
  check("the rows", options.rows, 1, kMaxRows);
  const int tokens = std::max(options.prompt_tokens, round_up(options.new_tokens, options.rows));
  if (tokens == 0) fail_usage("with no prompt tokens and no new tokens there is nothing to time");
  return options.depth + tokens;
}

}  // namespace

Benchmark bench(const std::string& name, const LoadOptions& load, const BenchOptions& options) {
  const int positions = check_options(options);
  const Warn warn = warnings_of(load);
  const Settings settings = read_config(load).values();
  const std::shared_ptr<const Checkpoint> checkpoint = open_checkpoint(name, load);
  const Stopwatch loading;
  const LoadedModel model = load_configured(*checkpoint, settings);
  require_generation(model, name);
  // Speed does not depend on sense, so the length that the model was trained for is no limit.
  const int context = std::min(settings.context.value_or(kMaxContext),
                               model.context_is_hard ? model.context_length : kMaxContext);
  if (positions > context) fail("the benchmark needs {} tokens but the context holds {}", positions, context);
  const Runtime runtime =
      make_runtime(model, {.context = positions, .sequences = options.sequences}, settings, warn);

  Benchmark result{.info = runtime.info, .load_ms = loading.ms()};
  for (const Weight& weight : model.program.weights) result.weight_bytes += weight.matrix.bytes();
  Profile* profile = settings.profile ? &result.profile : nullptr;
  if (profile != nullptr) profile->kernels = list_kernels(*runtime.executor);
  AdapterBinder binder({*checkpoint, model, name});
  Workload workload(runtime, model.program, options, binder.bind(read_adapters(settings.adapters)));
  // The CPU backend finishes packing its weights during its first few steps.
  constexpr int kSettlingSteps = 5;
  for (int i = 0; i < kSettlingSteps; ++i) workload.run({.feeds = 1, .tokens = 1}, nullptr, nullptr);
  ExpertTally tally;
  tally.start(*runtime.executor);
  result.prefill = measure(workload, {.feeds = 1, .tokens = options.prompt_tokens}, options, profile);
  result.decode =
      measure(workload,
              {.feeds = divide_up(options.new_tokens, options.rows), .tokens = options.rows, .decode = true},
              options, profile);
  if (profile != nullptr) profile->experts = tally.stop(*runtime.executor, runtime.routed);
  result.memory_bytes = peak_resident_bytes();
  return result;
}

}  // namespace isotone
