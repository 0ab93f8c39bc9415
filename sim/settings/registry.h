// Public API.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/settings/settings.h"

namespace starling {

/// Something that a config chooses by name.
struct Description {
  std::string name;
  std::string summary;
  std::string source;  ///< The paper it comes from, if any.
  Schema parameters;
};

/// The names of one kind of thing. A name matches in any letter case and in its slug form.
class Names {
 public:
  /// `kind` is singular, for errors. `name_key` holds the name in a config map, where the `shared`
  /// parameters may also stand, whatever the name.
  explicit Names(std::string kind, std::string name_key = "name", Schema shared = {});

  const std::string& kind() const { return kind_; }
  const std::string& name_key() const { return name_key_; }

  const std::deque<Description>& descriptions() const { return descriptions_; }
  const Description* find(std::string_view name) const;
  /// Its own and the shared ones, of which it may declare its own versions.
  Schema parameters_of(const Description& description) const {
    return description.parameters + shared_ + description.parameters;
  }
  void add_shared(const Schema& more) { shared_ = shared_ + more; }

  /// Takes the names so far as built in. One of them that is added again is replaced, with a
  /// warning, so that a release cannot take a name away from a plug-in.
  void mark_as_built_in() { added_.clear(); }
  /// Those added since then, in order and in slug form.
  const std::vector<std::string>& added_names() const { return added_; }

 protected:
  /// Returns its place, which is a new one unless it replaces a built-in name.
  std::size_t add_description(Description description);
  /// Reads a bare name, or a map of the name and its parameters.
  std::pair<std::size_t, Settings> read(const Node& node, const std::string& path) const;

 private:
  std::string kind_;
  std::string name_key_;
  Schema shared_;
  std::deque<Description> descriptions_;
  std::vector<std::string> added_;
};

/// A config's choice from a registry, which must outlive it.
template <class Maker>
struct Chosen {
  const Description* description = nullptr;
  const Maker* maker = nullptr;
  Settings settings;

  const std::string& name() const { return description->name; }
};

/// A name-keyed factory. Entries are added explicitly: self-registering objects vanish from static
/// libraries.
template <class Maker>
class Registry : public Names {
 public:
  using Names::Names;

  void add(Description description, Maker maker) {
    const std::size_t place = add_description(std::move(description));
    if (place < makers_.size()) {
      makers_[place] = std::move(maker);
    } else {
      makers_.push_back(std::move(maker));
    }
  }

  Chosen<Maker> choose(const Node& node, const std::string& path) const {
    auto [index, settings] = read(node, path);
    return {&descriptions()[index], &makers_[index], std::move(settings)};
  }

 private:
  std::deque<Maker> makers_;
};

template <class Maker>
Registry<Maker> as_built_in(Registry<Maker> registry) {
  registry.mark_as_built_in();
  return registry;
}

}  // namespace starling
