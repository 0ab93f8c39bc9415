#include <matio.h>
#include <cstring>
#include <mutex>
#include "models/data/formats/mapped_file.h"
#include "models/data/formats/readers.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// matio fills what a damaged file lacks with zeros, and only logs it.
std::string& matio_complaint() {
  static std::string complaint;
  return complaint;
}

/// Returns the most bytes that a variable in the file could unzip to.
double check_mat_framing(const std::string& path) {
  constexpr std::size_t kHeader = 128;
  const SharedBytes file = map_file(path);
  std::string_view rest = file.view;
  if (rest.size() < kHeader || rest.substr(124, 4) != std::string_view("\0\1IM", 4))
    throw InputError(
        {path}, "this is not a little-endian MATLAB version 5 file, as scipy.io.savemat writes");
  for (rest.remove_prefix(kHeader); !rest.empty();) {
    std::uint32_t length = 0;
    if (rest.size() >= 8) std::memcpy(&length, &rest[4], sizeof length);
    if (rest.size() < 8 + std::size_t{length})
      throw InputError({path}, "this MATLAB file is cut short");
    rest.remove_prefix(8 + std::size_t{length});
  }
  constexpr double kBestDeflateRatio = 1032;
  return kBestDeflateRatio * static_cast<double>(file.view.size());
}

using MatVariable = std::unique_ptr<matvar_t, void (*)(matvar_t*)>;

MatVariable read_variable(mat_t* file, const char* name, double most_bytes,
                          const std::string& path) {
  const MatVariable header(Mat_VarReadInfo(file, name), Mat_VarFree);
  if (!header)
    throw InputError({path},
                     text("it has no variable {}; SVHN's cropped digits have X and y", name));
  double count = 1;
  for (const std::size_t side : std::span(header->dims, header->rank))
    count *= static_cast<double>(side);
  if (count == 0 || count > most_bytes || header->class_type < MAT_C_DOUBLE ||
      header->isComplex != 0)
    throw InputError({path},
                     text("the header of {} is wrong: it claims {:.0f} numbers", name, count));
  MatVariable variable(Mat_VarRead(file, name), Mat_VarFree);
  if (!variable || variable->data == nullptr || !matio_complaint().empty())
    throw InputError({path}, text("cannot read {}: {}", name, matio_complaint()));
  return variable;
}

double mat_number(const matvar_t& variable, std::size_t index, const std::string& path) {
  switch (variable.class_type) {
    case MAT_C_UINT8:
      return static_cast<const std::uint8_t*>(variable.data)[index];
    case MAT_C_INT32:
      return static_cast<const std::int32_t*>(variable.data)[index];
    case MAT_C_INT64:
      return static_cast<double>(static_cast<const std::int64_t*>(variable.data)[index]);
    case MAT_C_DOUBLE:
      return static_cast<const double*>(variable.data)[index];
    default:
      throw InputError({path}, "y must be uint8, int32, int64 or double");
  }
}

}  // namespace

void read_svhn_file(const std::string& path, RawData& data, RawExamples& into) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  matio_complaint().clear();
  Mat_LogInitFunc("starling", [](int /*level*/, auto* message) { matio_complaint() = message; });
  const double most_bytes = check_mat_framing(path);
  const std::unique_ptr<mat_t, int (*)(mat_t*)> file(Mat_Open(path.c_str(), MAT_ACC_RDONLY),
                                                     Mat_Close);
  if (!file) throw InputError({path}, "cannot open this MATLAB file: " + matio_complaint());
  const MatVariable labels = read_variable(file.get(), "y", most_bytes, path);
  const MatVariable images = read_variable(file.get(), "X", most_bytes, path);
  const std::size_t count = labels->nbytes / labels->data_size;
  if (images->class_type != MAT_C_UINT8 || images->rank != 4 || images->dims[3] != count)
    throw InputError({path},
                     text("X must be uint8, as height x width x channels x {} images", count));

  const std::size_t height = images->dims[0];
  const std::size_t width = images->dims[1];
  into.shape = {static_cast<int>(images->dims[2]), static_cast<int>(height),
                static_cast<int>(width)};
  const std::span stored(static_cast<const std::uint8_t*>(images->data), images->nbytes);
  into.pixels.resize(stored.size());
  for (std::size_t i = 0; i < stored.size(); ++i) {  // MATLAB stores a plane column by column.
    const std::size_t within = i % (height * width);
    into.pixels[i - within + (within % height * width) + (within / height)] = stored[i];
  }
  for (std::size_t i = 0; i < count; ++i) {
    const double label = mat_number(*labels, i, path);
    into.labels.push_back(data.label(label == 10 ? 0 : label, path));
  }
}

}  // namespace starling
