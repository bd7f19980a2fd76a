#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_output.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "isotone/plan.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

// For the text's tokens, twice over, and the lists that tokenizing grows.
constexpr int64_t kBytesPerCharacter = 16;

void show_progress(int done, int total, double perplexity) {
  if (!is_terminal(StandardStream::error)) return;
  note(done == total ? "\r\x1b[K" : fmt::format("\rchunk {} of {}: {:.4f}\x1b[K", done, total, perplexity));
}

// The model's smallest budget, whatever budget is set.
int64_t least_memory(const std::string& name, LoadOptions load) {
  load.on_warning = nullptr;
  load.settings.push_back({"engine.memory", "null"});
  return plan(name, load, {.speed = false}).host.least_bytes;
}

// The reference keeps its stored types, floats in its cache and no adapter, so that a model can be
// compared with itself.
LoadOptions reference_options(const Arguments& arguments, LoadOptions load) {
  load.settings.push_back({"adapters", "[]", "--against"});
  const std::string type = arguments.text("--quantize");
  if (type != "f32" && type != "F32") load.settings.push_back({"engine.quantize", "null", "--against"});
  if (arguments.has("--kv") && arguments.text("--kv") != "f32") {
    load.settings.push_back({"kvcache.kvDtype", "f16", "--against"});
    load.settings.push_back({"kvcache.tiering.mode", "off", "--against"});
  }
  return load;
}

}  // namespace

void perplexity_command(const Arguments& arguments) {
  PerplexityOptions options{.chunks = arguments.count("--chunks", 0), .on_chunk = show_progress};
  options.context = arguments.count("--context", options.context);
  const std::string text = read_text(arguments.text("FILE"));
  const LoadOptions load = load_options(arguments);
  const LoadOptions reference = reference_options(arguments, load);
  const int64_t for_tokens = kBytesPerCharacter * std::ssize(text);
  const int64_t for_reference =
      arguments.has("--against") ? least_memory(arguments.text("--against"), reference) : 0;
  const Model model(arguments.text("MODEL"), with_reserve(load, for_tokens + for_reference));
  if (!arguments.has("--context")) options.context = std::min(options.context, model.info().context);

  std::optional<Model> against;
  if (arguments.has("--against"))
    options.against = &against.emplace(arguments.text("--against"), with_reserve(reference, for_tokens));
  const Perplexity result = model.perplexity(text, options);
  if (arguments.has("--json")) return print(perplexity_json(result, options.context, against.has_value()));
  print(fmt::format("perplexity {:.4f} +/- {:.4f} over {} tokens, in {} chunks of {}\n", result.perplexity,
                    result.standard_error, result.tokens, result.chunks, options.context));
  if (!against) return;
  print(fmt::format("against {:.4f}: KL divergence {:.6f}, the same top token at {:.2f}% of positions\n",
                    result.against_perplexity, result.kl_divergence, 100 * result.same_top_token));
}

}  // namespace isotone::cli
