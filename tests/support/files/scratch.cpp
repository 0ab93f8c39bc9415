#include "tests/support/files/scratch.h"

#include <zlib.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace starling {

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "starling-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  folder_ = std::filesystem::canonical(pattern);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view content) const {
  std::filesystem::create_directories((folder_ / name).parent_path());
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

std::string contents(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream all;
  all << file.rdbuf();
  return all.str();
}

std::string gzipped(std::string_view bytes) {
  const Scratch scratch;
  gzFile file = gzopen(scratch.path("file.gz").c_str(), "wb");
  gzfwrite(std::to_address(bytes.begin()), 1, bytes.size(), file);
  gzclose(file);
  return contents(scratch.path("file.gz"));
}

std::string source_path(const std::string& name) { return STARLING_SOURCE_DIR "/" + name; }

std::string sample_path(const std::string& name) {
  const char* folder = std::getenv("STARLING_SAMPLES");  // NOLINT(concurrency-mt-unsafe)
  if (folder == nullptr || *folder == '\0') return "";
  return std::filesystem::absolute(folder) / name;
}

}  // namespace starling
