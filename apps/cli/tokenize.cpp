#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "system/streams.h"

namespace isotone::cli {

void tokenize_command(const Arguments& arguments) {
  arguments.forbid_both("--decode", "--chat");
  LoadOptions options = load_options(arguments);
  options.weights = false;
  const Model model(arguments.text("MODEL"), options);
  if (!arguments.has("--decode") && !arguments.has("--chat")) {
    // Every byte counts here, a byte-order mark and a carriage return too.
    print(fmt::format("[{}]\n", fmt::join(model.tokenize(read_standard_input()), ", ")));
    return;
  }
  const std::string input = read_saved_text("-");
  const std::string text = arguments.has("--chat") ? model.render_chat(input)
                                                   : model.detokenize(parse_ids(input, "standard input"));
  print(text);
  if (is_terminal(StandardStream::output) && !text.ends_with('\n')) print("\n");
}

}  // namespace isotone::cli
