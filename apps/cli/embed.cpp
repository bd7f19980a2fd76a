// The commands that read one text a line: embed and rerank.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_output.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "isotone/embedder.h"
#include "isotone/plan.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

// Of the memory budget, for the input. Its copies and its tokens take many times its size.
constexpr int64_t kInputReserve = 16 << 20;
constexpr int64_t kInputGrowth = 16;

std::string read_input() {
  const std::optional<int64_t> spare = spare_memory();
  if (!spare) return read_text("-");
  try {
    return read_text("-", std::min<size_t>(*spare / kInputGrowth, kMaxInputBytes));
  } catch (const Error& error) {
    throw Error(
        fmt::format("{}; under --memory, a longer input needs a larger engine.memoryReserve", error.what()));
  }
}

// The lines of standard input that are not blank.
std::vector<std::string> read_texts() {
  if (is_terminal(StandardStream::input)) note("reading one text a line; end with Ctrl-D\n");
  const std::string input = read_input();
  std::vector<std::string> texts;
  size_t lines = 0;
  size_t skipped = 0;  // before the last text, where they shift the results against the lines
  for (std::string_view rest = input; !rest.empty(); ++lines) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    skipped = lines - texts.size();
    texts.emplace_back(line);
  }
  if (skipped > 0) {
    note(fmt::format("warning: blank lines are skipped, so {} lines give {} results\n",
                     texts.size() + skipped, texts.size()));
  }
  return texts;
}

EmbedOptions embed_options(const Arguments& arguments) {
  EmbedOptions options{.truncate = arguments.has("--truncate")};
  if (arguments.has("--prompt")) options.prompt_name = arguments.text("--prompt");
  return options;
}

}  // namespace

void embed_command(const Arguments& arguments) {
  const Embedder embedder(arguments.text("MODEL"), with_reserve(load_options(arguments), kInputReserve));
  EmbedOptions options = embed_options(arguments);
  options.on_embedding = [](std::span<const float> embedding) {
    print(fmt::format("[{}]\n", fmt::join(embedding, ", ")));
  };
  embedder.embed(read_texts(), options);
}

void rerank_command(const Arguments& arguments) {
  const Embedder embedder(arguments.text("MODEL"), with_reserve(load_options(arguments), kInputReserve));
  const std::vector<std::string> documents = read_texts();
  const std::vector<float> scores =
      embedder.score(arguments.text("QUERY"), documents, embed_options(arguments));
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  for (const size_t index : order) {
    print(arguments.has("--json") ? fmt::format("{{\"index\": {}, \"score\": {}, \"document\": {}}}\n", index,
                                                scores[index], json_text(documents[index]))
                                  : fmt::format("{}\t{}\n", scores[index], documents[index]));
  }
}

}  // namespace isotone::cli
