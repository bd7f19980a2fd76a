#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/output.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

void show_progress(int done, int total, double perplexity) {
  if (!is_terminal(StandardStream::error)) return;
  note(done == total ? "\r\x1b[K" : fmt::format("\rchunk {} of {}: {:.4f}\x1b[K", done, total, perplexity));
}

}  // namespace

void perplexity_command(const Arguments& arguments) {
  PerplexityOptions options{.chunks = arguments.count("--chunks", 0), .on_chunk = show_progress};
  options.context = arguments.count("--context", options.context);
  const std::string text = read_saved_text(arguments.text("FILE"));
  LoadOptions load = load_options(arguments);
  const Model model(arguments.text("MODEL"), load);
  if (!arguments.has("--context")) options.context = std::min(options.context, model.info().context);

  std::optional<Model> against;
  if (arguments.has("--against")) {
    load.settings.push_back({"adapters", "[]", "--against"});
    // The reference keeps its stored types, so a model can be compared with itself unquantised.
    const std::string type = arguments.text("--quantize");
    if (type != "f32" && type != "F32") load.settings.push_back({"engine.quantize", "null", "--against"});
    // Likewise with its keys and values as floats.
    if (arguments.has("--kv") && arguments.text("--kv") != "f32") {
      load.settings.push_back({"kvcache.kvDtype", "f16", "--against"});
      load.settings.push_back({"kvcache.tiering.mode", "off", "--against"});
    }
    options.against = &against.emplace(arguments.text("--against"), load);
  }
  const Perplexity result = model.perplexity(text, options);
  if (arguments.has("--json")) return print(perplexity_json(result, options.context, against.has_value()));
  print(fmt::format("perplexity {:.4f} +/- {:.4f} over {} tokens, in {} chunks of {}\n", result.perplexity,
                    result.standard_error, result.tokens, result.chunks, options.context));
  if (!against) return;
  print(fmt::format("against {:.4f}: KL divergence {:.6f}, the same top token at {:.2f}% of positions\n",
                    result.against_perplexity, result.kl_divergence, 100 * result.same_top_token));
}

}  // namespace isotone::cli
