#include <filesystem>
#include "models/data/formats/idx.h"
#include "models/data/formats/readers.h"
#include "models/data/sets/published.h"
#include "models/data/task_setting.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string only_member(const Bundle& bundle,
                        const std::vector<std::vector<std::string>>& alternatives) {
  for (const std::vector<std::string>& parts : alternatives) {
    const std::vector<std::string> found = bundle.matching(parts);
    if (found.size() > 1)
      throw InputError({bundle.source()}, "cannot tell which of these to read: " + joined(found));
    if (!found.empty()) return found.front();
  }
  throw InputError({bundle.source()},
                   "it has no file with all of these in its name: " + joined(alternatives.front()));
}

void read_idx_split(Bundle& bundle, const Settings& settings, const std::vector<std::string>& words,
                    RawData& data, RawExamples& into) {
  const bool is_emnist = settings.has("split");
  const auto member = [&](const char* what) {
    std::vector<std::vector<std::string>> alternatives;
    for (const std::string& word : words)
      alternatives.push_back({is_emnist ? settings.text("split") + "-" + word : word, what, "idx"});
    return only_member(bundle, alternatives);
  };
  const std::string image_file = member("images");
  const std::string label_file = member("labels");
  if (!is_emnist && lower_case(image_file).find("emnist") != std::string::npos)
    throw InputError(
        {bundle.place_of(image_file)},
        "EMNIST stores its images transposed; read it with 'name: emnist' and this path");
  const std::string image_bytes = bundle.read(image_file);
  const std::string label_bytes = bundle.read(label_file);
  const IdxArray images = parse_idx(image_bytes, 3, bundle.place_of(image_file));
  const IdxArray labels = parse_idx(label_bytes, 1, bundle.place_of(label_file));
  if (images.shape[0] != labels.shape[0])
    throw InputError({bundle.place_of(label_file)},
                     text("it has {} labels, for {} images", labels.shape[0], images.shape[0]));

  into = {.shape = {1, images.shape[1], images.shape[2]},
          .pixels = {images.values.begin(), images.values.end()}};
  into.begin_file(bundle.place_of(image_file));
  const int first_label = is_emnist && settings.is("split", "letters") ? 1 : 0;
  for (const int label : labels.values)
    into.labels.push_back(data.label(label - first_label, label_file));
  if (!is_emnist) return;
  const std::int64_t height = std::exchange(into.shape.height, into.shape.width);
  const std::int64_t width = std::exchange(into.shape.width, height);
  for (std::int64_t i = 0; i < std::ssize(into.pixels); ++i) {
    const std::int64_t within = i % (height * width);
    into.pixels[i - within + (within % width * height) + (within / width)] = images.values[i];
  }
}

/// The folder that the config names, or else the cache, once it has the set's files.
std::string folder_of(const PublishedSet& set, const Settings& settings) {
  if (settings.has("path")) return settings.text("path");
  std::string folder = cache_folder() + "/data/" + set.name;
  fetch(set, folder);
  return folder;
}

PublishedSet as_published(std::string name, std::vector<PublishedSet::File> files,
                          std::vector<std::string> urls) {
  return {.name = std::move(name),
          .files = std::move(files),
          .urls = std::move(urls),
          .is_zipped_anew = false};
}

DatasetMaker bundled(PublishedSet set, ExampleReader read) {
  return [set = std::move(set), read = std::move(read)](const Settings& settings) {
    require_classifying_task(settings);
    std::filesystem::path path = folder_of(set, settings);
    std::error_code ignored;
    if (set.files.size() == 1 && std::filesystem::exists(path / set.files[0].name, ignored))
      path /= set.files[0].name;
    Bundle bundle(path);
    RawData raw;
    read(bundle, settings, raw, raw.train);
    return assemble(std::move(raw), settings, {&bundle});
  };
}

Dataset load_svhn(const PublishedSet& set, const Settings& settings) {
  require_classifying_task(settings);
  Bundle bundle(folder_of(set, settings));
  RawData raw{.classes = 10};
  for (const auto& [word, split] : {std::pair{"train", &raw.train}, {"test", &raw.test}}) {
    const std::string file = only_member(bundle, {{word, ".mat"}});
    bundle.read(file);  // For its hash.
    split->begin_file(bundle.place_of(file));
    read_svhn_file(bundle.place_of(file), raw, *split);
  }
  return assemble(std::move(raw), settings, {&bundle});
}

}  // namespace

void read_idx_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  read_idx_split(bundle, settings, {"train"}, data, into);
  const auto has = [&](const char* word) {
    return !bundle.matching({word, "images", "idx"}).empty();
  };
  if (has("val")) read_idx_split(bundle, settings, {"val"}, data, data.validation);
  if (!has("val") || has("t10k") || has("test"))
    read_idx_split(bundle, settings, {"t10k", "test"}, data, data.test);
}

