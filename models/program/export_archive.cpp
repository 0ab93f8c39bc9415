#include "models/program/export_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <algorithm>
#include <cstring>
#include <memory>

#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using Json = nlohmann::json;

/// Later minor versions only add fields, and a kind of argument that is not known is refused.
constexpr int kSchemaVersion = 8;

/// A stored tensor's place in the bytes of its file, in elements.
struct Strided {
  Sizes sizes, strides;
  std::int64_t offset = 0;
};

TensorBytes in_row_major_order(TensorBytes storage, const Strided& view, std::int64_t width) {
  double count = 1;
  auto last = static_cast<double>(view.offset);
  for (std::size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (view.sizes[axis] < 0 || view.strides.at(axis) < 0) last = INFINITY;
    count *= static_cast<double>(view.sizes[axis]);
    last += static_cast<double>(view.sizes[axis] - 1) * static_cast<double>(view.strides[axis]);
  }
  if (count == 0) return {};
  if (count > 4e9) throw std::invalid_argument("it is past the limit of 4 billion numbers");
  if (view.offset < 0 ||
      (last + 1) * static_cast<double>(width) > static_cast<double>(storage.size()))
    throw std::invalid_argument("the file lacks its numbers");

  // The last axes are mostly in order already, and are then copied as one run.
  std::int64_t run = 1;
  std::size_t outer = view.sizes.size();
  while (outer > 0 && (view.sizes[outer - 1] == 1 || view.strides[outer - 1] == run))
    run *= view.sizes[--outer];
  if (outer == 0 && run * width == std::ssize(storage)) return storage;
  TensorBytes bytes(static_cast<std::size_t>(count) * width, '\0');
  for (std::int64_t done = 0; done * run * width < std::ssize(bytes); ++done) {
    std::int64_t place = view.offset;
    for (std::int64_t rest = done, axis = static_cast<std::int64_t>(outer) - 1; axis >= 0; --axis) {
      place += rest % view.sizes[axis] * view.strides[axis];
      rest /= view.sizes[axis];
    }
    std::memcpy(&bytes[done * run * width], &storage[place * width], run * width);
  }
  return bytes;
}

class ArchiveReader {
 public:
  explicit ArchiveReader(const ArchiveFiles& files) : files_(&files) {}

  ExportArchive read() {
    check_format();
    std::vector<std::string> programs;
    for (const std::string& name : files_->names) {
      if (name.starts_with("models/") && name.ends_with(".json"))
        programs.push_back(name.substr(name.rfind('/') + 1, name.size() - name.rfind('/') - 6));
    }
    const bool has_evaluation = programs.size() == 2 && std::erase(programs, "eval") == 1;
    if (programs.size() != 1) {
      throw std::invalid_argument(
          text("it must hold one program, or that and one named eval, but it has [{}]",
               joined(programs)));
    }
    archive_.first = read_program(programs.front(), false);
    if (has_evaluation) archive_.evaluation = read_program("eval", true);
    return std::move(archive_);
  }

 private:
  bool has(const std::string& name) const { return files_->names.contains(name); }

  TensorBytes member(const std::string& name) {
    if (!has(name)) throw std::invalid_argument("it lacks " + quote(name));
    return files_->read(name);
  }

  Json json(const std::string& name) {
    return Json::parse(std::string_view(member(name)),
                       [](int depth, Json::parse_event_t, const Json&) {
                         if (depth > 200)
                           throw std::invalid_argument("its JSON is nested too deeply");
                         return true;
                       });
  }

  void check_format() {
    if (has("constants.pkl"))
      throw std::invalid_argument(text("it is a TorchScript module. {}", kInPlaceOfTorchScript));
    if (has("serialized_exported_program.json") || has("data/weights/model.pt"))
      throw std::invalid_argument("it was saved by a PyTorch before 2.9; export it again");
    if (!has("archive_format") || member("archive_format") != "pt2")
      throw std::invalid_argument(text("it is not a file of torch.export.save. {}", kHowToExport));
    if (const std::string version(member("archive_version")); version != "0")
      throw std::invalid_argument(text("its archive version {} is not known", quote(version)));
    if (has("byteorder") && member("byteorder") != "little")
      throw std::invalid_argument("its numbers are big-endian");
  }

  SavedTensor read_tensor(const std::string& folder, const Json& entry) {
    static const std::map<int, std::string> types{
        {1, "U8"},  {2, "I8"},  {3, "I16"},  {4, "I32"},   {5, "I64"},  {6, "F16"},
        {7, "F32"}, {8, "F64"}, {10, "C64"}, {12, "BOOL"}, {13, "BF16"}};
    constexpr int kStrided = 7;
    const Json& meta = entry.at("tensor_meta");
    if (entry.at("use_pickle") == true || meta.at("layout") != kStrided)
      throw std::invalid_argument("it is sparse, quantized or of another subclass of Tensor");
    const auto type = types.find(meta.at("dtype"));
    if (type == types.end()) throw std::invalid_argument("its dtype is not supported");
    Strided view{.offset = meta.at("storage_offset").at("as_int")};
    for (const Json& size : meta.at("sizes")) view.sizes.push_back(size.at("as_int"));
    for (const Json& stride : meta.at("strides")) view.strides.push_back(stride.at("as_int"));
    return {type->second, view.sizes,
            in_row_major_order(member(folder + entry.at("path_name").get<std::string>()), view,
                               bytes_a_number(type->second))};
  }

