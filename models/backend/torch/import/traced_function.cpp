#include "models/backend/torch/import/traced_function.h"

#include "models/backend/torch/import/rewriting.h"

namespace starling {

SharedFunction load_function(const ArchiveFiles& files, Function described) {
  ExportArchive archive = read_export_archive(files);
  described.program = std::move(archive.first.program);
  make_runnable(described.program);
  if (!described.program.overwritten_tensors.empty())
    throw std::invalid_argument("it changes a tensor that outlasts the call");
  if (!archive.first.sizes_by_data.empty())
    described.why_alone = "the size of a result depends on the data";
  for (ExportedTensor& tensor : archive.tensors)
    described.state.constants[tensor.names.front()] = std::move(tensor.saved);
  return publish(std::move(described));
}

}  // namespace starling
