// The expected results in fixtures/s0-* are those of HoloRunner's own runtime.
#include <array>

#include "formats/torch/pickle.h"
#include "formats/torch/zip.h"
#include "readers/cases.h"
#include "sampling/arithmetic.h"

namespace isotone {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kJson = "checkpoint.json";
constexpr const char* kTorch = "ckpt.pt";

Field expected_of(const std::string& fixture) {
  return read_json_fields(fixture_path(fixture == "s0-torch" ? "s0-c" : fixture) + "/expected.json");
}

// A run without a seed is greedy.
void expect_run(const Model& model, const std::vector<int32_t>& prompt, const Field& run) {
  GenerateOptions options{.max_tokens = static_cast<int>(run["max_new_tokens"].number()),
                          .temperature = 0,
                          .stop_ids = numbers_of<int32_t>(run["stop_ids"])};
  if (run["seed"]) {
    options.seed = static_cast<uint32_t>(run["seed"].number());
    options.temperature = run["temperature"].number();
    if (run["top_k"].number() > 0) options.top_k = static_cast<int>(run["top_k"].number());
  }
  EXPECT_EQ(model.complete(prompt, options).ids, numbers_of<int32_t>(run["new_ids"]))
      << run["seed"].describe();
}

class S0Cases : public testing::TestWithParam<const char*> {};

TEST_P(S0Cases, LogitsMatchOnEachDevice) {
  const Field expected = expected_of(GetParam());
  for (const char* device : {"reference", "cpu"}) {
    const Model model(fixture_path(GetParam()), exact_load(device));
    for (const Field& entry : expected["cases"].items()) EXPECT_LT(logit_error(model, entry), 1e-4) << device;
    EXPECT_LT(logit_error(model, expected["full_window"]), 1e-4) << device;
  }
}

// Top-p is never given, nor a top-k of 0, so this also shows that the model's defaults are off.
TEST_P(S0Cases, GreedyAndSeededRunsMatch) {
  const Model model(fixture_path(GetParam()), exact_load());
  const std::vector<Field> cases = expected_of(GetParam())["cases"].items();
  ASSERT_EQ(cases.size(), 3);
  for (const Field& entry : cases) {
    const std::vector<int32_t> prompt = numbers_of<int32_t>(entry["input_ids"]);
    expect_run(model, prompt, entry["greedy"]);
    expect_run(model, prompt, entry["greedy_with_stop"]);
    for (const Field& run : entry["sampled"].items()) expect_run(model, prompt, run);
  }
}

INSTANTIATE_TEST_SUITE_P(S0, S0Cases, testing::Values("s0-a", "s0-b", "s0-c", "s0-torch"));

TEST(S0, TokenizerMatchesFromEitherFile) {
  const Field expected = expected_of("s0-c");
  for (const char* path : {"s0-c/checkpoint.json", "s0-torch/ckpt.pt"}) {
    const Model model(fixture_path(path), exact_load());
    for (const Field& entry : expected["tokenizer"]["encode"].items()) {
      EXPECT_EQ(model.tokenize(entry["text"].text()), numbers_of<int32_t>(entry["ids"]));
    }
    const LoadedText text = load_text(*open_model(fixture_path(path)), {});
    for (const Field& entry : expected["tokenizer"]["decode"].items()) {
      std::string bytes;
      for (const int32_t id : numbers_of<int32_t>(entry["ids"])) bytes += text.tokenizer->bytes(id);
      EXPECT_EQ(std::vector<uint8_t>(bytes.begin(), bytes.end()), numbers_of<uint8_t>(entry["bytes"]));
    }
    EXPECT_THAT(text.stop_ids, ElementsAre(2));
    for (const Field& entry : expected["cases"].items()) {
      EXPECT_EQ(
          model.complete(entry["text"] ? entry["text"].text() : "", {.max_tokens = 12, .temperature = 0}).ids,
          numbers_of<int32_t>(entry["greedy"]["new_ids"]));
    }
  }
}

TEST(S0, TheGeneratorGivesTheSameDraws) {
  for (const Field& stream : expected_of("s0-a")["rng"].items()) {
    std::vector<uint32_t> draws(8);
    for (uint32_t n = 0; n < draws.size(); ++n)
      draws[n] = sampling::mulberry32(static_cast<uint32_t>(stream["seed"].number()), n);
    EXPECT_EQ(draws, numbers_of<uint32_t>(stream["uint32"]));
  }
}

TEST(S0, EachMergeIsAppliedOnceInOrder) {
  const std::array<ByteMerge, 2> merges{{{"ab", "c"}, {"a", "b"}}};
  EXPECT_THAT(Tokenizer::from_byte_merges(merges, "test").encode("abc"), ElementsAre(263, 6 + 'c'));
}

TEST(S0, GenerationEndsWithLengthAtTheBlockSize) {
  const Model model(fixture_path("s0-a"), exact_load());
  const Reply reply = model.complete(std::vector<int32_t>(20, 7), {.max_tokens = 100, .temperature = 0});
  EXPECT_EQ(reply.ids.size(), 4);
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST(S0, BadPromptsAreRefused) {
  const Model model(fixture_path("s0-a"), exact_load());
  EXPECT_THAT(error_of([&] {
                model.complete(std::vector<int32_t>{1, 48});
              }),
              HasSubstr("token id 48 is outside the model's vocabulary of 48"));
  EXPECT_THAT(error_of([&] { model.complete(std::vector<int32_t>(25, 7)); }),
              HasSubstr("shorten it to fit config.block_size"));
  EXPECT_THAT(error_of([&] { model.tokenize("text"); }), HasSubstr("has no merges"));
}

TEST(S0, ErrorsNameTheKey) {
  struct Edit {
    const char* fixture;
    const char* from;
    const char* to;
    const char* message;
  };
  for (const Edit& edit : std::initializer_list<Edit>{
           {"s0-a", "blocks.1.attn.in_proj_bias", "other", "blocks.1.attn.in_proj_bias, which is missing"},
           {"s0-a", R"("block_size":24)", R"("block_size":25)", "tensor pos.weight has shape [24, 32]"},
           {"s0-a", R"("vocab_size":48)", R"("vocab_size":49)", "tensor tok.weight has shape [48, 32]"},
           {"s0-a", R"("n_head":4)", R"("n_head":5)", "config.n_head is 5"},
           {"s0-b", R"("nHead":3)", R"("nHead":4)", "config.nHead is 4"},
           {"s0-a", "n_embd", "other", "config.n_embd is missing"},
           {"s0-a", R"("n_layer":2)", R"("n_layer":1)", "tensor blocks.1.attn.in_proj_bias has no place"},
           {"s0-a", "[[0.58,", "[[", "tensor tok.weight is ragged: row 1 has 32 values"},
           {"s0-a", "[[0.58,", "[1,[0.58,", "tensor tok.weight is ragged"},
           {"s0-a", "[[0.58,", "[[NaN,", "tensor tok.weight holds NaN"},
           {"s0-a", "[[0.58,", "[[null,", "tensor tok.weight holds NaN"},
           {"s0-a", "[[0.58,", "[[1e39,", "tensor tok.weight holds an infinity"},
           {"s0-a", "[[0.58,", R"([["x",)", "tensor tok.weight: expected a number"},
           {"s0-a", R"("pos.weight")", R"("tok.weight")", "tensor tok.weight appears twice"},
           {"s0-a", R"("model":{)", R"("model":{"struct.weight":[[1,2]],)", "struct.weight has shape [1, 2]"},
           {"s0-a", R"("model")", R"("other")", "has no tensors"},
           {"s0-b", "[37,18]", "[37,19]", "tensor tok.weight has shape [37, 19], but its data has [666]"},
           {"s0-c", R"("116+104"])", R"("116+105"])", "tokenizer.merges[0][2]"},
           {"s0-c", R"(["116",)", R"(["256",)", "tokenizer.merges[0][0]"},
           {"s0-c", R"("merges":[)", R"("merges":[["1","2","1+2"],)",
            "273 tokens, and tok.weight has 272"}}) {
    const ScratchModel model(edit.fixture);
    model.replace(kJson, edit.from, edit.to);
    EXPECT_THAT(load_error(model.path(kJson)), HasSubstr(edit.message));
  }
}

TEST(S0, MasksAndAnEditorsMarksChangeNothing) {
  const ScratchModel model("s0-b");
  model.replace(kJson, R"("state":{)", "\"state\" :\r\n{\"blocks.0.mask\": [[0, -Infinity], [0, null]],\r\n");
  model.write(kJson, "\xEF\xBB\xBF" + model.read(kJson) + "\r\n");
  EXPECT_LT(logit_error(Model(model.path(), exact_load()), expected_of("s0-b")["full_window"]), 1e-4);
}

TEST(S0, TorchArchivesAreChecked) {
  const ScratchModel model("s0-torch");
  const std::string sound = model.read(kTorch);
  const auto error_with = [&](const std::string& bytes) {
    model.write(kTorch, bytes);
    return load_error(model.path(kTorch));
  };
  EXPECT_THAT(error_with(sound.substr(0, sound.size() / 2)), HasSubstr("the zip archive ends early"));
  EXPECT_THAT(error_with("\x80\x02}."), HasSubstr("not a PyTorch zip archive"));
  EXPECT_THAT(error_with(std::string(sound).replace(sound.find(bytes_of(-0.495F)), 4, "abcd")),
              HasSubstr("entry data/0 does not match its checksum"));
  const size_t last_size = sound.rfind("PK\x01\x02") + 24;
  EXPECT_THAT(error_with(std::string(sound).replace(last_size, 4, bytes_of<uint32_t>(sound.size() / 2))),
              HasSubstr("lists more bytes than it has"));
}

// With its checksums cleared, damage to the file reaches the readers behind them.
std::string without_checksums(std::string zip) {
  for (size_t at = zip.find("PK\x01\x02"); at != std::string::npos; at = zip.find("PK\x01\x02", at + 1)) {
    zip.replace(at + 16, 4, 4, '\0');
  }
  return zip;
}

TEST(S0, NaNInATorchTensorIsRefused) {
  const ScratchModel model("s0-torch");
  model.write(kTorch, without_checksums(model.read(kTorch)));
  model.replace(kTorch, bytes_of(-0.495F), bytes_of(std::numeric_limits<float>::quiet_NaN()));
  EXPECT_THAT(load_error(model.path()), HasSubstr("tensor head.weight holds NaN"));
}

TEST(Pickle, KnowsOnlyPlainData) {
  const auto error_in = [](const std::string& bytes) {
    return error_of([&] { read_pickle(bytes, "test"); });
  };
  EXPECT_THAT(error_in("\x80\x02"
                       "cdatetime\ndate\n)R."),
              HasSubstr("refers to datetime.date"));
  EXPECT_THAT(error_in("\x80\x04\x8C\x08"
                       "builtins\x8C\x03len\x93."),
              HasSubstr("refers to builtins.len"));
  EXPECT_THAT(error_in("(idatetime\ndate\n."), HasSubstr("opcode 0x69"));
  EXPECT_THAT(error_in(std::string(kMaxPickleDepth + 1, '(')), HasSubstr("nested more than 256"));
  EXPECT_THAT(error_in("X\xFF\xFF\xFF\xFF."), HasSubstr("ends early"));
  EXPECT_THAT(error_in("h\x07."), HasSubstr("damaged before byte 2"));
  EXPECT_EQ(error_in("]q\0h\0a."s), "");  // a list that holds itself
}

TEST(Pickle, ReadsTheNumbersThatPythonWrote) {
  const MappedFile file(fixture_path("s0-torch/ckpt.pt"));
  const Pickle pickle = read_pickle(ZipArchive(file).read("data.pkl").value_or(""), "test");
  EXPECT_EQ(pickle.root->find("step")->integer, -70'000);
  EXPECT_EQ(pickle.root->find("config")->find("lr")->real, 3e-4);
  EXPECT_EQ(pickle.root->find("config")->find("data")->text, "corpus");
}

TEST(S0, DamagedFilesLoadOrGiveOneLine) {
  std::mt19937 random(5);
  const ScratchModel model("s0-torch");
  model.remove("tokenizer.json");
  const std::string zip = without_checksums(model.read(kTorch));
  const std::string json = ScratchModel("s0-b").read(kJson);
  int refused = 0;
  for (int trial = 0; trial < 40; ++trial) {
    model.write("pickle.pt", damaged(zip, random, 0, zip.find("PK\x03\x04", 1)));
    model.write("directory.pt", damaged(zip, random, zip.find("PK\x01\x02"), zip.size()));
    model.write(kJson, damaged(json, random, 0, trial % 2 == 0 ? 200 : json.size(), "[]{}\",:-e.\\n9"));
    for (const char* name : {"pickle.pt", "directory.pt", kJson}) {
      const std::string error = load_error(model.path(name));
      if (error.empty()) continue;
      EXPECT_THAT(error, HasSubstr(name));
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace isotone
