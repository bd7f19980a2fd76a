// A bundle is a folder of adapters: PEFT's, GGUF files, and learned ones with their versions. Each is read,
// used on a tiny model, and changed.
#include <fmt/core.h>

#include "formats/gguf_writer.h"
#include "formats/model_file.h"
#include "formats/safetensors_writer.h"
#include "fuzz/targets/bundle.h"
#include "fuzz/targets/targets.h"
#include "isotone/adapter_store.h"
#include "learn/learned_folder.h"
#include "system/durable_files.h"
#include "system/temporary_folder.h"

namespace isotone::fuzz {
namespace {

constexpr const char* kPeftConfig =
    R"({"peft_type":"LORA","r":1,"lora_alpha":4,"base_model_name_or_path":"a/b",
"target_modules":["k_proj"],"alpha_pattern":{"k_proj":2},"use_rslora":false,"bias":"none"})";

// For the llama fixture.
NamedTensors small_lora(float value) {
  NamedTensors tensors;
  for (const int layer : {0, 1}) {
    const std::string module = fmt::format("base_model.model.model.layers.{}.self_attn.k_proj", layer);
    tensors[module + ".lora_A.weight"] = {{1, 64}, std::vector<float>(64, layer == 0 ? value : 0)};
    tensors[module + ".lora_B.weight"] = {{64, 1}, std::vector<float>(64)};
  }
  return tensors;
}

std::string gguf_adapter_seed() {
  const EncodedGgufKeys keys{
      {"general.architecture", encode_gguf_value(std::string("llama"))},
      {"general.base_model.0.repo_url", encode_gguf_value(std::string("https://huggingface.co/a/b"))},
      {"adapter.type", encode_gguf_value(std::string("lora"))},
      {"adapter.lora.alpha", encode_gguf_value(2.0F)}};
  const GgufLayout layout =
      lay_out_gguf(keys, std::vector<GgufTensor>{{"blk.0.attn_k.weight.lora_a", {2, 64}, DType::q8_0},
                                                 {"blk.0.attn_k.weight.lora_b", {64, 2}, DType::f16}});
  return bundled("a.gguf", layout.header, layout.bytes - layout.header.size());
}

std::string learned_seed(DeltaOptions::Mode mode) {
  const TemporaryFolder store;
  const learn::LearnedFolder folder(store.path(), "a");
  DeltaCoder coder({.mode = mode, .bits = 2, .full_bits = 2});
  for (const int version : {1, 2}) {
    folder.append(
        std::vector<Example>{version == 1 ? Example{.prompt = "a", .completion = "b"}
                                          : Example{.messages = {{"user", "a"}, {"assistant", "b"}}}},
        std::nullopt);
    const std::string frame = coder.encode(small_lora(static_cast<float>(version - 1)));
    folder.conclude(folder.head(),
                    {.evidence = {.claim = Evidence::Claim::style, .control = Control(), .curve = {1}},
                     .end = version,
                     .frame = frame,
                     .adapter = Adapter(R"({"peft_type":"LORA"})", coder.reconstruction())});
  }
  constexpr size_t kChecksumBytes = 16;
  std::string seed;
  for (const std::string& name : list_files(store.path() + "/a", "")) {
    const std::string bytes = read_whole_file(store.path() + "/a/" + name);
    seed +=
        bundled("a/" + name, bytes.substr(0, bytes.size() - (name.ends_with(".delta") ? kChecksumBytes : 0)));
  }
  return seed;
}

}  // namespace

void run_adapter(std::string_view input) {
  static const Model kModel("fixtures/llama",
                            {.settings = {{"engine.threads", "1"}, {"engine.device", "cpu"}}});
  const TemporaryFolder folder;
  write_files(unbundle(input), folder.path());
  const AdapterStore store(folder.path());
  for (const std::string& name : store.names()) {
    const StoredAdapter stored = store.load(name);
    if (stored.adapter) {
      kModel.complete(std::vector<int32_t>{1}, {.max_tokens = 1, .adapters = {{{*stored.adapter}}}});
    }
    if (!store.history(name)) continue;
    store.roll_back(name);
    learn::LearnedFolder(folder.path(), name)
        .append(std::vector<Example>{{.text = "c"}}, /*style_only=*/true);
    store.history(name);
  }
}

Seeds adapter_seeds() {
  return {bundled("a/adapter_config.json", kPeftConfig) +
              bundled_safetensors("a/adapter_model.safetensors", safetensors_bytes(small_lora(0))),
          gguf_adapter_seed(), learned_seed(DeltaOptions::Mode::lossless),
          learned_seed(DeltaOptions::Mode::quantised), learned_seed(DeltaOptions::Mode::sparse)};
}

}  // namespace isotone::fuzz
