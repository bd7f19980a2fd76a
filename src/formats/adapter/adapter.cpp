// Reads and writes adapters' files.
#include "isotone/adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <ostream>
#include <random>

#include "base/fail.h"
#include "base/saved_text.h"
#include "formats/adapter/lora.h"
#include "formats/digest.h"
#include "formats/gguf.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/safetensors.h"
#include "formats/safetensors_writer.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"
#include "system/whole_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "adapter_config.json";
constexpr const char* kWeightsFile = "adapter_model.safetensors";
constexpr size_t kDigestDigits = 32;

NamedTensors widen(const Tensors& stored) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : stored) {
    // PEFT saves an adapted head's own weights too.
    if (name.ends_with(".base_layer.weight")) continue;
    if (!tensor.matrix) {
      fail("{}: tensor {} has type {}, which is not supported", tensor.file, printable(name),
           tensor.type_name);
    }
    tensors[name] = {tensor.shape, tensor.matrix->read_floats(0, tensor.matrix->rows())};
  }
  return tensors;
}

Adapter read_peft(const fs::path& folder, const std::string& name) {
  if (!file_exists(folder / kConfigFile)) {
    fail("{}: has no {}; give a PEFT adapter's folder, or a GGUF adapter", name, kConfigFile);
  }
  if (!file_exists(folder / kWeightsFile)) {
    fail("{}: has no {}; save the adapter with safe_serialization=True", name, kWeightsFile);
  }
  return {decode_saved_text(open_model_file(folder / kConfigFile)->text(), (folder / kConfigFile).string()),
          widen(read_safetensors(folder / kWeightsFile)), name};
}

// Text from a file, made safe between the quotes of a JSON string.
std::string plain(std::string_view text) {
  std::string kept(text);
  std::erase_if(kept, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; });
  return kept;
}

Adapter read_gguf_adapter(const std::string& path) {
  const Checkpoint file = read_gguf(path);
  const Field& keys = file.metadata;
  if (!keys["adapter.type"]) fail("{}: this GGUF is no adapter; give it as the model", path);
  if (keys["adapter.type"].text() != "lora") keys["adapter.type"].reject("only LoRA is supported");
  if (const Field tokens = keys["adapter.alora.invocation_tokens"]) tokens.reject("only LoRA is supported");
  std::string config = fmt::format(R"({{"peft_type": "LORA", "gguf_architecture": "{}")",
                                   plain(keys["general.architecture"].text()));
  if (const Field alpha = keys["adapter.lora.alpha"]; alpha && alpha.number() != 0) {
    config += fmt::format(R"(, "lora_alpha": {})", alpha.number());
  }
  constexpr std::string_view kHub = "https://huggingface.co/";
  if (const Field url = keys["general.base_model.0.repo_url"]; url && url.text().starts_with(kHub)) {
    config += fmt::format(R"(, "base_model_name_or_path": "{}")", plain(url.text().substr(kHub.size())));
  }
  return {config + "}", widen(file.tensors), path};
}

Adapter read_adapter(const std::string& path) {
  if (!file_exists(path)) fail("{}: no such adapter; give a PEFT adapter's folder, or a GGUF adapter", path);
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) return read_peft(path, path);
  const fs::path file = path;
  if (file.filename() == kConfigFile || file.filename() == kWeightsFile)
    return read_peft(file.parent_path(), path);
  return read_gguf_adapter(path);
}

void publish(const fs::path& path, std::string_view bytes) {
  write_whole(path, fmt::format("{}.{:08x}.part", path.string(), std::random_device()()),
              [&](std::ostream& file) { file << bytes; });
}

}  // namespace

struct Adapter::State {
  std::string config;
  NamedTensors tensors;
  std::string name;
  std::string digest;
};

Adapter::Adapter(const std::string& path) : Adapter(read_adapter(path)) {}

Adapter::Adapter(std::string config, NamedTensors tensors, std::string name) {
  const Lora lora = read_lora(config, tensors, name);
  Digest digest(HashAlgorithm::sha256);
  digest.add(fmt::format("{}\n{}\n", lora.base_model, lora.gguf_architecture));
  for (const Lora::Module& module : lora.modules) {
    digest.add(fmt::format("{} {} {}", module.name.size(), module.name, module.scale));
    for (const FloatTensor* tensor : {module.down, module.up}) {
      digest.add(describe_shape(tensor->shape));
      digest.add(
          {reinterpret_cast<const char*>(tensor->values.data()), tensor->values.size() * sizeof(float)});
    }
  }
  state_ = std::make_shared<const State>(State{std::move(config), std::move(tensors), std::move(name),
                                               digest.finish().substr(0, kDigestDigits)});
}

const std::string& Adapter::config() const { return state_->config; }
const NamedTensors& Adapter::tensors() const { return state_->tensors; }
const std::string& Adapter::name() const { return state_->name; }
const std::string& Adapter::digest() const { return state_->digest; }

void Adapter::save(const std::string& folder) const {
  if (parse_json_fields(config(), name())["gguf_architecture"]) {
    fail("{}: a GGUF adapter cannot be saved in PEFT's format; copy its file", name());
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder {}: {}", folder, error.message());
  publish(fs::path(folder) / kWeightsFile, safetensors_bytes(tensors()));
  publish(fs::path(folder) / kConfigFile, config());
}

}  // namespace isotone
