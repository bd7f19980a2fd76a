#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "engine/model_state.h"
#include "sampling/diagnostics.h"

namespace isotone {
namespace {

constexpr size_t kRowsAtOnce = 64;
constexpr int kLeastContext = 3;

// Sums over the scored positions.
class Tally {
 public:
  // `reference` is empty unless there is a model to compare with.
  void add(std::span<const float> row, std::span<const float> reference, int32_t next) {
    const double total = sampling::log_total(row);
    const double loss = total - row[next];
    if (!std::isfinite(loss)) fail("the model produced NaN or infinity; its weights may be damaged");
    ++count_;
    loss_ += loss;
    squared_loss_ += loss * loss;
    if (reference.empty()) return;

    const double reference_total = sampling::log_total(reference);
    reference_loss_ += reference_total - reference[next];
    for (size_t id = 0; id < std::min(row.size(), reference.size()); ++id) {
      const double logprob = reference[id] - reference_total;
      const float probability = std::exp(static_cast<float>(logprob));
      if (probability > 0) divergence_ += probability * (logprob - (row[id] - total));
    }
    same_top_ += sampling::top_ids(row, 1) == sampling::top_ids(reference, 1) ? 1 : 0;
  }

  Perplexity result(int chunks, bool compared) const {
    const double mean = loss_ / count_;
    const double variance = std::max(0.0, squared_loss_ / count_ - mean * mean);
    return {.perplexity = std::exp(mean),
            .standard_error = std::exp(mean) * std::sqrt(variance / std::max(1.0, count_ - 1)),
            .chunks = chunks,
            .tokens = static_cast<int64_t>(count_),
            .against_perplexity = compared ? std::exp(reference_loss_ / count_) : 0,
            .kl_divergence = divergence_ / count_,
            .same_top_token = same_top_ / count_};
  }

 private:
  double count_ = 0;
  double loss_ = 0;
  double squared_loss_ = 0;
  double reference_loss_ = 0;
  double divergence_ = 0;
  double same_top_ = 0;
};

// As in llama.cpp, a final newline is dropped and the text of a special token stays text.
std::vector<int32_t> encode(const Prompts& prompts, std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  const TextRange whole{.begin = 0, .end = text.size()};
  return prompts.tokenizer().encode(text, {&whole, 1});
}

void score_chunk(const Model& model, const Model* against, std::span<const int32_t> chunk, Tally& tally) {
  // Asking for no rows checks the chunk's length, and the last token, which is only looked up.
  model.logits(chunk, chunk.size());
  if (against != nullptr) against->logits(chunk, chunk.size());
  for (size_t first = chunk.size() / 2; first < chunk.size() - 1; first += kRowsAtOnce) {
    const size_t rows = std::min(kRowsAtOnce, chunk.size() - 1 - first);
    const std::span<const int32_t> ids = chunk.first(first + rows);
    const std::vector<float> logits = model.logits(ids, first);
    const std::vector<float> reference =
        against != nullptr ? against->logits(ids, first) : std::vector<float>();
    const auto row_of = [rows](std::span<const float> all, size_t row) {
      return all.subspan(row * (all.size() / rows), all.size() / rows);
    };
    for (size_t row = 0; row < rows; ++row) {
      tally.add(row_of(logits, row), row_of(reference, row), chunk[first + row + 1]);
    }
  }
}

}  // namespace

Perplexity Model::perplexity(std::string_view text, const PerplexityOptions& options) const {
  if (options.context < kLeastContext) fail_usage("perplexity needs a context of at least {}", kLeastContext);
  if (options.chunks < 0) fail_usage("the number of chunks must not be negative");
  std::vector<int32_t> ids = encode(*state_->prompts, text);
  if (options.against != nullptr && ids != encode(*options.against->state_->prompts, text)) {
    fail("the two models tokenize the text differently, so they cannot be compared");
  }
  const std::optional<int32_t> bos = state_->prompts->bos();
  if (bos) ids.insert(ids.begin(), *bos);
  const size_t context = options.context;
  const int available = static_cast<int>(ids.size() / context);
  if (available == 0) {
    fail("the text has {} tokens but one chunk needs {}; use a longer text or a smaller --context",
         ids.size(), context);
  }
  const int chunks = options.chunks > 0 ? std::min(options.chunks, available) : available;
  Tally tally;
  Perplexity result;
  for (int done = 1; done <= chunks; ++done) {
    const std::span<int32_t> chunk = std::span(ids).subspan((done - 1) * context, context);
    if (bos) chunk[0] = *bos;
    score_chunk(*this, options.against, chunk, tally);
    result = tally.result(done, options.against != nullptr);
    if (options.on_chunk) options.on_chunk(done, chunks, result.perplexity);
  }
  return result;
}

}  // namespace isotone
