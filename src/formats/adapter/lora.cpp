#include "formats/adapter/lora.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "formats/json_fields.h"
#include "formats/tensor_table.h"

namespace isotone {
namespace {

bool is_in_use(const Field& field) {
  if (!field || field.describe() == "false") return false;
  return field.is_object() ? !field.members().empty() : !field.items().empty();
}

void check_plain(const Field& config) {
  if (!config.is_object()) config.expected("an object");
  if (config["peft_type"].text() != "LORA") config["peft_type"].reject("only LORA adapters are supported");
  for (const char* key :
       {"use_dora", "use_qalora", "lora_bias", "modules_to_save", "layer_replication", "target_parameters",
        "trainable_token_indices", "alora_invocation_tokens", "arrow_config", "use_bdlora"}) {
    if (is_in_use(config[key])) config[key].reject("only plain LoRA is supported; merge it into its model");
  }
  if (const Field bias = config["bias"]; bias && bias.text() != "none") {
    bias.reject("trained biases are not supported; merge the adapter into its model");
  }
  const Field start = config["init_lora_weights"];
  for (const char* method : {"pissa", "olora", "corda", "loftq"}) {
    if (start.is_text() && start.text().starts_with(method))
      start.reject("that method changes the base model's weights; convert it to a plain LoRA with peft");
  }
}

// PEFT reads a key as a regular expression, but people write the ends of names.
bool pattern_matches(const Field& patterns, std::string_view pattern, std::string_view module) {
  std::string ending(pattern);
  std::erase_if(ending, [](char c) { return c == '\\' || c == '^' || c == '$'; });
  if (ending.find_first_of("*+?[(|{") != std::string::npos) {
    patterns.reject(fmt::format("its key {} is a regular expression; list the modules", printable(pattern)));
  }
  return pattern.starts_with('^') ? module == ending : module_matches(module, ending);
}

float scale_of(const Field& config, std::string_view module, int64_t rank) {
  constexpr double kDefaultAlpha = 8;
  // Without an alpha, a GGUF's product is added as it is.
  if (config["gguf_architecture"] && !config["lora_alpha"]) return 1;
  double alpha = config["lora_alpha"] ? config["lora_alpha"].number() : kDefaultAlpha;
  size_t longest = 0;
  for (const auto& [pattern, value] : config["alpha_pattern"].members()) {
    if (!pattern_matches(config["alpha_pattern"], pattern, module) || pattern.size() < longest) continue;
    longest = pattern.size();
    alpha = value.number();
  }
  const auto size = static_cast<double>(rank);
  const auto scale = static_cast<float>(alpha / (is_in_use(config["use_rslora"]) ? std::sqrt(size) : size));
  if (!std::isfinite(scale)) config["lora_alpha"].expected("a smaller number");
  return scale;
}

void check_values(const std::string& name, const FloatTensor& tensor, const std::string& source) {
  const std::vector<int64_t>& shape = tensor.shape;
  const int64_t count = std::ssize(tensor.values);
  if (shape.size() != 2 || shape[0] < 1 || shape[1] < 1 || count % shape[0] != 0 ||
      count / shape[0] != shape[1]) {
    fail("{}: tensor {} has shape {} and {} values, but a matrix is needed", source, printable(name),
         describe_shape(shape), count);
  }
  if (!std::all_of(tensor.values.begin(), tensor.values.end(), [](float x) { return std::isfinite(x); })) {
    fail("{}: tensor {} holds NaN or infinity; train the adapter again", source, printable(name));
  }
}

// Files the tensor under its module.
void place(std::map<std::string, Lora::Module>& modules, const std::string& name, const FloatTensor& tensor,
           const std::string& source) {
  constexpr std::string_view kPrefix = "base_model.model.";
  struct Ending {
    std::string_view text;
    bool is_down;
  };
  for (const Ending ending : {Ending{".lora_A.weight", true}, Ending{".lora_B.weight", false},
                              Ending{".weight.lora_a", true}, Ending{".weight.lora_b", false}}) {
    if (!name.ends_with(ending.text)) continue;
    std::string module = name.substr(0, name.size() - ending.text.size());
    if (module.starts_with(kPrefix)) module.erase(0, kPrefix.size());
    check_values(name, tensor, source);
    (ending.is_down ? modules[module].down : modules[module].up) = &tensor;
    return;
  }
  fail("{}: tensor {} is no LoRA matrix of a projection; merge the adapter into its model", source,
       printable(name));
}

}  // namespace

bool module_matches(std::string_view name, std::string_view ending) {
  return name.ends_with(ending) &&
         (name.size() == ending.size() || name[name.size() - ending.size() - 1] == '.');
}

Lora read_lora(const std::string& config_text, const NamedTensors& tensors, const std::string& source) {
  const Field config = parse_json_fields(config_text, source);
  check_plain(config);
  Lora lora;
  if (const Field base = config["base_model_name_or_path"]) lora.base_model = base.text();
  if (const Field architecture = config["gguf_architecture"]) lora.gguf_architecture = architecture.text();
  if (config["target_modules"].is_list() && !config["layers_to_transform"] && !config["exclude_modules"]) {
    for (const Field& target : config["target_modules"].items()) lora.targets.emplace_back(target.text());
  }
  std::map<std::string, Lora::Module> modules;
  for (const auto& [name, tensor] : tensors) place(modules, name, tensor, source);
  if (modules.empty()) fail("{}: the adapter has no tensors", source);
  for (auto& [name, module] : modules) {
    if (module.down == nullptr || module.up == nullptr) {
      fail("{}: {} has only one of its two matrices; download the adapter again", source, printable(name));
    }
    const int64_t rank = module.down->shape[0];
    if (module.up->shape[1] != rank || rank > kMaxLoraRank) {
      fail("{}: the matrices of {} have shapes {} and {}, but need one rank, of at most {}", source,
           printable(name), describe_shape(module.down->shape), describe_shape(module.up->shape),
           kMaxLoraRank);
    }
    module.name = name;
    module.scale = scale_of(config, name, rank);
    lora.modules.push_back(std::move(module));
  }
  return lora;
}

}  // namespace isotone
