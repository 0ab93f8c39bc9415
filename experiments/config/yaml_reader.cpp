#include "experiments/config/yaml_reader.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "sim/io/decoding.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20U;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxWeight = 500'000;

/// About the memory that a tree takes, counted in nodes.
std::size_t weight_of(const Node& node) {
  std::size_t weight = 1 + ((node.text.size() + node.key.size()) / sizeof(Node));
  for (const Node& item : node.items) weight += weight_of(item);
  return weight;
}

std::size_t depth_of(const Node& node) {
  std::size_t deepest = 0;
  for (const Node& item : node.items) deepest = std::max(deepest, depth_of(item));
  return deepest + 1;
}

/// Builds Nodes from the parser's events, since yaml-cpp's own tree hides repeated keys.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(Location origin) : origin_(std::move(origin)) { root_.where = origin_; }

  Node take_root() { return std::move(root_); }

  Location place(const YAML::Mark& mark) const {
    return {origin_.source, origin_.line == 0 ? 0 : std::max(mark.line, 0) + 1};
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.where = place(mark)}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    add(tag == "?" ? Node::scalar(value, place(mark)) : Node::string(value, place(mark)), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw InputError(place(mark), "an alias is inside its own anchor");
    charge(weight_of(found->second), place(mark));
    check_depth(depth_of(found->second), mark);
    Node copy = found->second;
    copy.where = place(mark);
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::list({}, place(mark)), mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::map(place(mark)), mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<Node> key;
    std::map<std::string, int> key_lines;
    std::vector<Node> merged;
  };

  void check_tag(const YAML::Mark& mark, const std::string& tag) const {
    if (tag == "?" || tag == "!" || tag.starts_with("tag:yaml.org,2002:")) return;
    throw InputError(place(mark), "the YAML tag " + quote(tag) + " has no meaning here");
  }

  void check_depth(std::size_t more, const YAML::Mark& mark) const {
    if (open_.size() + more <= kMaxDepth) return;
    throw InputError(place(mark), text("nesting is past the limit of {} levels", kMaxDepth));
  }

  void charge(std::size_t weight, const Location& where) {
    weight_ += weight;
    if (weight_ <= kMaxWeight) return;
    throw InputError(where, text("with its aliases expanded, the config is past the limit of {} "
                                 "values",
                                 kMaxWeight));
  }

  void open(Node node, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(mark, tag);
    check_depth(1, mark);
    open_.push_back({.node = std::move(node), .anchor = anchor});
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    for (const Node& base : closed.merged) {
      if (!base.is_map()) throw InputError(base.where, "'<<' takes a map or a list of maps");
      for (const Node& item : base.items) {
        if (closed.key_lines.emplace(item.key, 0).second) closed.node.items.push_back(item);
      }
    }
    add(std::move(closed.node), closed.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    charge(anchor == YAML::NullAnchor ? 1 : weight_of(node), node.where);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (!open_.empty()) {
      add_to(open_.back(), std::move(node));
    } else if (root_.is_null()) {
      root_ = std::move(node);
    } else if (!node.is_null()) {
      throw InputError(node.where, "a second YAML document starts here; a config is one document");
    }
  }

  static void add_to(Open& parent, Node node) {
    if (parent.node.is_list()) {
      parent.node.items.push_back(std::move(node));
    } else if (parent.key) {
      node.key = parent.key->text;
      node.where = parent.key->where;
      parent.key.reset();
      if (node.key != "<<") {
        parent.node.items.push_back(std::move(node));
      } else {
        parent.merged = node.is_list() ? std::move(node.items) : std::vector{std::move(node)};
      }
    } else {
      if (!node.is_scalar()) throw InputError(node.where, "a key must be a plain name");
      const auto [first, is_new] = parent.key_lines.emplace(node.text, node.where.line);
      if (!is_new) {
        throw InputError(node.where, text("the key {} is given twice, on lines {} and {}",
                                          quote(node.text), first->second, node.where.line));
      }
      parent.key = std::move(node);
    }
  }

  Location origin_;
  Node root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t weight_ = 0;
};

/// What is probably behind a syntax error, from the look of its line.
std::string hint_for(const std::string& content, int line) {
  const std::vector<std::string> lines = split(content, '\n');
  for (int near = std::max(line - 1, 0); near <= line && near < std::ssize(lines); ++near) {
    const std::string& row = lines[near];
    if (row.find('\t') < row.find_first_not_of(" \t")) return "; indent with spaces, not tabs";
    if (row.find("\xC2\xA0") != std::string::npos) return "; it has a no-break space";
  }
  return "; check the indentation, brackets and quotes up to here";
}

}  // namespace

Node parse_yaml(const std::string& content, const Location& origin) {
  TreeBuilder builder(origin);
  try {
    std::istringstream stream(content);
    YAML::Parser parser(stream);
    // A stray comma makes yaml-cpp give empty documents for ever.
    constexpr int kMostDocuments = 8;
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == kMostDocuments) throw InputError(origin, "this is not valid YAML");
    }
  } catch (const YAML::Exception& error) {
    throw InputError(builder.place(error.mark),
                     "this is not valid YAML: " + error.msg + hint_for(content, error.mark.line));
  }
  return builder.take_root();
}

Node read_yaml_file(const std::string& path) {
  return parse_yaml(decode_text(read_bytes(path, kMaxFileBytes), path), {path, 1});
}

}  // namespace starling
