#pragma once

#include "models/data/raw_examples.h"

namespace starling {

// Examples that are windows of tokens, each with the token after it as its target.

/// For readers of token ids.
Schema token_id_parameters();

/// For readers of text.
Parameter characters_parameter();

/// The characters of UTF-8 text, which floats hold exactly.
std::vector<float> code_points_of(std::string_view content);

/// Refuses examples that are no such windows, and notes how many neighbours share tokens.
void check_windows_of_tokens(RawData& raw, const Settings& settings, const std::string& source);

/// Gives the size of the vocabulary. Characters are numbered in sorted order of those that the
/// `learning` examples have, or that `characters` gives, and any others share one more token.
int number_tokens(RawData& raw, const ExampleIds& learning, const Settings& settings,
                  const std::string& source);

}  // namespace starling
