#include "models/data/tokens.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <span>
#include "sim/log.h"
#include "sim/text/strings.h"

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

Location place_of_example(const RawExamples& examples, std::int64_t example) {
  const std::int64_t row = examples.rows.empty() ? example : examples.rows[example];
  const auto file =
      std::prev(std::ranges::upper_bound(examples.files, row, {}, &SourceFile::first_row));
  return {text("{}: example {}", file->path, row - file->first_row)};
}

void require_token_ids(const RawExamples& examples, const Settings& settings) {
  const bool is_given = settings.has("vocabulary");
  const int bound = is_given ? settings.count("vocabulary") : kMostTokens;
  const std::int64_t window = examples.shape.numbers();
  for (const std::vector<float>* tokens : {&examples.numbers, &examples.targets}) {
    const auto wrong = std::ranges::find_if_not(*tokens, [&](float token) {
      return token >= 0 && token < static_cast<float>(bound) && token == std::floor(token);
    });
    if (wrong == tokens->end()) continue;
    const std::int64_t at = wrong - tokens->begin();
    throw InputError(place_of_example(examples, at / window),
                     text("its {} {} is {}, but a token is a whole number from 0 to {}{}",
                          tokens == &examples.numbers ? "token" : "target", at % window, *wrong,
                          bound - 1, is_given ? ", by data.vocabulary" : ""));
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

int number_characters(RawData& raw, const ExampleIds& learning, const std::string& source) {
  constexpr int kUnseen = -1;
  std::vector<int> token_of(largest_token(raw) + 1, kUnseen);
  const std::int64_t window = raw.targets_each;
  for (const ExampleId example : learning) {
    for (const std::vector<float>* characters : {&raw.train.numbers, &raw.train.targets}) {
      for (const float character : std::span(*characters).subspan(example * window, window))
        token_of[static_cast<std::size_t>(character)] = 0;
    }
  }
  std::vector<std::string>& vocabulary = raw.description.characters;
  for (char32_t character = 0; character < token_of.size(); ++character) {
    if (token_of[character] == kUnseen) continue;
    token_of[character] = static_cast<int>(vocabulary.size());
    vocabulary.push_back(spelled(character));
  }
  const auto unknown = static_cast<int>(vocabulary.size());
  std::vector<std::string> unseen;
  for (std::vector<float>* characters :
       {&raw.train.numbers, &raw.train.targets, &raw.test.numbers, &raw.test.targets}) {
    for (float& character : *characters) {
      int& token = token_of[static_cast<std::size_t>(character)];
      if (token == kUnseen) {
        token = unknown;
        unseen.push_back(spelled(static_cast<char32_t>(character)));
      }
      character = static_cast<float>(token);
    }
  }
  if (unseen.empty()) return unknown;
  log_warning(text("{}: the characters {} are only in test or validation text, and share token {}",
                   source, quote(joined(unseen, "")), unknown));
  vocabulary.emplace_back();
  return unknown + 1;
}

}  // namespace

Parameter vocabulary_parameter() {
  return {"vocabulary",
          Type::kInteger,
          kUnset,
          "For next-token, how many token ids there are; by default, one more than the largest.",
          {.min = 2, .max = kMostTokens}};
}

std::vector<float> code_points_of(std::string_view content, const std::string& source) {
  namespace utf = boost::locale::utf;
  std::vector<float> characters;
  for (const auto* at = content.begin(); at != content.end();) {
    const utf::code_point character = utf::utf_traits<char>::decode(at, content.end());
    if (character == utf::illegal || character == utf::incomplete) {
      const auto line = static_cast<int>(std::ranges::count(characters, '\n')) + 1;
      throw InputError({source, line},
                       "this is not UTF-8; save it so, or set data.tokens to bytes");
    }
    characters.push_back(static_cast<float>(character));
  }
  return characters;
}

void check_windows_of_tokens(RawData& raw, const Settings& settings, const std::string& source) {
  if (settings.has("shape")) settings.fail("shape", "is for images, and tokens are not");
  const RawExamples& train = raw.train;
  if (train.shape != Shape{raw.targets_each}) {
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
    if (train.numbers == train.targets) {
      throw InputError({source},
                       "its targets are the tokens themselves; each must be the token after, as in "
                       "x = ids[:, :-1] and y = ids[:, 1:]");
    }
    for (const RawExamples* split : {&raw.train, &raw.test}) require_token_ids(*split, settings);
  }
  if (!raw.overlap) {
    if (const auto stride = stride_of_sliding_windows(train))
      raw.overlap = raw.targets_each / *stride;
  }
  if (raw.overlap > 1 && settings.number("validation") > 0) {
    log_warning(source +
                ": its windows overlap, so those of data.validation share text with the "
                "training ones, and score too well");
  }
}

int number_tokens(RawData& raw, const ExampleIds& learning, const Settings& settings,
                  const std::string& source) {
  if (raw.description.tokens == "characters") return number_characters(raw, learning, source);
  if (raw.description.tokens == "bytes") return 256;
  if (settings.has("vocabulary")) return settings.count("vocabulary");
  return largest_token(raw) + 1;
}

}  // namespace starling
