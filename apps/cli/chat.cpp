#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/line_reader.h"
#include "cli/load_options.h"
#include "cli/output.h"
#include "cli/reply_printer.h"
#include "cli/report.h"
#include "system/signals.h"

namespace isotone::cli {
namespace {

// Leaves `messages` as it was if the reply fails.
void take_turn(const Model& model, std::vector<Message>& messages, const std::string& line,
               const std::string& schema, const Arguments& arguments) {
  std::vector<Message> longer = messages;
  longer.push_back({.role = "user", .content = line});
  ReplyPrinter printer;
  const Reply reply = model.chat(longer, {.schema = schema,
                                          .reasoning = reasoning_flag(arguments),
                                          .on_delta = std::ref(printer),
                                          .cancelled = take_interrupt});
  printer.finish();
  print("\n");
  note(stats_text(reply));
  warn_of_full_context(reply, model.info().context);
  if (!schema.empty()) warn_of_unfinished_json(reply);
  report_profile(reply.profile, arguments);
  if (reply.ids.empty()) return;
  longer.push_back({.role = "assistant", .content = reply.text, .reasoning = reply.reasoning});
  messages = std::move(longer);
}

}  // namespace

void chat_command(const Arguments& arguments) {
  reasoning_flag(arguments);  // a wrong value is refused before the model loads
  const std::string schema = read_schema(arguments);
  const Model model(arguments.text("MODEL"), load_options(arguments));
  std::vector<Message> opening;
  if (arguments.has("--system")) opening.push_back({.role = "system", .content = arguments.text("--system")});
  // A model that cannot chat says so before anything is typed.
  if (!model.info().has_tokenizer) model.tokenize("");
  if (!model.info().chat) model.chat(opening, {.max_tokens = 0});
  if (!schema.empty()) model.complete("a", {.max_tokens = 0, .schema = schema});  // so does a bad schema

  LineReader reader;
  catch_interrupts();
  if (reader.interactive()) note("Ctrl-C stops a reply, /clear starts afresh, and Ctrl-D or /exit leaves.\n");
  std::vector<Message> messages = opening;
  while (const std::optional<std::string> line = reader.next()) {
    const std::string trimmed = line->substr(0, line->find_last_not_of(" \t\r") + 1);
    if (trimmed == "/exit") return;
    if (trimmed == "/clear") {
      messages = opening;
    } else if (!trimmed.empty()) {
      try {
        take_turn(model, messages, *line, schema, arguments);
      } catch (const Error& error) {
        if (!reader.interactive()) throw;
        note(fmt::format("error: {}\n", error.what()));
      }
    }
  }
}

}  // namespace isotone::cli
