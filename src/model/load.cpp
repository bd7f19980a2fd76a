#include "model/load.h"

#include "base/fail.h"
#include "formats/checkpoint.h"
#include "formats/json_fields.h"
#include "model/family.h"
#include "model/lower.h"
#include "model/summary.h"

namespace isotone {

std::shared_ptr<const Checkpoint> open_model(const std::string& path) {
  return std::make_shared<const Checkpoint>(read_checkpoint(path));
}

void check_folder_settings(const std::string& folder) {
  const Checkpoint settings{.format = Checkpoint::Format::hugging_face,
                            .path = folder,
                            .metadata = read_json_fields(folder + "/config.json")};
  read_spec(Family(settings));
}

LoadedModel load_model(const Checkpoint& checkpoint, const ModelOptions& options) {
  const Quantizer quantizer(options.quantize);
  if (checkpoint.tensors.empty() && !checkpoint.metadata) fail("{}", checkpoint.why_no_tensors);
  // An unsupported family comes first: fetching or converting its weights would not help.
  const Family family(checkpoint);
  if (checkpoint.tensors.empty()) fail("{}", checkpoint.why_no_tensors);
  ModelSpec spec = read_spec(family, options.context);
  spec.head = spec.head && options.head;
  TensorFinder tensors(checkpoint, family);
  LoadedModel model{.family = family.name(),
                    .context_length = spec.context_length,
                    .context_is_hard = spec.learned_positions,
                    .program = lower(spec, tensors, quantizer)};
  tensors.check_all_used();
  // The embedding is the first weight.
  model.vocabulary = static_cast<int>(model.program.weights[0].matrix.rows());
  if (family.is_multimodal()) {
    model.notes.emplace_back("this checkpoint is multimodal, and only its text model is loaded");
  }
  model.summary = summarise(spec, model.program);
  return model;
}

}  // namespace isotone
