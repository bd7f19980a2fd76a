// What lies behind the public Trainer: training on tokens, through the update buffer and the layer scheduler.
#pragma once

#include <memory>

#include "engine/model_state.h"
#include "isotone/layer_scheduler.h"
#include "isotone/training.h"
#include "train/network.h"
#include "train/optimiser.h"
#include "train/parameters.h"

namespace isotone::training {

class TokenTrainer {
 public:
  TokenTrainer(const Model& model, TrainerOptions options);

  const Config& config() const { return config_; }
  const Program& program() const { return model_->program; }
  Parameters& parameters() { return parameters_; }
  int64_t rows_computed() const { return network_.rows_computed(); }

  std::vector<TokenSequence> tokenize(const Example& example) const;
  // Of the total loss, for the layers that the coming step trains.
  std::pair<Loss, NamedTensors> gradients(std::span<const TokenSequence> sequences);
  // As the Trainer's.
  Loss accumulate(std::span<const TokenSequence> sequences);
  double step(double rate_scale);
  std::vector<Loss> evaluate(std::span<const TokenSequence> sequences, const Adapter* adapter);

  // All that it remembers between two steps, by name, and the way to go on from there.
  void visit_state(const std::function<void(const std::string& name, const FloatTensor& tensor)>& visit);
  void restore(NamedTensors state);

 private:
  void reserve(int64_t network_bytes);
  void choose_layers();

  std::shared_ptr<const ModelAccess::State> model_;
  Config config_;
  std::vector<std::shared_ptr<const void>> allowances_;
  int64_t reserved_ = 0;
  int64_t others_ = 0;  // bytes of the process, where no account has them
  Workers workers_;
  Network network_;
  Parameters parameters_;
  UpdateBuffer buffer_;
  Optimiser optimiser_;
  std::optional<LayerScheduler> scheduler_;  // unless the choice is fixed
  std::vector<int> active_;                  // the layers that the coming step trains
};

Loss total_of(std::span<const Loss> losses);

}  // namespace isotone::training
