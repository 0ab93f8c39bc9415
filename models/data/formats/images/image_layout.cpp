#include "models/data/formats/images/image_examples.h"

#include <algorithm>
#include <map>
#include <set>
#include "models/data/formats/folders/file_roles.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using ImagePath = std::vector<std::string>;
using FolderSet = std::set<std::string>;

/// The names of folders that stand side by side as train and test do, below the top.
FolderSet deep_split_folders(const std::vector<ImagePath>& paths) {
  std::map<ImagePath, FolderSet> inside;
  for (const ImagePath& path : std::set(paths.begin(), paths.end())) {
    for (auto folder = path.begin(); folder != path.end(); ++folder) {
      if (folder != path.begin()) inside[{path.begin(), folder}].insert(*folder);
    }
  }
  FolderSet splits;
  for (const auto& [parent, folders] : inside) {
    const std::vector names(folders.begin(), folders.end());
    const std::vector<FileRole> roles = roles_of(names);
    const auto trained = std::ranges::count(roles, FileRole::kTrain);
    const auto others = std::ranges::count(roles, FileRole::kNone);
    // Among many classes there may be a train and a test tube.
    if (trained == 0 || trained + others == std::ssize(roles) || 2 * others > std::ssize(roles))
      continue;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (roles[i] != FileRole::kNone) splits.insert(names[i]);
    }
  }
  return splits;
}

struct SplitImages {
  std::vector<RawExamples*> splits;
  std::size_t depth = 0;  ///< How many folders stand above that of the training split.
};

/// Takes the folder of its split out of each path.
SplitImages take_out_splits(const Bundle& bundle, const std::vector<std::string>& files,
                            std::vector<ImagePath>& paths, const Settings& settings, RawData& data,
                            RawExamples& into) {
  const FolderSet deep = deep_split_folders(paths);
  std::vector<std::string> named;
  std::vector<std::int64_t> depths;
  for (const ImagePath& path : paths) {
    const auto found =
        std::ranges::find_if(path, [&](const std::string& name) { return deep.contains(name); });
    // A folder at the top that is called train, and holds the images itself, is a class.
    const bool is_at_top = path.size() > 1 && roles_of({path.front()}).front() != FileRole::kNone;
    depths.push_back(is_at_top || found == path.end() ? 0 : found - path.begin());
    named.push_back(path.size() > 1 ? path[depths.back()] : "");
  }
  auto [roles, splits] =
      splits_of(bundle, files, named, LoneTrain::kIsASplit, settings, data, into);
  SplitImages sorted{std::move(splits)};
  const bool is_split = std::ranges::count(sorted.splits, &into) < std::ssize(files) ||
                        std::ranges::count(roles, FileRole::kNone) == 0;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!is_split || roles[i] == FileRole::kNone) continue;
    if (sorted.splits[i] == &data.train) sorted.depth = depths[i];
    // Of site1_train, the site stays.
    paths[i][depths[i]] = without_role_word(named[i]);
    if (!names_sites({paths[i][depths[i]]})) paths[i].erase(paths[i].begin() + depths[i]);
  }
  return sorted;
}

/// The folders of the training images.
class ImageTree {
 public:
  explicit ImageTree(const std::vector<ImagePath>& paths) : paths_(paths.begin(), paths.end()) {
    for (std::size_t level = 0;; ++level) {
      const auto is_so_deep = [&](const ImagePath& path) { return level < path.size(); };
      if (2 * std::ranges::count_if(paths, is_so_deep) <= std::ssize(paths)) break;
      if (names_at(level).size() > 1) varying_.push_back(level);
    }
  }

  /// How many folders all share, as in seg_train/seg_train.
  std::size_t shared_levels() const { return varying_.empty() ? 0 : varying_.front(); }

  /// Nothing if both of two levels could be the classes.
  std::optional<std::vector<FolderLevel>> levels(std::size_t above_split) const {
    if (varying_.size() < 2) return layout({}, shared_levels());
    const auto has_sites = [&](std::size_t level) { return names_sites(names_at(level)); };
    const auto below = std::ranges::find_if_not(
        varying_, [&](std::size_t level) { return level < above_split || has_sites(level); });
    if (below != varying_.begin() && below != varying_.end()) {
      const auto classes =
          std::find_if(below, varying_.end(), [&](std::size_t level) { return recurs(level); });
      if (classes != varying_.end()) return layout({varying_.begin(), below}, *classes);
      if (has_sites(*(below - 1))) return layout({varying_.begin(), below}, *below);
      return std::nullopt;
    }
    if (varying_.size() == 2 && has_sites(varying_[1]) && !has_sites(varying_[0]))
      return layout({varying_[1]}, varying_[0]);
    if (recurs(varying_[1]) || std::ranges::any_of(varying_, has_sites)) return std::nullopt;
    return layout({}, varying_[0]);
  }

  FolderSet names_at(std::size_t level) const {
    FolderSet names;
    for (const ImagePath& path : paths_) {
      if (level < path.size()) names.insert(path[level]);
    }
    return names;
  }

  /// The first names of the two outermost levels that vary.
  std::pair<std::string, std::string> examples() const {
    return {*names_at(varying_.at(0)).begin(), *names_at(varying_.at(1)).begin()};
  }

 private:
  static std::vector<FolderLevel> layout(const std::vector<std::size_t>& users,
                                         std::size_t classes) {
    std::vector levels(std::max(classes, users.empty() ? 0 : users.back()) + 1, FolderLevel::kAny);
    for (const std::size_t level : users) levels[level] = FolderLevel::kUser;
    levels[classes] = FolderLevel::kClass;
    return levels;
  }

