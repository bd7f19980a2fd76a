#include "isotone/session.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/replies.h"
#include "fixtures/fixtures.h"
#include "fixtures/scratch_model.h"
#include "formats/checkpoint.h"

namespace isotone {
namespace {

using ::testing::HasSubstr;

const LoadOptions kOneThread{.settings = {{"engine.threads", "1"}}};

std::vector<float> last_logits(const std::string& path, const Ids& ids) {
  return Model(path, kOneThread).logits(ids, ids.size() - 1);
}

TEST(Session, ForksAndRollBacksGiveTheBitsOfAFreshModel) {
  for (const std::string& path : kKindsOfModel) {
    const Ids start = random_ids(70, 1), left = random_ids(9, 2), right = random_ids(3, 3);
    Session session{Model(path, kOneThread)};
    EXPECT_TRUE(same_bits(session.append(start), last_logits(path, start))) << path;
    Session fork = session.fork();
    EXPECT_TRUE(same_bits(session.append(left), last_logits(path, joined(start, left)))) << path;
    EXPECT_TRUE(same_bits(fork.append(right), last_logits(path, joined(start, right)))) << path;
    session.roll_back(30);
    const Ids cut = joined({start.begin(), start.begin() + 30}, right);
    EXPECT_TRUE(same_bits(session.append(right), last_logits(path, cut))) << path;
    const Reply reply = session.generate({.max_tokens = 5, .seed = 1, .ignore_eos = true});
    EXPECT_EQ(reply.ids,
              Model(path, kOneThread).complete(cut, {.max_tokens = 5, .seed = 1, .ignore_eos = true}).ids);
    EXPECT_EQ(session.tokens(), joined(cut, reply.ids));
  }
}

TEST(Session, ACallThatFailsOrIsCancelledChangesNothing) {
  Session session{Model("fixtures/llama", kOneThread)};
  EXPECT_THAT(error_of([&] { session.append({}); }), HasSubstr("no tokens"));
  session.append(Ids{1, 2});
  EXPECT_THAT(error_of([&] { session.append(Ids{3, 99999}); }), HasSubstr("99999"));
  EXPECT_THAT(error_of([&] { session.roll_back(3); }), HasSubstr("cannot go back"));
  EXPECT_THAT(error_of([&] { session.keys_and_values(99); }), HasSubstr("no cache layer 99"));
  EXPECT_TRUE(session.append(random_ids(9, 1), [] { return true; }).empty());
  EXPECT_EQ(session.tokens(), (Ids{1, 2}));
}

TEST(Session, TheFirstLayersValuesAreTheProjectedEmbeddings) {
  const Program program = load_fixture("llama").program;
  const auto weight = [&](const std::string& id) {
    const auto found = std::ranges::find(program.operations, id, &Operation::id);
    const Matrix& matrix = program.weights[weights_of(found->action)[0]].matrix;
    return matrix.read_floats(0, matrix.rows());
  };
  const std::vector<float> table = weight("embedding"), scale = weight("layer.0.attention_norm"),
                           projection = weight("layer.0.value");
  const Ids ids = random_ids(70, 4);
  Session session(
      Model("fixtures/llama", {.settings = {{"engine.quantize", "f32"}, {"kvcache.kvDtype", "f32"}}}));
  session.append(ids);
  const KeysAndValues read = session.keys_and_values(0);
  const size_t width = scale.size(), outputs = projection.size() / width;
  ASSERT_EQ(read.values.size(), ids.size() * outputs);
  for (size_t at = 0; at < read.values.size(); ++at) {
    double squares = 0, sum = 0;
    for (size_t i = 0; i < width; ++i) {
      const double element = table[ids[at / outputs] * width + i];
      squares += element * element;
      sum += element * scale[i] * projection[at % outputs * width + i];
    }
    ASSERT_NEAR(read.values[at], sum / std::sqrt(squares / width), 0.01 * (1 + std::abs(read.values[at])))
        << at;
  }
}

TEST(Session, AWindowLayerGivesItsLatestPositions) {
  const Model model("fixtures/gemma4", kOneThread);
  Session session(model);
  session.append(random_ids(200, 5));
  const KeysAndValues before = session.keys_and_values(0);
  ASSERT_GT(before.first_position, 0);
  EXPECT_EQ(before.first_position + before.positions, 200);
  session.append(Ids{9});
  const size_t row = before.keys.size() / before.positions;
  const KeysAndValues after = session.keys_and_values(0);
  EXPECT_TRUE(
      same_bits(std::span(before.keys).subspan(row), std::span(after.keys).first(before.keys.size() - row)));
}

TEST(Sample, ALoopOverASessionWritesWhatCompleteDoes) {
  const Model model("fixtures/llama", kOneThread);
  const Ids prompt = random_ids(12, 6);
  for (const char* schema : {"", R"({"type": "array", "items": {"type": "integer"}})"}) {
    const GenerateOptions options{.max_tokens = 25,
                                  .temperature = 1.5,
                                  .repetition_penalty = 1.3,
                                  .presence_penalty = 0.5,
                                  .seed = 9,
                                  .schema = schema};
    const Ids expected = model.complete(prompt, options).ids;
    Session session(model);
    Ids reply;
    for (std::vector<float> logits = session.append(prompt); reply.size() < expected.size();) {
      reply.push_back(model.sample(logits, prompt, reply, options));
      logits = session.append(std::span(reply).last(1));
    }
    EXPECT_EQ(reply, expected) << schema;
  }
  EXPECT_THAT(error_of([&] { model.sample(std::vector<float>(3), {}, {}); }),
              HasSubstr("there are 3 logits"));
}

ModelData llama_in_memory() {
  ModelData data;
  for (const char* name : {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
                           "chat_template.jinja"})
    data.files[name] = MappedFile(fixture_path("llama/") + name).text();
  const auto checkpoint = open_model("fixtures/llama");
  std::vector<std::byte> scratch;
  for (const auto& [name, tensor] : checkpoint->tensors) {
    const Matrix matrix = tensor.matrix.value_or(Matrix());
    const auto bytes = matrix.read(0, matrix.rows(), scratch);
    data.tensors[name] = {std::string(info(matrix.type()).name), tensor.shape, {bytes.begin(), bytes.end()}};
  }
  return data;
}

TEST(ModelInMemory, RepliesAsItsFolderDoesAndNamesAMistake) {
  const GenerateOptions options{.max_tokens = 12, .seed = 2, .logprobs = true};
  const Reply reply = Model::from_memory(llama_in_memory(), kOneThread).chat({{"user", "Hello"}}, options);
  EXPECT_EQ(reply.logprobs, Model("fixtures/llama", kOneThread).chat({{"user", "Hello"}}, options).logprobs);

  const auto error_with = [](const std::function<void(ModelData&)>& change) {
    ModelData data = llama_in_memory();
    change(data);
    return error_of([&] { Model::from_memory(data); });
  };
  const std::string name = "model.norm.weight";
  EXPECT_THAT(error_with([&](ModelData& data) { data.tensors[name].bytes.pop_back(); }),
              HasSubstr(name + " has"));
  EXPECT_THAT(error_with([&](ModelData& data) { data.tensors[name].type = "f64"; }), HasSubstr("f64"));
  EXPECT_THAT(error_with([&](ModelData& data) { data.tensors[name].shape = {-1}; }),
              HasSubstr("impossible shape"));
  EXPECT_THAT(error_with([&](ModelData& data) { data.tensors.erase(name); }), HasSubstr(name));
  EXPECT_THAT(error_with([](ModelData& data) { data.files.clear(); }), HasSubstr("config.json"));
}

}  // namespace
}  // namespace isotone
