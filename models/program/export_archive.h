#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "models/spec/model_graph.h"
#include "models/spec/module_state.h"

namespace starling {

/// A tensor that an exported module was saved with.
struct ExportedTensor {
  enum class Role : std::uint8_t {
    kTrained,
    kFrozen,    ///< A parameter without requires_grad.
    kBuffer,    ///< One that the state_dict has.
    kConstant,  ///< Anything that the state_dict lacks.
  };

  std::vector<std::string> names;  ///< A tied one has several. Programs use the first.
  Role role{};
  SavedTensor saved;
};

/// One program of a file, with its flags as they were saved.
struct ExportedProgram {
  Program program;
  std::vector<GraphInput> inputs;
  std::vector<std::string> input_names;  ///< Those of forward()'s arguments.
  /// One for each output: its key, if it was in a dict or a named tuple, and otherwise empty.
  std::vector<std::string> output_names;
  std::optional<std::int64_t> fixed_batch;  ///< Unless the first axis was exported as dynamic.
  std::string sizes_by_data;                ///< As in ModelGraph.
  /// The class of a part that is not one of torch.nn's own, and so may look at self.training.
  std::string foreign_class;
};

/// What torch.export.save wrote.
struct ExportArchive {
  std::vector<ExportedTensor> tensors;
  ExportedProgram first;
  std::optional<ExportedProgram> evaluation;  ///< If the file has a second program, named eval.
};

/// The members of a zip file, without the folder that they share.
struct ArchiveFiles {
  std::set<std::string> names;
  std::function<TensorBytes(const std::string& name)> read;
};

inline constexpr const char* kHowToExport =
    "Save it with torch.export.save(torch.export.export(model, (batch,), dynamic_shapes=({0: "
    "torch.export.Dim.DYNAMIC},)), 'model.pt2'), where the batch has at least two examples";

inline constexpr const char* kInPlaceOfTorchScript =
    "PyTorch has deprecated TorchScript, and Starling cannot check what it computes. Give the "
    "nn.Module itself to starling.run, or save it with starling.export(module, batch, 'model.pt2') "
    "and set model: {name: exported, path: model.pt2}";

/// What cannot be used is a std::invalid_argument that names the cause.
ExportArchive read_export_archive(const ArchiveFiles& files);

/// Reads the model.json of an exported program. `name_of` gives the name that a tensor of the file
/// has in the program. What cannot be run is a std::invalid_argument.
ExportedProgram read_program_json(const nlohmann::json& model,
                                  const std::function<std::string(const std::string&)>& name_of);

/// Throws an InputError unless every member of a zip file matches its CRC. PyTorch writes those,
/// but never reads them, and so would load damaged weights.
void require_zip_checksums(std::string_view bytes, const std::string& source);

}  // namespace starling
