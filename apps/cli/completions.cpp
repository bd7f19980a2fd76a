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

// For single quotes, and without the characters that zsh and fish give a meaning there.
std::string plain_help(std::string_view help) {
  std::string text;
  for (const char c : help) {
    if (std::string_view("'[]\\`$").find(c) == std::string_view::npos) text += c;
  }
  return text;
}

std::string bash_script(const std::vector<Command>& commands) {
  std::string names = "--help --version";
  std::string cases;
  for (const Command& command : commands) {
    names += fmt::format(" {}", command.name);
    cases += fmt::format("    {}) words='{}' ;;\n", command.name, flag_names(command));
  }
  return fmt::format(R"script(_isotone() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  case ${{COMP_WORDS[1]}} in
{}  esac
  if ((COMP_CWORD == 1)); then
    words='{}'
  elif [[ $word != -* ]]; then
    words=
    ((COMP_CWORD == 2)) && words=$({})
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _isotone isotone
)script",
                     cases, names, kCachedNames);
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string summaries;
  std::string cases;
  for (const Command& command : commands) {
    summaries += fmt::format("\n    '{}:{}'", command.name, plain_help(command.summary));
    cases += fmt::format("  {}) _arguments", command.name);
    for (const Flag& flag : command.flags) {
      if (!flag.name.starts_with('-')) continue;
      cases += fmt::format(" \\\n    '{}{}[{}]{}'", flag.list ? "*" : "", flag.name, plain_help(flag.help),
                           flag.value.empty() ? "" : ":value:_files");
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
  std::string script =
      fmt::format("complete -c isotone -n 'not __fish_use_subcommand' -a \"({})\"\n", kCachedNames);
  for (const Command& command : commands) {
    script += fmt::format("complete -c isotone -f -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
                          plain_help(command.summary));
    for (const Flag& flag : command.flags) {
      if (!flag.name.starts_with('-')) continue;
      const bool is_long = flag.name.starts_with("--");
      script += fmt::format("complete -c isotone -n '__fish_seen_subcommand_from {}' -{} {}{} -d '{}'\n",
                            command.name, is_long ? 'l' : 's', flag.name.substr(is_long ? 2 : 1),
                            flag.value.empty() ? "" : " -r", plain_help(flag.help));
    }
  }
  return script;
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
