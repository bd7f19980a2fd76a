#include "engine/load/kind.h"

#include "engine/load/loading.h"
#include "model/embedding_settings.h"

namespace isotone {

ModelKind kind_of(const Checkpoint& checkpoint, const Settings& settings) {
  const Program program =
      load_model(checkpoint, {.head = false, .overrides = settings.model_overrides.text}).program;
  const EmbeddingSettings model = read_embedding_settings(checkpoint, program.values[program.result].width);
  if (model.scores) return ModelKind::cross_encoder;
  return model.pooling || !is_causal(program) ? ModelKind::embedder : ModelKind::generator;
}

ModelKind kind_of_model(const std::string& name, const LoadOptions& options) {
  const Config config = read_config({.config_file = options.config_file, .settings = options.settings});
  return kind_of(*open_checkpoint(name, options), config.values());
}

}  // namespace isotone
