// Loading a model, and asking about it.
#include <nlohmann/json.hpp>

#include "c_api/options.h"
#include "engine/model_state.h"
#include "isotone/json.h"

namespace isotone::c_api {
namespace {

LoadOptions model_options(const char* json) {
  const Argument options = Argument::options(json);
  options.allow_only({"settings", "config_file", "weights"});
  return read_load_options(options);
}

ModelData read_model_data(const char* files, std::span<const isotone_tensor> tensors) {
  ModelData data;
  const Argument given(files, "files");
  for (const auto& [name, text] : given.members())
    data.files[name] = text.is_text() ? text.text() : text.dump();
  for (const isotone_tensor& tensor : tensors) {
    const std::string name = need_text(tensor.name, "a tensor's name");
    const auto shape = need_items(tensor.shape, tensor.dimensions, "a tensor's shape");
    const auto bytes =
        need_items(static_cast<const std::byte*>(tensor.data), tensor.bytes, "a tensor's data");
    if (data.tensors.contains(name)) fail_usage("there are two tensors named {}", name);
    data.tensors[name] = {need_text(tensor.type, "a tensor's type"),
                          {shape.begin(), shape.end()},
                          {bytes.begin(), bytes.end()}};
  }
  return data;
}

void give_model(isotone_model** place, Model model, const Call& call) {
  call.leave_if_cancelled();
  give_handle(place, std::make_unique<isotone_model>(isotone_model{std::move(model)}));
}

}  // namespace

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_load(const char* name, const char* options, const isotone_listener* listener,
                            isotone_model** model) {
  return guard(listener, [&](Call& call) {
    give_model(model, Model(need_text(name, "name"), model_options(options)), call);
  });
}

isotone_status isotone_load_from_memory(const char* files, const isotone_tensor* tensors, size_t count,
                                        const char* options, const isotone_listener* listener,
                                        isotone_model** model) {
  return guard(listener, [&](Call& call) {
    const LoadOptions load = model_options(options);
    give_model(model, Model::from_memory(read_model_data(files, need_items(tensors, count, "tensors")), load),
               call);
  });
}

void isotone_model_free(isotone_model* model) { delete model; }

size_t isotone_vocabulary(const isotone_model* model) {
  return model == nullptr ? 0 : model->model.info().vocabulary;
}

isotone_status isotone_model_info(isotone_model* model, char** info) {
  return guard([&] {
    const ModelInfo& facts = need(model, "model").model.info();
    give(info, dump_json({{"family", facts.family},
                          {"device", facts.device},
                          {"kernel_set", facts.kernel_set},
                          {"threads", facts.threads},
                          {"context", facts.context},
                          {"vocabulary", facts.vocabulary},
                          {"cache_layers", ModelAccess::state(model->model)->program.cache_layers.size()},
                          {"has_tokenizer", facts.has_tokenizer},
                          {"chat", facts.chat}}));
  });
}

isotone_status isotone_model_status(isotone_model* model, char** status) {
  return guard([&] {
    const ModelStatus now = need(model, "model").model.status();
    Json json = {{"running", now.running},
                 {"waiting", now.waiting},
                 {"cache_positions", now.cache_positions},
                 {"used_positions", now.used_positions},
                 {"kept_positions", now.kept_positions},
                 {"disk_bytes", now.disk_bytes},
                 {"steps", now.steps},
                 {"preemptions", now.preemptions},
                 {"drafted_tokens", now.drafted_tokens},
                 {"accepted_tokens", now.accepted_tokens},
                 {"adapters", model->adapters->names()}};
    if (now.expert_cache) json["expert_cache"] = Json::parse(to_json(*now.expert_cache));
    give(status, dump_json(json));
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
