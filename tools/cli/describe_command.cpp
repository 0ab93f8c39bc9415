#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "experiments/config/reference.h"
#include "sim/io/strings.h"
#include "tools/cli/commands.h"

namespace starling {
namespace {

constexpr std::size_t kWidth = 100;

/// Breaks `words` into lines. The first begins with `lead`, and the others line up under it.
std::string wrapped(std::string lead, const std::string& words) {
  const std::string indent(lead.size(), ' ');
  std::string out;
  std::string line = std::move(lead);
  for (const std::string& word : split(words, ' ')) {
    if (line.size() > indent.size() && line.size() + word.size() >= kWidth) {
      out += line + '\n';
      line = indent;
    }
    line += (line.size() > indent.size() ? " " : "") + word;
  }
  return out + line + '\n';
}

std::string parameter_text(const Parameter& parameter) {
  std::string heading = "  " + parameter.name;
  if (parameter.fallback == kRequired) {
    heading += " (required)";
  } else if (!parameter.fallback.empty()) {
    heading += text(" (default: {})", parameter.fallback);
  }
  const std::string takes =
      parameter.type == Type::kStructure ? "" : text(" Takes {}.", accepted_values(parameter));
  return heading + '\n' + wrapped("      ", parameter.help + takes);
}

std::string page(const Description& description, const std::string& kind,
                 const Schema& parameters) {
  std::string out = text("{} ({})\n", description.name, kind);
  if (!description.summary.empty()) out += '\n' + wrapped("", description.summary);

  if (!parameters.empty()) out += "\nParameters:\n";
  for (const Parameter& parameter : parameters) out += parameter_text(parameter);
  if (!description.source.empty()) out += '\n' + wrapped("Source: ", description.source);
  return out;
}

}  // namespace

int list_command(const std::string& kind, const Catalog& catalog) {
  std::vector<std::string> kinds;
  for (const auto& [word, names] : catalog.kinds()) {
    kinds.push_back(word);
    if (word != kind) continue;
    std::size_t widest = 0;
    for (const Description& entry : names->descriptions())
      widest = std::max(widest, entry.name.size());
    for (const Description& entry : names->descriptions()) {
      const std::string lead = entry.name + std::string(widest + 2 - entry.name.size(), ' ');
      std::cout << (isatty(STDOUT_FILENO) != 0 ? wrapped(lead, entry.summary) : entry.name + '\n');
    }
    return kExitDone;
  }
  throw InputError(text("cannot list {}; {}", quote(kind), suggest(kind, kinds)));
}

int describe_command(const std::string& name, const Catalog& catalog) {
  std::vector<std::string> pages;
  std::vector<std::string> known;
  for (const auto& [word, names] : catalog.kinds()) {
    for (const Description& entry : names->descriptions()) known.push_back(entry.name);
    if (const Description* found = names->find(name)) {
      pages.push_back(page(*found, names->kind(), names->parameters_of(*found)));
    }
  }
  for (const Description& section : config_sections()) {
    known.push_back(section.name);
    if (section.name == slug(name))
      pages.push_back(page(section, "config keys", section.parameters));
  }
  if (pages.empty())
    throw InputError(text("nothing is called {}; {}", quote(name), suggest(name, known)));
  std::cout << joined(pages, "\n");
  return kExitDone;
}

}  // namespace starling
