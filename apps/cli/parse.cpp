// The only file that includes CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "cli/arguments.h"
#include "cli/output.h"

namespace isotone::cli {
namespace {

constexpr size_t kHelpColumn = 30;

void add_flag(CLI::App& app, const Flag& flag) {
  const std::string name(flag.name);
  const bool positional = !name.starts_with('-');
  CLI::Option* option = flag.value.empty() && !positional ? app.add_flag(name) : app.add_option(name);
  option->description(std::string(flag.help))->required(flag.required);
  if (positional) return;
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (!flag.value.empty()) option->type_name(std::string(flag.value));
  if (flag.value.starts_with('[')) option->expected(0, 1);
}

// CLI11 lists stray words backwards.
std::string explain(const CLI::ParseError& error, const CLI::App& app) {
  std::vector<std::string> stray = app.remaining(true);
  std::erase(stray, "--");
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr || stray.empty()) return error.what();
  if (stray[0].starts_with('-')) return "there is no flag " + stray[0];
  if (app.get_subcommands().empty()) return "there is no command \"" + stray[0] + "\"";
  return "\"" + stray[0] + "\" is one argument too many (a text of several words needs quotes)";
}

}  // namespace

std::optional<Arguments> parse(std::span<const Command> commands, int count, const char* const* words) {
  CLI::App app("Runs language models, with the same bits every time.", "isotone");
  app.set_version_flag("--version", "isotone " ISOTONE_VERSION);
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* part = app.add_subcommand(std::string(command.name), std::string(command.summary));
    part->group("Commands")->footer("Example:\n  " + std::string(command.example));
    for (const Flag& flag : command.flags) add_flag(*part, flag);
  }
  app.footer("Example:\n  " + std::string(commands.front().example));

  try {
    app.parse(count, words);
  } catch (const CLI::CallForVersion& version) {
    print(std::string(version.what()) + "\n");
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen[0]->get_name() + " ";
    wrong_usage(explain(error, app) + "; see `isotone " + command + "--help`");
  }

  for (const Command& command : commands) {
    const CLI::App* part = app.get_subcommand(std::string(command.name));
    if (!part->parsed()) continue;
    Arguments arguments{.command = &command};
    for (const Flag& flag : command.flags) {
      const CLI::Option* option = part->get_option(std::string(flag.name));
      if (option->count() > 0) arguments.given[flag.name] = option->results();
    }
    return arguments;
  }
  note(app.help());
  wrong_usage("a command is needed");
}

}  // namespace isotone::cli