  /// Whether most folders of a level have a namesake under another outermost one, as the classes of
  /// sites have.
  bool recurs(std::size_t level) const {
    std::map<std::string, FolderSet> parents;
    for (const ImagePath& path : paths_) {
      if (level < path.size()) parents[path[level]].insert(path[varying_.front()]);
    }
    std::size_t all = 0;
    std::size_t recurring = 0;
    for (const auto& [name, above] : parents) {
      all += above.size();
      if (above.size() > 1) recurring += above.size();
    }
    return 2 * recurring >= all;
  }

  std::set<ImagePath> paths_;
  std::vector<std::size_t> varying_;  ///< The levels that most images have, with several names.
};

std::vector<FolderLevel> levels_of_images(const ImageTree& tree, std::size_t above_split,
                                          const Settings& settings, const std::string& source) {
  std::vector<FolderLevel> given = given_layout(settings, true);
  if (!given.empty()) {
    given.insert(given.begin(), tree.shared_levels(), FolderLevel::kAny);
    return given;
  }
  if (const auto levels = tree.levels(above_split)) return *levels;
  const auto [outer, inner] = tree.examples();
  throw InputError({source}, text("its classes could be the folders such as {0}, or those such as "
                                  "{1}; set data.layout to [user, class] if {0} is a site, or to "
                                  "[class] or [class, user] if it is a class",
                                  quote(outer), quote(inner)));
}

FolderSet all_names(const DeviceNames& names) {
  FolderSet all;
  for (int index = 0; index < names.size(); ++index) all.insert(names.name(index));
  return all;
}

void refuse_doubtful_class(const ImagePath& path, const std::vector<FolderLevel>& levels,
                           std::size_t of_class, const FolderSet& classes, const Location& where) {
  if (lower_case(path[of_class]) == "test") {
    throw InputError(where,
                     "the folder test would be read as a class; give it a folder for each class "
                     "or, if it is a class, another name");
  }
  if (std::ranges::count(levels, FolderLevel::kUser) > 0 && path.size() > levels.size() &&
      path.back() != path[of_class] && classes.contains(path.back())) {
    throw InputError(where,
                     text("its class could be {} or {}; give all sites the same levels of folders",
                          quote(path[of_class]), quote(path.back())));
  }
}

/// Scored images may lie in another way than training ones, as one test set beside the sites does.
PlacedImage place_scored(ImagePath path, const std::vector<FolderLevel>& levels,
                         std::size_t of_class, const FolderSet& classes, const FolderSet& users) {
  const auto is_in = [](const FolderSet& known) {
    return [&known](const std::string& name) { return known.contains(name); };
  };
  const auto trained = std::ranges::find_if(path, is_in(classes));
  if (path.size() >= levels.size() && (classes.contains(path[of_class]) || trained == path.end() ||
                                       users.contains(user_in_folders(path, levels))))
    return {.label = path[of_class], .user = user_in_folders(path, levels)};
  if (trained == path.end()) return {.label = path.back(), .user = ""};
  const std::string label = std::move(*trained);
  path.erase(trained);
  const auto user = std::ranges::find_if(path, is_in(users));
  return {.label = label, .user = user == path.end() ? "" : *user};
}

}  // namespace

std::vector<PlacedImage> place_images(const Bundle& bundle, const std::vector<std::string>& files,
                                      const Settings& settings, RawData& data, RawExamples& into) {
  FolderSet classes = all_names(data.labels);
  FolderSet users = all_names(data.users);
  std::vector<ImagePath> paths;
  for (const std::string& name : files) {
    paths.push_back(split(composed_form(name), '/'));
    paths.back().pop_back();
  }
  // A test set may have just one class, or one user.
  FolderSet known = classes;
  known.insert(users.begin(), users.end());
  drop_shared_folders(paths, known);
  const SplitImages sorted = take_out_splits(bundle, files, paths, settings, data, into);
  std::vector<FolderLevel>& levels = data.image_levels;
  std::vector<ImagePath> training;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (sorted.splits[i] == &data.train) training.push_back(paths[i]);
  }
  const ImageTree tree(training);
  if (&into == &data.train)
    levels = levels_of_images(tree, sorted.depth, settings, bundle.source());
  const std::size_t of_class = std::ranges::find(levels, FolderLevel::kClass) - levels.begin();
  const bool has_users = std::ranges::count(levels, FolderLevel::kUser) > 0;
  classes.merge(tree.names_at(of_class));
  for (const ImagePath& path : training) users.insert(user_in_folders(path, levels));
  users.erase("");

  std::vector<PlacedImage> images;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const ImagePath& path = paths[i];
    const bool is_trained = sorted.splits[i] == &data.train;
    const Location where{bundle.place_of(files[i])};
    if (path.size() <= (is_trained ? of_class : 0))
      throw InputError(where, "this image is in no class's folder; move it into one");
    if (is_trained && path.size() < levels.size())
      throw InputError(where, "this image is in no user's folder; move it into one");
    if (is_trained && !settings.has("layout"))
      refuse_doubtful_class(path, levels, of_class, classes, where);
    PlacedImage& image = images.emplace_back(
        is_trained ? PlacedImage{.label = path[of_class], .user = user_in_folders(path, levels)}
                   : place_scored(path, levels, of_class, classes, users));
    image.split = sorted.splits[i];
    if (!has_users) image.user.reset();
  }
  if (has_users && !training.empty()) {
    log_info(text("{}: it has {} users, such as {}, and {} classes, such as {}", bundle.source(),
                  users.size(), quote(*users.begin()), classes.size(), quote(*classes.begin())));
  }
  return images;
}

}  // namespace starling
