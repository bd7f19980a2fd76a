// Completion scripts for three shells, from the table of commands.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/output.h"

namespace isotone::cli {
namespace {

// The names of the cached models, one on a line.
constexpr std::string_view kCachedNames = "isotone list 2>/dev/null | cut -d' ' -f1";

std::string flag_names(const Command& command) {
  std::string names = "--help";
  for (const Flag& flag : command.flags) {
    if (flag.name.starts_with('-')) names += fmt::format(" {}", flag.name);
  }
  return names;
}

// With a backslash before each of the `special` characters.
std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

std::string fish_quoted(std::string_view text) { return "'" + escaped(text, "\\'") + "'"; }

std::string zsh_quoted(std::string_view text) {
  std::string result = "'";
  for (const char c : text) result += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return result + "'";
}

// The words for a command's first argument, or nothing if that is a model.
std::string_view first_choices(const Command& command) {
  return command.flags.front().name.starts_with('-') ? "" : command.flags.front().choices;
}

std::string bash_script(const std::vector<Command>& commands) {
  std::string names = "--help --version";
  std::string cases;
  std::string values;
  for (const Command& command : commands) {
    names += fmt::format(" {}", command.name);
    cases += fmt::format("    {}) words='{}' ;;\n", command.name, flag_names(command));
    for (const Flag& flag : command.flags) {
      if (flag.choices.empty()) continue;
      values += fmt::format("    '{} {}') values='{}' ;;\n", command.name,
                            flag.name.starts_with('-') ? flag.name : command.name, flag.choices);
    }
  }
  return fmt::format(R"script(_isotone() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words= values=
  case ${{COMP_WORDS[1]}} in
{}  esac
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}  esac
  if ((COMP_CWORD == 1)); then
    words='{}'
  elif [[ $word != -* ]]; then
    words=$values
    [[ -z $values ]] && ((COMP_CWORD == 2)) && words=$({})
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _isotone isotone
)script",
                     cases, values, names, kCachedNames);
}

std::string zsh_flag(const Flag& flag) {
  const std::string values = flag.choices.empty() ? "_files" : fmt::format("({})", flag.choices);
  if (!flag.name.starts_with('-')) return fmt::format("1:value:{}", values);
  return fmt::format("{}{}[{}]{}", flag.list ? "*" : "", flag.name, escaped(flag.help, "\\[]"),
                     flag.value.empty() ? "" : ":value:" + values);
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string summaries;
  std::string cases;
  for (const Command& command : commands) {
    summaries += "\n    " + zsh_quoted(fmt::format("{}:{}", command.name, command.summary));
    cases += fmt::format("  {}) _arguments", command.name);
    for (const Flag& flag : command.flags) {
      if (flag.name.starts_with('-') || !flag.choices.empty())
        cases += " \\\n    " + zsh_quoted(zsh_flag(flag));
    }
    cases += " \\\n    '*: :{compadd -a models; _files}' ;;\n";
  }
  return fmt::format(R"script(#compdef isotone
if ((CURRENT == 2)); then
  local -a subcommands=({})
  _describe command subcommands
  return
fi
local -a models=(${{(f)"$({})"}})
shift words
((CURRENT--))
case $words[1] in
{}esac
)script",
                     summaries, kCachedNames, cases);
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += fmt::format("complete -c isotone -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          fish_quoted(command.summary));
    // Not any word of the line, since `list` is also an action of `adapter`.
    const std::string start = fmt::format("complete -c isotone -n '__isotone_command_is {}'", command.name);
    const std::string_view first = first_choices(command);
    script += first.empty()
                  ? fmt::format("{} -a \"({})\"\n", start, kCachedNames)
                  : fmt::format("{} -n 'test (count (commandline -opc)) = 2' -f -a '{}'\n", start, first);
    for (const Flag& flag : command.flags) {
      if (!flag.name.starts_with('-')) continue;
      const bool is_long = flag.name.starts_with("--");
      const std::string values = flag.choices.empty() ? " -r" : fmt::format(" -x -a '{}'", flag.choices);
      script +=
          fmt::format("{} -{} {}{} -d {}\n", start, is_long ? 'l' : 's', flag.name.substr(is_long ? 2 : 1),
                      flag.value.empty() ? "" : values, fish_quoted(flag.help));
    }
  }
  return "function __isotone_command_is\n  set -l words (commandline -opc)\n  test \"$words[2]\" = "
         "$argv[1]\nend\n" +
         script;
}

}  // namespace

void completions_command(const Arguments& arguments) {
  const std::string shell = arguments.text("SHELL");
  if (shell == "bash") return print(bash_script(all_commands()));
  if (shell == "zsh") return print(zsh_script(all_commands()));
  if (shell == "fish") return print(fish_script(all_commands()));
  wrong_usage(fmt::format("the shell must be bash, zsh or fish, not {:?}", shell));
}

}  // namespace isotone::cli
