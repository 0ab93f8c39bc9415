#include "models/data/description.h"
#include "models/data/formats/idx.h"
#include "models/data/sets/published.h"
#include "models/data/task_setting.h"

namespace starling {
namespace {

const PublishedSet& published() {
  static const PublishedSet set{
      .name = "fashion-mnist",
      .files = {{"train-images-idx3-ubyte",
                 "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
                {"train-labels-idx1-ubyte",
                 "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
                {"t10k-images-idx3-ubyte",
                 "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
                {"t10k-labels-idx1-ubyte",
                 "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"}},
      .debian_package = "dataset-fashion-mnist",
      .debian_folder = "/usr/share/datasets/fashion-mnist",
      .urls = {
          "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
          "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"}};
  return set;
}

Dataset load_fashion_mnist(const Settings& settings) {
  require_classifying_task(settings);
  const PublishedSet& set = published();
  const std::vector<SharedBytes> files = settings.has("path")
                                             ? read_copy(set, settings.text("path"))
                                             : fetch(set, cache_folder() + "/data/" + set.name);
  Dataset data{.shape = {1, 28, 28}, .classes = 10};
  const auto split = [&](std::size_t first) {
    const IdxArray images = parse_idx(files[first].view, 3, set.files[first].name);
    const IdxArray labels = parse_idx(files[first + 1].view, 1, set.files[first + 1].name);
    Split examples{.pixels = images.values,
                   .storage = files[first].owner,
                   .labels = {labels.values.begin(), labels.values.end()}};
    examples.index_labels(data.classes);
    return examples;
  };
  data.train = split(0);
  data.test = split(2);
  data.description = std::make_shared<const DataDescription>(
      DataDescription{.labels = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal",
                                 "Shirt", "Sneaker", "Bag", "Ankle boot"},
                      .train_files = {{set.files[0].name}},
                      .test = {{{set.files[2].name}}, data.test.size()}});
  for (const PublishedSet::File& file : set.files) {
    data.inputs[file.name] = file.sha256;
    data.digest += file.sha256;
  }
  return data;
}

}  // namespace

void add_fashion_mnist(DatasetRegistry& registry) {
  registry.add({.name = "fashion-mnist",
                .summary = "60,000 training and 10,000 test images of clothing, 28x28, in 10 "
                           "classes. Fetched on first use, checked, and cached.",
                .source = "Xiao, Rasul and Vollgraf, Fashion-MNIST: a novel image dataset for "
                          "benchmarking machine learning algorithms, 2017",
                .parameters = {{"path", Type::kPath, kUnset,
                                "A folder that already has its four IDX files."}}},
               load_fashion_mnist);
}

}  // namespace starling
