#include "engine/draft/drafters.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "engine/load/device.h"
#include "formats/checkpoint.h"

namespace isotone {
namespace {

// The positions that a drafter's sequences share. A longer text gets look-up alone.
constexpr int kMostPositions = 1 << 15;
// Everyone waits while a drafter reads so many tokens of a prompt.
constexpr int kCpuChunk = 256;
// Models of one family differ in how far they pad their vocabularies.
constexpr int kMostExtraTokens = 512;

bool speculates(const Settings& settings) {
  return settings.speculate && settings.draft != "none" && settings.draft_tokens > 0;
}

// A drafter's arithmetic decides no token, so it needs few of the model's settings.
Settings own_settings(const Settings& settings, const std::string& device) {
  return {.device = device,
          .threads = settings.threads,
          .chunk = is_gpu(device) ? settings.chunk : kCpuChunk,
          .quantize = settings.quantize,
          .disable_command_batching = settings.disable_command_batching};
}

// Empty if they give every text the same ids.
std::string find_difference(const Tokenizer& own, const Tokenizer& other) {
  if (std::abs(own.size() - other.size()) > kMostExtraTokens)
    return fmt::format("it has {} tokens, not {}", other.size(), own.size());
  for (int32_t id = 0; id < std::min(own.size(), other.size()); ++id) {
    if (own.bytes(id) == other.bytes(id) || (own.is_special(id) && other.is_special(id))) continue;
    return fmt::format("its token {} is \"{}\", not \"{}\"", id, printable(other.decode({&id, 1})),
                       printable(own.decode({&id, 1})));
  }
  return {};
}

void check_tokenizer(const Checkpoint& checkpoint, const LoadedModel& model,
                     const Checkpoint& draft_checkpoint, const LoadedModel& draft, const std::string& name) {
  const std::optional<Tokenizer> own = load_text(checkpoint, {}).tokenizer;
  const std::optional<Tokenizer> other = load_text(draft_checkpoint, {}).tokenizer;
  std::string difference;
  if (own && other) {
    difference = find_difference(*own, *other);
  } else if (draft.vocabulary != model.vocabulary) {
    difference = fmt::format("it has {} tokens, not {}", draft.vocabulary, model.vocabulary);
  }
  if (difference.empty()) return;
  fail(
      "{}: this draft model has a different tokenizer from the model's: {}; use a smaller model of the same "
      "family, or --draft lookup",
      name, difference);
}

}  // namespace

Tenant DraftSource::tenant(const Settings& settings, int multiprocessors) const {
  return draft_tenant(model.program, own_settings(settings, multiprocessors > 0 ? "cuda" : "cpu"),
                      multiprocessors);
}

std::optional<DraftSource> open_draft(const Checkpoint& checkpoint, const LoadedModel& model,
                                      const Settings& settings, const LoadOptions& options) {
  if (settings.draft == "none" || settings.draft == "lookup") return std::nullopt;
  if (!speculates(settings)) {
    warnings_of(options)(fmt::format(
        "--draft {} has no effect, because {}", settings.draft,
        settings.speculate ? "speculative.numDraftTokens is 0" : "generation.useSpeculative is false"));
    return std::nullopt;
  }
  const ModelOptions wanted{.quantize = settings.quantize, .context = settings.context};
  if (settings.draft == "mtp") {
    PredictionLayer layer = load_prediction_layer(checkpoint, wanted);
    const ValueId hidden = hidden_value(model.program);
    if (hidden == kNone || model.program.values[hidden].rows != Rows::outputs ||
        model.program.values[hidden].width != layer.input.width()) {
      fail_usage("--draft mtp needs the model's final norm, which the settings remove; use --draft lookup");
    }
    return DraftSource{std::move(layer.model), std::move(layer.input)};
  }
  const std::shared_ptr<const Checkpoint> draft_checkpoint = open_checkpoint(settings.draft, options);
  LoadedModel draft = load_model(*draft_checkpoint, wanted);
  require_generation(draft, settings.draft);
  check_tokenizer(checkpoint, model, *draft_checkpoint, draft, settings.draft);
  return DraftSource{std::move(draft)};
}

DraftOptions load_draft(std::optional<DraftSource> source, const Runtime& target, const Settings& settings,
                        const Warn& warn) {
  DraftOptions options{.most_tokens = speculates(settings) ? settings.draft_tokens : 0,
                       .adapts = settings.adapt_drafts};
  if (!source) return options;
  const int context = std::min({target.info.context, source->model.context_length, kMostPositions});
  Runtime runtime = make_runtime(std::move(source->model), {.context = context, .counted = true},
                                 own_settings(settings, target.info.device), warn);
  options.drafter =
      source->input ? make_layer_drafter(std::move(runtime), target.token_limit, std::move(*source->input))
                    : make_model_drafter(std::move(runtime), target.token_limit);
  return options;
}

}  // namespace isotone
