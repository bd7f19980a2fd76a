// The fixtures of each format, without their weights.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "formats/gguf_writer.h"
#include "formats/model_file.h"
#include "formats/torch/zip.h"
#include "fuzz/targets/bundle.h"
#include "fuzz/targets/targets.h"
#include "fuzz/targets/zip_writer.h"
#include "system/durable_files.h"
#include "system/mapped_file.h"
#include "tensor/matrix.h"

namespace isotone::fuzz {
namespace {

namespace fs = std::filesystem;

std::string bundled_gguf(const std::string& name, const std::string& path) {
  size_t data_bytes = 0;
  for (const auto& [key, tensor] : read_gguf_file(path).tensors) {
    const size_t bytes = byte_size(tensor.matrix->type(), tensor.matrix->rows() * tensor.matrix->columns());
    data_bytes += (bytes + kGgufAlignment - 1) / kGgufAlignment * kGgufAlignment;
  }
  const std::string bytes = read_whole_file(path);
  return bundled(name, bytes.substr(0, bytes.size() - data_bytes), data_bytes);
}

std::string bundled_fixture(const std::string& folder) {
  std::vector<fs::path> paths(fs::recursive_directory_iterator(folder), {});
  std::sort(paths.begin(), paths.end());
  std::string seed;
  for (const fs::path& path : paths) {
    const std::string name = path.lexically_relative(folder);
    if (name.ends_with(".json")) seed += bundled_json(name, path);
    if (name.ends_with(".jinja")) seed += bundled(name, read_whole_file(path));
    if (name.ends_with(".safetensors")) seed += bundled_safetensors(name, read_whole_file(path));
    if (name.ends_with(".gguf")) seed += bundled_gguf(name, path);
    if (name == "expected.npy") seed += bundled("embedder", "");
  }
  return seed;
}

Seeds fixtures_with(std::string_view ending) {
  Seeds seeds;
  for (const std::string& name : list_files("fixtures", "")) {
    const std::string folder = "fixtures/" + name;
    if (!list_files(folder, ending).empty()) seeds.push_back(bundled_fixture(folder));
  }
  return seeds;
}

// Of one layer, two values wide.
std::vector<std::pair<std::string, std::vector<int>>> small_s0_shapes(int vocabulary) {
  // clang-format off
  return {
      {"tok.weight", {vocabulary, 2}}, {"pos.weight", {8, 2}}, {"struct.weight", {1, 2}},
      {"blocks.0.ln1.weight", {2}}, {"blocks.0.ln1.bias", {2}},
      {"blocks.0.attn.in_proj_weight", {6, 2}}, {"blocks.0.attn.in_proj_bias", {6}},
      {"blocks.0.attn.out_proj.weight", {2, 2}}, {"blocks.0.attn.out_proj.bias", {2}},
      {"blocks.0.ln2.weight", {2}}, {"blocks.0.ln2.bias", {2}},
      {"blocks.0.mlp.0.weight", {8, 2}}, {"blocks.0.mlp.0.bias", {8}},
      {"blocks.0.mlp.2.weight", {2, 8}}, {"blocks.0.mlp.2.bias", {2}},
      {"lnf.weight", {2}}, {"lnf.bias", {2}}, {"blocks.0.mask", {1, 1}}};
  // clang-format on
}

Json small_s0_tensors(int vocabulary, bool as_records) {
  Json tensors;
  for (const auto& [name, shape] : small_s0_shapes(vocabulary)) {
    const std::vector<int> row(shape.back(), 1);
    if (as_records) {
      tensors[name] = {{"shape", shape},
                       {"data", std::vector(shape.size() == 1 ? shape[0] : shape[0] * shape[1], 1)}};
    } else {
      tensors[name] = shape.size() == 1 ? Json(row) : Json(std::vector(shape[0], row));
    }
  }
  if (!as_records) tensors["head.weight"] = Json(tensors["tok.weight"]);
  return tensors;
}

// Small enough for the archive itself to be mutated. Each tensor is a transposed view of one storage.
std::string small_s0_archive() {
  const auto text = [](const std::string& word) { return "\x8c" + bytes_of<uint8_t>(word.size()) + word; };
  const auto number = [](int value) { return "K" + bytes_of<uint8_t>(value); };
  const std::string storage =
      "(" + text("storage") + "ctorch\nHalfStorage\n" + text("0") + text("cpu") + number(16) + "tQ";
  std::string pickle = "\x80\x04}(" + text("vocab_size") + number(3) + text("config") + "}(" +
                       text("n_layer") + number(1) + text("n_head") + number(1) + text("n_embd") + number(2) +
                       text("block_size") + number(8) + "u" + text("model") + "}(";
  for (const auto& [name, shape] : small_s0_shapes(3)) {
    const std::string view = shape.size() == 1 ? number(shape[0]) + "\x85" + number(1) + "\x85"
                                               : number(shape[0]) + number(shape[1]) + "\x86" + number(1) +
                                                     number(shape[0]) + "\x86";
    pickle += text(name) + "ctorch._utils\n_rebuild_tensor_v2\n(" + storage + number(0) + view + "\x89tR";
  }
  return zip_bytes({{"byteorder", "little"}, {"data.pkl", pickle + "uu."}, {"data/0", std::string(32, '<')}});
}

}  // namespace

Seeds gguf_seeds() { return fixtures_with(".gguf"); }

Seeds safetensors_seeds() { return fixtures_with(".safetensors"); }

Seeds rdrr_seeds() {
  const std::string folder = "fixtures/rdrr-q4k/";
  Json manifest = parse_json(read_whole_file(folder + "manifest.json"), folder);
  manifest.erase("integrityExtensions");
  manifest.erase("artifactIdentity");
  manifest["inference"].erase("execution");
  manifest["inference"].erase("session");
  // One layer is enough, and it ends in the second shard.
  manifest["architecture"]["numLayers"] = 1;
  manifest["shards"].erase(2);
  manifest["totalSize"] = 400'000;
  manifest["tensors"]["model.norm.weight"].update({{"shard", 1}, {"offset", 199'000}});
  Json tensors;
  for (const auto& item : manifest["tensors"].items()) {
    if (!item.key().starts_with("model.layers.") || item.key().starts_with("model.layers.0."))
      tensors[item.key()] = item.value();
  }
  manifest["tensors"] = tensors;
  std::string shards;
  for (Json& shard : manifest["shards"]) {
    shard["hash"] = "<" + shard["filename"].get<std::string>() + ">";
    shards += bundled(shard["filename"].get<std::string>(), "", shard["size"]);
  }
  Seeds seeds{bundled("manifest.json", manifest.dump()) + shards};

  manifest["hashAlgorithm"] = "sha256";
  tensors["model.layers.0.mlp.down_proj.weight"].update({{"layout", "flat"}, {"size", 15'552}});
  tensors["model.layers.0.mlp.gate_proj.weight"].update({{"layout", "col"}, {"size", 27'648}});
  tensors["model.embed_tokens.weight"]["layout"] = "col";
  manifest.erase("tensors");
  manifest["tensorsFile"] = "tensors.json";
  seeds.push_back(bundled("manifest.json", manifest.dump()) + bundled("tensors.json", tensors.dump()) +
                  shards);
  seeds.push_back(seeds.back() + bundled_json("tokenizer.json", folder + "tokenizer.json"));
  return seeds;
}

Seeds s0_seeds() {
  const Json rows{{"vocab_size", 3},
                  {"config", {{"n_layer", 1}, {"n_head", 2}, {"n_embd", 2}, {"block_size", 8}}},
                  {"model", small_s0_tensors(3, /*as_records=*/false)}};
  const Json records{
      {"config", {{"vocabSize", 264}, {"nLayer", 1}, {"nHead", 1}, {"nEmbd", 2}, {"blockSize", 8}}},
      {"tokenizer", Json::parse(R"({"merges": [["84", "104", "84+104"], ["84+104", "101", "84+104+101"]]})")},
      {"state", small_s0_tensors(264, /*as_records=*/true)}};

  const MappedFile file("fixtures/s0-torch/ckpt.pt");
  ZipArchive archive(file);
  const std::string pickle(*archive.read("data.pkl"));
  std::string torch = bundled("ckpt.pt/data.pkl", pickle);
  for (int index = 0; const auto data = archive.read(fmt::format("data/{}", index)); ++index)
    torch += bundled(fmt::format("ckpt.pt/data/{}", index), "", data->size());
  const std::string merges = bundled_json("tokenizer.json", "fixtures/s0-torch/tokenizer.json");

  return {bundled("checkpoint.json", rows.dump()), bundled("checkpoint.json", records.dump()), torch + merges,
          bundled("ckpt.pt", small_s0_archive())};
}

}  // namespace isotone::fuzz