  /// Gives the name that programs use for it.
  std::string add_tensor(const std::string& name, const std::string& folder, const Json& entry,
                         bool is_constant) {
    Json place = entry;
    place["folder"] = folder;
    const auto [known, is_new] = places_.try_emplace(place.dump(), archive_.tensors.size());
    if (is_new) {
      using enum ExportedTensor::Role;
      ExportedTensor::Role role = is_constant ? kConstant : kBuffer;
      if (!is_constant && entry.at("is_param") == true)
        role = entry.at("tensor_meta").at("requires_grad") == true ? kTrained : kFrozen;
      // A transposed view shares numbers that would otherwise train apart.
      const Json start{entry.at("path_name"), entry.at("tensor_meta").at("storage_offset")};
      if (role == kTrained && !parameter_at_.try_emplace(start.dump(), name).second) {
        throw std::invalid_argument(
            text("its parameters {} and {} are different views of the same numbers; keep one, and "
                 "take the view in forward()",
                 quote(parameter_at_.at(start.dump())), quote(name)));
      }
      try {
        archive_.tensors.push_back({{}, role, read_tensor(folder, entry)});
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(
            text("cannot read the tensor {}: {}", quote(name), error.what()));
      }
    }
    std::vector<std::string>& names = archive_.tensors[known->second].names;
    names.push_back(name);
    return names.front();
  }

  /// A second program shares the state_dict of the first, but has constants of its own.
  ExportedProgram read_program(const std::string& program, bool is_second) {
    const Json model = json("models/" + program + ".json");
    const Json& version = model.at("schema_version");
    if (version.at("major") != kSchemaVersion) {
      throw std::invalid_argument(text(
          "it has version {}.{} of the export schema, from PyTorch {}, and Starling knows only "
          "version {}",
          version.at("major").dump(), version.at("minor").dump(),
          quote(model.value("torch_version", "?")), kSchemaVersion));
    }
    const Json weights = json("data/weights/" + program + "_weights_config.json").at("config");
    const Json constants =
        json("data/constants/" + program + "_constants_config.json").at("config");
    return read_program_json(model, [&](const std::string& name) {
      const bool is_constant = !weights.contains(name);
      const std::string own = is_constant && is_second ? "eval " + name : name;
      if (const auto known = first_names_.find(own); known != first_names_.end())
        return known->second;
      if (!is_constant && is_second)
        throw std::invalid_argument(text("only its program eval has the tensor {}", quote(name)));
      return first_names_[own] =
                 add_tensor(own, is_constant ? "data/constants/" : "data/weights/",
                            (is_constant ? constants : weights).at(name), is_constant);
    });
  }

  const ArchiveFiles* files_;
  ExportArchive archive_;
  std::map<std::string, std::size_t> places_;  ///< Tensors with the same bytes and shape are tied.
  std::map<std::string, std::string> parameter_at_;  ///< By where its numbers start.
  std::map<std::string, std::string> first_names_;
};

}  // namespace

ExportArchive read_export_archive(const ArchiveFiles& files) {
  try {
    return ArchiveReader(files).read();
  } catch (const std::out_of_range&) {
    throw std::invalid_argument("its graph uses a value that it does not define");
  } catch (const Json::exception& error) {
    throw std::invalid_argument(text("its JSON is damaged ({})", error.what()));
  }
}

void require_zip_checksums(std::string_view bytes, const std::string& source) {
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_read_new(), archive_read_free);
  const auto refusal = [&](const char* member) {
    const char* cause = archive_error_string(zip.get());
    return InputError({source},
                      text("this file is damaged or cut short ({}{}); save or copy it again",
                           member != nullptr ? quote(member) + ": " : "",
                           cause != nullptr ? trimmed(cause) : "it has no end"));
  };
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_memory(zip.get(), bytes.data(), bytes.size()) != ARCHIVE_OK)
    throw refusal(nullptr);
  std::string block(std::size_t{1} << 18U, '\0');
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(zip.get(), &entry)) != ARCHIVE_EOF;) {
    // A name that the locale cannot spell is only a warning.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw refusal(nullptr);
    while (const la_ssize_t count = archive_read_data(zip.get(), block.data(), block.size())) {
      if (count < 0) throw refusal(archive_entry_pathname(entry));
    }
  }
}

}  // namespace starling
