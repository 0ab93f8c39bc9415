#pragma once

#include <string>

namespace starling {

/// Saves `url` as `path`, trying again after faults that may pass. Throws with the cause.
void download(const std::string& url, const std::string& path);

/// Unpacks a Debian package into `folder`, which needs no root. False if it cannot be had.
bool unpack_debian_package(const std::string& package, const std::string& folder);
/// The same for a wheel, such as "name==1.0", through pip. Nothing is installed.
bool unpack_python_wheel(const std::string& requirement, const std::string& folder);

}  // namespace starling
