#include "models/data/tokens.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <span>
#include <unordered_map>
#include "models/data/examples_left_out.h"
#include "models/data/splits/set_aside.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr int kMostTokens = 1'000'000;

/// The stride, if most examples are the one before them moved on by less than its length.
std::optional<int> stride_of_sliding_windows(const RawExamples& examples) {
  const std::int64_t window = examples.shape.numbers();
  const std::int64_t pairs = std::min<std::int64_t>(examples.size() - 1, 1000);
  for (int stride = 1; stride < window; ++stride) {
    std::int64_t slid = 0;
    for (std::int64_t example = 0; example < pairs; ++example) {
      const auto next = examples.numbers.begin() + ((example + 1) * window);
      slid += std::equal(next - window + stride, next, next) ? 1 : 0;
    }
    if (2 * slid > pairs) return stride;
  }
  return std::nullopt;
}

/// Whether most examples go on in some other example, wherever that stands.
bool has_shuffled_windows(const RawExamples& examples) {
  constexpr std::int64_t kShortestTellingWindow = 16;
  constexpr std::int64_t kAmbiguous = -1;
  const std::int64_t window = examples.shape.numbers();
  if (window < kShortestTellingWindow) return false;
  const auto tokens_of = [&](std::int64_t example) {
    const auto row = std::span(examples.numbers).subspan(example * window, window);
    return std::u32string(row.begin(), row.end());
  };
  const std::int64_t half = window / 2;
  const std::hash<std::u32string> hash;
  std::unordered_map<std::size_t, std::int64_t> starting_with;
  for (std::int64_t example = 0; example < examples.size(); ++example) {
    const auto [first, is_new] =
        starting_with.try_emplace(hash(tokens_of(example).substr(0, half)), example);
    if (!is_new) first->second = kAmbiguous;
  }
  const std::int64_t tried = std::min<std::int64_t>(examples.size(), 50);
  std::int64_t continued = 0;
  for (std::int64_t example = 0; example < tried; ++example) {
    const std::u32string tokens = tokens_of(example);
    for (std::int64_t shift = 1; shift <= half; ++shift) {
      const auto next = starting_with.find(hash(tokens.substr(shift, half)));
      if (next == starting_with.end() || next->second == kAmbiguous || next->second == example ||
          !tokens_of(next->second).starts_with(tokens.substr(shift)))
        continue;
      ++continued;
      break;
    }
  }
  return 2 * continued > tried;
}

void require_token_ids(const RawExamples& examples, const Settings& settings) {
  const bool is_given = settings.has("vocabulary");
  const int bound = is_given ? settings.count("vocabulary") : kMostTokens;
  for (const bool are_targets : {false, true}) {
    const std::span<const float> tokens =
        are_targets ? std::span<const float>(examples.targets) : examples.numbers;
    const auto wrong = std::ranges::find_if_not(tokens, [&](float token) {
      if (are_targets && token == kIgnoredTarget) return true;
      return token >= 0 && token < static_cast<float>(bound) && token == std::floor(token);
    });
    if (wrong == tokens.end()) continue;
    const std::int64_t at = wrong - tokens.begin();
    const std::int64_t window = are_targets && examples.shape.channels == 1
                                    ? examples.shape.width
                                    : examples.shape.numbers();
    throw InputError(examples.place_of(at / window),
                     text("its {} {} is {}, but a token is a whole number from 0 to {}{}",
                          are_targets ? "target" : "token", at % window, *wrong, bound - 1,
                          is_given ? ", by data.vocabulary" : ""));
  }
}

int largest_token(const RawData& raw) {
  float largest = 0;
  for (const RawExamples* split : {&raw.train, &raw.test})
    largest =
        std::max({largest, std::ranges::max(split->numbers), std::ranges::max(split->targets)});
  return static_cast<int>(largest);
}

std::string spelled(char32_t character) {
  return boost::locale::conv::utf_to_utf<char>(std::u32string(1, character));
}

std::vector<float> known_characters(RawData& raw, const ExampleIds& learning,
                                    const Settings& settings) {
  if (settings.has("characters")) return code_points_of(composed_form(settings.text("characters")));
  raw.measured_constants.emplace_back(
      "characters", "Give the characters of the vocabulary, as in data.characters: \"abc .\"");
  std::vector<bool> is_known(largest_token(raw) + 1);
  const std::int64_t window = raw.targets_each;
  for (const ExampleId example : learning) {
    const std::int64_t first = raw.train.windows.first_number(example, window);
    for (const std::span<float> characters :
         {std::span(raw.train.numbers), std::span(raw.train.targets)}) {
      for (const float character : characters.subspan(first, window))
        is_known[static_cast<std::size_t>(character)] = true;
    }
  }
  std::vector<float> known;
  for (std::size_t character = 0; character < is_known.size(); ++character) {
    if (is_known[character]) known.push_back(static_cast<float>(character));
  }
  return known;
}

