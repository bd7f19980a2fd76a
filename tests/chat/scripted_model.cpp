#include "chat/scripted_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/json_string.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

constexpr int kWidth = 32;
constexpr int kPositions = 512;
constexpr int kFirstMarker = 288;
constexpr int kVocabulary = 320;
constexpr int32_t kEndOfTurn = 2;

// Half of it is 1 and half -1, which a layer norm leaves as it is.
std::vector<float> embedding(int32_t id, float scale) {
  std::vector<float> row;
  for (int bit = 0; bit < kWidth / 2; ++bit) {
    const float sign = ((id * 40503) >> bit & 1) != 0 ? scale : -scale;
    row.insert(row.end(), {sign, -sign});
  }
  return row;
}

class Safetensors {
 public:
  void add(const std::string& name, const std::vector<int>& shape, const std::vector<float>& values) {
    const size_t begin = data_.size();
    data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    entries_.push_back(fmt::format(R"("{}": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
                                   name, fmt::join(shape, ","), begin, data_.size()));
  }
  std::string bytes() const {
    std::string header = fmt::format("{{{}}}", fmt::join(entries_, ","));
    header.resize((header.size() + 7) / 8 * 8, ' ');
    return bytes_of(uint64_t{header.size()}) + header + data_;
  }

 private:
  std::vector<std::string> entries_;
  std::string data_;
};

void add_piece(Reply& joined, const Delta& delta) {
  EXPECT_TRUE(is_valid_utf8(delta.text));
  if (delta.kind == Delta::Kind::text) joined.text += delta.text;
  if (delta.kind == Delta::Kind::reasoning) joined.reasoning += delta.text;
  if (delta.kind != Delta::Kind::tool_call) return;
  if (!delta.name.empty()) joined.tool_calls.push_back({std::string(delta.id), std::string(delta.name)});
  ASSERT_EQ(delta.call + 1, joined.tool_calls.size());
  joined.tool_calls.back().arguments += delta.text;
}

std::vector<std::string> fields_of(const Reply& reply) {
  std::vector<std::string> fields{reply.text, reply.reasoning};
  for (const ToolCall& call : reply.tool_calls)
    fields.insert(fields.end(), {call.id, call.name, call.arguments});
  return fields;
}

}  // namespace

ScriptedModel::ScriptedModel(const std::string& chat_template) {
  std::string added;
  int id = kFirstMarker;
  for (const std::string_view marker : {"<think>",
                                        "</think>",
                                        "<tool_call>",
                                        "</tool_call>",
                                        "<|tool_call|>",
                                        "<|tool_call>",
                                        "<tool_call|>",
                                        "<|\"|>",
                                        "<|tool_call_start|>",
                                        "<|tool_call_end|>",
                                        "[TOOL_CALLS]",
                                        "[CALL_ID]",
                                        "[ARGS]",
                                        "<|start|>",
                                        "<|channel|>",
                                        "<|constrain|>",
                                        "<|message|>",
                                        "<|end|>",
                                        "<|call|>",
                                        "<|return|>"}) {
    // As in real vocabularies, the tags of thinking and of Hermes calls are added but not special.
    added += fmt::format(R"({{"id": {}, "content": {}, "special": {}, "normalized": false}},)", id,
                         json_string(marker), id >= kFirstMarker + 4);
    ++id;
  }
  std::string tokenizer = folder_.read("tokenizer.json");
  tokenizer.insert(tokenizer.find('[', tokenizer.find("added_tokens")) + 1, added);
  folder_.write("tokenizer.json", tokenizer);
  folder_.write("chat_template.jinja", chat_template);
  folder_.remove("generation_config.json");
  folder_.write("config.json",
                fmt::format(R"({{"model_type": "gpt2", "vocab_size": {}, "n_embd": {}, "n_inner": {},
      "n_layer": 1, "n_head": 1, "n_positions": {}}})",
                            kVocabulary, kWidth, kWidth, kPositions));
}

void ScriptedModel::write_weights(const std::vector<int32_t>& ids) const {
  Safetensors file;
  std::vector<float> tokens;
  std::vector<float> positions;
  const auto append = [](std::vector<float>& rows, const std::vector<float>& row) {
    rows.insert(rows.end(), row.begin(), row.end());
  };
  for (int32_t id = 0; id < kVocabulary; ++id) append(tokens, embedding(id, 1));
  for (size_t next = 1; next <= kPositions; ++next) {
    append(positions, embedding(next < ids.size() ? ids[next] : kEndOfTurn, 1000));
  }
  file.add("wte.weight", {kVocabulary, kWidth}, tokens);
  file.add("wpe.weight", {kPositions, kWidth}, positions);
  for (const std::string norm : {"h.0.ln_1", "h.0.ln_2", "ln_f"}) {
    file.add(norm + ".weight", {kWidth}, std::vector<float>(kWidth, 1));
    file.add(norm + ".bias", {kWidth}, std::vector<float>(kWidth));
  }
  for (const std::string part : {"h.0.attn.c_attn", "h.0.attn.c_proj", "h.0.mlp.c_fc", "h.0.mlp.c_proj"}) {
    const int outputs = part.ends_with("c_attn") ? 3 * kWidth : kWidth;
    file.add(part + ".weight", {kWidth, outputs}, std::vector<float>(size_t{kWidth} * outputs));
    file.add(part + ".bias", {outputs}, std::vector<float>(outputs));
  }
  folder_.write("model.safetensors", file.bytes());
}

Reply ScriptedModel::chat(const std::string& script, GenerateOptions options,
                          const std::vector<Message>& messages) {
  const Model text = text_model();
  std::vector<int32_t> ids = text.tokenize_chat(messages, options);
  for (const int32_t id : text.tokenize(script)) ids.push_back(id);
  write_weights(ids);
  const Model model(folder_.path(), {.settings = {{"engine.threads", "1"}, {"engine.device", "cpu"}},
                                     .on_warning = [&](std::string_view message) { warnings += message; }});
  Reply joined;
  options.temperature = 0;
  options.repetition_penalty = 1;
  options.on_delta = [&](const Delta& delta) { add_piece(joined, delta); };
  Reply reply = model.chat(messages, options);
  EXPECT_EQ(fields_of(joined), fields_of(reply));
  return reply;
}

}  // namespace isotone
