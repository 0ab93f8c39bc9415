#include "models/data/formats/folders/file_roles.h"
#include "models/data/formats/readers.h"
#include "models/data/task_setting.h"
#include "models/data/tokens.h"
#include "sim/base/log.h"
#include "sim/io/decoding.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::vector<float> tokens_of_text(const std::string& content, const Settings& settings) {
  if (settings.is("tokens", "characters")) return code_points_of(composed_form(content));
  std::vector<float> bytes;
  for (const unsigned char byte : content) bytes.push_back(byte);
  return bytes;
}

/// A row is a token, and a window's is its last one. `user` is -1 if the data has no users.
void cut_into_windows(const std::vector<float>& tokens, int window, int stride, int user,
                      RawExamples& into) {
  constexpr std::int64_t kMostTokensInWindows = 1'000'000'000;
  if ((into.size() + (std::ssize(tokens) / stride)) * window > kMostTokensInWindows) {
    throw InputError({into.files.back().path},
                     "the windows are past the limit of a billion tokens; raise data.stride");
  }
  const bool are_views = stride < window;
  for (std::int64_t end = window; end < std::ssize(tokens); end += stride) {
    // A view adds only the tokens that the window before it lacks.
    const auto last = tokens.begin() + end;
    const auto first = last - (are_views && end > window ? stride : window);
    into.numbers.insert(into.numbers.end(), first, last);
    into.targets.insert(into.targets.end(), first + 1, last + 1);
    if (are_views) {
      into.windows.starts.push_back(std::ssize(into.numbers) - window);
      into.windows.length = window;
      into.windows.have_targets = true;
    }
    into.labels.push_back(0);
    into.rows.push_back(into.rows_read + end - 1);
    if (user >= 0) into.users.push_back(user);
  }
  into.rows_read += std::ssize(tokens);
}

}  // namespace

void read_text_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  require_task(settings, {TaskKind::kNextToken, TaskKind::kCustom}, "only text, with no labels");
  if (!bundle.matching({"[content_types]"}).empty())
    throw InputError({bundle.source()}, "this is an office document; save it as plain text");
  const int window = settings.count("window");
  const int stride = settings.has("stride") ? settings.count("stride") : window;
  data.targets_each = window;
  // With its last target, a window covers one token more.
  data.overlap = window / stride;
  data.description.tokens = settings.text("tokens");
  std::vector<std::string> too_short;
  bundle.read_ahead(bundle.names());
  for (const auto& [name, split, user] :
       files_by_split(bundle, bundle.names(), LoneTrain::kIsAName, settings, data, into)) {
    const std::string place = bundle.place_of(name);
    const std::vector<float> tokens =
        tokens_of_text(decode_text(bundle.read(name), place, settings), settings);
    if (std::ssize(tokens) <= window) {
      too_short.push_back(place);
      continue;
    }
    split->shape = {window};
    split->begin_file(place);
    cut_into_windows(tokens, window, stride, user ? data.users.index_of(composed_form(*user)) : -1,
                     *split);
  }
  bundle.merge_hashes();
  if (too_short.empty()) return;
  const std::string complaint = text("it has no more than the {} tokens of data.window", window);
  if (into.size() == 0) throw InputError({too_short.front()}, complaint);
  log_warning(text("{}: {}, and is left out; {} files are in all", too_short.front(), complaint,
                   too_short.size()));
}

Schema text_parameters() {
  using enum Type;
  return {{"tokens", kChoice, "characters",
           "Those of the training text, in sorted order, or the 256 bytes.", kNoRange,
           one_of("characters", "bytes")},
          characters_parameter(),
          {"window", kInteger, "80", "The tokens of one example.", {.min = 1, .max = 1e5}},
          {"stride", kInteger, kUnset,
           "Tokens from one window to the next; by default, the window.", kCount},
          encoding_parameter()};
}

void add_text_data(DatasetRegistry& registry) {
  registry.add({"text",
                "Plain text, cut into windows for the task next-token. In a folder, each file or "
                "folder is a user's. Test windows come from the end of each user's text.",
                "", own_path_parameters() + text_parameters() + Schema{layout_parameter()}},
               [](const Settings& settings) { return read_own_files(settings, read_text_files); });
}

}  // namespace starling
