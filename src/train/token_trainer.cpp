#include "train/token_trainer.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu.h"
#include "base/fail.h"
#include "engine/memory/account.h"
#include "system/resources.h"
#include "train/tokens.h"

namespace isotone::training {
namespace {

// The parameters, two moments, the buffer's sums, a slice's gradients, and an Adapter made of them.
constexpr int64_t kParameterCopies = 6;
constexpr int64_t kHeapSlack = 16 << 20;

Config configure(const ModelAccess::State& model, const std::vector<Setting>& settings) {
  model.binder();
  Config config = model.config;
  for (const Setting& setting : settings) {
    config.set(setting.key, setting.value, setting.source);
    if (!setting.key.starts_with("learning") && setting.key != "engine.threads") {
      fail_usage("{}: a trainer cannot change {}; set it when the model is loaded", setting.source,
                 setting.key);
    }
  }
  return config;
}

std::string choose_kernel_set(const ModelInfo& info) {
  const std::vector<std::string> usable = usable_cpu_kernel_sets();
  return std::find(usable.begin(), usable.end(), info.kernel_set) != usable.end() ? info.kernel_set
                                                                                  : usable[0];
}

// Moves the tensors whose names start with `prefix` out, without it.
NamedTensors take_part(NamedTensors& state, std::string_view prefix) {
  NamedTensors part;
  for (auto& [name, tensor] : state) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = std::move(tensor);
  }
  return part;
}

}  // namespace

TokenTrainer::TokenTrainer(const Model& model, TrainerOptions options)
    : model_(ModelAccess::state(model)),
      config_(configure(*model_, options.settings)),
      workers_(choose_threads(config_.values()), choose_kernel_set(model.info()), std::move(options.pause)),
      network_(model_->program, workers_,
               {.exact = config_.values().activation_type == "f32" || config_.values().quantize == "f32",
                .releases = config_.values().memory.has_value(),
                .reserve = [this](int64_t bytes) { reserve(bytes); }}),
      parameters_(model_->binder().targets(), config_.values(), options.start),
      active_(parameters_.layers()) {
  reserve(0);
  const Settings& settings = config_.values();
  if (!settings.max_active_layers || *settings.max_active_layers >= std::ssize(active_)) return;
  if (settings.layer_choice == "top") {
    active_.erase(active_.begin(), active_.end() - *settings.max_active_layers);
    return;
  }
  scheduler_.emplace(LayerScheduler::Options{.layers = static_cast<int>(active_.size()),
                                             .max_active = *settings.max_active_layers});
  choose_layers();
}

void TokenTrainer::reserve(int64_t network_bytes) {
  const int64_t more = kParameterCopies * parameters_.bytes() + network_bytes - reserved_;
  if (more <= 0 || (network_bytes == 0 && !model_->account)) return;
  if (model_->account) {
    allowances_.push_back(model_->account->take(more, "the trainer"));
  } else if (const std::optional<ByteSize> budget = config_.values().memory; budget) {
    // Nothing is served, so all else that the process holds is resident by the first pass.
    if (others_ == 0) others_ = resident_bytes() - parameters_.bytes() + kHeapSlack;
    if (others_ + reserved_ + more > budget->bytes) {
      fail(
          "this step needs --memory {}, not {}; raise it, or lower --batch or --rank, or shorten the "
          "examples",
          size_flag(others_ + reserved_ + more), size_flag(budget->bytes));
    }
  }
  reserved_ += more;
}

// The scheduler numbers only the layers that the adapter has.
void TokenTrainer::choose_layers() {
  const std::vector<int> layers = parameters_.layers();
  active_ = scheduler_->choose();
  for (int& layer : active_) layer = layers[layer];
}

