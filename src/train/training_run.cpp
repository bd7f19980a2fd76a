#include "isotone/training_run.h"

#include <numeric>

#include "backend/cpu/executor.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "formats/digest.h"
#include "system/resources.h"
#include "train/data_set.h"
#include "train/random.h"
#include "train/run_folder.h"

namespace isotone::training {
namespace {

constexpr int kMaxSteps = 1 << 24;  // which a float still holds exactly
constexpr float kLossDecay = 0.9F;

struct Cancelled {};

// A row from the middle of each weight tells models and their quantisations apart, without reading them all.
std::string fingerprint(const Program& program) {
  Digest digest(HashAlgorithm::sha256);
  for (const Operation& operation : program.operations) digest.add(operation.id);
  std::vector<std::byte> scratch;
  for (const Weight& weight : program.weights) {
    const std::span<const std::byte> row = weight.matrix.read(weight.matrix.rows() / 2, 1, scratch);
    digest.add({reinterpret_cast<const char*>(row.data()), row.size()});
    weight.matrix.release(weight.matrix.rows() / 2, 1);
  }
  return digest.finish();
}

RunFolder::Identity identify(const TokenTrainer& trainer, const DataSet& data,
                             const std::optional<Adapter>& start) {
  RunFolder::Identity identity{{"data", data.digest}, {"weights", fingerprint(trainer.program())}};
  identity["adapters"] = start ? start->digest() : "none";
  for (const SettingSpec& spec : setting_specs()) {
    for (const std::string_view key : {"learning.", "compute.activationDtype", "engine.quantize",
                                       "executionPatch.", "modelOverrides", "pipeline"}) {
      if (spec.key.starts_with(key)) identity[std::string(spec.key)] = trainer.config().value_text(spec);
    }
  }
  // It only refuses examples.
  identity.erase("learning.maxExampleTokens");
  return identity;
}

// A model without an executor, which would convert and hold the weights for nothing.
Model load_for_training(const std::string& name, LoadOptions options) {
  options.weights = false;
  Model model(name, options);
  ModelAccess::State& state = *ModelAccess::state(model);
  const Settings& settings = state.config.values();
  if (settings.device == "cuda" || settings.device == "reference") {
    fail_usage("{}: training runs on the cpu, not on {}", state.config.source_of("engine.device"),
               settings.device);
  }
  if (settings.memory) keep_heap_small();
  options.weights = true;
  const std::shared_ptr<const Checkpoint> checkpoint = open_checkpoint(name, options);
  LoadedModel loaded = load_configured(*checkpoint, settings);
  require_generation(loaded, name);
  for (const std::string& note : loaded.notes) state.warn(note);
  state.loaded_binder = std::make_unique<AdapterBinder>(AdapterTargets(*checkpoint, loaded, name));
  state.adapters = read_adapters(settings.adapters);
  state.info.context = choose_context(loaded, settings, state.warn);
  state.info.vocabulary = loaded.vocabulary;
  if (!settings.kernel_path.empty()) cpu::find_kernel_set(settings.kernel_path);
  state.info.kernel_set = settings.kernel_path;
  state.program = std::move(loaded.program);
  return model;
}

std::optional<Adapter> starting_adapter(const Model& model) {
  const std::vector<AdapterUse>& adapters = ModelAccess::state(model)->adapters;
  if (adapters.empty()) return std::nullopt;
  if (adapters.size() > 1 || adapters[0].weight != 1)
    fail_usage("training goes on from one adapter, without a weight");
  const Config& config = ModelAccess::state(model)->config;
  for (const char* key : {"learning.rank", "learning.alpha", "learning.targets"}) {
    if (config.source_of(key) == "default") continue;
    fail_usage("{}: {} is for a new adapter, and {} keeps its own", config.source_of(key), key,
               adapters[0].adapter.name());
  }
  return adapters[0].adapter;
}

// It rises over the first twentieth of the run, and then falls in a line towards zero.
double rate_scale(int step, int steps) {
  const int rising = std::max(steps / 20, 1);
  return std::min((step + 1.0) / rising, static_cast<double>(steps - step) / (steps - rising + 1));
}

TokenExample joined(std::span<const TokenExample> examples) {
  TokenExample sequences;
  for (const TokenExample& example : examples)
    sequences.insert(sequences.end(), example.begin(), example.end());
  return sequences;
}

class Run {
 public:
  Run(const Model& model, const std::string& data, const TrainingOptions& options)
      : options_(options),
        start_(starting_adapter(model)),
        trainer_(model, {.start = start_,
                         .pause = options.cancelled ? std::function([this] { check(); }) : nullptr}),
        settings_(trainer_.config().values()),
        data_(read_data_set(data, trainer_)),
        epoch_steps_(divide_up(static_cast<int>(data_.learned.size()), settings_.train_batch)),
        report_{.examples = static_cast<int>(data_.learned.size()),
                .held_out = static_cast<int>(data_.held_out.size()),
                .has_messages = data_.has_messages,
                .steps = count_steps()},
        folder_(options.folder, identify(trainer_, data_, start_), options.overwrite) {}

