#include <algorithm>
#include <set>
#include "models/data/formats/images/image_examples.h"
#include "models/data/formats/readers.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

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

void check_scored_classes(const RawData& data, const RawExamples& scored,
                          const std::string& source) {
  const std::set<int> trained(data.train.labels.begin(), data.train.labels.end());
  std::set<int> untrained(scored.labels.begin(), scored.labels.end());
  const bool has_trained =
      std::erase_if(untrained, [&](int label) { return trained.contains(label); }) > 0;
  if (!has_trained && !untrained.empty()) {
    throw InputError({scored.files.front().path},
                     text("its folder {} is no class of the training images, and nor is any other "
                          "in its split; images without labels cannot be scored, so give each "
                          "class a folder there, or move the split away",
                          quote(data.labels.name(scored.labels.front()))));
  }
  for (const int label : untrained) {
    log_warning(text("{}: the class {} has test images, but none for training", source,
                     quote(data.labels.name(label))));
  }
}

}  // namespace

void read_image_folders(Bundle& bundle, const Settings& settings, RawData& data,
                        RawExamples& into) {
  require_classifying_task(settings);
  const std::vector<std::string> files = image_files(bundle);
  const std::vector<PlacedImage> placed = place_images(bundle, files, settings, data, into);
  ImageExamples images(settings, data);
  bundle.read_ahead(files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto& [split, label, user] = placed[i];
    if (split == nullptr) continue;
    const std::string place = bundle.place_of(files[i]);
    split->begin_file(place);
    images.add(bundle.read(files[i]), place, *split);
    split->labels.push_back(data.labels.index_of(label));
    if (user) split->users.push_back(data.users.index_of(*user));
  }
  for (const RawExamples* scored : {&data.test, &data.validation})
    check_scored_classes(data, *scored, bundle.source());
  bundle.merge_hashes();
}

void add_image_folders(DatasetRegistry& registry) {
  registry.add(
      {"images",
       "PNG and JPEG files in a folder for each class, which may stand in train/ and test/, and in "
       "a folder for each site. Pixels are divided by 255.",
       "", own_path_parameters() + image_parameters() + Schema{layout_parameter()}},
      [](const Settings& settings) { return read_own_files(settings, read_image_folders); });
}

}  // namespace starling
