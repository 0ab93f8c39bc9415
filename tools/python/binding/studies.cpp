#include <dlfcn.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <iostream>
#include "experiments/config/schemas.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/results/comparison.h"
#include "experiments/run/checkpoint.h"
#include "models/backend/torch/kernels/compute.h"
#include "models/backend/torch/runtime/process_settings.h"
#include "sim/base/log.h"
#include "tools/cli/cluster/mpi_team.h"
#include "tools/cli/command_line.h"
#include "tools/cli/commands.h"
#include "tools/python/binding/hook_call.h"
#include "tools/python/binding/parts.h"

namespace starling::python {
namespace {

/// A folder of results, its closing table, and the id and the error of each run that failed.
using Stored =
    std::tuple<std::string, std::string, std::vector<std::pair<std::string, std::string>>>;

Stored stored_in(const std::string& folder, const StoredStudy& study) {
  std::vector<std::pair<std::string, std::string>> failures;
  for (const StoredRun& run : study.runs) {
    if (run.cell("status") == "failed") failures.emplace_back(run.id, run.cell("error"));
  }
  return {folder, closing_table(study), failures};
}

/// One call of the package. One thread does its work, while another watches and may stop it.
class Call {
 public:
  Stored run(const Catalog& catalog, StudyOptions options, bool is_profiled) {
    const BorrowedLibTorch borrowed;
    TimeProfile times;
    if (is_profiled) options.profile = &times;
    const auto study = std::make_shared<Study>(options, catalog, compute(), join_team());
    {
      const std::scoped_lock lock(mutex_);
      if (is_interrupted_) throw Interrupted();
      study_ = study;
      out_ = study->out();
    }
    const std::optional<StoredStudy> results = study->run();
    if (is_profiled) std::cerr << times.table();
    // Under MPI, only the first rank has any.
    return stored_in(study->out(), results.value_or(StoredStudy()));
  }

  std::string check(const Catalog& catalog, const StudyOptions& options) {
    const BorrowedLibTorch borrowed;
    return check_summary(options, catalog, compute());
  }

  void interrupt() {
    const std::scoped_lock lock(mutex_);
    is_interrupted_ = true;
    if (const std::shared_ptr<Study> study = study_.lock()) study->interrupt();
  }
  void give_up() {
    gives_up_ = true;
    HookCall::break_off_all();
  }
  /// Nothing until the runs have been checked.
  std::optional<std::pair<double, std::size_t>> progress() {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Study> study = study_.lock();
    return study ? std::optional(study->progress()) : std::nullopt;
  }
  std::string out() {
    const std::scoped_lock lock(mutex_);
    return out_;
  }

  CapturedLog::Lines take_log() { return log_ ? log_->take() : std::exchange(last_lines_, {}); }
  void close() {
    last_lines_ = take_log();
    log_.reset();
  }

 private:
  Compute compute() const {
    Compute made = torch_compute();
    made.make_backend = [this, make = made.make_backend](const Problem& problem,
                                                         ComputeSettings settings) {
      settings.gives_up = &gives_up_;
      return make(problem, settings);
    };
    return made;
  }

  std::optional<CapturedLog> log_{std::in_place};
  CapturedLog::Lines last_lines_;
  std::atomic<bool> gives_up_ = false;
  std::mutex mutex_;
  std::weak_ptr<Study> study_;
  std::string out_;
  bool is_interrupted_ = false;
};

/// A compiled plug-in finds Starling's names only among those that the whole process sees.
void show_names_to_plugins() {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&show_names_to_plugins), &own) != 0)
    dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

int run_program(const std::vector<std::string>& words, nb::callable load_plugin) {
  std::vector<const char*> arguments{"starling"};
  for (const std::string& word : words) arguments.push_back(word.c_str());
  if (std::ranges::any_of(words, [](const auto& word) { return word.ends_with(".so"); }))
    show_names_to_plugins();
  const PythonLoader load_python = [&](const std::string& path, Catalog& catalog) {
    const InterpreterLock lock;
    const nb::object fault = load_plugin(path, nb::cast(&catalog, nb::rv_policy::reference));
    if (!fault.is_none()) throw InputError({path}, nb::cast<std::string>(fault));
  };
  const nb::gil_scoped_release released;
  Catalog catalog;
  add_torch_models(catalog.models);
  const int status = run_command_line(static_cast<int>(arguments.size()), arguments.data(),
                                      std::move(catalog), torch_compute(), load_python);
  std::cout.flush();
  return status;
}

void bind_options(nb::module_& module) {
  module.def("is_device_name", is_device_name);
  module.attr("DEVICE_RULE") = kDeviceRule;
  nb::class_<StudyOptions>(module, "Options")
      .def("__init__",
           [](StudyOptions* place) { new (place) StudyOptions{.numbers_folders = true}; })
      .def_rw("config_path", &StudyOptions::config_path)
      .def_rw("assignments", &StudyOptions::assignments)
      .def_rw("out", &StudyOptions::out)
      .def_rw("threads", &StudyOptions::threads)
      .def_rw("device", &StudyOptions::device)
      .def_rw("dry_run", &StudyOptions::dry_run)
      .def_rw("force", &StudyOptions::force)
      .def_rw("resume", &StudyOptions::resume)
      .def_rw("split", &StudyOptions::split)
      .def_rw("report", &StudyOptions::report)
      .def_rw("only", &StudyOptions::only)
      .def_rw("facet", &StudyOptions::facet)
      .def("set_config",
           [](StudyOptions& options, const std::string& yaml) {
             options.config = parse_yaml(yaml, {options.config_path});
           })
      .def("set_shard", [](StudyOptions& options, std::size_t index, std::size_t count) {
        options.shard = {index, count};
      });
}

}  // namespace

void bind_studies(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_lock;
  bind_options(module);
  nb::class_<Call>(module, "Call")
      .def(nb::init())
      .def("run", &Call::run, without_lock)
      .def("check", &Call::check, without_lock)
      .def("interrupt", &Call::interrupt, without_lock)
      .def("give_up", &Call::give_up)
      .def("progress", &Call::progress, without_lock)
      .def("out", &Call::out, without_lock)
      .def("take_log", &Call::take_log)
      .def("close", &Call::close);
  module.def("warn", log_warning, without_lock);
  module.def("is_saving", Checkpoint::is_being_written);
  module.def(
      "load",
      [](const std::string& folder) { return stored_in(folder, StoredStudy::merge({folder})); },
      without_lock);
  module.def(
      "rebuild",
      [](const std::vector<std::string>& folders, const StudyOptions& options,
         std::optional<double> target) {
        return stored_in(options.out.value_or(folders.at(0)),
                         rebuild_results(folders, options, target));
      },
      nb::arg(), nb::arg(), nb::arg().none(), without_lock);
  module.def("main", run_program);
}

}  // namespace starling::python
