#include "formats/checkpoint.h"

#include <filesystem>

#include "base/fail.h"
#include "formats/gguf.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/rdrr/manifest.h"
#include "formats/rdrr/rdrr.h"
#include "formats/s0/s0.h"
#include "formats/safetensors.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

std::string explain_no_weights(const fs::path& folder) {
  if (file_exists(folder / "adapter_config.json")) {
    return "this is an adapter, not a whole model; give the model that it was trained on";
  }
  if (const auto names = list_files(folder, ".safetensors"); !names.empty()) {
    return fmt::format("has {}, but neither {} nor {}; download the whole model again", printable(names[0]),
                       kSafetensorsFile, kSafetensorsIndex);
  }
  if (const auto names = list_files(folder, ".gguf"); !names.empty()) {
    return fmt::format("has GGUF files but no safetensors; give one of them, such as {}",
                       printable(names[0]));
  }
  for (const std::string_view suffix : {".bin", ".pth", ".pt"}) {
    for (const std::string& name : list_files(folder, suffix)) {
      if (name == "training_args.bin") continue;
      return fmt::format(
          "its weights are in {}, a PyTorch pickle; save them as safetensors with Transformers' "
          "save_pretrained(), or use a GGUF",
          printable(name));
    }
  }
  return fmt::format("has no weights ({} or {}); give a folder with a whole model, or a GGUF file",
                     kSafetensorsFile, kSafetensorsIndex);
}

Checkpoint read_folder(const fs::path& folder) {
  Checkpoint checkpoint{.format = Checkpoint::Format::hugging_face, .path = folder};
  if (file_exists(folder / kSafetensorsFile)) {
    checkpoint.tensors = read_safetensors(folder / kSafetensorsFile);
  } else if (file_exists(folder / kSafetensorsIndex)) {
    checkpoint.tensors = read_sharded_safetensors(folder / kSafetensorsIndex);
  } else if (file_exists(folder / kRdrrManifest) && list_files(folder, ".gguf").empty()) {
    return read_rdrr(folder);
  } else {
    for (const char* name : {"ckpt.pt", "checkpoint.json"}) {
      if (file_exists(folder / name)) return read_s0(folder / name);
    }
    std::vector<std::string> models = list_files(folder, ".gguf");
    std::erase_if(models, is_later_gguf_part);
    if (models.size() == 1) return read_gguf(folder / models[0]);
  }
  checkpoint.metadata = read_json_fields(folder / "config.json");
  if (checkpoint.tensors.empty()) {
    checkpoint.why_no_tensors = fmt::format("{}: {}", checkpoint.path, explain_no_weights(folder));
  }
  return checkpoint;
}

// Beside config.json, a JSON file is more likely a part of a Hugging Face model.
bool is_s0_file(fs::path path) {
  if (path.extension() == ".pt") return true;
  if (path.extension() != ".json") return false;
  const auto file = open_model_file(path);
  return !file_exists(path.replace_filename("config.json")) ||
         file->text().find("\"tok.weight\"") != std::string_view::npos;
}

}  // namespace

Checkpoint read_checkpoint(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return read_folder(path);
  if (fs::path(path).filename() == kRdrrManifest && file_exists(path)) {
    return read_rdrr(fs::absolute(path, error).parent_path());
  }
  if (is_s0_file(path)) return read_s0(path);
  if (file_exists(path) && (path.ends_with(".safetensors") || path.ends_with(".json"))) {
    fail("{}: this is only one file of a model; give the folder that holds it and config.json", path);
  }
  return read_gguf(path);
}

}  // namespace isotone
