#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_output.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "cli/reply_printer.h"
#include "cli/report.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

std::string read_prompt(const Arguments& arguments) {
  if (arguments.has("PROMPT")) return arguments.text("PROMPT");
  if (is_terminal(StandardStream::input)) note("Type the prompt, then Ctrl-D on a line of its own.\n");
  return read_text("-");
}

Reply answer(const Model& model, std::string prompt, const Arguments& arguments,
             const GenerateOptions& options) {
  const bool system = arguments.has("--system");
  if (arguments.has("--raw") || !(model.info().chat || system)) return model.complete(prompt, options);
  // The newline that ends a file or an echo is no part of the message.
  if (!arguments.has("PROMPT")) prompt.resize(prompt.find_last_not_of('\n') + 1);
  std::vector<Message> messages;
  if (system) messages.push_back({.role = "system", .content = arguments.text("--system")});
  messages.push_back({.role = "user", .content = std::move(prompt)});
  return model.chat(messages, options);
}

}  // namespace

void run_command(const Arguments& arguments) {
  arguments.forbid_both("PROMPT", "--ids");
  arguments.forbid_both("--system", "--ids");
  arguments.forbid_both("--system", "--raw");
  const bool json = arguments.has("--json");
  GenerateOptions options{.logprobs = json, .top = arguments.count("--top", 0)};
  options.reasoning = reasoning_flag(arguments);
  ReplyPrinter printer;
  if (!json) options.on_delta = std::ref(printer);
  const std::vector<int32_t> ids = parse_ids(arguments.text("--ids"), "--ids");
  options.schema = read_schema(arguments);

  const Model model(arguments.text("MODEL"), load_options(arguments));
  const Reply reply = arguments.has("--ids") ? model.complete(ids, options)
                                             : answer(model, read_prompt(arguments), arguments, options);
  if (json) {
    print(reply_json(reply));
  } else {
    printer.finish();
    if (!model.info().has_tokenizer) print(fmt::format("{}", fmt::join(reply.ids, ",")));
    print("\n");
    note(diagnostics_text(reply));
    note(stats_text(reply));
  }
  warn_of_full_context(reply, model.info().context);
  if (!options.schema.empty()) warn_of_unfinished_json(reply);
  report_profile(reply.profile, arguments);
}

}  // namespace isotone::cli
