#include "tools/cli/commands.h"

#include "experiments/config/reference.h"
#include "sim/io/strings.h"

namespace starling {

std::string completion_script(const std::string& shell,
                              const std::map<std::string, std::vector<std::string>>& flags,
                              const Catalog& catalog) {
  std::map<std::string, std::vector<std::string>> words{{"completion", {"bash", "zsh"}},
                                                        {"init", kinds_of_study()}};
  for (const auto& [kind, names] : catalog.kinds()) {
    words["list"].push_back(kind);
    for (const Description& entry : names->descriptions())
      words["describe"].push_back(slug(entry.name));
  }
  for (const Description& section : config_sections()) words["describe"].push_back(section.name);

  std::vector<std::string> commands;
  std::string cases;
  for (const auto& [command, own] : flags) {
    commands.push_back(command);
    cases += text("    {}) flags='{}' words='{}' ;;\n", command, joined(own, " "),
                  joined(words[command], " "));
  }
  return text(R"sh({}_starling() {{
  local flags='' words='' word=${{COMP_WORDS[COMP_CWORD]}}
  case ${{COMP_WORDS[1]}} in
{}  esac
  ((COMP_CWORD == 1)) && flags='--help --version' words='{}'
  [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == --device ]] && words='auto cpu cuda'
  [[ $word == -* ]] && words=$flags
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _starling starling tools/starling
)sh",
              shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "", cases,
              joined(commands, " "));
}

}  // namespace starling
