#include "models/data/formats/mapped_file.h"

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <utility>

namespace starling {

SharedBytes SharedBytes::of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

SharedBytes map_file(const std::string& path) {
  namespace ipc = boost::interprocess;
  try {
    const ipc::file_mapping file(path.c_str(), ipc::read_only);
    const auto region = std::make_shared<const ipc::mapped_region>(file, ipc::read_only);
    return {{static_cast<const char*>(region->get_address()), region->get_size()}, region};
  } catch (const ipc::interprocess_exception&) {
    return {};
  }
}

}  // namespace starling
