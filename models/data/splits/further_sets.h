#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "models/data/raw_examples.h"

// The keys `validation`, `public`, `server` and `tests` of a config's data. The examples of such a
// set are stored after the training examples, and are encoded like those.

namespace starling {

inline constexpr const char* kValidationSet = "validation";

/// The name and the size of each set that follows the training examples, in their order.
using GivenSets = std::vector<std::pair<std::string, std::int64_t>>;

Schema further_set_parameters();
/// Checks those keys, and makes their paths absolute.
void resolve_further_sets(Settings& settings);
/// It is 0 if the key is unset, or has a path.
double share_in(const Settings& settings, const char* key);
/// By the names of RawData::further.
std::map<std::string, std::string> paths_of_further_sets(const Settings& settings);

void read_further_set(const std::string& name, Bundle& bundle, const ExampleReader& read,
                      const Settings& settings, RawData& raw);

/// Puts the examples of raw.validation and raw.further after those of raw.train. With no test
/// examples, the former become those instead, and the key `validation` takes their place.
GivenSets place_given_sets(RawData& raw, const Settings& settings, const std::string& source);

}  // namespace starling
