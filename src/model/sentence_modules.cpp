#include "model/sentence_modules.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "base/fail.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/safetensors.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr int kLargest = std::numeric_limits<int>::max();
constexpr size_t kMostModules = 16;

// The last part of a Python class's dotted name, whose other parts change between versions.
std::string_view class_name(const Field& field) { return field.text().substr(field.text().rfind('.') + 1); }

Activation read_activation(const Field& field, Activation otherwise) {
  if (!field) return otherwise;
  const std::string_view name = class_name(field);
  if (name == "Identity") return Activation::identity;
  if (name == "Tanh") return Activation::tanh;
  if (name == "Sigmoid") return Activation::sigmoid;
  if (name == "ReLU") return Activation::relu;
  field.reject("only Identity, Tanh, Sigmoid and ReLU are supported; use another model");
}

fs::path module_file(const fs::path& folder, const Field& module, std::string_view name) {
  const std::string_view path = module["path"].text();
  if (path.empty() || path == ".." || path.find('/') != std::string_view::npos) {
    module["path"].expected("the name of a folder beside it");
  }
  fs::path file = folder / path / name;
  if (!file_exists(file)) {
    fail(
        "{}: modules.json calls for {}/{}, which is missing; download the whole model, with safetensors "
        "weights",
        folder.string(), printable(path), name);
  }
  return file;
}

std::optional<Pooling> pooling_named(std::string_view name) {
  if (name == "mean" || name == "mean_tokens") return Pooling::mean;
  if (name == "cls" || name == "cls_token") return Pooling::cls;
  if (name == "lasttoken") return Pooling::last;
  return std::nullopt;
}

// Newer files name the modes, and older ones have a switch for each.
void read_pooling(const Field& config, EmbeddingSettings& settings) {
  const auto choose = [&](std::string_view name, const Field& field) {
    const std::optional<Pooling> pooling = pooling_named(name);
    if (!pooling || settings.pooling) {
      field.reject("pooling must be just one of mean, cls and lasttoken; use another model");
    }
    settings.pooling = pooling;
  };
  for (const Field& mode : config["pooling_mode"].items()) choose(mode.text(), mode);
  if (!settings.pooling) {
    constexpr std::string_view kSwitch = "pooling_mode_";
    for (const auto& [key, value] : config.members()) {
      if (key.starts_with(kSwitch) && value && value.boolean()) choose(key.substr(kSwitch.size()), value);
    }
  }
  settings.pooling = settings.pooling.value_or(Pooling::mean);
  if (const Field include = config["include_prompt"]) settings.pools_prompt = include.boolean();
}

void read_dense(const Field& config, const fs::path& weights, PooledHead& head) {
  const Tensors tensors = read_safetensors(weights);
  const auto take = [&](std::string_view name, const std::vector<int64_t>& shape) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || !found->second.matrix || found->second.shape != shape) {
      fail("{}: tensor {} must be floats of shape {}; download the model again", weights.string(), name,
           describe_shape(shape));
    }
    return *found->second.matrix;
  };
  if (const Field residual = config["use_residual"]; residual && residual.boolean()) {
    residual.reject("that is not supported; use another model");
  }
  if (const Field input = config["module_input_name"]; input && input.text() != "sentence_embedding") {
    input.reject("only the pooled vector can be projected; use another model");
  }
  const int64_t outputs = config["out_features"].integer(1, kLargest);
  const Matrix weight = take("linear.weight", {outputs, head.width()});
  const bool biased = !config["bias"] || config["bias"].boolean();
  head.add_product(weight, biased ? take("linear.bias", {outputs}).read_floats(0, 1) : std::vector<float>(),
                   read_activation(config["activation_function"], Activation::tanh));
}

Field read_model_config(const fs::path& folder) {
  return read_json_fields(folder / "config_sentence_transformers.json");
}

}  // namespace

void read_sentence_inputs(const std::string& folder, EmbeddingSettings& settings) {
  const Field input = read_json_fields(fs::path(folder) / "sentence_bert_config.json");
  if (const Field chat = input["modality_config"]["message"]) {
    chat.reject(
        "an embedder that reads its texts through a chat template is not supported; use another model");
  }
  if (const Field lowercase = input["do_lower_case"]) settings.lowercase = lowercase.boolean();
  Field longest = input["max_seq_length"];
  if (!longest) longest = read_json_fields(fs::path(folder) / "tokenizer_config.json")["model_max_length"];
  // A tokenizer without a limit says 1e30.
  if (longest) settings.max_tokens = static_cast<int>(std::clamp<double>(longest.number(), 1, kLargest));

  const Field model = read_model_config(folder);
  for (const auto& [name, text] : model["prompts"].members()) {
    if (text) settings.prompts.emplace(name, text.text());
  }
  if (const Field name = model["default_prompt_name"]) {
    const auto found = settings.prompts.find(std::string(name.text()));
    if (found == settings.prompts.end()) name.expected("the name of one of its prompts");
    settings.default_prompt = found->second;
  }
}

void read_sentence_modules(const std::string& folder, EmbeddingSettings& settings) {
  const std::string path = fs::path(folder) / "modules.json";
  if (!file_exists(path)) return;
  const Field list = parse_json_fields(open_model_file(path)->text(), path);
  const std::vector<Field> modules = list.items();
  if (!list.is_list() || modules.size() > kMostModules)
    list.expected(fmt::format("a list of at most {} modules", kMostModules));
  for (size_t index = 0; index < modules.size(); ++index) {
    const Field& module = modules[index];
    const std::string_view type = class_name(module["type"]);
    if (index == 0 && type == "Transformer") continue;
    if (index == 1 && type == "Pooling") {
      read_pooling(read_json_fields(module_file(folder, module, "config.json")), settings);
    } else if (index > 1 && type == "Dense") {
      read_dense(read_json_fields(module_file(folder, module, "config.json")),
                 module_file(folder, module, kSafetensorsFile), settings.head);
    } else if (index > 1 && type == "Normalize") {
      settings.head.add_unit_length();
    } else {
      module["type"].reject(
          "only Transformer, Pooling, and then Dense and Normalize are supported; use another model");
    }
  }
  if (const Field kept = read_model_config(folder)["truncate_dim"]) {
    settings.head.keep_first(static_cast<int>(kept.integer(1, kLargest)));
  }
}

Activation read_score_activation(const Checkpoint& checkpoint) {
  Field field = read_model_config(checkpoint.path)["activation_fn"];
  if (!field) field = checkpoint.metadata["sentence_transformers"]["activation_fn"];
  if (!field) field = checkpoint.metadata["sbert_ce_default_activation_function"];
  return read_activation(field, Activation::sigmoid);
}

}  // namespace isotone
