#include "sim/settings/node.h"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/io/strings.h"

namespace starling {
namespace {

bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

/// Whether every YAML reader takes these characters, unquoted, as this very string.
bool is_plain_word(const std::string& word) {
  constexpr std::array kSpecial{"true", "false", "yes", "no", "on", "off", "y", "n", "null"};
  const auto harmless = [](char letter) {
    return is_letter(letter) ||
           std::string_view("0123456789_./-").find(letter) != std::string::npos;
  };
  if (word.empty() || !std::ranges::all_of(word, harmless)) return false;
  if (std::ranges::find(kSpecial, lower_case(word)) != kSpecial.end()) return false;
  if (is_letter(word.front()) || word.front() == '/') return true;
  const bool starts_with_digit = word.front() >= '0' && word.front() <= '9';
  return starts_with_digit && is_letter(word.back()) && !word.starts_with("0x");
}

std::string string_yaml(const std::string& string) {
  if (is_plain_word(string)) return string;
  std::string quoted = "\"";
  for (const unsigned char letter : string) {
    if (letter < ' ' || letter == 0x7f) {
      quoted += text("\\x{:02x}", unsigned{letter});
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += static_cast<char>(letter);
  }
  return quoted + '"';
}

std::string scalar_yaml(const Node& node) {
  if (node.is_string) return string_yaml(node.text);
  if (node.is("true") || node.is("false")) return node.text;
  if (const auto whole = parse_integer(node.text)) return std::to_string(*whole);
  const auto number = parse_number(node.text);
  if (!number) return string_yaml(node.text);
  // YAML 1.1 takes 1e-07 for a string unless it has a point.
  std::string digits = text("{}", static_cast<double>(*number));
  const std::size_t exponent = digits.find('e');
  if (exponent != std::string::npos && digits.find('.') == std::string::npos) {
    digits.insert(exponent, ".0");
  }
  return digits;
}

void write_block(const Node& map, const std::string& indent, std::string& out) {
  for (const Node& item : map.items) {
    out += indent + string_yaml(item.key) + ":";
    if (item.is_map() && !item.items.empty()) {
      out += '\n';
      write_block(item, indent + "  ", out);
    } else if (item.is_list() && std::ranges::any_of(item.items, &Node::is_map)) {
      out += '\n';
      for (const Node& entry : item.items) out += indent + "  - " + to_flow_yaml(entry) + '\n';
    } else {
      out += ' ' + to_flow_yaml(item) + '\n';
    }
  }
}

}  // namespace

Node Node::scalar(std::string text, Location where) {
  return {.kind = Kind::kScalar, .text = std::move(text), .where = std::move(where)};
}

Node Node::string(std::string text, Location where) {
  Node node = scalar(std::move(text), std::move(where));
  node.is_string = true;
  return node;
}

Node Node::list(std::vector<Node> items, Location where) {
  return {.kind = Kind::kList, .items = std::move(items), .where = std::move(where)};
}

Node Node::map(Location where) { return {.kind = Kind::kMap, .where = std::move(where)}; }

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Node::key);
  return is_map() && found != items.end() ? &*found : nullptr;
}

Node* Node::find(std::string_view name) {
  const auto found = std::ranges::find(items, name, &Node::key);
  return is_map() && found != items.end() ? &*found : nullptr;
}

Node& Node::set(std::string name, Node value) {
  Node* place = find(name);
  if (place == nullptr) place = &items.emplace_back();
  *place = std::move(value);
  place->key = std::move(name);
  return *place;
}

void Node::erase(std::string_view name) {
  std::erase_if(items, [&](const Node& item) { return item.key == name; });
}

std::string to_flow_yaml(const Node& node) {
  if (node.is_null()) return "null";
  if (node.is_scalar()) return scalar_yaml(node);
  std::vector<std::string> pieces;
  pieces.reserve(node.items.size());
  for (const Node& item : node.items) {
    pieces.push_back((node.is_map() ? string_yaml(item.key) + ": " : "") + to_flow_yaml(item));
  }
  return node.is_map() ? "{" + joined(pieces) + "}" : "[" + joined(pieces) + "]";
}

std::string to_yaml(const Node& node) {
  if (!node.is_map()) return to_flow_yaml(node) + '\n';
  std::string out;
  write_block(node, "", out);
  return out;
}

}  // namespace starling
