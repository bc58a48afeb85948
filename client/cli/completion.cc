#include "client/cli/completion.h"

#include "absl/strings/str_join.h"
#include "common/status.h"

namespace ferry::cli {
namespace {

// Where nothing matches, the shell offers files.
constexpr char kBash[] = R"sh(_ferry() {
  local after= word commands flags current=${COMP_WORDS[COMP_CWORD]}
  _ferry_words
  for word in "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}"; do
    [[ " $commands " == *" $word "* ]] && after="$after $word" && _ferry_words
  done
  [[ $current == -* ]] && commands=$flags
  COMPREPLY=($(compgen -W "$commands" -- "$current"))
}
complete -o default -F _ferry ferry
)sh";

std::string ForBash(const std::vector<Completion>& completions) {
  std::string script = "_ferry_words() {\n  case $after in\n";
  for (const auto& [after, commands, flags] : completions) {
    script += absl::StrFormat("    '%s') commands='%s' flags='%s' ;;\n", after,
                              absl::StrJoin(commands, " "), absl::StrJoin(flags, " "));
  }
  return script + "  esac\n}\n" + kBash;
}

std::string ForFish(const std::vector<Completion>& completions) {
  std::string script;
  for (const auto& [after, commands, flags] : completions) {
    // The program's name and a group's are followed by a command at once.
    const std::string start = absl::StrFormat(
        R"sh(complete -c ferry -n 'string match -qr -- "^\S+%s%s" "$(commandline -opc | string join " ")"')sh",
        after, commands.empty() ? "( |\\$)" : "\\$");
    if (!commands.empty())
      script += absl::StrFormat("%s -f -a '%s'\n", start, absl::StrJoin(commands, " "));
    for (const std::string& flag : flags)
      script += absl::StrFormat("%s -l %s\n", start, flag.substr(2));
  }
  return script;
}

}  // namespace

std::string CompletionScript(const std::string& shell, const std::vector<Completion>& completions) {
  if (shell == "bash") return ForBash(completions);
  if (shell == "zsh") return "autoload -U bashcompinit && bashcompinit\n" + ForBash(completions);
  if (shell == "fish") return ForFish(completions);
  Fail("there are no completions for \"%s\"; use bash, zsh or fish", shell);
}

}  // namespace ferry::cli
