// What follows an encoder's last layer: its pooling, and its projections or classifier.
#include <algorithm>
#include <array>

#include "base/fail.h"
#include "convert/parts.h"

namespace isotone::convert {
namespace {

using Products = std::vector<const PooledHead::Product*>;

void write_product(const PooledHead::Product& product, const std::string& stem, bool with_bias,
                   Output& output) {
  const int64_t rows = std::ssize(product.bias);
  output.add_floats(stem + ".weight", {rows, std::ssize(product.weight) / rows}, product.weight);
  if (with_bias) output.add_floats(stem + ".bias", {rows}, product.bias);
}

void write_classifier(const Products& products, const GgufFamily& family, Output& output) {
  constexpr int kRank = 4;
  write_product(*products.back(), family.stem("classifier"), /*with_bias=*/true, output);
  write_product(*products.front(), family.stem("pooler"), /*with_bias=*/true, output);
  output.set(family.architecture() + ".pooling_type", kRank);
  const Activation activation = products.back()->activation;
  if (activation != Activation::identity && activation != Activation::sigmoid)
    fail("a GGUF cannot record this cross-encoder's last activation; use the model as it is");
  output.set("sbert_ce_default_activation_function",
             std::string(activation == Activation::identity ? "torch.nn.modules.linear.Identity"
                                                            : "torch.nn.modules.activation.Sigmoid"));
}

void write_projections(const Products& products, const GgufFamily& family, Output& output) {
  constexpr std::array<std::string_view, 2> kParts{"first_projection", "second_projection"};
  for (size_t index = 0; index < products.size(); ++index) {
    const PooledHead::Product& product = *products[index];
    if (index >= kParts.size() || product.activation != Activation::identity)
      fail("a GGUF cannot record this embedder's dense modules; use the model as it is");
    const std::string stem = family.stem(kParts[index]);
    const bool has_bias =
        std::any_of(product.bias.begin(), product.bias.end(), [](float term) { return term != 0; });
    write_product(product, stem, has_bias, output);
    const std::string key = fmt::format("{}.{}_feat_", family.architecture(), stem);
    output.set(key + "in", static_cast<int>(product.weight.size() / product.bias.size()));
    output.set(key + "out", static_cast<int>(product.bias.size()));
  }
}

}  // namespace

void write_pooling(const EmbeddingSettings& settings, int width, const GgufFamily& family, const Warn& warn,
                   Output& output) {
  if (!settings.pooling) return;
  const std::vector<PooledHead::Stage>& stages = settings.head.stages();
  Products products;
  for (const PooledHead::Stage& stage : stages) {
    if (const auto* product = std::get_if<PooledHead::Product>(&stage)) products.push_back(product);
  }
  if (settings.scores) return write_classifier(products, family, output);
  write_projections(products, family, output);
  const Pooling pooling = *settings.pooling;
  output.set(family.architecture() + ".pooling_type",
             pooling == Pooling::mean ? 1 : (pooling == Pooling::cls ? 2 : 3));

  if (stages.empty() || !std::holds_alternative<PooledHead::UnitLength>(stages.back()))
    warn("the file's embeddings will have unit length, and the model's own do not");
  if (settings.head.width() != (products.empty() ? width : std::ssize(products.back()->bias)))
    warn("the file's embeddings will not be cut to truncate_dim");
  const auto has_text = [](const auto& prompt) { return !prompt.second.empty(); };
  if (std::any_of(settings.prompts.begin(), settings.prompts.end(), has_text))
    warn("a GGUF has no place for the model's prompts; put them before the texts yourself");
}

}  // namespace isotone::convert
