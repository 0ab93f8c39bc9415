#include <algorithm>
#include <set>
#include "models/data/file_roles.h"
#include "models/data/image_examples.h"
#include "models/data/readers.h"
#include "models/data/task_setting.h"
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// Images of a format that cannot be read are among them, to be refused and not passed over.
std::vector<std::string> image_files(const Bundle& bundle) {
  static const std::set<std::string> endings{"png", "jpg",  "jpeg", "jpe", "jfif", "bmp",  "gif",
                                             "tif", "tiff", "webp", "ppm", "pgm",  "heic", "avif"};
  std::vector<std::string> images;
  std::vector<std::string> others;
  for (const std::string& name : bundle.names()) {
    const std::string ending = lower_case(name.substr(name.rfind('.') + 1));
    (endings.contains(ending) ? images : others).push_back(name);
  }
  if (images.empty())
    throw InputError({bundle.source()}, "give a folder that has a folder of images for each class");
  if (!others.empty()) {
    log_info(text("{}: {} files are not named as images, and are left out, such as {}",
                  bundle.source(), others.size(), quote(others.front())));
  }
  return images;
}

/// The folders of each file, below those that all share. The last one is always kept, since a
/// test set may have just one class.
std::vector<std::vector<std::string>> folders_of_images(const std::vector<std::string>& files) {
  std::vector<std::vector<std::string>> folders;
  for (const std::string& name : files) {
    folders.push_back(split(name, '/'));
    folders.back().pop_back();
  }
  const auto is_below_the_first = [&](const std::vector<std::string>& path) {
    return path.size() > 1 && path.front() == folders.front().front();
  };
  while (std::ranges::all_of(folders, is_below_the_first)) {
    for (std::vector<std::string>& path : folders) path.erase(path.begin());
  }
  return folders;
}

void warn_of_untrained_classes(const RawData& data, const std::string& source) {
  const std::set<int> trained(data.train.labels.begin(), data.train.labels.end());
  for (const int label : std::set<int>(data.test.labels.begin(), data.test.labels.end())) {
    if (trained.contains(label)) continue;
    log_warning(text("{}: the class {} has test images, but none for training", source,
                     quote(data.labels.name(label))));
  }
}

}  // namespace

void read_image_folders(Bundle& bundle, const Settings& settings, RawData& data,
                        RawExamples& into) {
  require_classifying_task(settings);
  const std::vector<std::string> files = image_files(bundle);
  const std::vector<std::vector<std::string>> folders = folders_of_images(files);
  std::vector<std::string> tops;
  // A folder called train that holds the images itself is a class.
  for (const std::vector<std::string>& path : folders)
    tops.push_back(path.size() > 1 ? path.front() : "");
  const std::vector<FileRole> roles = roles_of(tops);
  const std::vector<RawExamples*> splits =
      splits_of(bundle, files, roles, LoneTrain::kIsASplit, data, into);
  const bool is_split = std::ranges::count(splits, &into) < std::ssize(splits) ||
                        std::ranges::count(roles, FileRole::kNone) == 0;
  ImageExamples images(settings, data);
  bundle.read_ahead(files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::string place = bundle.place_of(files[i]);
    if (folders[i].empty())
      throw InputError({place}, "this image is in no class's folder; move it into one");
    if (splits[i] == nullptr) continue;
    const std::string& label = folders[i][is_split && roles[i] != FileRole::kNone ? 1 : 0];
    if (&into == &data.train && roles[i] == FileRole::kNone && lower_case(label) == "test") {
      throw InputError({place},
                       "the folder test would be read as a class; give it a folder for each class "
                       "or, if it is a class, another name");
    }
    RawExamples& examples = *splits[i];
    examples.begin_file(place);
    images.add(bundle.read(files[i]), place, examples);
    examples.labels.push_back(data.labels.index_of(label));
  }
  warn_of_untrained_classes(data, bundle.source());
  bundle.merge_hashes();
}

void add_image_folders(DatasetRegistry& registry) {
  registry.add(
      {"images",
       "PNG and JPEG files in a folder for each class, which may stand in train/ and test/. Pixels "
       "are divided by 255.",
       "", own_path_parameters() + image_parameters()},
      [](const Settings& settings) { return read_own_files(settings, read_image_folders); });
}

}  // namespace starling
