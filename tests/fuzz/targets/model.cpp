// A bundle of a model's files, in any format, is loaded and run: as an Embedder if it has a file "embedder".
#include "fuzz/targets/bundle.h"
#include "fuzz/targets/targets.h"
#include "isotone/embedder.h"
#include "system/temporary_folder.h"
#include "text/jinja/budget.h"

namespace isotone::fuzz {
namespace {

void generate(const Model& model) {
  const std::vector<int32_t> ids{0, 1, 0};
  model.complete(ids, {.max_tokens = 2, .seed = 1});
  if (!model.info().has_tokenizer) return;
  model.detokenize(model.tokenize_prompt("The café\n"));
  if (model.info().chat) model.tokenize_chat({{"user", "Hello."}});
}

}  // namespace

void run_model(std::string_view input) {
  const jinja::Budget brief({.steps = 100'000, .bytes = 4 << 20});
  const TemporaryFolder folder;
  const Files files = unbundle(input);
  write_files(files, folder.path());
  // The reference backend's reads are all checked by the sanitizer, and the kernels' are not.
  const LoadOptions options{.settings = {{"engine.threads", "1"},
                                         {"engine.device", input.size() % 4 == 0 ? "reference" : "cpu"},
                                         {"engine.chunk", "16"},
                                         {"engine.maxSequences", "1"}}};
  if (!files.contains("embedder")) return generate(Model(folder.path(), options));
  const std::vector<std::string> texts{"a"};
  const bool ranks = kind_of_model(folder.path(), options) == ModelKind::cross_encoder;
  const Embedder embedder(folder.path(), options);
  if (ranks) {
    embedder.score("b", texts);
  } else {
    embedder.embed(texts);
  }
}

}  // namespace isotone::fuzz
