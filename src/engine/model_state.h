// What lies behind the public Model.
#pragma once

#include <memory>
#include <optional>

#include "engine/engine.h"
#include "engine/load/adapters.h"
#include "engine/reply/prompts.h"
#include "isotone/model.h"

namespace isotone {

struct Model::State {
  // `open` is called once the settings are known to be valid.
  State(const std::string& name, const std::function<std::shared_ptr<const Checkpoint>()>& open,
        const LoadOptions& options, const std::optional<Room>& room = std::nullopt);

  // Throws if the weights were left out.
  Engine& engine() const;
  AdapterBinder& binder() const;
  // `call` started when the caller's request did. `chat` is null for a raw prompt.
  Reply generate(std::span<const int32_t> prompt, const ChatPrompt* chat, const GenerateOptions& options,
                 const Stopwatch& call) const;

  Warn warn;
  Config config;
  std::unique_ptr<const Prompts> prompts;
  std::optional<grammar::Compiler> grammars;  // if there is a tokenizer
  std::unique_ptr<Engine> loaded_engine;
  std::shared_ptr<MemoryAccount> account;  // null without the weights
  std::unique_ptr<AdapterBinder> loaded_binder;
  std::vector<AdapterUse> adapters;  // of a request that names none
  Program program;                   // before any backend fused it, for a trainer
  ModelInfo info;
  double load_ms = 0;
};

// The way in for the public classes that work on a Model.
struct ModelAccess {
  using State = Model::State;
  static const std::shared_ptr<State>& state(const Model& model) { return model.state_; }
  // As on a machine with exactly this room. A measured one varies by more than a small model's weights.
  static Model load_in(const Room& room, const std::string& name, const LoadOptions& options);
};

}  // namespace isotone
