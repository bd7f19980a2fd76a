#include "model/load.h"

#include <fmt/format.h>

#include "base/fail.h"
#include "formats/checkpoint.h"
#include "formats/json_fields.h"
#include "model/chat_formats.h"
#include "model/embedding_settings.h"
#include "model/family.h"
#include "model/lower.h"
#include "model/overrides.h"
#include "model/pipeline.h"
#include "model/rdrr_settings.h"
#include "model/summary.h"

namespace isotone {
namespace {

Field parse_setting(const std::string& json, const char* name) {
  return parse_json_fields(json, name).as_setting();
}

// With overrides, a tensor that does not fit is more likely their fault than the file's.
Program lower_overridden(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer) {
  try {
    return lower(spec, tensors, quantizer);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    fail("{}; check that modelOverrides fits this model", message.substr(0, message.rfind("; ")));
  }
}

}  // namespace

std::shared_ptr<const Checkpoint> open_model(const std::string& path) {
  return std::make_shared<const Checkpoint>(read_checkpoint(path));
}

void check_folder_settings(const std::string& folder) {
  const Checkpoint settings{.format = Checkpoint::Format::hugging_face,
                            .path = folder,
                            .metadata = read_json_fields(folder + "/config.json")};
  read_spec(Family(settings), std::nullopt);
}

LoadedModel load_model(const Checkpoint& checkpoint, const ModelOptions& options) {
  const Quantizer quantizer(options.quantize);
  if (checkpoint.tensors.empty() && !checkpoint.metadata) fail("{}", checkpoint.why_no_tensors);
  // An unsupported family comes first: fetching or converting its weights would not help.
  Family family(checkpoint);
  if (checkpoint.tensors.empty()) fail("{}", checkpoint.why_no_tensors);
  const Field overrides = parse_setting(options.overrides, "modelOverrides");
  const bool rdrr = checkpoint.format == Checkpoint::Format::rdrr;
  Field pipeline = parse_setting(options.pipeline, "pipeline");
  if (rdrr && pipeline.members().empty()) pipeline = checkpoint.metadata["inference"]["pipeline"];
  const bool overridden = !overrides.members().empty();
  check_override_names(overrides);
  if (rdrr) apply_rdrr_settings(checkpoint, family);
  apply_overrides(overrides, family);
  ModelSpec spec = read_spec(family, options.context);
  apply_pipeline(pipeline, spec);
  spec.head = spec.head && options.head;
  TensorFinder tensors(checkpoint, family);
  LoadedModel model{.family = family.name(),
                    .context_length = spec.context_length,
                    .context_is_hard = spec.learned_positions,
                    .program = (overridden ? lower_overridden : lower)(spec, tensors, quantizer)};
  model.generates = spec.head && is_causal(model.program);
  if (!spec.head) {
    for (const std::string_view part : kPooledHeadParts) tensors.ignore({part});
  }
  // Overrides and plans may leave parts out on purpose.
  if (!overridden && pipeline.members().empty()) tensors.check_all_used();
  if (const std::vector<std::string> idle = idle_overrides(overrides, family); !idle.empty()) {
    model.notes.push_back(
        fmt::format("these settings have no effect on this model: {}", fmt::join(idle, ", ")));
  }
  model.context_key = family.setting("context_length").path();
  if (checkpoint.check_data) checkpoint.check_data();
  // The embedding is the first weight.
  model.vocabulary = static_cast<int>(model.program.weights[0].matrix.rows());
  if (family.is_multimodal()) {
    model.notes.emplace_back("this checkpoint is multimodal, and only its text model is loaded");
  }
  model.summary = summarise(spec, model.program);
  model.spec = std::make_shared<const ModelSpec>(std::move(spec));
  return model;
}

void check_overrides(const std::string& overrides) {
  check_override_names(parse_setting(overrides, "modelOverrides"));
}

void override_text(const std::string& overrides, LoadedText& text) {
  const Field type = parse_setting(overrides, "modelOverrides")["chatTemplate"]["type"];
  if (type.present()) text.chat_templates.clear();
  if (type) text.chat_templates["default"] = built_in_chat_template(type);
}

}  // namespace isotone