/// A record is one label, or for CIFAR-100 a coarse and a fine one, then the three colour planes.
void read_cifar_files(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  const bool is_100 = settings.has("labels");
  const bool is_fine = is_100 && settings.is("labels", "fine");
  data.classes = is_100 ? 20 : 10;
  if (is_fine) data.classes = 100;
  const std::size_t label_bytes = is_100 ? 2 : 1;
  const auto read = [&](const char* word, RawExamples& split) {
    split.shape = {3, 32, 32};
    const std::size_t record = label_bytes + split.shape.numbers();
    for (const std::string& name : bundle.matching({word, ".bin"})) {
      const std::string bytes = bundle.read(name);
      if (bytes.empty() || bytes.size() % record != 0)
        throw InputError(
            {bundle.place_of(name)},
            text("its {} bytes are not a whole number of {}-byte records", bytes.size(), record));
      split.begin_file(bundle.place_of(name));
      for (auto at = bytes.begin(); at != bytes.end(); at += static_cast<std::ptrdiff_t>(record)) {
        split.labels.push_back(data.label(static_cast<std::uint8_t>(at[is_fine ? 1 : 0]), name));
        split.pixels.insert(split.pixels.end(), at + static_cast<std::ptrdiff_t>(label_bytes),
                            at + static_cast<std::ptrdiff_t>(record));
      }
    }
    if (split.labels.empty())
      throw InputError(
          {bundle.source()},
          text("it has no {}*.bin. Use CIFAR's binary version: the Python one is pickled", word));
  };
  read(is_100 ? "train" : "data_batch", into);
  read("test", data.test);
}

void add_image_sets(DatasetRegistry& registry) {
  using enum Type;
  // The hashes are those that TensorFlow Datasets records for these files.
  const Schema own_copy{
      {"path", kPath, kUnset,
       "Your own copy, as a folder or the archive. It is not compared with the published hashes."}};
  const char* fetched = " Fetched on first use, checked, and cached.";
  const char* krizhevsky =
      "Krizhevsky, Learning multiple layers of features from tiny images, 2009";
  const std::string toronto = "https://www.cs.toronto.edu/~kriz/";
  registry.add(
      {"mnist", text("60,000 training and 10,000 test images of digits, 28x28.{}", fetched),
       "LeCun, Cortes and Burges, The MNIST database of handwritten digits", own_copy},
      bundled(as_published("mnist",
                           {{"train-images-idx3-ubyte.gz",
                             "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
                            {"train-labels-idx1-ubyte.gz",
                             "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
                            {"t10k-images-idx3-ubyte.gz",
                             "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
                            {"t10k-labels-idx1-ubyte.gz",
                             "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}},
                           {"https://storage.googleapis.com/cvdf-datasets/mnist/"}),
              read_idx_files));
  registry.add(
      {"emnist",
       text("Handwritten letters and digits, 28x28, turned upright. The labels of 'letters' count "
            "from 0.{}",
            fetched),
       "Cohen, Afshar, Tapson and van Schaik, EMNIST: an extension of MNIST to handwritten "
       "letters, 2017",
       own_copy + Schema{{"split", kChoice, "balanced", "Which of its six sets.", kNoRange,
                          one_of("balanced", "byclass", "bymerge", "digits", "letters", "mnist")}}},
      bundled(as_published("emnist",
                           {{"gzip.zip",
                             "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"}},
                           {"https://biometrics.nist.gov/cs_links/EMNIST/"}),
              read_idx_files));
  registry.add(
      {"cifar-10",
       text("50,000 training and 10,000 test colour images, 32x32, in 10 classes.{}", fetched),
       krizhevsky, own_copy},
      bundled(as_published("cifar-10",
                           {{"cifar-10-binary.tar.gz",
                             "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
                           {toronto}),
              read_cifar_files));
  registry.add(
      {"cifar-100",
       text("The same number of images in 100 classes, or 20 groups of them.{}", fetched),
       krizhevsky,
       own_copy + Schema{{"labels", kChoice, "fine", "100 or 20.", {}, {"fine", "coarse"}}}},
      bundled(as_published("cifar-100",
                           {{"cifar-100-binary.tar.gz",
                             "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"}},
                           {toronto}),
              read_cifar_files));
  registry.add(
      {"svhn",
       text("Colour images of house-number digits, 32x32. The files' label 10 is the digit 0.{}",
            fetched),
       "Netzer et al., Reading digits in natural images with unsupervised feature learning, 2011",
       {{"path", kPath, kUnset, "A folder with your own train*.mat and test*.mat."}}},
      [set = as_published(
           "svhn",
           {{"train_32x32.mat", "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8"},
            {"test_32x32.mat", "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b"}},
           {"http://ufldl.stanford.edu/housenumbers/"})](const Settings& settings) {
        return load_svhn(set, settings);
      });
  registry.add({"idx",
                "Your own images in MNIST's format.",
                "",
                {{"path", kPath, kRequired,
                  "Give a folder or archive with train and t10k (or test) images and labels, named "
                  "as MNIST's are."}}},
               [](const Settings& settings) { return read_own_files(settings, read_idx_files); });
}

}  // namespace starling
