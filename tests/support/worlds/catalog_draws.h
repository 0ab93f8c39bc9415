#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/base/random.h"
#include "sim/settings/registry.h"

namespace starling {

/// Draws config text for what a registry declares, at sizes that suit six devices and 30 seconds.
class CatalogDraws {
 public:
  using Keys = std::map<std::string, std::string>;

  explicit CatalogDraws(RandomKey key) : random_(key) {}

  bool one_in(int count) { return random_.below(count) == 0; }
  std::string pick(const std::vector<std::string>& options) {
    return options[random_.below(std::ssize(options))];
  }
  /// Any but those that are `left_out`.
  const Description& entry(const Names& names, const std::vector<std::string>& left_out = {});
  /// Its name, its required parameters, and some of the others.
  Keys keys(const Names& names, const Description& entry);
  std::string any(const Names& names, const std::vector<std::string>& left_out = {}) {
    return as_map(keys(names, entry(names, left_out)));
  }

  static std::string as_map(const Keys& keys);

 private:
  std::string value(const Parameter& parameter);

  Random random_;
};

}  // namespace starling
