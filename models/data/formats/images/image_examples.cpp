#include "models/data/formats/images/image_examples.h"

#include <array>
#include <set>

#include "models/data/formats/readers.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Shape read_image_size(const Settings& settings) {
  const Node& given = settings.node("size");
  if (given.is_list() && given.items.size() != 2)
    settings.fail("size", "must be one number, or [height, width]");
  const auto side = [&](std::size_t i) {
    return static_cast<int>(read_number({.type = Type::kInteger, .range = {.min = 1, .max = 4096}},
                                        given.is_list() ? given.items[i] : given,
                                        settings.path("size")));
  };
  return {1, side(0), side(1)};
}

void repeat_grey_planes(RawExamples& examples) {
  const std::int64_t plane = examples.shape.positions();
  MappedVector<std::uint8_t> colour;
  for (auto grey = examples.pixels.begin(); grey != examples.pixels.end(); grey += plane) {
    for (int channel = 0; channel < 3; ++channel) colour.insert(colour.end(), grey, grey + plane);
  }
  examples.pixels = std::move(colour);
  examples.shape.channels = 3;
}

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

Schema image_parameters() {
  return {{"size", Type::kStructure, kUnset,
           "Images are resized to this many pixels a side, or to [height, width]. Without it, all "
           "must have one size."},
          {"channels", Type::kChoice, kUnset,
           "Images become grey or RGB; by default, RGB if any has colour.", kNoRange,
           one_of("1", "3")}};
}

ImageExamples::ImageExamples(const Settings& settings, RawData& data) : data_(&data) {
  if (settings.has("channels")) channels_ = settings.is("channels", "1") ? 1 : 3;
  if (settings.has("size")) size_ = read_image_size(settings);
  data.description.is_resized = size_.has_value();
}

Image ImageExamples::decoded(std::string_view bytes, const std::string& place) const {
  const bool is_png = bytes.starts_with("\x89PNG");
  if (!is_png && !bytes.starts_with("\xFF\xD8\xFF"))
    throw InputError({place}, "this is neither a PNG nor a JPEG image; convert it to one");
  StoredImage stored = is_png ? decode_png(bytes, place) : decode_jpeg(bytes, place);
  if (stored.had_transparency)
    log_warning("some images have transparent pixels, which count with the colour stored for them");
  if (stored.had_16_bits) {
    log_warning(
        "some images have 16 bits a channel, of which the upper 8 are kept; to keep all, save them "
        "as floats for 'format: npz'");
  }
  Image image = turned_upright(std::move(stored));
  if (channels_) image = with_channels(std::move(image), *channels_);
  return size_ ? resized(std::move(image), size_->height, size_->width) : image;
}

void ImageExamples::add(std::string_view bytes, const std::string& place, RawExamples& into) {
  Image image = decoded(bytes, place);
  const std::array splits{&data_->train, &data_->test, &data_->validation};
  Shape shape{1, image.height, image.width};
  for (const RawExamples* earlier : splits) {
    if (!earlier->pixels.empty()) shape = earlier->shape;
  }
  if (image.height != shape.height || image.width != shape.width) {
    throw InputError({place}, text("it is {} pixels high and {} wide, but the images before it are "
                                   "{} and {}; set data.size to resize them all",
                                   image.height, image.width, shape.height, shape.width));
  }
  if (image.channels > shape.channels) {
    for (RawExamples* split : splits) repeat_grey_planes(*split);
    shape.channels = image.channels;
  }
  into.shape = shape;
  if (static_cast<double>(into.pixels.size()) > kMostExampleNumbers)
    throw InputError({place}, "the images are past the limit of 4 billion numbers; set data.size");
  image = with_channels(std::move(image), shape.channels);
  for (int channel = 0; channel < shape.channels; ++channel) {
    for (std::size_t at = channel; at < image.pixels.size(); at += shape.channels)
      into.pixels.push_back(image.pixels[at]);
  }
}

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