int number_characters(RawData& raw, const ExampleIds& learning, const Settings& settings,
                      const std::string& source) {
  constexpr int kUnseen = -1;
  const std::vector<float> known = known_characters(raw, learning, settings);
  if (known.empty()) settings.fail("characters", "must have at least one character");
  std::vector<int> token_of(
      std::max(largest_token(raw), static_cast<int>(std::ranges::max(known))) + 1, kUnseen);
  for (const float character : known) token_of[static_cast<std::size_t>(character)] = 0;
  std::vector<std::string>& vocabulary = raw.description.characters;
  for (char32_t character = 0; character < token_of.size(); ++character) {
    if (token_of[character] == kUnseen) continue;
    token_of[character] = static_cast<int>(vocabulary.size());
    vocabulary.push_back(spelled(character));
  }
  const auto unknown = static_cast<int>(vocabulary.size());
  std::vector<std::string> unseen;
  for (const std::span<float> characters :
       {std::span(raw.train.numbers), std::span(raw.train.targets), std::span(raw.test.numbers),
        std::span(raw.test.targets)}) {
    for (float& character : characters) {
      int& token = token_of[static_cast<std::size_t>(character)];
      if (token == kUnseen) {
        token = unknown;
        unseen.push_back(spelled(static_cast<char32_t>(character)));
      }
      character = static_cast<float>(token);
    }
  }
  // A vocabulary that is given must not depend on the text, so it always has the spare token.
  const bool is_given = settings.has("characters");
  if (unseen.empty() && !is_given) return unknown;
  if (!unseen.empty()) {
    log_warning(
        text("{}: the characters {} are {}, and share token {}", source, quote(joined(unseen, "")),
             is_given ? "not in data.characters" : "only in test or held-out text", unknown));
  }
  vocabulary.emplace_back();
  return unknown + 1;
}

}  // namespace

Schema token_id_parameters() {
  return {{"vocabulary", Type::kInteger, kUnset,
           "For next-token, how many token ids there are; by default, one more than the largest.",
           from_to(2, kMostTokens)},
          padding_parameter()};
}

Parameter characters_parameter() {
  return {"characters", Type::kText, kUnset,
          "The characters that have tokens of their own; by default, those of the training text."};
}

std::vector<float> code_points_of(std::string_view content) {
  using Utf8 = boost::locale::utf::utf_traits<char>;
  std::vector<float> characters;
  for (const auto* at = content.begin(); at != content.end();)
    characters.push_back(static_cast<float>(Utf8::decode(at, content.end())));
  return characters;
}

void check_windows_of_tokens(RawData& raw, const Settings& settings, const std::string& source) {
  if (settings.has("shape")) settings.fail("shape", "is for images, and tokens are not");
  const RawExamples& train = raw.train;
  const int rows = static_cast<int>(raw.named_inputs.size());
  if (train.shape != (rows > 0 ? Shape{1, rows, raw.targets_each} : Shape{raw.targets_each})) {
    throw InputError({source},
                     text("next-token needs a row of tokens, and the next token after each "
                          "of them, but an example has {} features and {} targets",
                          train.shape.numbers(), raw.targets_each));
  }
  if (raw.test.size() > 0 && raw.test.shape != train.shape)
    throw InputError({source}, "its training and test examples differ in shape");
  raw.is_table = false;
  if (raw.description.tokens.empty()) {
    raw.description.tokens = "ids";
    for (const RawColumn& column : raw.columns) {
      if (column.holds == RawColumn::Holds::kCategories)
        throw InputError({source},
                         text("the column {} must hold token ids; read text with 'format: text'",
                              quote(column.description.name)));
    }
    const auto repeats = [](float token, float target) {
      return target == token || target == kIgnoredTarget;
    };
    if (std::ranges::equal(train.numbers, train.targets, repeats)) {
      throw InputError({source},
                       "its targets are the tokens themselves; each must be the token after, as in "
                       "x = ids[:, :-1] and y = ids[:, 1:]");
    }
    for (const RawExamples* split : {&raw.train, &raw.test}) require_token_ids(*split, settings);
  }
  // Named features are whole texts, and no windows of one.
  if (rows > 0) return;
  if (!raw.overlap) {
    if (const auto stride = stride_of_sliding_windows(train))
      raw.overlap = raw.targets_each / *stride;
  }
  if (!raw.overlap && (raw.test.size() == 0 || sets_aside(settings)) &&
      has_shuffled_windows(train)) {
    throw InputError({source},
                     "its rows are windows that overlap, but are not in the order of the text, so "
                     "any that were held out would be trained on; give them in order");
  }
}

int number_tokens(RawData& raw, const ExampleIds& learning, const Settings& settings,
                  const std::string& source) {
  const std::string& kind = raw.description.tokens;
  if (kind != "ids" && settings.has("vocabulary")) settings.fail("vocabulary", "is for token ids");
  if (kind == "characters") return number_characters(raw, learning, settings, source);
  if (kind == "bytes") return 256;
  if (settings.has("vocabulary")) return settings.count("vocabulary");
  raw.measured_constants.emplace_back("vocabulary",
                                      "Give the number of token ids in data.vocabulary");
  return largest_token(raw) + 1;
}

}  // namespace starling
