#include "isotone/embedder.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "engine/embed/embedding_inputs.h"
#include "engine/embed/pooler.h"
#include "engine/load/loading.h"
#include "system/resources.h"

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
  // The text is read first, so that the budget counts it.
  State(std::string model_name, const Checkpoint& checkpoint, LoadedModel loaded, const LoadedText& text,
        int64_t earlier_peak, const Settings& settings, const Warn& warn)
      : name(std::move(model_name)),
        model(read_embedding_settings(checkpoint, loaded.program.values[loaded.program.result].width)),
        pooling(choose_pooling(settings, model, is_causal(loaded.program), warn)),
        pooler(loaded.program, choose_pooled_context(loaded, model, settings, warn), earlier_peak, settings,
               warn),
        limits{.context = pooler.context(),
               .vocabulary = count_rows(loaded.program, Embed::Index::token),
               .segments = count_rows(loaded.program, Embed::Index::segment)},
        inputs(text, model, settings, limits, warn) {}

  void run(std::span<const PooledText> texts, const EmbedOptions& options,
           const std::function<void(std::vector<float>)>& on_result) {
    int64_t tokens = 0;
    for (const PooledText& text : texts) tokens += std::ssize(text.tokens.ids);
    if (options.on_start) options.on_start(tokens);
    // Each step is a turn, so that a long call does not hold up a short one.
    for (size_t done = 0; done < texts.size() && !(options.cancelled && options.cancelled());) {
      std::vector<std::vector<float>> group;
      take_turn([&] { group = pooler.run_first(texts.subspan(done), pooling); });
      for (std::vector<float>& pooled : group) {
        std::vector<float> result = model.head.apply(std::move(pooled));
        ++done;
        if (!std::all_of(result.begin(), result.end(), [](float value) { return std::isfinite(value); })) {
          fail("{}: the result for text {} is not finite; the weights may be damaged", name, done);
        }
        on_result(std::move(result));
      }
    }
  }

  // A plain mutex would go straight back to the thread that just had it.
  void take_turn(const std::function<void()>& work) {
    std::unique_lock place_in_line(line);
    const std::lock_guard turn(mutex);
    place_in_line.unlock();
    work();
  }

  std::vector<std::vector<float>> embed(const std::function<std::vector<PooledText>()>& read,
                                        const EmbedOptions& options) {
    if (model.scores) {
      fail("{}: this is a cross-encoder, which scores pairs and has no embeddings; use `isotone rerank`",
           name);
    }
    std::vector<std::vector<float>> embeddings;
    run(read(), options, [&](std::vector<float> embedding) {
      if (options.on_embedding) {
        options.on_embedding(embedding);
      } else {
        embeddings.push_back(std::move(embedding));
      }
    });
    return embeddings;
  }

  const std::string name;
  const EmbeddingSettings model;
  const Pooling pooling;
  Pooler pooler;
  const InputLimits limits;
  const EmbeddingInputs inputs;
  std::mutex line;
  std::mutex mutex;
};

Embedder::Embedder(const std::string& name, const LoadOptions& options) {
  if (!options.weights) fail_usage("an Embedder needs its weights");
  const int64_t earlier_peak = peak_resident_bytes();
  const Config config = read_config(options);
  if (!config.values().adapters.empty())
    warnings_of(options)("adapters have no effect on embedding or reranking");
  const std::shared_ptr<const Checkpoint> checkpoint = open_checkpoint(name, options);
  LoadedModel loaded =
      load_configured(*checkpoint, config.values(), {.context = config.values().context, .head = false});
  for (const std::string& note : loaded.notes) warnings_of(options)(note);
  LoadedText text = load_text(*checkpoint, {.add_space_prefix = config.values().add_space_prefix});
  state_ = std::make_shared<State>(name, *checkpoint, std::move(loaded), std::move(text), earlier_peak,
                                   config.values(), warnings_of(options));
}

int Embedder::context() const { return state_->limits.context; }

int Embedder::dimensions() const { return static_cast<int>(state_->model.head.width()); }

std::vector<std::vector<float>> Embedder::embed(std::span<const std::string> texts,
                                                const EmbedOptions& options) const {
  return state_->embed([&] { return state_->inputs.texts(texts, options); }, options);
}

std::vector<std::vector<float>> Embedder::embed_tokens(std::span<const std::vector<int32_t>> texts,
                                                       const EmbedOptions& options) const {
  return state_->embed([&] { return state_->inputs.tokens(texts, options); }, options);
}

std::vector<float> Embedder::score(std::string_view query, std::span<const std::string> documents,
                                   const EmbedOptions& options) const {
  if (!state_->model.scores) {
    fail("{}: this model has no classifier to score a pair with; use a cross-encoder, or `isotone embed`",
         state_->name);
  }
  std::vector<float> scores;
  state_->run(state_->inputs.pairs(query, documents, options), options,
              [&](const std::vector<float>& score) { scores.push_back(score[0]); });
  return scores;
}

}  // namespace isotone
