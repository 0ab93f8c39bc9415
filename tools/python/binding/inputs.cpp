#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <list>
#include "models/backend/torch/import/exported_model.h"
#include "models/backend/torch/import/module_probe.h"
#include "models/data/description.h"
#include "models/data/formats/readers.h"
#include "models/data/sets/published.h"
#include "models/data/splits/further_sets.h"
#include "models/data/task_setting.h"
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/functions.h"
#include "tools/python/binding/parts.h"

// A config's modules and data become names in the catalog, and go through the readers of files.

namespace starling::python {
namespace {

nb::bytes bytes_of(const std::vector<double>& numbers) {
  return nb::bytes(numbers.data(), numbers.size() * sizeof(double));
}

using Numbers = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;

/// Gives the bytes of each output.
nb::list run_probe(const ModuleProbe& probe,
                   const nb::ndarray<nb::c_contig, nb::device::cpu>& vector,
                   const std::vector<Numbers>& inputs, std::int64_t main_output, bool is_training,
                   bool is_compiled) {
  ModuleProbe::Pass pass{.vector = {static_cast<std::byte*>(vector.data()), vector.nbytes()},
                         .examples = static_cast<std::int64_t>(inputs.at(0).shape(0)),
                         .main_output = main_output,
                         .is_training = is_training,
                         .is_compiled = is_compiled};
  for (const Numbers& input : inputs) pass.inputs.emplace_back(input.data(), input.size());
  const std::vector<std::vector<double>> results = [&] {
    const nb::gil_scoped_release released;
    return probe.run(pass);
  }();
  nb::list outputs;
  for (const std::vector<double>& output : results) outputs.append(bytes_of(output));
  return outputs;
}

/// `capture` is given a seed and what the data is like. It returns the members of a .pt2 file,
/// their hash, and the hash of all but the trained weights. Only a module that `is_drawn` needs the
/// seed.
void add_module(Catalog& catalog, const std::string& name, nb::object capture, bool is_drawn) {
  const auto make = [name, capture = share(std::move(capture))](
                        const Settings& settings, const Dataset& data, std::uint64_t seed) {
    const TrialRows rows = trial_rows(data);
    // Whole targets that merely recur may be counts.
    const bool has_labels =
        data.classes > 1 && !(data.description && data.description->has_classes_of_targets);
    const InterpreterLock lock;
    const nb::object captured =
        (*capture)(seed, nb::make_tuple(data.shape.channels, data.shape.height, data.shape.width),
                   std::string(name_of(data.task)), has_labels || data.vocabulary > 0,
                   !data.train.pixels.empty() && data.train.normalization.mean.empty(),
                   bytes_of(rows.features), bytes_of(rows.targets), columns_of(data),
                   !data.train.lengths.empty());
    const ArchiveFiles files = archive_from(captured[0]);
    auto digest = nb::cast<std::string>(captured[1]);
    auto shared_digest = nb::cast<std::string>(captured[2]);
    const nb::gil_scoped_release released;
    Layout layout = load_exported_model(files, name, settings, data);
    layout.digest = std::move(digest);
    return Architecture({std::move(layout)}, std::move(shared_digest));
  };
  ModelMaker maker = ModelMaker::of_data(
      [make](const Settings& settings, const Dataset& data) { return make(settings, data, 0); });
  if (is_drawn) maker.for_seed = make;
  catalog.models.add({name, "A module that was given in Python."}, std::move(maker));
}

/// From a dict of arrays of bytes by name, which must outlive it.
Bundle bundle_from(nb::handle files, std::string source) {
  FileReaders members;
  for (const auto& [name, content] : nb::cast<nb::dict>(files)) {
    const auto bytes = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(content);
    const std::string_view view(static_cast<const char*>(bytes.data()), bytes.nbytes());
    members[nb::cast<std::string>(name)] = {.read = [view] { return std::string(view); },
                                            .map = [view] { return SharedBytes{view}; }};
  }
  return {std::move(members), std::move(source)};
}

/// `draw(rows, key)` gives an array of floats, or else the words for what it has raised.
Redraw redraw_by(nb::handle given) {
  const auto draw = [python = share(given.attr("draw"))](std::span<const std::int64_t> rows,
                                                         std::uint64_t key, std::span<float> into) {
    const InterpreterLock lock;
    const nb::object drawn = (*python)(std::vector(rows.begin(), rows.end()), key);
    if (nb::isinstance<nb::str>(drawn)) throw std::runtime_error(nb::cast<std::string>(drawn));
    std::copy_n(nb::cast<nb::ndarray<const float, nb::c_contig>>(drawn).data(), into.size(),
                into.begin());
  };
  return {draw, nb::cast<std::int64_t>(given.attr("rows")),
          "its Dataset gives other examples each time that it is read"};
}

/// `format` is npz or csv. `sets` has train, test and the names of RawData::further, each as the
/// files of a folder in that format.
void add_data(Catalog& catalog, const std::string& name, const std::string& format, nb::dict sets,
              nb::handle redrawn, const std::optional<Sizes>& target_shape) {
  Schema parameters = builtin_datasets().find(format)->parameters;
  std::erase_if(parameters, [](const Parameter& each) { return each.name.ends_with("path"); });
  const ExampleReader read = format == "csv" ? read_csv_tables : read_npz_arrays;
  const auto redraw = redrawn.is_none() ? std::nullopt : std::optional(redraw_by(redrawn));
  const auto make = [read, redraw, target_shape,
                     sets = share(std::move(sets))](const Settings& settings) {
    std::list<std::pair<std::string, Bundle>> bundles;
    {
      const InterpreterLock lock;
      for (const auto& [key, files] : nb::cast<nb::dict>(*sets)) {
        const auto set = nb::cast<std::string>(key);
        bundles.emplace_back(set, bundle_from(files, "data." + set));
      }
    }
    RawData raw;
    std::vector<const Bundle*> sources;
    for (auto& [set, bundle] : bundles) {
      sources.push_back(&bundle);
      if (set == "train" || set == "test") {
        read(bundle, settings, raw, set == "train" ? raw.train : raw.test);
      } else {
        read_further_set(set, bundle, read, settings, raw);
      }
    }
    Dataset data = assemble(std::move(raw), settings, sources, read);
    data.redraw = redraw;
    data.target_shape = target_shape;
    return data;
  };
  catalog.datasets.add({name, "Examples that were given in Python.", "", parameters}, make);
}

}  // namespace

void bind_inputs(nb::class_<Catalog>& catalog) {
  catalog.def_static("cache_folder", cache_folder);
  nb::class_<ModuleProbe>(catalog, "ModuleProbe")
      .def("__init__",
           [](ModuleProbe* place, nb::handle members, bool is_double) {
             new (place) ModuleProbe(archive_from(members), is_double);
           })
      .def("names", &ModuleProbe::names)
      .def("run", run_probe);
  catalog.def("add_module", add_module)
      .def("add_data", add_data, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none());
}

}  // namespace starling::python