std::vector<TokenSequence> TokenTrainer::tokenize(const Example& example) const {
  const int most = config_.values().max_example_tokens;
  const ModelInfo& info = model_->info;
  return tokenize_example(*model_->prompts, example,
                          {.length = std::min(most, info.context),
                           .length_key = most <= info.context ? "learning.maxExampleTokens" : "the context",
                           .vocabulary = info.vocabulary});
}

std::pair<Loss, NamedTensors> TokenTrainer::gradients(std::span<const TokenSequence> sequences) {
  NamedTensors gradients = parameters_.zero_gradients(active_);
  const Loss loss =
      total_of(network_.run(sequences, parameters_.corrections(program().weights.size(), gradients)));
  return {loss, std::move(gradients)};
}

Loss TokenTrainer::accumulate(std::span<const TokenSequence> sequences) {
  if (sequences.empty()) return {};
  auto [loss, slice] = gradients(sequences);
  buffer_.add(std::move(slice), loss.tokens);
  return loss;
}

double TokenTrainer::step(double rate_scale) {
  if (!(rate_scale >= 0) || std::isinf(rate_scale))
    fail_usage("a step's rate_scale must be a number from 0, not {}", rate_scale);
  UpdateBuffer::Update update = buffer_.flush();
  if (update.tokens == 0) return 0;
  const Settings& settings = config_.values();
  const double norm = optimiser_.step(workers_,
                                      {.rate = settings.learning_rate * rate_scale,
                                       .weight_decay = settings.weight_decay,
                                       .clip_norm = settings.clip_norm},
                                      update, parameters_.tensors());
  if (!scheduler_) return norm;
  // Steps differ in their number of tokens, so layers are scored on the mean gradient.
  const std::vector<int> layers = parameters_.layers();
  NamedTensors means;
  for (auto& [name, gradient] : update.gradients) {
    const std::optional<int> layer = layer_in_name(name);
    if (!layer) continue;
    workers_.kernels.scale(gradient.values.data(), 1 / static_cast<float>(update.tokens), 0,
                           static_cast<int>(gradient.values.size()), gradient.values.data());
    const auto number = std::lower_bound(layers.begin(), layers.end(), *layer) - layers.begin();
    means[fmt::format("{}.{}", number, name)] = std::move(gradient);
  }
  scheduler_->observe(means);
  choose_layers();
  return norm;
}

std::vector<Loss> TokenTrainer::evaluate(std::span<const TokenSequence> sequences, const Adapter* adapter) {
  if (adapter == nullptr) return network_.run(sequences, Corrections(program().weights.size()));
  const BoundAdapter bound = model_->binder().targets().bind(*adapter);
  return network_.run(sequences, corrections_of(bound));
}

void TokenTrainer::visit_state(const std::function<void(const std::string&, const FloatTensor&)>& visit) {
  for (const auto& [name, tensor] : parameters_.tensors()) visit("parameters/" + name, tensor);
  for (const auto& [name, tensor] : optimiser_.state()) visit("optimiser/" + name, tensor);
  if (!scheduler_) return;
  for (const auto& [name, tensor] : scheduler_->state()) visit("scheduler/" + name, tensor);
  visit("active", {{std::ssize(active_)}, std::vector<float>(active_.begin(), active_.end())});
}

void TokenTrainer::restore(NamedTensors state) {
  for (auto& [name, tensor] : parameters_.tensors()) {
    FloatTensor& saved = state["parameters/" + name];
    if (saved.values.size() != tensor.values.size()) fail("it does not have the tensor {}", name);
    tensor.values = std::move(saved.values);
  }
  optimiser_.state() = take_part(state, "optimiser/");
  if (!scheduler_) return;
  scheduler_->restore(take_part(state, "scheduler/"));
  active_.assign(state["active"].values.begin(), state["active"].values.end());
}

Loss total_of(std::span<const Loss> losses) {
  Loss total;
  for (const Loss& loss : losses) {
    total.total += loss.total;
    total.tokens += loss.tokens;
  }
  return total;
}

}  // namespace isotone::training
