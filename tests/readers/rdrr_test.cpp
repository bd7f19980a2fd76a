// fixtures/rdrr-q4k was written by Doppler's converter, and its expected logits by Transformers.
#include <array>

#include "base/arithmetic.h"
#include "formats/checkpoint.h"
#include "formats/digest.h"
#include "readers/cases.h"
#include "readers/rdrr_writer.h"

namespace isotone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kSample = "rdrr-q4k";
constexpr const char* kManifest = "manifest.json";

Field expected() { return read_json_fields(fixture_path(kSample) + "/expected.json"); }

TEST(Digest, GivesThePublishedHashesHoweverTheBytesArrive) {
  EXPECT_EQ(hash_of(HashAlgorithm::sha1, "abc"), "a9993e364706816aba3e25717850c26c9cd0d89d");
  EXPECT_EQ(hash_of(HashAlgorithm::sha256, "abc"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(hash_of(HashAlgorithm::rdrr_blake3, "abc"),
            "46b20ea3c367f5c1f3d24a885eb5bf478b2b0002ac02c1087a7cafb5c5d703bf");
  std::string bytes;
  for (int i = 0; i < 3073; ++i) bytes += static_cast<char>(i % 251);
  for (const size_t step : {1, 63, 64, 1024, 4000}) {
    Digest digest(HashAlgorithm::rdrr_blake3);
    for (size_t at = 0; at < bytes.size(); at += step) digest.add(bytes.substr(at, step));
    EXPECT_EQ(digest.finish(), "e503b45df53e8819cb6c7a3052889aceb321a5f52af45194fbaccee83dd53213") << step;
  }
}

TEST(Rdrr, SampleMatchesItsLogits) {
  for (const char* device : {"reference", "cpu"}) {
    EXPECT_LT(logit_error(Model(fixture_path(kSample), exact_load(device)), expected()), 1e-3) << device;
  }
}

TEST(Rdrr, PaddedMatricesStayQuantised) {
  for (const Weight& weight : load_fixture(kSample, "").program.weights) {
    EXPECT_EQ(weight.matrix.type() == DType::q4_1, weight.role == Role::matmul) << weight.name;
  }
  EXPECT_LT(logit_error(Model(fixture_path(kSample) + "/manifest.json"), expected()), 0.15);
}

TEST(Rdrr, TextComesFromTheManifestAndNeedsNoShards) {
  const ScratchModel folder(kSample);
  folder.remove("shard_00001.bin");
  const Model model(folder.path(), {.weights = false});
  const std::vector<int32_t> ids = numbers_of<int32_t>(expected()["input_ids"]);
  EXPECT_EQ(model.tokenize(expected()["text"].text()), std::vector(ids.begin() + 1, ids.end()));
  EXPECT_EQ(model.render_chat(R"([{"role": "user", "content": "hi"}])"),
            "<bos><start_of_turn>user\nhi<end_of_turn>\n<start_of_turn>model\n");
  EXPECT_THAT(load_error(folder.path()), HasSubstr("shard_00001.bin: this shard of the model is missing"));

  LoadedText text = load_text(*open_model(folder.path()), {});
  EXPECT_THAT(text.stop_ids, ElementsAre(1, 5));
  EXPECT_EQ(text.bos_id, ids[0]);
  EXPECT_TRUE(text.add_bos);
  folder.set(R"("eos_token_id": 9, "tokenizer": {"addBosToken": false}, "inference": {})", kManifest);
  text = load_text(*open_model(folder.path()), {});
  EXPECT_THAT(text.stop_ids, testing::Contains(9));
  EXPECT_FALSE(text.add_bos);
  EXPECT_TRUE(text.chat_templates.empty());
}

// Stores random values in one layout, and expects each back from where that layout puts it.
void check_layout(const char* name, DType type, const std::string& layout, int64_t columns, DType kept) {
  SCOPED_TRACE(fmt::format("{} {} {}", name, layout, columns));
  constexpr int64_t kRows = 5;
  const int64_t block = info(type).block_values;
  const int64_t stride = layout == "flat" ? columns : round_up(layout == "row" ? columns : kRows, block);
  std::vector<float> padded(round_up(stride * (layout == "col" ? columns : kRows), block));
  std::mt19937 random(columns);
  for (float& value : padded) value = std::uniform_real_distribution<float>(-1, 1)(random);
  const Matrix stored = Matrix::from_floats(1, std::ssize(padded), padded).converted(type);
  padded = stored.read_floats(0, 1);
  std::vector<float> wanted;
  for (int64_t row = 1; row < kRows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      wanted.push_back(padded[layout == "col" ? column * stride + row : row * stride + column]);
    }
  }

  RdrrWriter writer(/*shard_bytes=*/std::max<size_t>(stored.bytes() / 3 | 1, 101));
  writer.add("model.embed_tokens.weight", {kRows, columns}, name, stored, R"(,"layout":")" + layout + '"');
  const ScratchModel folder;
  writer.write(folder);
  const Checkpoint checkpoint = read_checkpoint(folder.path());
  checkpoint.check_data();
  const Matrix matrix = checkpoint.tensors.begin()->second.matrix.value_or(Matrix()).slice_rows(1, kRows - 1);
  EXPECT_EQ(matrix.type(), kept);
  EXPECT_EQ(matrix.converted(DType::f32).read_floats(0, kRows - 1), wanted);
  // Q4_1 rounds a scale of up to 2 / 15, and a minimum of up to 1, to 11 bits.
  EXPECT_LE(largest_difference(matrix.read_floats(0, kRows - 1), wanted), kept == DType::q4_1 ? 2e-3 : 0);
  matrix.release(0, kRows - 1);
}

TEST(Rdrr, ReadsEveryTypeAndLayoutAcrossShards) {
  using enum DType;
  for (const char* layout : {"row", "col"}) {
    check_layout("F32", f32, layout, 21, f32);
    check_layout("F16", f16, layout, 21, f16);
    check_layout("BF16", bf16, layout, 21, bf16);
  }
  check_layout("Q8_0", q8_0, "row", 64, q8_0);
  check_layout("Q6_K", q6_k, "row", 256, q6_k);
  check_layout("Q6_K", q6_k, "flat", 96, f32);
  for (const char* layout : {"row", "flat"}) {
    check_layout("Q4_K_M", q4_k, layout, 512, q4_k);
    check_layout("Q4_K_M", q4_k, layout, 288, q4_1);
    check_layout("Q4_K_M", q4_k, layout, 100, f32);
  }
  check_layout("Q4_K_M", q4_k, "col", 20, f32);
}

TEST(Rdrr, EmbeddingIsFoundByRoleAndGroup) {
  RdrrWriter writer(1000);
  writer.add("a.weight", {1, 1}, "F32", Matrix::from_floats(1, 1, std::array{1.0F}),
             R"(,"role":"embedding")");
  writer.add("b.weight", {1, 1}, "F32", Matrix::from_floats(1, 1, std::array{2.0F}),
             R"(,"role":"embedding","group":"embed")");
  const ScratchModel folder;
  writer.write(folder);
  const Tensor embedding = read_checkpoint(folder.path()).tensors.at("model.embed_tokens.weight");
  EXPECT_THAT(embedding.matrix.value_or(Matrix()).read_floats(0, 1), ElementsAre(2));

  folder.write("tensors.json",
               R"({"a": {"shard": 0, "offset": 0, "size": 4, "shape": [1], "dtype": "F32"}})");
  EXPECT_THAT(load_error(folder.path()),
              HasSubstr("no tensor has a role; the model must be converted again"));
  folder.remove("tensors.json");
  EXPECT_THAT(load_error(folder.path()), HasSubstr("tensors.json: the manifest's tensorsFile is missing"));
}

TEST(Rdrr, DamagedShardsAreNamed) {
  const ScratchModel folder(kSample);
  std::string shard = folder.read("shard_00001.bin");
  shard[70'000] ^= 1;
  folder.write("shard_00001.bin", shard);
  EXPECT_THAT(load_error(folder.path()),
              HasSubstr("shard_00001.bin: the shard does not match its blake3 hash"));
  folder.write("shard_00001.bin", shard.substr(1));
  EXPECT_THAT(load_error(folder.path()), HasSubstr("has 199999 bytes but the manifest says 200000"));
}

TEST(Rdrr, ManifestErrorsNameTheField) {
  for (const auto& [from, to, message] : std::initializer_list<std::array<const char*, 3>>{
           {R"("version": 1)", R"("version": 2)", "version is 2"},
           {R"("modelId")", R"("other")", "modelId is missing"},
           {R"("modelType")", R"("other")", "modelType is missing"},
           {R"("blake3")", R"("md5")", "hashAlgorithm"},
           {R"("blake3")", R"("sha256")", "does not match its sha256 hash"},
           {"520512", "520513", "the shards add up to 520512"},
           {R"("index": 1)", R"("index": 0)", "shards[1].index"},
           {"shard_00001.bin", "../shard_00001.bin", "shards[1].filename"},
           {"shard_00001.bin", "/shard_00001.bin", "shards[1].filename"},
           {"shard_00001.bin", "shard_00000.bin", "another of the model's files has that name"},
           {R"("tokenizer.json")", R"("../tokenizer.json")", "tokenizer.file"},
           {"0e0b9e9e", "0e0b", "shards[0].hash"},
           {R"("shard": 0)", R"("shard": 3)", "model.embed_tokens.weight.shard is 3"},
           {R"("offset": 61632)", R"("offset": 190000)", "passes the end of its shard"},
           {R"("offset": 61632)", R"("offset": 61631)", "down_proj.weight overlaps"},
           {R"("size": 8640)", R"("size": 8639)", "its spans add up to 18431"},
           {R"("size": 27648)", R"("size": 27504)", "Q4_K_M [96, 288] takes 27648 bytes"},
           {R"("dtype": "F16")", R"("dtype": "W4A16")", "has type W4A16"},
           {R"("role": "embedding")", R"("role": "other")", "no tensor has the role \"embedding\""},
           {R"("numLayers": 3)", R"("numLayers": 2)", "model.layers.2.input_layernorm.weight has no place"},
           {R"("numKeyValueHeads": 1)", R"("numKeyValueHeads": 3)", "architecture.numAttentionHeads is 4"},
           {R"("activation": "gelu")", R"("activation": "other")", "inference.ffn.activation"},
           {R"("queryKeyNormType": "rmsnorm")", R"("queryKeyNormType": "layernorm")", "queryKeyNormType"}}) {
    const ScratchModel folder(kSample);
    folder.replace(kManifest, from, to);
    EXPECT_THAT(load_error(folder.path()), HasSubstr(message));
  }
}

TEST(Rdrr, DamagedManifestsLoadOrGiveOneLine) {
  std::mt19937 random(9);
  const ScratchModel folder(kSample);
  const std::string manifest = folder.read(kManifest);
  int refused = 0;
  for (int trial = 0; trial < 80; ++trial) {
    // Mostly numbers change, since other damage seldom gets past the JSON parser.
    const size_t at = manifest.find_first_of("123456789", random() % manifest.find("totalSize"));
    folder.write(kManifest, damaged(manifest, random, at, at + 1, "0123456789-"));
    const std::string error = load_error(folder.path());
    if (error.empty()) continue;
    EXPECT_THAT(error, HasSubstr(folder.path()));
    ++refused;
  }
  EXPECT_GT(refused, 25);
}

}  // namespace
}  // namespace isotone
