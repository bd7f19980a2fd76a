// Whole models give the same logits and the same seeded text however their work is divided.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "engine/engine.h"
#include "engine/replies.h"
#include "engine/scratch_folder.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

Ids any_ids(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Ids ids(count);
  for (int32_t& id : ids) id = static_cast<int32_t>(random() % 64);
  return ids;
}

// One block, wide enough for the formats whose blocks hold 256 values.
void write_wide_model(const ScratchFolder& folder) {
  folder.write("config.json", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
      "hidden_size": 256, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2,
      "num_key_value_heads": 1, "head_dim": 32, "vocab_size": 64, "max_position_embeddings": 256,
      "rms_norm_eps": 1e-5, "rope_theta": 10000, "hidden_act": "silu", "tie_word_embeddings": true})");
  const std::vector<std::pair<const char*, std::vector<int>>> tensors{
      {"embed_tokens", {64, 256}},
      {"norm", {256}},
      {"layers.0.input_layernorm", {256}},
      {"layers.0.post_attention_layernorm", {256}},
      {"layers.0.self_attn.q_proj", {64, 256}},
      {"layers.0.self_attn.k_proj", {32, 256}},
      {"layers.0.self_attn.v_proj", {32, 256}},
      {"layers.0.self_attn.o_proj", {256, 64}},
      {"layers.0.mlp.gate_proj", {64, 256}},
      {"layers.0.mlp.up_proj", {64, 256}},
      {"layers.0.mlp.down_proj", {256, 64}}};
  std::mt19937 random(1);
  std::vector<std::string> entries;
  std::vector<float> values;
  for (const auto& [name, shape] : tensors) {
    const size_t begin = values.size();
    const bool norm = shape.size() == 1;
    for (int i = 0; i < shape[0] * (norm ? 1 : shape[1]); ++i) {
      values.push_back(static_cast<float>(random() % 2001) / 10000 + (norm ? 0.9F : -0.1F));
    }
    entries.push_back(
        fmt::format(R"("model.{}.weight":{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", name,
                    fmt::join(shape, ","), 4 * begin, 4 * values.size()));
  }
  const std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
  const uint64_t length = header.size();
  folder.write("model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), 8) + header +
                   std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size()));
}

// Converts the weights once, however many engines are made of them.
LoadedModel load_converted(const std::string& path, const std::string& quantize) {
  LoadedModel model = load_model(*open_model(path), {.quantize = quantize});
  for (Weight& weight : model.program.weights) {
    const Matrix& lazy = weight.matrix;
    std::vector<std::byte> scratch;
    const std::span<const std::byte> bytes = lazy.read(0, lazy.rows(), scratch);
    weight.matrix = Matrix(lazy.type(), lazy.rows(), lazy.columns(), {bytes.begin(), bytes.end()});
  }
  return model;
}

std::unique_ptr<Engine> make_engine(const LoadedModel& model, const Settings& settings, int context = 1024) {
  return std::make_unique<Engine>(
      make_runtime(model, {.context = context}, settings, [](std::string_view) {}));
}

struct Sampled {
  Ids ids;
  std::vector<float> logprobs;
  int cached = 0;

  bool operator==(const Sampled& other) const { return ids == other.ids && logprobs == other.logprobs; }
};

Sampled sample_scored(Engine& engine, const Ids& prompt, int tokens) {
  Sampled result;
  const TokenRequest request{
      .max_tokens = tokens,
      .rule = {.temperature = 3, .top_p = 0.95F, .penalty = 1.1F, .penalty_window = 8, .seed = 5},
      .logprobs = true};
  const auto collect = [&](std::span<NewToken> fresh) {
    for (const NewToken& token : fresh) {
      result.ids.push_back(token.id);
      result.logprobs.push_back(token.logprob);
    }
    return true;
  };
  result.cached = engine.generate(prompt, request, collect).cached_tokens;
  return result;
}

// Runs `body` while another sequence decodes: a request made inside a callback shares its steps.
void beside_another(Engine& engine, const std::function<void()>& body) {
  engine.generate(any_ids(3, 99), {.max_tokens = 200}, [&](std::span<NewToken>) {
    body();
    return false;
  });
}

