#include "formats/checkpoint.h"

#include <gmock/gmock.h>

#include "fixtures/gguf_bytes.h"
#include "fixtures/scratch_model.h"
#include "formats/json_fields.h"

namespace isotone {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kF32 = 0;
constexpr uint32_t kQ8 = 8;
constexpr uint32_t kIq2 = 16;

Checkpoint read_file(const std::string& name, const std::string& bytes) {
  const ScratchModel model;
  model.write(name, bytes);
  return read_checkpoint(name.ends_with(".gguf") ? model.path(name) : model.path());
}

std::string open_error(const std::string& path) {
  return error_of([&] { read_checkpoint(path); });
}

std::string gguf_error(const std::string& bytes) {
  return error_of([&] { read_file("model.gguf", bytes); });
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>(header.size()) + header + data;
}

std::string safetensors_error(const std::string& header, size_t data_bytes) {
  return error_of([&] { read_file("model.safetensors", safetensors(header, std::string(data_bytes, 0))); });
}

std::string floats(const std::vector<float>& values) {
  std::string bytes;
  for (const float value : values) bytes += bytes_of(value);
  return bytes;
}

TEST(JsonFields, NameTheFileAndThePathInErrors) {
  const Field root = parse_json_fields(R"({"a": {"b": [1, "x\ny"]}, "c": null, "d": 2.5})", "f.json");
  EXPECT_THAT(error_of([&] { root["a"]["b"].items()[1].number(); }),
              HasSubstr(R"(f.json: a.b[1] is "x\x0ay", but a number is needed)"));
  EXPECT_THAT(error_of([&] { root["c"]["e"].text(); }), HasSubstr("f.json: c.e is missing"));
  EXPECT_THAT(error_of([&] { root["d"].integer(0, 9); }), HasSubstr("d is 2.5, but a whole number"));
  EXPECT_THAT(error_of([&] { root["d"]["e"]; }), HasSubstr("d is 2.5, but an object"));
  EXPECT_TRUE(root["c"].present());
  EXPECT_FALSE(root["c"]);
}

TEST(JsonFields, ReadWhatEditorsSaveAndLetTheLaterKeyWin) {
  const Field root = parse_json_fields("\xEF\xBB\xBF\r\n{\"n\": 1,\r\n\r\n\"n\": 64.0}\r\n", "f.json");
  EXPECT_EQ(root["n"].integer(1, 100), 64);
}

TEST(JsonFields, RefuseDeepAndBrokenText) {
  EXPECT_THAT(error_of([] { parse_json_fields(std::string(100'000, '['), "f.json"); }), HasSubstr("nested"));
  EXPECT_THAT(error_of([] { parse_json_fields("{\n\"a\": }", "f.json"); }),
              AllOf(HasSubstr("f.json: not valid JSON"), HasSubstr("line 2")));
}

TEST(Gguf, GivesKeysOfEveryTypeAndTensorsWithTheSlowestDimensionFirst) {
  const Checkpoint checkpoint = read_file("m.gguf", GgufBytes()
                                                        .integer("general.alignment", 256)
                                                        .raw("u8", 0, bytes_of<uint8_t>(200))
                                                        .raw("i8", 1, bytes_of<int8_t>(-3))
                                                        .raw("u16", 2, bytes_of<uint16_t>(60000))
                                                        .raw("i16", 3, bytes_of<int16_t>(-300))
                                                        .raw("u32", 4, bytes_of<uint32_t>(4e9))
                                                        .raw("u64", 10, bytes_of<uint64_t>(5e12))
                                                        .raw("i64", 11, bytes_of<int64_t>(-5e12))
                                                        .raw("f64", 12, bytes_of(0.1))
                                                        .boolean("flag", true)
                                                        .text("a.b", "text")
                                                        .texts("words", {"x", "", "yz"})
                                                        .numbers("scores", {0.5, -2})
                                                        .tensor("t", {3, 2}, kF32, 0)
                                                        .finish(floats({1, 2, 3, 4, 5, 6}), 256));
  const Field& keys = checkpoint.metadata;
  std::vector<double> numbers;
  for (const char* key : {"u8", "i8", "u16", "i16", "u32", "u64", "i64", "f64"}) {
    numbers.push_back(keys[key].number());
  }
  EXPECT_THAT(numbers, ElementsAre(200, -3, 60000, -300, 4e9, 5e12, -5e12, 0.1));
  EXPECT_TRUE(keys["flag"].boolean());
  EXPECT_EQ(keys["a.b"].text(), "text");
  ASSERT_EQ(keys["words"].texts().size(), 3);
  EXPECT_EQ(keys["words"].texts()[2], "yz");
  EXPECT_EQ(keys["scores"].numbers()[1], -2);
  const Tensor& tensor = checkpoint.tensors.at("t");
  EXPECT_THAT(tensor.shape, ElementsAre(2, 3));
  EXPECT_THAT(tensor.matrix->read_floats(1, 1), ElementsAre(4, 5, 6));
}

TEST(Gguf, OpensWithTensorsOfATypeThatCannotBeRead) {
  const Checkpoint checkpoint = read_file(
      "m.gguf",
      GgufBytes().tensor("a", {256}, kIq2, 0).tensor("b", {8}, kF32, 96).finish(std::string(128, 0)));
  EXPECT_FALSE(checkpoint.tensors.at("a").matrix);
  EXPECT_EQ(checkpoint.tensors.at("a").type_name, "iq2_xxs");
  EXPECT_TRUE(checkpoint.tensors.at("b").matrix);
}

TEST(Gguf, SaysWhatAFileIsWhenItIsSomethingElse) {
  EXPECT_THAT(gguf_error(""), HasSubstr("model.gguf: the file is empty"));
  EXPECT_THAT(gguf_error("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(gguf_error("<!doctype html>"), HasSubstr("a web page"));
  EXPECT_THAT(gguf_error("tjgg...."), HasSubstr("old GGML format"));
  EXPECT_THAT(gguf_error("hello"), HasSubstr("not a GGUF file"));
  EXPECT_THAT(gguf_error("GGUF" + bytes_of(3 << 24)), HasSubstr("big-endian"));
  EXPECT_THAT(gguf_error("GGUF" + bytes_of(1)), HasSubstr("version 1 is not supported"));
  EXPECT_THAT(open_error("no/such.gguf"), HasSubstr("no/such.gguf: cannot open"));
}

TEST(Gguf, RefusesAnInconsistentHeader) {
  const auto array = [](uint32_t type, uint64_t count) {
    return GgufBytes().raw("k", 9, bytes_of(type) + bytes_of(count)).finish();
  };
  EXPECT_THAT(gguf_error(array(8, 1ULL << 61)), HasSubstr("too many"));
  EXPECT_THAT(gguf_error(array(8, 1'000'000)), HasSubstr("runs past the end"));
  EXPECT_THAT(gguf_error(GgufBytes().raw("k", 8, bytes_of(~0ULL)).finish()), HasSubstr("runs past the end"));
  EXPECT_THAT(gguf_error(GgufBytes().raw("k", 77, "").finish()),
              HasSubstr("key k has a value of unknown type"));
  EXPECT_THAT(gguf_error(GgufBytes().integer("k", 1).integer("k", 2).finish()), HasSubstr("k appears twice"));
  EXPECT_THAT(gguf_error(GgufBytes().integer("general.alignment", 24).finish()), HasSubstr("a power of two"));
  EXPECT_THAT(gguf_error("GGUF" + bytes_of(3) + bytes_of(~0ULL)), HasSubstr("tensors, which is too many"));
}

TEST(Gguf, RefusesAnInconsistentTensorTable) {
  const auto with_second = [](const char* name, const std::vector<uint64_t>& sizes, uint32_t type,
                              uint64_t at) {
    return gguf_error(
        GgufBytes().tensor("a", {16}, kF32, 0).tensor(name, sizes, type, at).finish(std::string(128, 0)));
  };
  EXPECT_EQ(with_second("b", {16}, kF32, 64), "");
  EXPECT_THAT(with_second("b", {17}, kF32, 64),
              HasSubstr("model.gguf: tensor b ends at byte 228 but the file has 224; download it again"));
  EXPECT_THAT(with_second("b", {16}, kF32, 32), HasSubstr("tensor b overlaps a"));
  EXPECT_THAT(with_second("b", {8}, kF32, 96), HasSubstr("what precedes it ends at"));
  EXPECT_THAT(with_second("a", {16}, kF32, 64), HasSubstr("tensor a appears twice"));
  EXPECT_THAT(with_second("b", {33}, kQ8, 64), HasSubstr("do not fill q8_0 blocks"));
  EXPECT_THAT(with_second("b", {1, 1, 1, 1, 1}, kF32, 64), HasSubstr("5 dimensions"));
  EXPECT_THAT(with_second("b", {1ULL << 32, 1ULL << 32}, kF32, 64), HasSubstr("out of range"));
  EXPECT_THAT(with_second("b", {~0ULL}, kF32, 64), HasSubstr("out of range"));
  EXPECT_THAT(with_second("b", {16}, kF32, ~0ULL - 31), HasSubstr("out of range"));
}

TEST(SplitGguf, OpensFromAnyPartAndFromItsFolder) {
  for (const std::string file : {"", "model-00001-of-00003.gguf", "model-00003-of-00003.gguf"}) {
    const Checkpoint checkpoint = read_checkpoint("fixtures/llama-linear-gguf/" + file);
    EXPECT_EQ(checkpoint.tensors.size(), 35);
    EXPECT_EQ(checkpoint.metadata["general.architecture"].text(), "llama");
  }
}

TEST(SplitGguf, NamesAPartThatIsMissingRenamedOrMisplaced) {
  const ScratchModel model("llama-linear-gguf");
  const std::string first = model.path("model-00001-of-00003.gguf");
  model.write("renamed.gguf", model.read("model-00002-of-00003.gguf"));
  EXPECT_THAT(open_error(model.path("renamed.gguf")),
              HasSubstr("rename it to end with -00002-of-00003.gguf"));
  model.write("model-00003-of-00003.gguf", model.read("renamed.gguf"));
  EXPECT_THAT(open_error(first), HasSubstr("does not say that it is part 3 of 3"));
  model.remove("model-00002-of-00003.gguf");
  EXPECT_THAT(open_error(first), HasSubstr("model-00002-of-00003.gguf: part 2 of 3 is missing"));
}

TEST(Safetensors, GivesUnalignedTensorsOfEachType) {
  const std::string header = R"({"__metadata__": {"format": "pt"},
      "mask": {"dtype": "BOOL", "shape": [], "data_offsets": [0, 1]},
      "f32": {"dtype": "F32", "shape": [2, 1], "data_offsets": [1, 9]},
      "f16": {"dtype": "F16", "shape": [1], "data_offsets": [9, 11]},
      "bf16": {"dtype": "BF16", "shape": [1], "data_offsets": [11, 13]}}  )";
  const std::string data = "x" + floats({1, 2}) + bytes_of<uint16_t>(0x4200) + bytes_of<uint16_t>(0x4080);
  const Tensors tensors = read_file("model.safetensors", safetensors(header, data)).tensors;
  EXPECT_FALSE(tensors.at("mask").matrix);
  EXPECT_THAT(tensors.at("f32").matrix->read_floats(0, 2), ElementsAre(1, 2));
  EXPECT_THAT(tensors.at("f16").matrix->read_floats(0, 1), ElementsAre(3));
  EXPECT_THAT(tensors.at("bf16").matrix->read_floats(0, 1), ElementsAre(4));
}

TEST(Safetensors, RefusesAnInconsistentHeader) {
  const auto with_second = [](const std::string& shape, const std::string& offsets, size_t bytes) {
    return safetensors_error(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
                                 "b": {"dtype": "F32", "shape": )" +
                                 shape + R"(, "data_offsets": )" + offsets + "}}",
                             bytes);
  };
  EXPECT_EQ(with_second("[2]", "[8, 16]", 16), "");
  EXPECT_THAT(safetensors_error("{}", 0), HasSubstr("holds no tensors"));
  EXPECT_THAT(with_second("[2]", "[8, 16]", 15), HasSubstr("tensor b ends at byte"));
  EXPECT_THAT(with_second("[2]", "[8, 16]", 17), HasSubstr("the tensors end at byte"));
  EXPECT_THAT(with_second("[2]", "[4, 12]", 12), HasSubstr("tensor b overlaps a"));
  EXPECT_THAT(with_second("[3]", "[8, 16]", 16), HasSubstr("takes 12 bytes, but is given 8"));
  EXPECT_THAT(with_second("[-2]", "[8, 16]", 16), HasSubstr("b.shape[0] is -2"));
  EXPECT_THAT(with_second("[2]", "[16, 8]", 16), HasSubstr("b.data_offsets[1] is 8"));
  EXPECT_THAT(with_second("[2]", "[8]", 16), HasSubstr("b.data_offsets is a list of 1"));
  EXPECT_THAT(with_second("[4294967296, 4294967296]", "[8, 8]", 8), HasSubstr("out of range"));
  EXPECT_THAT(error_of([] { read_file("model.safetensors", bytes_of(~0ULL) + "{}"); }),
              HasSubstr("the header takes"));
  EXPECT_THAT(error_of([] { read_file("model.safetensors", "short"); }), HasSubstr("not a safetensors file"));
}

TEST(ShardedSafetensors, MustAgreeWithTheirIndex) {
  const ScratchModel model("llama-linear");
  const std::string index = "model.safetensors.index.json";
  const std::string second = "model-00002-of-00002.safetensors";
  EXPECT_EQ(read_checkpoint(model.path()).tensors.size(), 35);
  model.replace(index, "model.norm.weight", "model.lost.weight");
  EXPECT_THAT(open_error(model.path()), AllOf(HasSubstr("model.lost.weight"), HasSubstr("no such tensor")));
  model.write(second, model.read("model-00001-of-00002.safetensors"));
  EXPECT_THAT(open_error(model.path()), HasSubstr("is also in"));
  model.remove(second);
  EXPECT_THAT(open_error(model.path()), HasSubstr(second + ": this shard of the model is missing"));
  model.replace(index, second, "../" + second);
  EXPECT_THAT(open_error(model.path()), HasSubstr("a file in the same folder"));
}

TEST(Folder, SaysWhyItHasNoWeights) {
  const auto reason = [](const char* file) { return read_file(file, "{}").why_no_tensors; };
  EXPECT_THAT(reason("pytorch_model.bin"),
              AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));
  EXPECT_THAT(reason("adapter_config.json"), HasSubstr("an adapter, not a whole model"));
  EXPECT_THAT(reason("model-00001-of-00002.safetensors"), HasSubstr("model.safetensors.index.json"));
  EXPECT_THAT(reason("config.json"), HasSubstr("has no weights"));
  const ScratchModel model("llama-gguf");
  model.write("other.gguf", "x");
  EXPECT_THAT(read_checkpoint(model.path()).why_no_tensors, HasSubstr("give one of them"));
  EXPECT_THAT(open_error("fixtures/llama/model.safetensors"), HasSubstr("give the folder"));
}

}  // namespace
}  // namespace isotone
