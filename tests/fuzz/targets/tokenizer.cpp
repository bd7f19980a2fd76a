// A bundle of a tokenizer's files and a "text" is loaded and used. With a file "gguf", so is its GGUF form.
#include <algorithm>

#include "base/fail.h"

#include "formats/checkpoint.h"
#include "formats/json_fields.h"
#include "fuzz/targets/bundle.h"
#include "fuzz/targets/targets.h"
#include "model/load.h"
#include "server/json_text.h"
#include "text/stream_decoder.h"

namespace isotone::fuzz {
namespace {

constexpr std::string_view kSampleText = "The ab  café's\r\n1234 中文 e\xCC\x81 <s>a<x> 😀\xFF";

void use_tokenizer(const Tokenizer& tokenizer, std::string_view text) {
  const TextRange half{text.size() / 2, text.size()};
  const std::vector<int32_t> ids = tokenizer.encode(text);
  require(server::is_utf8(tokenizer.decode(ids)), "decoded text is UTF-8");
  StreamDecoder stream(tokenizer, /*starts_text=*/true);
  for (const int32_t id : tokenizer.join_pair(ids, tokenizer.encode(text, {&half, 1})).ids)
    require(server::is_utf8(stream.push(id)), "each streamed piece is UTF-8");
  for (int32_t id = 0; id < std::min(tokenizer.size(), 64); ++id) stream.push(id);
  stream.finish();
}

std::string small_bpe(std::string_view stages, std::string_view model) {
  return bundled("tokenizer.json", fmt::format(R"({{"added_tokens":[
{{"id":0,"content":"<s>","special":true,"lstrip":true,"rstrip":true,"single_word":false,"normalized":false}},
{{"id":9,"content":"<x>","special":false,"lstrip":false,"rstrip":false,"single_word":true,"normalized":true}}],{},
"model":{{"type":"BPE",{},"vocab":{{"<s>":0,"a":1,"b":2,"ab":3,"▁":4,"▁ab":5,"<unk>":6,"<0x0A>":7,"Ġ":8}},
"merges":["a b","▁ ab"]}}}})",
                                               stages, model));
}

}  // namespace

void run_tokenizer(std::string_view input) {
  Checkpoint checkpoint{.format = Checkpoint::Format::hugging_face,
                        .path = "model",
                        .metadata = parse_json_fields("{}", "config.json"),
                        .files = unbundle(input)};
  const std::string& text = (*checkpoint.files)["text"];
  const LoadedText loaded = load_text(checkpoint, {});
  if (!loaded.tokenizer) fail("{}", loaded.why_no_tokenizer);
  use_tokenizer(*loaded.tokenizer, text);
  if (!checkpoint.files->contains("gguf")) return;
  const WrittenVocabulary written = loaded.tokenizer->to_gguf(loaded.tokenizer->size(), text.size() % 2 == 0);
  use_tokenizer(Tokenizer::from_gguf({.model = written.model,
                                      .pre = written.pre,
                                      .tokens = {written.tokens.begin(), written.tokens.end()},
                                      .merges = {written.merges.begin(), written.merges.end()},
                                      .scores = written.scores,
                                      .token_types = written.token_types,
                                      .unknown_id = written.unknown_id},
                                     "model.gguf"),
                text);
}

Seeds tokenizer_seeds() {
  const std::string settings =
      bundled("tokenizer_config.json", R"({"bos_token":{"content":"<s>"},"eos_token":"a",
"add_bos_token":true,"chat_template":[{"name":"default","template":"a"}]})") +
      bundled("generation_config.json",
              R"({"eos_token_id":[1],"suppress_tokens":[2],"top_k":5,"do_sample":true})");
  Seeds seeds{
      small_bpe(R"("normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},
{"type":"Replace","pattern":{"String":" "},"content":"▁"}]},"decoder":{"type":"Sequence","decoders":[
{"type":"Replace","pattern":{"String":"▁"},"content":" "},{"type":"ByteFallback"},{"type":"Fuse"},
{"type":"Strip","content":" ","start":1,"stop":0}]},"post_processor":{"type":"TemplateProcessing",
"single":[{"SpecialToken":{"id":"<s>","type_id":0}},{"Sequence":{"id":"A","type_id":0}}],
"pair":[{"Sequence":{"id":"A","type_id":0}},{"Sequence":{"id":"B","type_id":1}}],
"special_tokens":{"<s>":{"id":"<s>","ids":[0],"tokens":["<s>"]}}})",
                R"("unk_token":"<unk>","fuse_unk":true,"byte_fallback":true)") +
          settings,
      small_bpe(
          R"("pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first","split":true},
"decoder":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"})",
          R"("unk_token":"<unk>")"),
      small_bpe(R"x("normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence","pretokenizers":[
{"type":"Digits","individual_digits":true},{"type":"Split","behavior":"Isolated","invert":false,"pattern":
{"Regex":"(?i:'s|'t)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
{"type":"ByteLevel","add_prefix_space":true,"use_regex":true}]},"decoder":{"type":"ByteLevel"},
"post_processor":{"type":"RobertaProcessing","sep":["a",1],"cls":["<s>",0]})x",
                R"("ignore_merges":true)")};
  for (const std::string name : {"llama", "bert", "rdrr-q4k"})
    seeds.push_back(bundled_json("tokenizer.json", "fixtures/" + name + "/tokenizer.json") +
                    bundled("gguf", ""));
  for (std::string& seed : seeds) seed += bundled("text", kSampleText);
  return seeds;
}

}  // namespace isotone::fuzz