  TrainingReport run() {
    resume();
    if (options_.on_progress) options_.on_progress(report_);
    try {
      learn();
      finish();
    } catch (const Cancelled&) {
      if (!folder_.result()) save();
    }
    report_.memory_bytes = peak_resident_bytes();
    return report_;
  }

 private:
  void check() const {
    if (options_.cancelled()) throw Cancelled();
  }

  int count_steps() const {
    const int64_t steps = int64_t{epoch_steps_} * settings_.epochs;
    if (steps > kMaxSteps)
      fail_usage("that is {} steps, and the limit is {}; lower learning.epochs", steps, kMaxSteps);
    return static_cast<int>(steps);
  }

  void resume() {
    if (folder_.result()) {
      report_.step = report_.steps;
      report_.loss = folder_.result()->second;
    } else if (std::optional<NamedTensors> state = folder_.read_state()) {
      const std::vector<float>& progress = (*state)["progress"].values;
      if (progress.size() != 2) fail("{} is damaged; add --overwrite to start afresh", folder_.state_path());
      report_.step = static_cast<int>(progress[0]);
      report_.loss = progress[1];
      trainer_.restore(std::move(*state));
    }
    report_.first_step = report_.step;
  }

  void save() {
    folder_.write_state([&](const RunFolder::Visit& visit) {
      visit("progress", {{2}, {static_cast<float>(report_.step), static_cast<float>(report_.loss)}});
      trainer_.visit_state(visit);
    });
  }

  TokenExample examples_of(int step) {
    if (order_.empty() || step % epoch_steps_ == 0) {
      order_.resize(data_.learned.size());
      std::iota(order_.begin(), order_.end(), 0);
      Random(settings_.train_seed.value_or(0), 1 + step / epoch_steps_).shuffle(order_);
    }
    const int first = step % epoch_steps_ * settings_.train_batch;
    std::vector<TokenExample> examples;
    for (int i = first; i < std::min(first + settings_.train_batch, report_.examples); ++i) {
      examples.push_back(data_.learned[order_[i]]);
    }
    return joined(examples);
  }

  void learn() {
    const Stopwatch running;
    Stopwatch unsaved;
    while (report_.step < report_.steps) {
      const TokenExample sequences = examples_of(report_.step);
      const auto loss = static_cast<float>(trainer_.accumulate(sequences).mean());
      report_.gradient_norm = trainer_.step(rate_scale(report_.step, report_.steps));
      const float weight = std::max(1 - kLossDecay, 1 / static_cast<float>(++report_.step));
      report_.loss = (1 - weight) * static_cast<float>(report_.loss) + weight * loss;
      if (unsaved.ms() >= 1000 * options_.save_seconds) {
        save();
        unsaved = Stopwatch();
      }
      for (const TokenSequence& sequence : sequences) report_.tokens += std::ssize(sequence.ids);
      report_.rows = trainer_.rows_computed();
      report_.seconds = running.ms() / 1000;
      report_.seconds_left =
          report_.seconds / (report_.step - report_.first_step) * (report_.steps - report_.step);
      if (options_.on_progress) options_.on_progress(report_);
    }
  }

  void finish() {
    const Adapter adapter = folder_.result() ? folder_.result()->first : trainer_.parameters().adapter();
    if (!folder_.result()) folder_.finish(adapter, report_.loss);
    const TokenExample held_out = joined(data_.held_out);
    report_.held_out_before = total_of(trainer_.evaluate(held_out, start_ ? &*start_ : nullptr));
    report_.held_out_after = total_of(trainer_.evaluate(held_out, &adapter));
    report_.finished = true;
  }

  const TrainingOptions& options_;
  std::optional<Adapter> start_;
  TokenTrainer trainer_;
  const Settings& settings_;
  DataSet data_;
  int epoch_steps_;
  TrainingReport report_;
  RunFolder folder_;
  std::vector<int> order_;  // of the examples, in this epoch
};

}  // namespace
}  // namespace isotone::training

namespace isotone {

TrainingReport train(const std::string& model, const std::string& data, const TrainingOptions& options) {
  if (options.folder.empty()) fail_usage("training needs a folder for its adapter");
  return training::Run(training::load_for_training(model, options.load), data, options).run();
}

}  // namespace isotone