TEST(SameBits, InEveryFormatForAnyThreadsChunkAndBatch) {
  const ScratchFolder folder;
  write_wide_model(folder);
  const Ids ids = any_ids(19, 1);
  const Ids prompt = any_ids(9, 2);
  std::set<DType> types;
  for (const std::string& format : quantize_names()) {
    SCOPED_TRACE(format);
    const LoadedModel model = load_converted(folder.path(), format);
    for (const Weight& weight : model.program.weights) types.insert(weight.matrix.type());
    const auto plain = make_engine(model, {.threads = 1, .chunk = 512, .quantize = format});
    const std::vector<float> logits = plain->logits(ids, 0);
    const Sampled text = sample_scored(*plain, prompt, 4);

    const auto single = make_engine(model, {.threads = 2, .chunk = 1, .quantize = format});
    EXPECT_TRUE(same_bits(single->logits(ids, 0), logits));
    const auto batched = make_engine(model, {.threads = 5, .chunk = 7, .quantize = format});
    beside_another(*batched, [&] {
      EXPECT_TRUE(same_bits(batched->logits(ids, 0), logits));
      EXPECT_EQ(sample_scored(*batched, prompt, 4), text);
    });
  }
  EXPECT_EQ(types.size(), kDTypes.size());
}

TEST(SameBits, AcrossBlocksAndSegmentsForAnyPagesCachedOrNot) {
  const LoadedModel model = load_converted("fixtures/llama", "q8_0");
  const Ids prompt = any_ids(kSegmentPositions - 3, 3);
  const Sampled expected = sample_scored(*make_engine(model, {.threads = 1}), prompt, 8);
  ASSERT_EQ(expected.ids.size(), 8U);
  Ids fork(prompt.begin(), prompt.begin() + 150);
  fork.insert(fork.end(), {200, 201, 202});
  for (const Settings& settings : {Settings{.threads = 2, .chunk = 7, .page_size = 192},
                                   Settings{.threads = 1, .chunk = 100, .kv_layout = "contiguous"}}) {
    const auto engine = make_engine(model, settings);
    sample_scored(*engine, fork, 2);
    for (const int cached : {150, kSegmentPositions - 4}) {
      const Sampled result = sample_scored(*engine, prompt, 8);
      EXPECT_EQ(result, expected);
      EXPECT_EQ(result.cached, cached);
    }
  }
}

TEST(SameBits, ForManyThreadsThatCompeteForPages) {
  const LoadedModel model = load_converted("fixtures/llama", "q4_0");
  const auto alone = make_engine(model, {.threads = 1});
  const auto shared = make_engine(model, {.threads = 1, .chunk = 16}, 3 * kBlockPositions);
  const auto prompt_of = [](int caller) { return any_ids(50 + caller, caller / 2); };
  std::vector<Sampled> results(5);
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 5; ++caller) {
    callers.emplace_back([&, caller] { results[caller] = sample_scored(*shared, prompt_of(caller), 20); });
  }
  for (std::thread& caller : callers) caller.join();
  for (int caller = 0; caller < 5; ++caller)
    EXPECT_EQ(results[caller], sample_scored(*alone, prompt_of(caller), 20));
}

// Its next token is always 1, and it cannot run token 7.
class FragileExecutor : public Executor {
 public:
  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* /*timings*/) override {
    for (const int32_t token : step.tokens) {
      if (token == 7) fail_cache_overflow(0);
    }
    for (size_t i = 0; i < result.size(); ++i) result[i] = i % 8 == 1 ? 1 : 0;
  }
  void copy_block(int32_t /*from*/, int32_t /*to*/) override {}
  std::string kernel_set() const override { return "fragile"; }
  std::vector<KernelInfo> kernels() const override { return {}; }
};

TEST(Engine, OneSequencesFaultSparesItsNeighbours) {
  Engine engine({.executor = std::make_unique<FragileExecutor>(),
                 .schedule = {.pages = 4},
                 .token_limit = 8,
                 .info = {.context = 64, .vocabulary = 8}});
  Ids ids;
  engine.generate(Ids{2}, {.max_tokens = 4, .rule = {.greedy = true}}, [&](std::span<NewToken> tokens) {
    if (ids.empty()) {
      EXPECT_THROW(engine.logits(Ids{3, 7}, 0), Error);
    }
    for (const NewToken& token : tokens) ids.push_back(token.id);
    return true;
  });
  EXPECT_EQ(ids, (Ids{1, 1, 1, 1}));
}

}  // namespace
}  // namespace isotone
