#include "isotone/embedder.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "engine/embedding_inputs.h"
#include "engine/loading.h"
#include "engine/pooler.h"

namespace isotone {
namespace {

Pooling choose_pooling(const Settings& settings, const EmbeddingSettings& model, bool causal,
                       const Warn& warn) {
  const Pooling own = model.pooling.value_or(causal ? Pooling::last : Pooling::mean);
  const std::string& mode = settings.embedding_mode;
  if (mode.empty()) return own;
  if (model.scores) {
    warn("generation.embeddingMode has no effect on a cross-encoder");
    return own;
  }
  return mode == "last" ? Pooling::last : mode == "mean" ? Pooling::mean : Pooling::cls;
}

// The rows of the table that such an Embed reads, or 0 if there is none.
int count_rows(const Program& program, Embed::Index index) {
  for (const Operation& operation : program.operations) {
    const auto* embed = std::get_if<Embed>(&operation.action);
    if (embed == nullptr || embed->index != index) continue;
    return static_cast<int>(program.weights[embed->table].matrix.rows());
  }
  return 0;
}

}  // namespace

struct Embedder::State {
  State(std::string model_name, const Checkpoint& checkpoint, LoadedModel loaded, const Settings& settings,
        const Warn& warn)
      : name(std::move(model_name)),
        model(read_embedding_settings(checkpoint, loaded.program.values[loaded.program.result].width)),
        pooling(choose_pooling(settings, model, is_causal(loaded.program), warn)),
        limits{.context = std::min(choose_context(loaded, settings, warn),
                                   settings.context ? kMaxContext : model.max_tokens.value_or(kMaxContext)),
               .vocabulary = count_rows(loaded.program, Embed::Index::token),
               .segments = count_rows(loaded.program, Embed::Index::segment)},
        inputs(load_text(checkpoint, {.add_space_prefix = settings.add_space_prefix}), model, settings,
               limits, warn),
        pooler(std::move(loaded.program), limits.context, settings, warn) {}

  void run(std::span<const PooledText> texts, const Pooler::OnPooled& on_result) {
    const std::lock_guard turn(mutex);
    size_t done = 0;
    pooler.run(texts, pooling, [&](std::vector<float> pooled) {
      std::vector<float> result = model.head.apply(std::move(pooled));
      ++done;
      if (!std::all_of(result.begin(), result.end(), [](float value) { return std::isfinite(value); })) {
        fail("{}: the result for text {} is not finite; the weights may be damaged", name, done);
      }
      on_result(std::move(result));
    });
  }

  const std::string name;
  const EmbeddingSettings model;
  const Pooling pooling;
  const InputLimits limits;
  const EmbeddingInputs inputs;
  Pooler pooler;
  std::mutex mutex;
};

Embedder::Embedder(const std::string& name, const LoadOptions& options) {
  if (!options.weights) fail_usage("an Embedder needs its weights");
  const Config config = read_config(options);
  const std::shared_ptr<const Checkpoint> checkpoint = open_checkpoint(name, options);
  LoadedModel loaded =
      load_configured(*checkpoint, config.values(), {.context = config.values().context, .head = false});
  for (const std::string& note : loaded.notes) warnings_of(options)(note);
  state_ =
      std::make_shared<State>(name, *checkpoint, std::move(loaded), config.values(), warnings_of(options));
}

std::vector<std::vector<float>> Embedder::embed(std::span<const std::string> texts,
                                                const EmbedOptions& options) const {
  if (state_->model.scores) {
    fail("{}: this is a cross-encoder, which scores pairs and has no embeddings; use `isotone rerank`",
         state_->name);
  }
  std::vector<std::vector<float>> embeddings;
  state_->run(state_->inputs.texts(texts, options), [&](std::vector<float> embedding) {
    if (options.on_embedding) {
      options.on_embedding(embedding);
    } else {
      embeddings.push_back(std::move(embedding));
    }
  });
  return embeddings;
}

std::vector<float> Embedder::score(std::string_view query, std::span<const std::string> documents,
                                   const EmbedOptions& options) const {
  if (!state_->model.scores) {
    fail("{}: this model has no classifier to score a pair with; use a cross-encoder, or `isotone embed`",
         state_->name);
  }
  std::vector<float> scores;
  state_->run(state_->inputs.pairs(query, documents, options),
              [&](const std::vector<float>& score) { scores.push_back(score[0]); });
  return scores;
}

}  // namespace isotone
