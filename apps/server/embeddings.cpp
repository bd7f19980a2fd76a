// POST /v1/embeddings and /v1/rerank
#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <numeric>

#include "server/request_limits.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

EmbedOptions read_options(Call& call) {
  const Field body = call.body();
  EmbedOptions options{.truncate = body["truncate"].flag().value_or(call.site.options.truncate)};
  if (body["prompt_name"]) options.prompt_name = body["prompt_name"].text();
  options.on_start = [&call](int64_t tokens) {
    call.usage.prompt = tokens;
    call.accepted = true;
  };
  options.cancelled = [&call] { return call.abandoned(); };
  return options;
}

JsonText embedding_usage(const Usage& usage) {
  return object({{"prompt_tokens", usage.prompt}, {"total_tokens", usage.prompt}});
}

std::string base64(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::span<const std::byte> bytes = std::as_bytes(values);
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[(group >> (18 - 6 * i)) & 63] : '=';
  }
  return text;
}

// The first values, scaled to unit length.
std::vector<float> shorten(std::span<const float> embedding, size_t dimensions) {
  std::vector<float> values(embedding.begin(), embedding.begin() + static_cast<ptrdiff_t>(dimensions));
  if (dimensions == embedding.size()) return values;
  double squares = 0;
  for (const double value : values) squares += value * value;
  for (float& value : values) value = squares > 0 ? static_cast<float>(value / std::sqrt(squares)) : 0;
  return values;
}

}  // namespace

void embeddings(Call& call) {
  const Field body = call.body();
  const auto& [name, model] = call.embedder();
  const Field format = body["encoding_format"];
  const bool packed = format && format.one_of({"float", "base64"}) == "base64";
  const int dimensions = body["dimensions"].integer(1, model.dimensions()).value_or(model.dimensions());
  const std::vector<Field> inputs = body["input"].inputs(kMaxTexts);
  EmbedOptions options = read_options(call);
  call.check_fields();

  JsonText data = list();
  options.on_embedding = [&, index = 0](std::span<const float> embedding) mutable {
    const std::vector<float> values = shorten(embedding, dimensions);
    data.push(object({{"object", "embedding"},
                      {"index", index++},
                      {"embedding", packed ? JsonText(base64(values)) : JsonText(values)}}));
  };
  if (inputs[0].is_text()) {
    std::vector<std::string> texts;
    for (const Field& input : inputs) texts.push_back(input.text());
    model.embed(texts, options);
  } else {
    std::vector<std::vector<int32_t>> texts;
    for (const Field& input : inputs) texts.push_back(input.ids());
    model.embed_tokens(texts, options);
  }
  call.reply(
      object({{"object", "list"}, {"data", data}, {"model", name}, {"usage", embedding_usage(call.usage)}}));
}

void rerank(Call& call) {
  const Field body = call.body();
  const auto& [name, model] = call.reranker();
  const std::string& query = body["query"].text();
  std::vector<std::string> documents;
  for (const Field& document : body.either({"documents", "texts"}).required().items(kMaxTexts)) {
    documents.push_back((document.is_object() ? document["text"] : document).text());
  }
  const size_t wanted = body.either({"top_n", "top_k"}).capped(0, INT_MAX).value_or(0);
  const bool with_documents = body["return_documents"].flag().value_or(true);
  const EmbedOptions options = read_options(call);
  call.check_fields();

  const std::vector<float> scores = model.score(query, documents, options);
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
  if (wanted > 0 && wanted < order.size()) order.resize(wanted);
  JsonText results = list();
  for (const size_t index : order) {
    JsonText result = object({{"index", index}, {"relevance_score", scores[index]}});
    results.push(with_documents ? result.add("document", object({{"text", documents[index]}})) : result);
  }
  call.reply(object({{"id", new_id("rerank-")},
                     {"model", name},
                     {"results", results},
                     {"usage", embedding_usage(call.usage)}}));
}

}  // namespace isotone::server
